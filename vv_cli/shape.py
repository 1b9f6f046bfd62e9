"""`vv run shape`, `vv eval shape` and `vv train shape`."""

import json
import sys
import time
from argparse import BooleanOptionalAction, Namespace
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING

from recon3d.settings import MESH_FORMATS, ObjectSettings, ShapeSettings, ShapeTrainOptions
from vv_cli.objects import scan_input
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
    from recon3d import Shape


def register_method(subparsers: MethodSubparsers) -> None:
    """Add `shape` to `vv run`, `vv eval` and `vv train`."""
    run_parser, eval_parser, train_parser = subparsers.add_method("shape", "an object's 3D shape")
    run_parser.add_argument(
        "directory", help="a views directory, an RGB-D recording, or a plain directory of images"
    )
    run_parser.add_argument(
        "--out", type=Path, required=True, help="a new .npz, .binvox, .ply, .stl or .obj file"
    )
    add_recording_options(run_parser)
    run_parser.set_defaults(handler=_run_reconstructor)
    eval_parser.add_argument(
        "inputs", nargs="+", help="views directories, a dataset directory, or `simulation`"
    )
    eval_parser.add_argument("--dataset", help="the dataset's layout: shapenet or pix3d")
    eval_parser.add_argument(
        "--meshes", default="", help="an .npz file of meshes; the simulation uses every tenth"
    )
    eval_parser.set_defaults(handler=_evaluate_reconstructor)
    for parser in (run_parser, eval_parser):
        parser.add_argument("--views", type=int, default=0, help="use only the first VIEWS views")
        parser.add_argument(
            "--poses", action=BooleanOptionalAction, default=True, help="use the camera poses"
        )
        add_settings_options(parser, ShapeSettings)
    configure_train_parser(train_parser, ShapeTrainOptions, _create_pipeline)


def _create_pipeline(options: ShapeTrainOptions) -> Pipeline:
    from recon3d.training.pipeline import ShapeTrainingPipeline

    return ShapeTrainingPipeline(options)


def _run_reconstructor(arguments: Namespace) -> None:
    """Reconstruct one object, save it, and print one JSON line."""
    from recon3d import Reconstructor
    from recon3d.shape import get_file_format
    from recon3d.view_files import stream_views
    from vv_core.recordings import is_bag

    get_file_format(arguments.out)  # Validates the file extension before any work is done.
    if arguments.out.exists():
        raise InputError(f"--out {arguments.out} already exists; remove it or choose another name")
    directory = Path(arguments.directory).expanduser()
    has_poses = arguments.poses and (directory / "views.npz").exists()
    has_depth = arguments.use_depth and ((directory / "depth").is_dir() or is_bag(directory))
    has_calibration = is_bag(directory) or any(directory.glob("[cC]amera.*"))
    if arguments.poses and has_depth and has_calibration and not has_poses:
        _scan_central_object(arguments)
        return
    views, box = stream_views(
        directory, arguments.views, poses=arguments.poses, depth_scale=arguments.depth_scale
    )
    if has_poses and box is None:
        if not has_depth:
            raise InputError(
                f"views.npz in {directory} has no box_origin and box_size, and no depth is used "
                "to find the object; add a box, or use --no-poses"
            )
        _scan_central_object(arguments)
        return
    reconstructor = Reconstructor(**asdict(read_settings(arguments, ShapeSettings)))
    print(f"running on {reconstructor.runtime}", file=sys.stderr)
    crops = [reconstructor.crop_view(view, box) for view in views]
    start_time = time.perf_counter()
    shape = reconstructor.reconstruct_crops(crops, box)
    elapsed_ms = 1000 * (time.perf_counter() - start_time)
    if not shape.occupancy.any():
        raise InputError(
            f"no object was found in {arguments.directory}; check its box, or provide masks"
        )
    shape.save(arguments.out)
    _print_record(arguments.out, shape, len(crops), box is not None, elapsed_ms)


def _scan_central_object(arguments: Namespace) -> None:
    """Save the object on the table that is nearest to the last view's optical axis, in meters."""
    import numpy as np

    from recon3d.shape import get_file_format

    if arguments.weights:
        raise InputError(
            f"--weights is {arguments.weights!r}, but an input without a box is completed by the "
            "networks of `vv run objects`; use that command to select their weights"
        )
    settings = ObjectSettings(device=arguments.device, threads=arguments.threads)
    start_time = time.perf_counter()
    scene_objects, views = scan_input(arguments.directory, arguments, settings)
    if not scene_objects:
        raise InputError(f"no object stands on the supporting surface in {arguments.directory}")
    camera_pose = np.eye(4) if views[-1].pose is None else views[-1].pose
    centers = np.array([np.linalg.solve(camera_pose, item.pose)[:3, 3] for item in scene_objects])
    central_object = scene_objects[(centers[:, 2] / np.linalg.norm(centers, axis=1)).argmax()]
    elapsed_ms = 1000 * (time.perf_counter() - start_time)
    if len(scene_objects) > 1:
        print(
            f"saving the most central of {len(scene_objects)} objects; `vv run objects` saves all",
            file=sys.stderr,
        )
    shape = central_object.to_shape()
    (central_object if get_file_format(arguments.out) in MESH_FORMATS else shape).save(
        arguments.out
    )
    _print_record(arguments.out, shape, len(views), views[-1].pose is not None, elapsed_ms)


def _print_record(
    file: Path, shape: "Shape", view_count: int, has_poses: bool, elapsed_ms: float
) -> None:
    record = {
        "file": str(file),
        "views": view_count,
        "poses": has_poses,
        "ms": round(elapsed_ms, 1),
        "voxels": int(shape.occupancy.sum()),
    }
    print(json.dumps(record))


def _evaluate_reconstructor(arguments: Namespace) -> None:
    """Print the metrics as one JSON object."""
    from recon3d.training import evaluation

    inputs = arguments.inputs
    view_count = arguments.views
    if arguments.dataset:
        examples = evaluation.read_benchmark_examples(
            arguments.dataset, Path(inputs[0]), view_count
        )
    elif inputs == ["simulation"] and not arguments.poses:
        examples = evaluation.generate_unposed_examples(view_count)
    elif inputs == ["simulation"]:
        examples = evaluation.generate_depth_examples(arguments.meshes, view_count)
    else:
        examples = evaluation.read_directory_examples(inputs, view_count, poses=arguments.poses)
    settings = read_settings(arguments, ShapeSettings)
    print(json.dumps(evaluation.evaluate_examples(examples, settings)))
