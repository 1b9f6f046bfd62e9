"""Measure finger retargeting on real hands, beside dex-retargeting.

Usage: retargeting.py DATA_DIRECTORY [PEER_PYTHON]. The directory has `hands/` with the recordings
below and `robots/` with the URDFs of dex-urdf.
"""

import json
import subprocess
import sys
import time
from collections import defaultdict
from pathlib import Path

import numpy as np

from vv_control.manipulation import Retargeter, Robot
from vv_control.manipulation.dexterous_hand import fit_similarity
from vv_control.manipulation.finger_solver import PINCH_CLOSED_DISTANCE
from vv_control.manipulation.human_hand import find_seen_fingers
from vv_core.geometry import compute_palm_axes
from vv_core.recordings import FRAME_RATE, open_recording
from vv_hand_pose import Hand, HandTracker
from vv_sim.robots import make_hand_models

LABELED_RECORDINGS = ("cvar_p5", "cvar_p7", "dexycb_table")
TRACKED_RECORDINGS = (*LABELED_RECORDINGS, "azure_bowl_mas", "kinect2_person", "sr300_cube")
WRIST_LINKS = {"allegro": "wrist", "leap": "base", "shadow": "palm", "inspire": "base"}
PEER_SUFFIXES = {"dex-retargeting, vector": "", "dex-retargeting, DexPilot": "_dexpilot"}
SLOW_PLAYBACK_FACTOR = 10  # The peer ignores velocity limits. Slow playback removes their effect.
SLOW_PLAYBACK_LABEL = f"this package, {SLOW_PLAYBACK_FACTOR} times slower playback"
Sequence = list[tuple[float, Hand]]  # Stamps and hands.


def load_labels(directory: Path) -> Sequence:
    """Return the labeled right hands of a recording."""
    frames = enumerate(np.load(directory / "labels.npz")["hand_joints"].astype(float))
    return [
        (index / FRAME_RATE, Hand(0, "right", 1.0, joints))
        for index, joints in frames
        if np.isfinite(joints).all()
    ]


def track_hand(directory: Path) -> Sequence:
    """Return the longest track of a recording."""
    tracker, tracks = HandTracker(), defaultdict(list)
    for frame in open_recording(directory):
        for hand in tracker.track(frame.depth, frame.camera, frame.stamp):
            tracks[hand.id].append((frame.stamp, hand))
    return max(tracks.values(), key=len)


def to_peer_frame(sequence: Sequence) -> np.ndarray:
    """Return (T, 21, 3) right hands from the wrist: x out of the palm, z along the fingers."""
    hands = []
    for _, hand in sequence:
        joints = (hand.joints - hand.joints[0]) * (-1 if hand.side == "left" else 1, 1, 1)
        axes = compute_palm_axes(joints)
        hands.append((joints @ axes)[:, ::-1] * (-1, 1, 1))
    return np.array(hands)


def run_retargeter(retargeter: Retargeter, sequence: Sequence, time_factor: float = 1) -> dict:
    """Return the joint positions and process times of a sequence, in the peer's format."""
    retargeter.reset()
    positions, times_ms = [], []
    for stamp, hand in sequence:
        start_time = time.process_time()
        positions.append(retargeter.retarget(hand, time_factor * stamp))
        times_ms.append(1000 * (time.process_time() - start_time))
    return {"positions": positions, "times_ms": times_ms}


def compute_tip_vectors(robot: Robot, links: list[str], positions: list[dict]) -> np.ndarray:
    """Return the (T, F, 3) vectors from the first of `links` to the others, in the root frame."""
    mechanism = robot.make_mechanism(robot.root, [link for link in links if link != robot.root])
    values = np.array([[row.get(name, 0.0) for name in mechanism.joint_names] for row in positions])
    points = np.array([mechanism.compute_poses(row)[mechanism.tip_indices, :, 3] for row in values])
    return points if links[0] == robot.root else points[:, 1:] - points[:, :1]


def compute_errors(robot_tips: np.ndarray, target_tips: np.ndarray) -> np.ndarray:
    """Return the (T, 2) mean palm-to-tip and thumb-to-tip errors of (T, F, 3) tips, in mm."""
    errors = 1000 * (robot_tips - target_tips)
    return np.column_stack(
        [np.linalg.norm(error, axis=2).mean(1) for error in (errors, errors[:, 1:] - errors[:, :1])]
    )


def align_tips(robot_tips: np.ndarray, human_tips: np.ndarray) -> np.ndarray:
    """Map (T, F, 3) robot tips onto the human's by the one best similarity transform."""
    source, target = robot_tips.reshape(-1, 3), human_tips.reshape(-1, 3)
    return fit_similarity(source, target, np.ones(len(source)), False).transform_points(robot_tips)


