"""Measure how quickly and how reliably `teleop` stops.

Usage:
    teleop.py latency              the time from each stop condition to the zero velocity
    teleop.py fists RECORDING      the fist rate per `letter` in the recording's labels.npz
    teleop.py signs DIRECTORY      tilted stop signs and still photos, on its `val` annotations
"""

import json
import signal
import sys
import time
from collections import Counter
from pathlib import Path

import cv2
import numpy as np
from geometry_msgs.msg import Pose, PoseArray, Twist
from probe import Probe, launch_nodes
from std_msgs.msg import Header, String

from hand_signs import SignDetector
from hand_signs.holds import HoldTracker
from hand_signs.liveness import MotionDetector
from hand_signs.tilt_check import find_tilted_sign
from vv_control.commands import read_sign_commands
from vv_control.hand_geometry import VIEWPOINT_ROTATIONS
from vv_control.observations import HandKey, HandObservation
from vv_control.policy import is_fist, is_presented_palm
from vv_core.recordings import open_recording
from vv_hand_pose import HandTracker
from vv_ros import convert
from vv_sim.hand_poses import sample_named_pose
from vv_sim.person import Person
from vv_sim.trajectory import PALM_OUT, HandTrajectory

FRAME_PERIOD = 1 / 30  # seconds
TRIAL_COUNT = 5
TILT_DEGREES = (-60, -45, -30, 30, 45, 60)
NOISE_STD = 5  # gray levels
PHOTO_FRAME_COUNT = 20
SWAY = 0.03  # amplitude of a steady hand's motion, in box sizes


def make_joints(pose_name: str) -> np.ndarray:
    """Return the (21, 3) joints of a right hand whose palm faces the camera, in meters."""
    rng = np.random.default_rng(1)
    rest_joints = Person(rng, held_out=True).hand_rest_joints
    pose = sample_named_pose(rest_joints, pose_name, rng)
    trajectory = HandTrajectory(rest_joints, np.zeros(3), pose, PALM_OUT)
    trajectory.append_pause(1.0)
    return trajectory.compute_joints(np.zeros(1))[0] @ VIEWPOINT_ROTATIONS["facing"] + (0, 0, 0.7)


def measure_latency() -> None:
    """Drive `teleop` with joints at 30 Hz, and print the worst stop time of each condition."""
    probe = Probe()
    rng = np.random.default_rng(0)
    palm, fist = make_joints("open_palm"), make_joints("fist")
    joint_publisher = probe.node.create_publisher(PoseArray, "hands/right/joints", 10)
    command_publisher = probe.node.create_publisher(String, "gesture/right/command", 2)
    speeds: list[tuple[float, float]] = []  # with their arrival times
    probe.node.create_subscription(
        Twist, "cmd_vel", lambda twist: speeds.append((twist.linear.x, time.monotonic())), 100
    )

    def publish_joints(joints: np.ndarray | None, duration: float, *, repeat: bool = False) -> None:
        header = None
        for _ in range(round(duration / FRAME_PERIOD)):
            if not (repeat and header):
                header = Header(stamp=probe.node.get_clock().now().to_msg())
            if joints is not None:
                points = convert.make_points(joints + rng.normal(0, 0.001, joints.shape))
                poses = [Pose(position=point) for point in points]
                joint_publisher.publish(PoseArray(header=header, poses=poses))
            probe.spin_for(FRAME_PERIOD)

    def start_walking() -> float:
        while not (speeds and speeds[-1][0]):
            publish_joints(fist, 0.6)
            publish_joints(palm, 1.5)
            command_publisher.publish(String(data="walk"))
            publish_joints(palm, 0.4)
        return time.monotonic()

    def get_latency(start_time: float) -> float:
        speed, arrival_time = speeds[-1]
        return np.inf if speed else 1000 * (arrival_time - start_time)

    conditions = {
        "fist": fist,
        "lost hand": palm[:0],
        "no messages": None,
        "repeated stamp": palm,
        "another hand": palm + np.array([0.33, 0, 0]),
    }
    with launch_nodes("teleop hands:=false") as process:
        for name, joints in conditions.items():
            latencies = []
            for _ in range(TRIAL_COUNT):
                start_time = start_walking()
                publish_joints(joints, 0.5, repeat=name == "repeated stamp")
                latencies.append(get_latency(start_time))
            print(f"{name}: {max(latencies):.0f} ms")
        start_time = start_walking()
        process.send_signal(signal.SIGHUP)
        publish_joints(palm, 0.5)
        print(f"SIGHUP: {get_latency(start_time):.0f} ms")


