"""`vv run gestures`, `vv eval gestures`, `vv train gestures` and `vv teach`."""

import json
import re
import sys
from argparse import Namespace
from dataclasses import asdict
from pathlib import Path
from typing import Any

from gesture_hmm.settings import GestureSettings, GestureTrainOptions
from vv_cli.options import (
    MethodSubparsers,
    Pipeline,
    add_recording_options,
    add_settings_options,
    configure_train_parser,
    read_settings,
)
from vv_core.errors import InputError
from vv_core.settings import RollSettings

INPUT_HELP = "a recording, a file of `vv run hands` output, or - to read that from standard input"


def register_method(subparsers: MethodSubparsers) -> None:
    """Add `gestures` to `vv run`, `vv eval` and `vv train`."""
    run_parser, eval_parser, train_parser = subparsers.add_method(
        "gestures", "commands from hand motion"
    )
    run_parser.add_argument("input", help=INPUT_HELP)
    add_recording_options(run_parser)
    run_parser.set_defaults(handler=_run_recognizer)
    eval_parser.add_argument("data", help="a dataset directory, or `simulation`")
    eval_parser.add_argument(
        "--dataset",
        help="the dataset's layout: motion, strokes, taught, digits, shrec21 or shrec17",
    )
    eval_parser.add_argument(
        "--split", default="test", help="the part of a SHREC dataset: train or test"
    )
    eval_parser.add_argument(
        "--performances", type=int, default=40, help="number of sequences to simulate"
    )
    eval_parser.set_defaults(handler=_evaluate_recognizer)
    for parser in (run_parser, eval_parser):
        add_settings_options(parser, GestureSettings)
    configure_train_parser(train_parser, GestureTrainOptions, _create_pipeline)


def register_commands(subparsers: Any) -> None:
    """Add `teach` to the top-level `subparsers`."""
    parser = subparsers.add_parser("teach", help="add a custom gesture from five examples")
    parser.add_argument("name", help="the gesture's name: letters, digits, _ and -")
    parser.add_argument(
        "inputs", nargs="*", help=f"each is {INPUT_HELP}; with none, subscribe to the hand node"
    )
    parser.add_argument("--held", action="store_true", help="teach a held pose, not a stroke")
    parser.add_argument(
        "--replace", action="store_true", help="replace the taught gesture of this name"
    )
    parser.add_argument(
        "--taught", default="", help="the templates file (default: the one in your home directory)"
    )
    parser.add_argument(
        "--viewpoint",
        default="facing",
        choices=["facing", "worn"],
        help="whether the camera faces the person or is worn",
    )
    add_settings_options(parser, RollSettings)
    parser.add_argument("--namespace", default="", help="the hand node's namespace")
    add_recording_options(parser)
    parser.set_defaults(handler=_teach_gesture)


def _create_pipeline(options: GestureTrainOptions) -> Pipeline:
    from gesture_hmm.training.pipeline import GestureTrainingPipeline

    return GestureTrainingPipeline(options)


def _run_recognizer(arguments: Namespace) -> None:
    """Print one JSON line per recognized gesture."""
    from gesture_hmm.recogniser import GestureRecogniser
    from gesture_hmm.sources import read_hand_frames

    recognizer = GestureRecogniser(**asdict(read_settings(arguments, GestureSettings)))
    print(f"running on {recognizer.runtime}", file=sys.stderr)
    has_frames = False
    hand_frames = read_hand_frames(
        arguments.input, recognizer.runtime, arguments.topic, arguments.depth_scale
    )
    for hands_frame in hand_frames:
        has_frames = True
        for gesture in recognizer.update(*hands_frame):
            record = {
                "gesture": gesture.name,
                "command": gesture.command,
                "confidence": round(gesture.confidence, 3),
                "start": round(gesture.start, 3),
                "end": round(gesture.end, 3),
                "stamp": round(gesture.stamp, 3),
            }
            print(json.dumps(record), flush=True)
    if not has_frames:
        raise InputError(f"{arguments.input} has no usable frame")


def _evaluate_recognizer(arguments: Namespace) -> None:
    """Print the metrics as one JSON object."""
    from gesture_hmm.training.evaluation import evaluate_dataset, evaluate_simulation

    settings = read_settings(arguments, GestureSettings)
    if arguments.dataset:
        directory = Path(arguments.data)
        metrics = evaluate_dataset(arguments.dataset, directory, settings, arguments.split)
    elif arguments.data == "simulation":
        metrics = evaluate_simulation(arguments.performances, [settings])[0]
    else:
        raise InputError(
            f"give the layout of {arguments.data} with --dataset, or evaluate `simulation`"
        )
    print(json.dumps(metrics))


def _teach_gesture(arguments: Namespace) -> None:
    """Collect examples of a new gesture, and add them to the templates file."""
    from gesture_hmm.recogniser import GestureRecogniser
    from gesture_hmm.sources import read_hand_frames
    from gesture_hmm.teaching import find_conflicting_gestures, segment_motion, select_examples
    from gesture_hmm.templates import add_gesture, get_templates_path, read_templates

    name = arguments.name
    options = {"held": arguments.held, **asdict(read_settings(arguments, RollSettings))}
    path = get_templates_path(arguments.taught)
    recognizer = GestureRecogniser(taught=str(path) if path.exists() else "", device="cpu")
    if not re.fullmatch(r"\w[\w-]*", name):
        raise InputError(f"the name {name!r} must be letters, digits, _ and -")
    if name in recognizer.names and name not in recognizer.taught:
        raise InputError(f"the gesture {name} is built in; choose another name")
    # Check for conflicts against this file's other templates only.
    recognizer.taught.clear()
    recognizer.taught.update(read_templates(path))
    previous_examples = recognizer.taught.pop(name, None)
    if previous_examples and not arguments.replace:
        raise InputError(f"{name} already exists in {path}; pass --replace or choose another name")

    if arguments.inputs:
        segments = []
        for source in arguments.inputs:
            hand_frames = read_hand_frames(
                source, recognizer.runtime, arguments.topic, arguments.depth_scale
            )
            segments += segment_motion(hand_frames, arguments.viewpoint, **options)
        examples = select_examples(segments)
    else:
        from gesture_hmm.node import record_examples

        examples = record_examples(arguments.namespace, arguments.viewpoint, **options)
    for conflict in find_conflicting_gestures(examples, recognizer):
        print(f"warning: {name} resembles {conflict}, which may trigger instead", file=sys.stderr)
    add_gesture(path, name, examples, replace=arguments.replace)
    print(f"saved {len(examples)} examples of {name} in {path}", file=sys.stderr)