def compare_with_peer(robots: Path, peer_python: str, sequences: list[Sequence]) -> None:
    """Print the time and the vector errors of each method, which take turns on each sequence."""
    script = Path(__file__).with_name("dex_retargeting_peer.py")
    print("| Hand | Method | Mean ms | Aligned: palm to tip, mm | thumb to tip ", end="")
    print("| In the peer's frame: palm to tip | thumb to tip |\n|---|---|---|---|---|---|---|")
    with subprocess.Popen(
        [peer_python, script, robots], stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True
    ) as peer:
        for name, wrist_link in WRIST_LINKS.items():
            robot = Robot.from_file(robots / f"{name}_hand" / f"{name}_hand_right.urdf")
            retargeter, rows = Retargeter(robot), defaultdict(list)
            links = [wrist_link, *retargeter.tips]
            for sequence in sequences:
                joints = to_peer_frame(sequence)
                results = {
                    "this package": run_retargeter(retargeter, sequence),
                    SLOW_PLAYBACK_LABEL: run_retargeter(retargeter, sequence, SLOW_PLAYBACK_FACTOR),
                }
                for method, suffix in PEER_SUFFIXES.items():
                    request = {"config": f"{name}_hand_right{suffix}", "joints": joints.tolist()}
                    print(json.dumps(request), file=peer.stdin, flush=True)
                    results[method] = json.loads(peer.stdout.readline())
                scale = results[method]["scale"]
                human_tips = joints[:, 4::4][:, : len(retargeter.tips)]
                for method, result in results.items():
                    tips = compute_tip_vectors(robot, links, result["positions"])
                    aligned_errors = compute_errors(align_tips(tips, human_tips), human_tips)
                    errors = compute_errors(tips / scale, human_tips)
                    rows[method].append(np.c_[result["times_ms"], aligned_errors, errors])
            for method, values in rows.items():
                time_ms, *errors = np.concatenate(values).mean(axis=0)
                cells = " | ".join(f"{error:.1f}" for error in errors)
                print(f"| {name} | {method} | {time_ms:.2f} | {cells} |", flush=True)


def measure_pinches(retargeter: Retargeter, sequences: list[Sequence], time_factor: float) -> str:
    """Return table cells about the thumb-to-index distance and the separation of the tips."""
    distances, separations = [], []
    for sequence in sequences:
        positions = run_retargeter(retargeter, sequence, time_factor)["positions"]
        tips = np.array([retargeter.compute_fingertips(row) for row in positions])
        gaps = np.linalg.norm(tips[:, :, None] - tips[:, None], axis=3)
        distances.append(np.c_[[hand.pinch for _, hand in sequence], gaps[:, 0, 1]])
        separations.append(gaps[:, ~np.eye(tips.shape[1], dtype=bool)].min())
    correlations = [np.corrcoef(pair.T)[0, 1] for pair in distances]
    human, robot = np.concatenate(distances).T
    pinches = robot[human < PINCH_CLOSED_DISTANCE]
    pinch_mm = f"{1000 * np.median(pinches):.1f}" if len(pinches) else "none"
    hands = [hand for sequence in sequences for _, hand in sequence]
    is_seen = [find_seen_fingers(hand.joints, hand.joint_confidence)[:2].all() for hand in hands]
    seen_correlation = np.corrcoef(human[is_seen], robot[is_seen])[0, 1]
    return (
        f"{np.corrcoef(human, robot)[0, 1]:.3f} | {seen_correlation:.3f} "
        f"({sum(is_seen)} of {len(hands)}) | {np.median(correlations):.3f} "
        f"| {min(correlations):.3f} | {pinch_mm} | {1000 * min(separations):.1f}"
    )


def report_pinches(robots: Path, sequences: list[Sequence]) -> None:
    """Print the pinch measures of the four presets and of hands that have no preset."""
    print("\n| Hand | Correlation | Both fingers seen | Median recording | Worst ", end="")
    print("| Pinch, mm | Closest tips, mm |\n|---|---|---|---|---|---|---|")
    retargeters = {
        name: Retargeter(robots / f"{name}_hand" / f"{name}_hand_right.urdf")
        for name in WRIST_LINKS
    }
    for name, (urdf, tips) in make_hand_models().items():
        retargeters[name] = Retargeter(Robot(urdf), tips)
    for name, retargeter in retargeters.items():
        print(f"| {name} | {measure_pinches(retargeter, sequences, 1)} |")
    cells = measure_pinches(retargeters["inspire"], sequences, SLOW_PLAYBACK_FACTOR)
    print(f"| inspire, {SLOW_PLAYBACK_FACTOR} times slower playback | {cells} |")


def main() -> None:
    """Print Markdown tables."""
    hands, robots = (Path(sys.argv[1]).resolve() / name for name in ("hands", "robots"))
    labels = [load_labels(hands / name) for name in LABELED_RECORDINGS]
    if len(sys.argv) > 2:
        compare_with_peer(robots, sys.argv[2], labels)
    print("\nLabeled joints:")
    report_pinches(robots, labels)
    print("\nTracked joints:")
    report_pinches(robots, [track_hand(hands / name) for name in TRACKED_RECORDINGS])


if __name__ == "__main__":
    main()
