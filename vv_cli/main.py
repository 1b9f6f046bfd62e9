"""The entry point of the `vv` command. Each subcommand imports its dependencies when it runs."""

import logging
import os
import sys
from argparse import ArgumentParser, Namespace

from vv_cli import (
    doctor,
    gestures,
    hands,
    heads,
    marker,
    objects,
    retarget,
    shape,
    signs,
    simulate,
    up,
)
from vv_cli.options import MethodSubparsers
from vv_core.errors import InputError
from vv_core.extras import describe_missing_module

# The help text of each subcommand that takes a method, in the order of MethodSubparsers.
METHOD_SUBCOMMANDS = {
    "run": "print a recording's results as JSON lines",
    "eval": "print metrics computed against labels",
    "train": "train or fine-tune models",
}
SIGINT_EXIT_CODE = 130


def build_parser() -> ArgumentParser:
    """Return the parser. Each subcommand sets `handler` to the function that runs it."""
    parser = ArgumentParser(
        prog="vv", description="Perceive people and objects with any RGB-D camera."
    )
    subparsers = parser.add_subparsers(required=True, metavar="COMMAND")
    method_subparsers = MethodSubparsers._make(
        subparsers.add_parser(name, help=summary).add_subparsers(required=True, metavar="MODEL")
        for name, summary in METHOD_SUBCOMMANDS.items()
    )
    hands.COMMANDS.register_method(method_subparsers)
    heads.COMMANDS.register_method(method_subparsers)
    gestures.register_method(method_subparsers)
    signs.register_method(method_subparsers)
    shape.register_method(method_subparsers)
    objects.register_method(method_subparsers)
    retarget.register_method(method_subparsers)

    gestures.register_commands(subparsers)
    marker.register_commands(subparsers)
    doctor.register_commands(subparsers)
    up.register_commands(subparsers)
    simulate.register_commands(subparsers)
    return parser


def _parse_arguments(argv: list[str]) -> Namespace:
    """Parse `argv`, keeping `--ros-args` and everything after it in `ros_args`."""
    parser = build_parser()
    ros_index = argv.index("--ros-args") if "--ros-args" in argv else len(argv)
    arguments, remaining = parser.parse_known_args(
        argv[:ros_index], Namespace(ros_args=argv[ros_index:])
    )
    if remaining:  # argparse does not parse positional files that follow an option.
        if "inputs" not in arguments or any(argument.startswith("--") for argument in remaining):
            parser.error(f"unrecognized arguments: {' '.join(remaining)}")
        arguments.inputs += remaining
    return arguments


def main(argv: list[str] | None = None) -> None:
    """Run one subcommand.

    Args:
        argv: The arguments after the program name; by default, those of this process.

    Raises:
        SystemExit: With a one-line message, for invalid input or a missing dependency.
    """
    arguments = _parse_arguments(sys.argv[1:] if argv is None else argv)
    logging.basicConfig(format="%(message)s")
    try:
        from vv_core.compiling import register_compile_listener

        register_compile_listener()
        arguments.handler(arguments)
    except BrokenPipeError:  # For example, `vv run ... | head`.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
    except (InputError, OSError) as error:
        sys.exit(f"error: {error}")
    except ModuleNotFoundError as error:
        sys.exit(f"error: {describe_missing_module(error)}")
    except KeyboardInterrupt:
        sys.exit(SIGINT_EXIT_CODE)
