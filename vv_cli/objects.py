"""`vv run objects` and `vv eval objects`."""

import json
import sys
from argparse import Namespace
from dataclasses import asdict, replace
from pathlib import Path
from typing import TYPE_CHECKING

from recon3d.settings import ObjectSettings, ObjectTrainOptions
from vv_cli.options import (
    MethodSubparsers,
    Pipeline,
    add_recording_options,
    add_settings_options,
    configure_train_parser,
    read_settings,
)
from vv_core.errors import InputError

if TYPE_CHECKING:
    from recon3d import SceneObject, View

SUMMARY = "every object on a table, with its shape"


def register_method(subparsers: MethodSubparsers) -> None:
    """Add `objects` to `vv run`, `vv eval` and `vv train`."""
    run_parser, eval_parser, train_parser = subparsers.add_method("objects", SUMMARY)
    run_parser.add_argument("input", help="a views directory with depth, a recording or a bag")
    run_parser.add_argument(
        "--out", type=Path, required=True, help="the directory for one .ply file per object"
    )
    add_recording_options(run_parser)
    run_parser.set_defaults(handler=_run_scanner)
    eval_parser.add_argument(
        "inputs", nargs="+", help="views directories with the objects' meshes, or `simulation`"
    )
    eval_parser.add_argument(
        "--meshes", default="", help="an .npz file of meshes; the simulation uses every tenth"
    )
    eval_parser.add_argument(
        "--pose-error", type=float, default=0.0, help="the simulation's RMS pose error, in meters"
    )
    eval_parser.set_defaults(handler=_evaluate_scanner)
    for parser in (run_parser, eval_parser):
        parser.add_argument("--views", type=int, default=0, help="use only the first VIEWS views")
        add_settings_options(parser, ObjectSettings)
    configure_train_parser(train_parser, ObjectTrainOptions, _create_pipeline)


def _create_pipeline(options: ObjectTrainOptions) -> Pipeline:
    from recon3d.training.table_pipeline import ObjectTrainingPipeline

    return ObjectTrainingPipeline(options)


def scan_input(
    path: str, arguments: Namespace, settings: ObjectSettings
) -> tuple[list["SceneObject"], list["View"]]:
    """Find the objects in a views directory, a recording or a bag, and warn of unused views.

    Args:
        path: The input.
        arguments: The options `views`, `topic` and `depth_scale`.
        settings: The scanner's settings.

    Returns:
        The objects, and the views, both in the frame that `read_rgbd_views` gives for results.

    Raises:
        InputError: If the input is invalid, or no view can be used.
    """
    from recon3d import ObjectScanner
    from recon3d.scene.sources import read_rgbd_views

    views, to_result_frame = read_rgbd_views(
        path, arguments.views, settings.max_views, arguments.topic, arguments.depth_scale
    )
    scanner = ObjectScanner(**asdict(settings))
    print(f"running on {scanner.runtime}; views: {len(views)}", file=sys.stderr)
    reasons = [scanner.add_view(view) for view in views]
    if all(reasons):
        raise InputError(f"no view could be used: {reasons[-1]}")
    for index, reason in enumerate(reasons):
        if reason:
            print(f"view {index} was not used: {reason}", file=sys.stderr)
    scene_objects = [
        replace(item, grid_pose=to_result_frame @ item.grid_pose)
        for item in scanner.complete_objects()
    ]
    return scene_objects, [
        view if view.pose is None else replace(view, pose=to_result_frame @ view.pose)
        for view in views
    ]


def _run_scanner(arguments: Namespace) -> None:
    """Save each object's mesh, and print one JSON line for it."""
    output_directory = arguments.out.expanduser()
    if output_directory.is_file() or any(output_directory.glob("object_*.ply")):
        raise InputError(
            f"--out {output_directory} is a file or already contains objects; "
            "remove them or choose another directory"
        )
    settings = read_settings(arguments, ObjectSettings)
    scene_objects, _ = scan_input(arguments.input, arguments, settings)
    if not scene_objects:
        print("no object stands on the supporting surface", file=sys.stderr)
    for scene_object in scene_objects:
        mesh_file = output_directory / f"{scene_object.name}.ply"
        scene_object.save(mesh_file)
        lower, upper = scene_object.mesh().bounds
        record = {
            "id": scene_object.id,
            "mesh": str(mesh_file),
            "center": ((lower + upper) / 2).round(4).tolist(),
            "size": (upper - lower).round(4).tolist(),
        }
        print(json.dumps(record))


def _evaluate_scanner(arguments: Namespace) -> None:
    """Print the metrics as one JSON object."""
    from recon3d.training import object_evaluation

    settings = read_settings(arguments, ObjectSettings)
    if arguments.inputs != ["simulation"]:
        if arguments.pose_error or arguments.meshes:
            raise InputError("--pose-error and --meshes apply only to `simulation`")
        scenes = object_evaluation.read_labeled_scenes(arguments.inputs, arguments.views)
    else:
        scenes = object_evaluation.generate_scenes(
            arguments.meshes, arguments.views, arguments.pose_error
        )
    print(json.dumps(object_evaluation.evaluate_scenes(scenes, settings)))
