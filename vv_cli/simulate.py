"""`vv simulate`: write a synthetic recording."""

from argparse import Namespace
from itertools import islice
from pathlib import Path
from typing import Any


def register_commands(subparsers: Any) -> None:
    """Add `simulate` to the top-level `subparsers`."""
    parser = subparsers.add_parser(
        "simulate", help="write the first 12 s of the demo as a recording directory"
    )
    parser.add_argument("directory", type=Path, help="the output directory")
    parser.add_argument("--frames", type=int, help="number of frames to write (default all 360)")
    parser.set_defaults(handler=_write_simulation)


def _write_simulation(arguments: Namespace) -> None:
    from vv_core.recordings import write_recording
    from vv_sim.two_hand_sequence import TwoHandSequence

    write_recording(arguments.directory, islice(TwoHandSequence(), arguments.frames))
