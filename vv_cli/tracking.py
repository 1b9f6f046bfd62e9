"""The `run`, `eval` and `train` subcommands shared by the hand and head trackers."""

import json
import sys
import time
from argparse import Namespace
from collections.abc import Callable
from contextlib import nullcontext
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any, NamedTuple

from vv_cli.options import (
    MethodSubparsers,
    Pipeline,
    add_recording_options,
    add_settings_options,
    configure_train_parser,
    read_settings,
)
from vv_core.errors import InputError


class InferenceApi(NamedTuple):
    """What `vv run` needs from a tracker's package."""

    tracker_class: Callable[..., Any]
    draw_overlay: Callable[[Any, Any, Any], Any]  # (frame, results, color or None) -> RGB image


class EvaluationApi(NamedTuple):
    """What `vv eval` needs from a tracker's package. Each function returns metrics by name."""

    evaluate_recording: Callable[[Path, Any, str, float | None], dict[str, float]]
    evaluate_simulation: Callable[[int, Any], dict[str, float]]
    evaluate_benchmark: Callable[[str, Path, Any], dict[str, float]]


@dataclass(frozen=True, kw_only=True)
class TrackerCommands:
    """One tracker's subcommands. Its callbacks defer their imports until a subcommand runs."""

    name: str  # The subcommand, and the JSON key of the results.
    summary: str  # help text
    dataset_names: str  # help text
    settings_class: type
    train_options_class: type
    import_inference: Callable[[], InferenceApi]
    import_evaluation: Callable[[], EvaluationApi]
    create_pipeline: Callable[[Any], Pipeline]
    serialize_result: Callable[[Any], dict[str, Any]]  # One hand or head as a JSON object.

    def register_method(self, subparsers: MethodSubparsers) -> None:
        """Add this tracker to `vv run`, `vv eval` and `vv train`."""
        run_parser, eval_parser, train_parser = subparsers.add_method(self.name, self.summary)
        run_parser.add_argument("recording", type=Path, help="a recording directory or a bag")
        run_parser.add_argument(
            "--video", type=Path, help="also draw the results into this new .mp4 file"
        )
        run_parser.set_defaults(handler=self._run_tracker)
        eval_parser.add_argument(
            "recording", help="a recording, a dataset directory, or `simulation`"
        )
        eval_parser.add_argument("--dataset", help=f"the dataset's layout: {self.dataset_names}")
        eval_parser.add_argument(
            "--frames", type=int, default=1000, help="number of synthetic frames to evaluate"
        )
        eval_parser.set_defaults(handler=self._evaluate_tracker)
        for parser in (run_parser, eval_parser):
            add_recording_options(parser)
            add_settings_options(parser, self.settings_class)
        configure_train_parser(train_parser, self.train_options_class, self.create_pipeline)

    def _run_tracker(self, arguments: Namespace) -> None:
        """Print one JSON line per frame of the recording."""
        from tqdm import tqdm

        from vv_core.aligned_color import AlignedColorReader
        from vv_core.recordings import open_recording
        from vv_core.video import open_video_writer

        recording = open_recording(arguments.recording, arguments.topic, arguments.depth_scale)
        settings: Any = read_settings(arguments, self.settings_class)
        inference = self.import_inference()
        tracker = inference.tracker_class(**asdict(settings))
        print(f"running on {tracker.runtime}", file=sys.stderr)
        camera = None
        video_writer = open_video_writer(arguments.video) if arguments.video else nullcontext()
        color_reader = AlignedColorReader(arguments.recording) if arguments.video else None
        with video_writer as write_frame:
            for frame in tqdm(recording, unit="frame", disable=sys.stdout.isatty()):
                if frame.camera != camera:
                    camera = frame.camera
                    tracker.warm_up(camera)
                start_time = time.perf_counter()
                results = tracker.track(frame.depth, frame.camera, frame.stamp)
                elapsed_ms = 1000 * (time.perf_counter() - start_time)
                record = {
                    "frame": frame.index,
                    "stamp": round(frame.stamp, 6),
                    "ms": round(elapsed_ms, 2),
                    self.name: [self.serialize_result(result) for result in results],
                }
                print(json.dumps(record), flush=True)
                if write_frame and color_reader:
                    rgb = color_reader.read_image(frame)
                    write_frame(inference.draw_overlay(frame, results, rgb))
            if camera is None:
                raise InputError(f"{arguments.recording} has no usable frame")

    def _evaluate_tracker(self, arguments: Namespace) -> None:
        """Print the metrics as one JSON object."""
        evaluation = self.import_evaluation()
        settings: Any = read_settings(arguments, self.settings_class)
        path = Path(arguments.recording)
        if arguments.depth_scale and (arguments.dataset or arguments.recording == "simulation"):
            raise InputError("--depth-scale applies only to a recording")
        if arguments.dataset:
            metrics = evaluation.evaluate_benchmark(arguments.dataset, path, settings)
        elif arguments.recording == "simulation":
            metrics = evaluation.evaluate_simulation(arguments.frames, settings)
        else:
            metrics = evaluation.evaluate_recording(
                path, settings, arguments.topic, arguments.depth_scale
            )
        print(json.dumps(metrics))
