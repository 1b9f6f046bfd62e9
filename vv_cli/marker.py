"""`vv marker`: write the printable AR marker."""

import sys
from argparse import Namespace
from pathlib import Path
from typing import Any

from vv_control.settings import ArSettings


def register_commands(subparsers: Any) -> None:
    """Add `marker` to the top-level `subparsers`."""
    parser = subparsers.add_parser("marker", help="write the AR marker as a printable page")
    parser.add_argument(
        "file", type=Path, nargs="?", default=Path("marker.pdf"), help="the output file"
    )
    parser.add_argument(
        "--marker-id", type=int, default=ArSettings.marker_id, help="the ArUco id, from 0 to 49"
    )
    parser.add_argument(
        "--marker-size", type=float, default=ArSettings.marker_size, help="side length in meters"
    )
    parser.set_defaults(handler=_write_marker)


def _write_marker(arguments: Namespace) -> None:
    from vv_control.ar.marker import write_marker_page

    settings = ArSettings(marker_id=arguments.marker_id, marker_size=arguments.marker_size)
    write_marker_page(arguments.file, settings)
    print(f"print {arguments.file} at 100%, not fitted to the page", file=sys.stderr)
