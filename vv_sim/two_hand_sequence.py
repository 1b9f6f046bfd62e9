"""A simulated depth recording of a person who moves both hands and the head."""

from collections.abc import Iterator

import numpy as np

from vv_core.camera import Camera
from vv_core.frames import Frame
from vv_core.geometry import make_axis_rotation, make_look_at_rotation, make_orthonormal_basis
from vv_core.recordings import FRAME_RATE
from vv_sim import hand_poses, props, rig
from vv_sim.hand import BASE_FLEXION, MIDDLE_FLEXION
from vv_sim.person import ArmPose, Person
from vv_sim.scene import FORWARD, UP, Scene
from vv_sim.sensors import Sensor

DURATION = 12  # Seconds after which the motion repeats.
POSE_COUNT = 8  # Finger poses per hand in one loop.
NOD_START_TIME = 6.4  # Seconds.
SHAKE_START_TIME = 9.2  # Seconds.
BACK_WALL = props.make_box((-3, 0.9, -2), (3, 1, 3))


class TwoHandSequence:
    """A looping recording of a held-out body, whose frames are rendered on demand."""

    def __init__(
        self,
        seed: int = 0,
        *,
        camera: Camera | None = None,
        sensor_type: str = "time_of_flight",
        sides: tuple[int, ...] = (rig.RIGHT, rig.LEFT),
    ) -> None:
        """Sample the person, the sensor and the finger poses.

        Args:
            seed: Seed of all three.
            camera: Intrinsics; the default is 512x384 with a focal length of 430 pixels.
            sensor_type: One of `SENSOR_TYPES`.
            sides: The hands that move. Any other hand hangs out of view.
        """
        rng = np.random.default_rng(seed)
        self.camera = camera or Camera.from_focal_length(512, 384, 430)
        self.person = Person(rng, held_out=True)
        self.sensor = Sensor.sample(rng, sensor_type)
        self._sides = sides
        self._finger_poses = np.array(
            [
                [_sample_demo_pose(self.person.hand_rest_joints, rng) for _ in range(POSE_COUNT)]
                for _ in (rig.RIGHT, rig.LEFT)
            ]
        )
        chest = self.person.rest_joints[rig.NECK] - (0, 0, 0.05)
        self._camera_position = chest + 1.05 * FORWARD

    def __len__(self) -> int:
        """Return the frame count of one loop."""
        return int(DURATION * FRAME_RATE)

    def __iter__(self) -> Iterator[Frame]:
        """Render the frames of one loop."""
        return map(self.render_frame, range(len(self)))

    def render_frame(self, index: int) -> Frame:
        """Render frame `index`, with sensor noise that is seeded by the index."""
        time = index / FRAME_RATE
        depth, _ = self.make_scene(time).capture_depth(self.camera, np.random.default_rng(index))
        return Frame(depth, self.camera, time, index)

    def make_scene(self, time: float) -> Scene:
        """Return the scene at `time` seconds."""
        phase = 2 * np.pi * time / DURATION
        person = self.person.apply_pose(
            self._compute_arm_pose(rig.RIGHT, phase),
            self._compute_arm_pose(rig.LEFT, phase),
            head_rotation=compute_head_rotation(time),
        )
        axes = make_look_at_rotation(-FORWARD, UP)
        return Scene([person.mesh, BACK_WALL], person, self._camera_position, axes, self.sensor)

    def _compute_arm_pose(self, side: int, phase: float) -> ArmPose:
        """Return one arm's pose at `phase` radians of the loop."""
        progress = phase / (2 * np.pi) * POSE_COUNT + side / 2
        # The fingers move during the first half of each interval, then hold the pose.
        blend = (1 - np.cos(np.pi * min(2 * (progress % 1), 1))) / 2
        previous_pose = self._finger_poses[side, int(progress) % POSE_COUNT]
        next_pose = self._finger_poses[side, int(progress + 1) % POSE_COUNT]
        finger_pose = previous_pose + blend * (next_pose - previous_pose)
        if side not in self._sides:
            return make_hanging_arm_pose(finger_pose)
        sway = np.sin(np.array([3, 1, 2, 2, 3]) * phase + np.arange(5) + 2 * side)
        wrist_offset = (0.02, -0.31, -0.03) + sway[:3] * (0.05, 0.07, 0.06)
        hand_axes = make_orthonormal_basis(UP + (0.3 * sway[3], -0.2, 0), -FORWARD)
        hand_axes = hand_axes @ make_axis_rotation(0, 0.2 + 0.5 * sway[4])
        return ArmPose(wrist_offset, np.array([-0.4, 0.1, -1]), hand_axes, finger_pose)


def make_hanging_arm_pose(finger_pose: np.ndarray) -> ArmPose:
    """Return an arm with a (5, 6) `finger_pose` that hangs behind the hip, out of view."""
    return ArmPose(np.array([0, 0.25, -0.5]), -FORWARD, np.zeros(3), finger_pose)


def compute_head_rotation(time: float) -> np.ndarray:
    """Return the head's (3, 3) rotation from rest at `time` seconds, in the world frame.

    In each loop the head looks left and right, nods twice, then shakes.
    """
    time %= DURATION

    def compute_waves(start: float, duration: float, cycle_count: int) -> tuple[float, float]:
        """Return a windowed sine and a raised cosine, both 0 outside the interval."""
        phase = 2 * np.pi * cycle_count * min(max((time - start) / duration, 0), 1)
        return np.sin(phase) * np.sin(phase / cycle_count / 2) ** 0.5, (1 - np.cos(phase)) / 2

    sweep, lift = compute_waves(0, 6, 1)
    shake, _ = compute_waves(SHAKE_START_TIME, 1.4, 3)
    _, nod = compute_waves(NOD_START_TIME, 1.1, 2)
    yaw = 0.9 * sweep + 0.25 * shake
    pitch = 0.25 * nod - 0.15 * lift
    roll = 0.15 * sweep
    return make_axis_rotation(2, yaw) @ make_axis_rotation(0, pitch) @ make_axis_rotation(1, roll)


def _sample_demo_pose(rest_joints: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Sample any finger pose except a raised middle finger."""
    while True:
        pose = hand_poses.sample_free_pose(rest_joints, rng)
        index, middle, ring = pose[1:4, BASE_FLEXION] + pose[1:4, MIDDLE_FLEXION]
        if middle > min(index, ring) - 0.6:
            return pose
