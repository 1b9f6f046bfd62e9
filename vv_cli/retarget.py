"""`vv run retarget`."""

import json
import time
from argparse import Namespace

from vv_cli.options import (
    MethodSubparsers,
    add_recording_options,
    add_settings_options,
    read_settings,
)
from vv_control.manipulation.settings import RetargetSettings
from vv_core.errors import InputError
from vv_core.settings import ModelSettings


def register_method(subparsers: MethodSubparsers) -> None:
    """Add `retarget` to `vv run`."""
    parser = subparsers.run.add_parser("retarget", help="a robot hand's joint positions")
    parser.add_argument(
        "input",
        help="a recording, a file with the lines of `vv run hands`, or - for standard input",
    )
    add_settings_options(parser, RetargetSettings)
    parser.add_argument(
        "--side",
        choices=("left", "right", "any"),
        default="any",
        help="the human hand to follow; `any` prefers the side of the robot hand",
    )
    add_recording_options(parser)
    parser.add_argument("--device", default=ModelSettings.device, help="auto, cpu or cuda")
    parser.set_defaults(handler=_run_retargeting)


def _run_retargeting(arguments: Namespace) -> None:
    """Print one JSON line for each frame that has a hand."""
    from gesture_hmm.sources import read_indexed_hand_frames
    from vv_control.manipulation.retargeter import Retargeter
    from vv_core.inference import Runtime

    settings = read_settings(arguments, RetargetSettings)
    if not settings.urdf:
        raise InputError("--urdf is required")
    retargeter = Retargeter(
        settings.urdf, settings.tips, max_finger_speed=settings.max_finger_speed
    )
    hand_id = None
    frames = read_indexed_hand_frames(
        arguments.input, Runtime(arguments.device), arguments.topic, arguments.depth_scale
    )
    for index, (hands, stamp, _) in frames:
        candidates = [hand for hand in hands if arguments.side in ("any", hand.side)]
        if not candidates:
            continue
        hand = max(candidates, key=lambda hand: (hand.id == hand_id, hand.side == retargeter.side))
        hand_id = hand.id
        start_time = time.perf_counter()
        positions = retargeter.retarget(hand, stamp)
        elapsed_ms = 1000 * (time.perf_counter() - start_time)
        # The positions are not rounded, which could take them beyond a limit.
        record = {"frame": index, "stamp": stamp, "ms": round(elapsed_ms, 3), "joints": positions}
        print(json.dumps(record), flush=True)
