"""`vv up`: run the nodes of a launch file without `ros2 launch`."""

from argparse import Namespace, RawDescriptionHelpFormatter
from typing import Any

from vv_launch.specs import LAUNCH_SPECS
from vv_launch.up import run_launch_spec


def register_commands(subparsers: Any) -> None:
    """Add `up` to the top-level `subparsers`, with one subcommand per launch file."""
    up_parser = subparsers.add_parser("up", help="run a launch file's nodes in one process")
    launch_subparsers = up_parser.add_subparsers(required=True, metavar="NAME")
    for launch_name, spec in LAUNCH_SPECS.items():
        help_lines = [
            f"  {name}:={default}".ljust(38) + description
            for name, default, description in spec.arguments
        ]
        parser = launch_subparsers.add_parser(
            launch_name,
            aliases=[f"{launch_name}.launch.py"],
            help=f"the nodes of {launch_name}.launch.py",
            epilog="arguments:\n" + "\n".join(help_lines),
            formatter_class=RawDescriptionHelpFormatter,
        )
        parser.add_argument("launch_arguments", nargs="*", metavar="name:=value")
        if spec.process_groups:
            parser.add_argument(
                "--group", choices=list(spec.process_groups), help="run only this group of nodes"
            )
        parser.set_defaults(handler=_run_nodes, launch_name=launch_name, group="")


def _run_nodes(arguments: Namespace) -> None:
    run_launch_spec(
        arguments.launch_name, arguments.launch_arguments, arguments.ros_args, arguments.group
    )
