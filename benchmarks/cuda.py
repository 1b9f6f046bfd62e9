"""Run all five methods on the CPU and on CUDA, and compare their results and their times."""

import time
from collections.abc import Callable, Sequence
from functools import partial
from itertools import islice
from typing import Any

import numpy as np

from gesture_hmm import GestureRecogniser
from hand_signs import SignDetector
from head_pose import HeadTracker
from recon3d import Box, Reconstructor, View
from vv_core.camera import Camera
from vv_hand_pose import HandTracker
from vv_sim import rig
from vv_sim.demo import DemoSequence
from vv_sim.signing import SIGNS, Signer
from vv_sim.things import generate_object
from vv_sim.turntable import Turntable, make_orbit_pose, normalize_object
from vv_sim.two_hand_sequence import TwoHandSequence

CAMERA = Camera.from_focal_length(640, 480, 540)
FRAME_COUNT = 60


def compare_devices(
    name: str,
    make_method: Callable[..., Any],
    run: Callable[[Any, Any], Any],
    inputs: Sequence[Any],
) -> None:
    """Print one row: the median times, the results' mean difference, and what `auto` found."""
    milliseconds, results = [], []
    for device in ("cpu", "cuda"):
        method, durations, values = make_method(device=device), [], []
        for item in inputs:
            start_time = time.perf_counter()
            values.append(run(method, item))
            durations.append(time.perf_counter() - start_time)
        milliseconds.append(1000 * np.median(durations))
        results.append(values)
    differences = [
        np.abs(np.subtract(first, second)).mean() if len(first) == len(second) else np.inf
        for first, second in zip(*results, strict=True)
        if len(first) or len(second)
    ]
    automatic = make_method(device="auto")
    run(automatic, inputs[0])
    print(
        f"{name}: cpu {milliseconds[0]:.2f} ms, cuda {milliseconds[1]:.2f} ms, mean difference "
        f"{np.mean(differences):.2g} over {len(differences)} results\n  auto: {automatic.runtime}",
        flush=True,
    )


def main() -> None:
    """Compare joints in meters, angles in radians, and confidences and probabilities."""
    rng = np.random.default_rng(3)
    frames = list(islice(TwoHandSequence(3, camera=CAMERA, sides=(rig.RIGHT,)), FRAME_COUNT))
    for settings in ({}, {"adaptive": False}, {"adaptive": False, "views": 25}):
        compare_devices(
            f"hands {settings}",
            partial(HandTracker, max_hands=1, **settings),
            lambda tracker, frame: [hand.joints for hand in tracker.track(frame.depth, CAMERA)],
            frames,
        )
    for method in ("picture", "hpenet"):
        compare_devices(
            f"heads {method}",
            partial(HeadTracker, method=method),
            lambda tracker, frame: [head.angles for head in tracker.track(frame.depth, CAMERA)],
            frames,
        )
    tracker = HandTracker(device="cpu")
    compare_devices(
        "gestures",
        GestureRecogniser,
        lambda recogniser, item: [gesture.confidence for gesture in recogniser.update(*item)],
        [
            (tracker.track(frame.depth, frame.camera, frame.stamp), frame.stamp)
            for frame in islice(DemoSequence().gesture_sequence, 4 * FRAME_COUNT)
        ],
    )
    background = np.full((480, 640, 3), 150, np.uint8)
    compare_devices(
        "signs",
        SignDetector,
        lambda detector, rgb: [sign.score for sign in detector.detect(rgb)],
        [Signer.sample(label, rng).render_image(background, 160, rng)[0] for label in SIGNS],
    )
    turntable = Turntable(
        normalize_object(generate_object(rng, handheld=True), np.eye(3), 0.2), True
    )
    views = []
    for index in range(5):
        pose = make_orbit_pose(np.zeros(3), 2.4 * index, 0.6, 0.6)
        rgb, mask, _ = turntable.render_rgbd(CAMERA, pose, rng)
        views.append(View(rgb, CAMERA, pose, mask))
    box = Box(np.full(3, -0.1), 0.2)
    compare_devices(
        "shape",
        Reconstructor,
        lambda reconstructor, views: reconstructor.reconstruct(views, box).probabilities,
        [views] * 7,
    )


if __name__ == "__main__":
    main()
