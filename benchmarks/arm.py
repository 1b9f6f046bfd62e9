"""Measure the arm's accuracy in MuJoCo, the latency through ROS, and the limits under random input.

Usage: arm.py accuracy UR5E_URDF | latency | limits | signs DATA_DIRECTORY
"""

import sys
import tempfile
import time
from contextlib import ExitStack
from itertools import cycle
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
from scipy.spatial.transform import Rotation

from vv_control.manipulation import Robot
from vv_control.manipulation.arm import compute_camera_rotation
from vv_control.manipulation.clutch import CLUTCH_SIGN, STOP_SIGN, is_showing
from vv_core.camera import Camera
from vv_core.frames import stamp_to_seconds
from vv_core.geometry import compute_geodesic_angle, compute_palm_axes
from vv_core.recordings import FRAME_RATE
from vv_hand_pose import HandTracker
from vv_sim import hand_poses
from vv_sim.gesture_sequence import GestureSequence
from vv_sim.person import Person
from vv_sim.robots import ARM_HOME
from vv_sim.sensors import SENSOR_TYPES, Sensor
from vv_sim.trajectory import PALM_OUT, HandTrajectory

sys.path.insert(0, str(Path(__file__).parents[1] / "test"))
from manipulation_fixtures import Session, make_robot_urdf, run_random_session  # noqa: E402

CAMERA = Camera.from_focal_length(640, 480, 580)
UR5E_HOME = (0.0, -1.6, 1.7, -1.7, -1.57, 0.0)  # Radians.
SERVO_GAIN = 20000.0  # Nm/rad.
SERVO_DAMPING = 400.0  # Nm s/rad.
PERSON_COUNT = 6
MOVE_COUNT = 5
MOVE_DURATION = 1.3  # Seconds.
RANDOM_DURATION = 3600  # Seconds.
LATENCY_LOOP_COUNT = 3
STARTUP_TIMEOUT = 180  # Seconds.
SIGN_RECORDINGS = ("asl_letters", "senz3d_s1")
GRASP_RECORDINGS = ("azure_bowl_mas", "dexycb_table", "kinect2_two_hands", "sr300_cube")


def make_sequence(seed: int) -> GestureSequence:
    """Simulate a held-out person who arms, then moves, turns and partly closes the right hand."""
    rng = np.random.default_rng(seed)
    person = Person(rng, held_out=True)
    trajectory = HandTrajectory(person.hand_rest_joints, np.zeros(3), np.zeros((5, 6)), PALM_OUT)
    trajectory.append_pause(1.5)
    for _ in range(MOVE_COUNT):
        finger_pose = 0.6 * hand_poses.sample_free_pose(person.hand_rest_joints, rng)
        finger_pose[1:] = finger_pose[1:].mean(axis=0)  # A grasp, and never the clutch sign.
        trajectory.append_move(
            rng.uniform(-0.07, 0.07, 3),
            MOVE_DURATION,
            finger_pose=finger_pose,
            axes=Rotation.from_rotvec(rng.uniform(-0.4, 0.4, 3)).as_matrix() @ PALM_OUT,
        )
    sensor = Sensor.sample(rng, list(SENSOR_TYPES)[seed % len(SENSOR_TYPES)])
    return GestureSequence(person, trajectory, camera=CAMERA, sensor=sensor)