def measure_fists(directory: Path) -> None:
    """Print, per letter, the frames with a hand, with a fist, and with an arming palm."""
    letters = np.load(directory / "labels.npz")["letter"]
    tracker = HandTracker(tracking=False)
    counts = {str(letter): Counter[str]() for letter in letters}
    for letter, frame in zip(letters, open_recording(directory), strict=True):
        counts[letter].update(frames=1)
        for hand in tracker.track(frame.depth, frame.camera)[:1]:
            observation = HandObservation(HandKey("", ""), 0.0, hand.side, hand)
            counts[letter].update(
                found=1, fist=is_fist(observation), palm=is_presented_palm(observation)
            )
    for letter, count in counts.items():
        print(letter, dict(count))


def measure_signs(directory: Path) -> None:
    """Print what tilted stop signs command, and which palms count as moving."""
    detector = SignDetector()
    commands = read_sign_commands("", detector.names)
    stop_signs = [sign for sign, command in commands.items() if command == "off"]
    action_signs = [sign for sign, command in commands.items() if command not in ("on", "off")]
    counts = Counter[str]()

    def count_actions(name: str, rgb: np.ndarray) -> None:
        counts[f"{name}: images"] += 1
        for sign in detector.detect(rgb):
            if sign.label in action_signs:
                counts[f"{name}: read as an action"] += 1
                is_stop = find_tilted_sign(detector, rgb, sign.box, stop_signs)
                counts[f"{name}: action after the check"] += not is_stop

    for line in (directory / "annotations.jsonl").read_text().splitlines():
        record = json.loads(line)
        label = record["gesture"]
        if record["split"] != "val" or label not in record["labels"]:
            continue
        rgb = np.ascontiguousarray(cv2.imread(str(directory / record["file"]))[..., ::-1])
        size = rgb.shape[1::-1]
        box = np.array(record["boxes"][record["labels"].index(label)]) * np.tile(size, 2)
        if label in stop_signs:
            for degrees in TILT_DEGREES:
                matrix = cv2.getRotationMatrix2D(((box[:2] + box[2:]) / 2).tolist(), degrees, 1)
                count_actions(f"tilted {label}", cv2.warpAffine(rgb, matrix, size))
        elif label in action_signs:
            count_actions("upright action", rgb)
        elif label == "palm":
            counts["palm: images"] += 1
            counts["palm: moves when still"] += detect_motion(detector, rgb, 0.0)
            amplitude = SWAY * (box[2:] - box[:2]).max()
            counts["palm: moves when swayed"] += detect_motion(detector, rgb, amplitude)
    print(json.dumps(counts, indent=1, sort_keys=True))


def detect_motion(detector: SignDetector, rgb: np.ndarray, amplitude: float) -> bool:
    """Return True if a hand moves in a noisy video of `rgb` that sways by `amplitude` pixels."""
    rng = np.random.default_rng(0)
    hold_tracker, motion_detector = HoldTracker(), MotionDetector()
    for phase in np.linspace(0, 2 * np.pi, PHOTO_FRAME_COUNT):
        matrix = np.array([[1, 0, amplitude * np.sin(phase)], [0, 1, 0]])
        image = cv2.warpAffine(rgb, matrix, rgb.shape[1::-1]) * rng.uniform(0.9, 1.1)
        image = (image + rng.normal(0, NOISE_STD, rgb.shape)).clip(0, 255).astype(np.uint8)
        if motion_detector.find_moved_hands(image, hold_tracker.update(detector.sight(image))):
            return True
    return False


if __name__ == "__main__":
    match sys.argv[1:]:
        case ["latency"]:
            measure_latency()
        case ["fists", path]:
            measure_fists(Path(path))
        case ["signs", path]:
            measure_signs(Path(path))
        case _:
            sys.exit(__doc__)
