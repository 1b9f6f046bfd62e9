"""Evaluate gesture recognition from simulated depth frames, through ROS and with each model.

Usage: gestures.py [SEQUENCE_COUNT]. Each frame is published after the previous frame's results
have been received.
"""

import json
import sys
import time
from collections import defaultdict
from collections.abc import Collection
from functools import partial

import numpy as np
from geometry_msgs.msg import PoseArray
from probe import Probe, launch_nodes
from std_msgs.msg import String
from tqdm import tqdm

from gesture_hmm import Gesture, GestureRecogniser
from gesture_hmm.settings import EMISSION_MODELS
from gesture_hmm.training.evaluation import generate_test_sequences
from gesture_hmm.training.metrics import GestureMetrics
from gesture_hmm.training.samples import to_performer_frame
from vv_control.commands import read_commands
from vv_core.frames import Frame
from vv_hand_pose.skeleton import SIDES, Hand
from vv_ros import convert

DEFAULT_SEQUENCE_COUNT = 40
SEQUENCE_STAMP_OFFSET = 1000  # Seconds between the starts of sequences, which resets the nodes.
REPUBLISH_TIMEOUT = 1.0  # Seconds.


class LockstepClient:
    """Drive the hand and gesture nodes one frame at a time."""

    def __init__(self, gesture_names: Collection[str]) -> None:
        """Subscribe to the joints, and to the commands of `gesture_names`."""
        commands = read_commands("", gesture_names)
        self._gesture_by_command = {command: name for name, command in commands.items()}
        self._probe = Probe()
        self._joints_by_side: dict[str, np.ndarray] = {}
        self._commands: list[str] = []
        node = self._probe.node
        node.create_subscription(String, "gesture/command", self._on_command, 10)
        for side in SIDES:
            node.create_subscription(
                PoseArray, f"hands/{side}/joints", partial(self._on_joints, side), 10
            )

    def track_hands(self, frame: Frame, stamp: float) -> list[Hand]:
        """Publish `frame` until the hand node responds for both sides, and return its hands."""
        self._joints_by_side.clear()
        while not self._has_both_sides():
            self._probe.publish_frame(frame, stamp)
            self._probe.spin_until(self._has_both_sides, REPUBLISH_TIMEOUT)
        return [
            Hand(SIDES.index(side), side, 1.0, joints)
            for side, joints in self._joints_by_side.items()
            if len(joints)
        ]

    def take_gestures(self, stamp: float) -> list[Gesture]:
        """Return the commands received since the last call, as gestures detected at `stamp`."""
        gestures = []
        while self._commands:
            name = self._gesture_by_command[self._commands.pop()]
            gestures.append(Gesture(name, 1, 0, 0, stamp, ""))
        return gestures

    def _has_both_sides(self) -> bool:
        return len(self._joints_by_side) == len(SIDES)

    def _on_command(self, message: String) -> None:
        self._commands.append(message.data)

    def _on_joints(self, side: str, message: PoseArray) -> None:
        self._joints_by_side[side] = convert.get_positions(message)


def main() -> None:
    """Print the metrics of the ROS nodes, and of each model on the same joints."""
    sequence_count = int(sys.argv[1]) if len(sys.argv) > 1 else DEFAULT_SEQUENCE_COUNT
    recognizers = {model: GestureRecogniser(model=model, device="cpu") for model in EMISSION_MODELS}
    client = LockstepClient(recognizers["skeleton"].names)
    metrics_by_name = {name: GestureMetrics() for name in ("ROS", *recognizers)}
    times_ms: dict[str, list[float]] = defaultdict(list)
    with launch_nodes("gestures"):
        sequences = tqdm(generate_test_sequences(sequence_count), total=sequence_count)
        for sequence_index, sequence in enumerate(sequences):
            detections: dict[str, list[Gesture]] = defaultdict(list)
            true_joints = []
            for frame_index in range(len(sequence)):
                frame, joints = sequence.render_frame(frame_index)
                true_joints.append(joints)
                stamp = SEQUENCE_STAMP_OFFSET * sequence_index + frame.stamp
                hands = client.track_hands(frame, stamp)
                detections["ROS"] += client.take_gestures(frame.stamp)
                for model, recognizer in recognizers.items():
                    start_time = time.perf_counter()
                    detections[model] += recognizer.update(hands, frame.stamp, frame)
                    if hands:
                        times_ms[model].append(1000 * (time.perf_counter() - start_time))
            joints = to_performer_frame(np.array(true_joints), sequence.side)
            for name, metrics in metrics_by_name.items():
                metrics.add_sequence(detections[name], sequence.trajectory.intervals, joints)
    for name, metrics in metrics_by_name.items():
        timing = {"ms": round(float(np.mean(times_ms[name])), 2)} if name in times_ms else {}
        print(name, json.dumps(metrics.summarize() | timing))


if __name__ == "__main__":
    main()
