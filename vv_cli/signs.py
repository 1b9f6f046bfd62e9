"""`vv run signs`, `vv eval signs` and `vv train signs`."""

import json
import sys
import time
from argparse import Namespace
from contextlib import nullcontext
from dataclasses import asdict
from pathlib import Path
from typing import Any

from hand_signs.settings import SignSettings, SignTrainOptions
from vv_cli.options import (
    MethodSubparsers,
    Pipeline,
    add_settings_options,
    configure_train_parser,
    read_settings,
)
from vv_core.errors import InputError


def register_method(subparsers: MethodSubparsers) -> None:
    """Add `signs` to `vv run`, `vv eval` and `vv train`."""
    run_parser, eval_parser, train_parser = subparsers.add_method(
        "signs", "hand signs in color images"
    )
    run_parser.add_argument(
        "input", help="an image, a directory of images, a video, a recording or a rosbag2"
    )
    run_parser.add_argument("--topic", default="", help="the color topic to read from a bag")
    run_parser.add_argument(
        "--video", type=Path, help="also draw the results into this new .mp4 file"
    )
    run_parser.set_defaults(handler=_run_detector)
    eval_parser.add_argument(
        "directory", type=Path, help="a dataset of labeled images, with a val or test split"
    )
    eval_parser.add_argument(
        "--dataset", default="yolo", help="the dataset's layout: yolo (default) or hagrid"
    )
    eval_parser.set_defaults(handler=_evaluate_detector)
    for parser in (run_parser, eval_parser):
        add_settings_options(parser, SignSettings)
    configure_train_parser(train_parser, SignTrainOptions, _create_pipeline)


def _create_pipeline(options: SignTrainOptions) -> Pipeline:
    from hand_signs.training.pipeline import SignTrainingPipeline

    return SignTrainingPipeline(options)


def _serialize_sign(sign: Any) -> dict[str, Any]:
    return {"label": sign.label, "score": round(sign.score, 4), "box": sign.box.round(1).tolist()}


def _run_detector(arguments: Namespace) -> None:
    """Print one JSON line per image."""
    from tqdm import tqdm

    from hand_signs import SignTracker, open_pictures
    from hand_signs.detector import sort_signs_by_score
    from hand_signs.drawing import draw_overlay
    from vv_core.images import is_frame_sequence
    from vv_core.video import open_video_writer

    frames = open_pictures(arguments.input, arguments.topic)
    is_sequence = is_frame_sequence(arguments.input)
    detector = SignTracker(**asdict(read_settings(arguments, SignSettings)))
    print(f"running on {detector.runtime}", file=sys.stderr)
    image_shape = None
    video_writer = open_video_writer(arguments.video) if arguments.video else nullcontext()
    with video_writer as write_frame:
        for frame in tqdm(frames, unit="frame", disable=sys.stdout.isatty()):
            if frame.rgb.shape != image_shape:
                image_shape = frame.rgb.shape
                height, width = image_shape[:2]
                detector.warm_up(width, height)
            start_time = time.perf_counter()
            if is_sequence:
                signs = sort_signs_by_score(detector.track_hands(frame.rgb, frame.stamp))
            else:
                signs = detector.detect(frame.rgb)
            elapsed_ms = 1000 * (time.perf_counter() - start_time)
            record = {
                "frame": frame.index,
                "file": frame.file,
                "ms": round(elapsed_ms, 2),
                "signs": [_serialize_sign(sign) for sign in signs],
            }
            print(json.dumps(record), flush=True)
            if write_frame:
                write_frame(draw_overlay(frame.rgb, signs))
        if image_shape is None:
            raise InputError(f"{arguments.input} has no usable image")


def _evaluate_detector(arguments: Namespace) -> None:
    """Print the metrics as one JSON object."""
    from hand_signs.training.evaluation import evaluate_dataset

    settings = read_settings(arguments, SignSettings)
    print(json.dumps(evaluate_dataset(arguments.dataset, arguments.directory, settings)))