class MujocoArm:
    """An arm with gravity compensation and a position servo on each joint."""

    def __init__(self, urdf_path: str, positions: dict[str, float], link: str) -> None:
        """Load the URDF without its meshes, and rest at `positions`."""
        import mujoco

        root = ElementTree.parse(urdf_path).getroot()
        for element in root.iter("link"):
            element[:] = element.findall("inertial")
        spec = mujoco.MjSpec.from_string(ElementTree.tostring(root, encoding="unicode"))
        spec.compiler.fusestatic = False
        spec.option.integrator = mujoco.mjtIntegrator.mjINT_IMPLICITFAST
        for body in spec.bodies:
            body.gravcomp = 1
        for name in positions:
            spec.joint(name).armature = 0.1
            actuator = spec.add_actuator(name=name, target=name, trntype=mujoco.mjtTrn.mjTRN_JOINT)
            actuator.set_to_position(kp=SERVO_GAIN, kv=SERVO_DAMPING)
            spec.joint(name).actfrclimited = False
        self._mujoco, self._link, self._names = mujoco, link, list(positions)
        self._model = spec.compile()
        self._data = mujoco.MjData(self._model)
        for name, position in positions.items():
            self._data.joint(name).qpos = self._data.actuator(name).ctrl = position

    def advance(self, commands: dict[str, float]) -> dict[str, float]:
        """Simulate one frame period, and return the joint positions."""
        for name, position in commands.items():
            self._data.actuator(name).ctrl = position
        step_count = round(1 / FRAME_RATE / self._model.opt.timestep)
        self._mujoco.mj_step(self._model, self._data, step_count)
        return {name: float(self._data.joint(name).qpos[0]) for name in self._names}

    def get_pose(self) -> tuple[np.ndarray, np.ndarray]:
        """Return the (3,) position and the (3, 3) orientation of the end effector."""
        body = self._data.body(self._link)
        return body.xpos.copy(), body.xmat.reshape(3, 3).copy()


def measure_accuracy(urdf_path: str) -> None:
    """Print the end effector's error against the true wrist motion at the same instant."""
    robot = Robot.from_file(urdf_path)
    names = [name for name, joint in robot.joints.items() if joint.type != "fixed"]
    home = dict(zip(names, UR5E_HOME, strict=True))
    print("| Person | Frames followed | Mean mm | 95% mm | Mean degrees | 95% degrees |")
    print("|---|---|---|---|---|---|")
    errors_by_person: dict[object, list] = {}
    for seed in range(PERSON_COUNT):
        sequence, tracker, session = make_sequence(seed), HandTracker(), Session(robot, home)
        session.response = 0.0  # MuJoCo moves the joints.
        arm = MujocoArm(urdf_path, home, session.manipulator.arm.end_effector)
        to_base = compute_camera_rotation(session.settings)
        commands, anchor, errors = {}, None, []
        for index in range(len(sequence)):
            session.positions.update(arm.advance(commands))
            frame, joints = sequence.render_frame(index)
            wrist, axes = to_base @ joints[0], to_base @ compute_palm_axes(joints)
            position, rotation = arm.get_pose()
            commands = session.step(*tracker.track(frame.depth, frame.camera, frame.stamp))
            if anchor is None and commands:
                anchor = (position - session.settings.scale * wrist, axes.T @ rotation)
            elif anchor is not None and frame.stamp > 1.5:
                distance = np.linalg.norm(position - anchor[0] - session.settings.scale * wrist)
                angle = compute_geodesic_angle(rotation, axes @ anchor[1])
                errors.append((1000 * distance, np.degrees(angle), bool(commands)))
        errors_by_person[seed] = errors
    errors_by_person["all"] = [row for errors in errors_by_person.values() for row in errors]
    for person, errors in errors_by_person.items():
        if not errors:
            print(f"| {person} | never armed |")
            continue
        *columns, is_followed = np.transpose(errors)
        cells = " | ".join(f"{x.mean():.1f} | {np.percentile(x, 95):.1f}" for x in columns)
        print(f"| {person} | {is_followed.sum():.0f} of {len(errors)} | {cells} |")


