"""The entry point of `python -m vv_cli`, which torchrun uses."""

from vv_cli.main import main

main()
