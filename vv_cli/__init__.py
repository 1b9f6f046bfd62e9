"""The `vv` command."""