def measure_latency() -> None:
    """Print the time from an image's stamp to the last joint command that it causes."""
    from probe import Probe, launch_nodes
    from sensor_msgs.msg import JointState
    from std_msgs.msg import Header
    from trajectory_msgs.msg import JointTrajectory

    from vv_ros import convert

    frames = list(make_sequence(0))
    frames += frames[::-1]
    urdf, tips = make_robot_urdf()
    positions = dict.fromkeys(Robot(urdf).joints, 0.0) | ARM_HOME
    probe, arrival_times = Probe(), []
    state_publisher = probe.node.create_publisher(JointState, "joint_states", 1)

    def on_command(message: JointTrajectory) -> None:
        arrival_times.append(time.time())
        positions.update(zip(message.joint_names, message.points[0].positions, strict=True))

    for name in ("arm", "hand"):
        topic = f"{name}_controller/joint_trajectory"
        probe.node.create_subscription(JointTrajectory, topic, on_command, 10)

    def play_frame(frame: object) -> float | None:
        """Return the latency in ms, or None if the frame caused no command."""
        arrival_times.clear()
        header = Header(stamp=probe.node.get_clock().now().to_msg())
        stamp = stamp_to_seconds(header.stamp)
        probe.publish_frame(frame, stamp)
        probe.spin_for(0.8 / FRAME_RATE)
        state_publisher.publish(convert.make_joint_state_msg(header, positions))
        probe.spin_for(stamp + 1 / FRAME_RATE - time.time())
        return 1000 * (arrival_times[-1] - stamp) if arrival_times else None

    print("| Nodes | Frames with a command | Median ms | 95% ms |\n|---|---|---|---|")
    with tempfile.NamedTemporaryFile("w", suffix=".urdf") as file:
        print(urdf, file=file, flush=True)
        command = f"manipulation urdf:={file.name} tips:={tips}"
        for label, commands in (
            ("one process", [command]),
            ("two processes", ["hands", f"{command} hands:=false"]),
        ):
            with ExitStack() as stack:
                for launch_command in commands:
                    stack.enter_context(launch_nodes(launch_command))
                deadline = time.monotonic() + STARTUP_TIMEOUT
                for frame in cycle(frames[: round(FRAME_RATE)]):
                    if play_frame(frame) or time.monotonic() > deadline:
                        break
                results = [play_frame(frame) for frame in frames * LATENCY_LOOP_COUNT]
            latencies = [latency for latency in results if latency]
            median_ms, p95_ms = np.percentile(latencies or [np.nan], [50, 95])
            print(
                f"| {label} | {len(latencies)} of {len(results)} | {median_ms:.1f} | {p95_ms:.1f} |"
            )


def measure_signs(data_directory: str) -> None:
    """Print how many real signs are recognized, and how many grasps are mistaken for one."""
    from vv_core.recordings import open_recording

    for name in SIGN_RECORDINGS:
        directory, tracker = Path(data_directory) / "hands" / name, HandTracker(tracking=False)
        labels = np.load(directory / "labels.npz")["fingers_straight"]
        for sign_name, sign in (("clutch", CLUTCH_SIGN), ("stop", STOP_SIGN)):
            results = [
                any(is_showing(hand, sign) for hand in tracker.track(frame.depth, frame.camera))
                for frame in open_recording(directory)
                if (labels[frame.index] == sign.is_straight).all()
            ]
            print(f"{name}: {sum(results)} of {len(results)} {sign_name} signs")
    print("| Recording | Hands | Clutch sign | Stop sign |\n|---|---|---|---|")
    for name in GRASP_RECORDINGS:
        tracker = HandTracker(tracking=name != "kinect2_two_hands")  # Not consecutive frames.
        frames = open_recording(Path(data_directory) / "hands" / name)
        hands = [hand for f in frames for hand in tracker.track(f.depth, f.camera, f.stamp)]
        counts = [
            sum(is_showing(hand, sign) for hand in hands) for sign in (CLUTCH_SIGN, STOP_SIGN)
        ]
        print(f"| {name} | {len(hands)} | {counts[0]} | {counts[1]} |")


def measure_limits() -> None:
    """Print the counts of an hour of random input."""
    for name, count in run_random_session(RANDOM_DURATION, 1).items():
        print(f"{name}: {count:.0f}")


if __name__ == "__main__":
    {
        "accuracy": measure_accuracy,
        "latency": measure_latency,
        "limits": measure_limits,
        "signs": measure_signs,
    }[sys.argv[1]](*sys.argv[2:])
