"""A simulated depth recording of a person whose hand follows a trajectory."""

from collections.abc import Iterator, Sequence

import numpy as np

from vv_core.camera import Camera
from vv_core.frames import Frame
from vv_core.geometry import compute_norm, make_axis_rotation, make_look_at_rotation
from vv_core.recordings import FRAME_RATE
from vv_sim import gesturing, rig
from vv_sim.person import ArmPose, Person
from vv_sim.scene import FORWARD, UP, Scene
from vv_sim.sensors import Sensor
from vv_sim.trajectory import DRAWING_JOINT, HandTrajectory
from vv_sim.two_hand_sequence import BACK_WALL, compute_head_rotation, make_hanging_arm_pose

HOME_OFFSET = np.array([-0.01, -0.42, 0.0])  # Meters from the right shoulder to the home position.
PERSON_TO_WORLD = np.diag([-1.0, -1, 1])  # Rotation from the trajectory's person frame.
IDLE_ARM_POSE = make_hanging_arm_pose(np.zeros((5, 6)))
IK_ITERATION_COUNT = 8


class GestureSequence:
    """A recording whose frames are rendered on demand."""

    def __init__(
        self,
        person: Person,
        trajectory: HandTrajectory,
        *,
        camera: Camera,
        sensor: Sensor,
        side: int = rig.RIGHT,
        camera_offset: np.ndarray = 1.2 * FORWARD,
    ) -> None:
        """Point a camera at the person's chest.

        Args:
            person: The person who performs the trajectory.
            trajectory: Motion of the active hand.
            camera: Intrinsics and image size.
            sensor: Noise model.
            side: The active hand. A left hand follows the same path as a right one.
            camera_offset: (3,) from the chest to the camera in the world frame, in meters.
        """
        self.trajectory = trajectory
        self.camera = camera
        self.side = side
        self._person = person
        self._sensor = sensor
        self._camera_position = person.rest_joints[rig.NECK] - 0.07 * UP + camera_offset
        self._camera_axes = make_look_at_rotation(-camera_offset, UP)
        times = np.arange(len(self)) / FRAME_RATE
        self._positions, self._finger_poses, self._hand_axes = trajectory.interpolate(times)

    @classmethod
    def sample(
        cls, actions: Sequence[str], rng: np.random.Generator, camera: Camera, *, held_out: bool
    ) -> "GestureSequence":
        """Sample a person, their motion, the active hand, a sensor and its position.

        Args:
            actions: Keys of `gesturing.ACTION_PROBABILITIES`, in the order of performance.
            rng: Source of randomness.
            camera: Intrinsics and image size.
            held_out: Use the bodies that are excluded from training.
        """
        person = Person(rng, held_out=held_out)
        side = int(rng.integers(2))
        trajectory = gesturing.generate_motion(
            person.hand_rest_joints, actions, rng, is_left=side == rig.LEFT
        )
        azimuth = rng.normal(0, 0.15)
        pitch = rng.normal(0, 0.1)
        direction = make_axis_rotation(2, azimuth) @ make_axis_rotation(0, pitch) @ FORWARD
        camera_offset = direction * rng.uniform(1.1, 1.5)
        sensor = Sensor.sample(rng)
        return cls(
            person, trajectory, camera=camera, sensor=sensor, side=side, camera_offset=camera_offset
        )

    def __len__(self) -> int:
        """Return the frame count."""
        return int(self.trajectory.duration * FRAME_RATE)

    def __iter__(self) -> Iterator[Frame]:
        """Render all frames."""
        return (self.render_frame(index)[0] for index in range(len(self)))

    def render_frame(self, index: int) -> tuple[Frame, np.ndarray]:
        """Render frame `index`, with sensor noise that is seeded by the index.

        Returns:
            The frame, and the active hand's (21, 3) joints in the camera frame, in meters.
        """
        scene = self.make_scene(index)
        depth, _ = scene.capture_depth(self.camera, np.random.default_rng(index))
        frame = Frame(depth, self.camera, index / FRAME_RATE, index)
        return frame, scene.get_hand_joints()[self.side]

    def make_scene(self, index: int) -> Scene:
        """Return the scene of frame `index`."""
        time = index / FRAME_RATE
        position = self._positions[index]
        if self.side == rig.LEFT:  # Cancels the mirroring of the left arm.
            position = position * rig.MIRROR
        arm_poses = [IDLE_ARM_POSE, IDLE_ARM_POSE]
        arm_poses[self.side] = self._solve_arm_pose(
            PERSON_TO_WORLD @ position + HOME_OFFSET,
            PERSON_TO_WORLD @ self._hand_axes[index],
            self._finger_poses[index],
        )
        person = self._person.apply_pose(*arm_poses, head_rotation=compute_head_rotation(time))
        return Scene(
            [person.mesh, BACK_WALL], person, self._camera_position, self._camera_axes, self._sensor
        )

    def _solve_arm_pose(
        self, target: np.ndarray, hand_axes: np.ndarray, finger_pose: np.ndarray
    ) -> ArmPose:
        """Put DRAWING_JOINT at `target` from the shoulder, compensating for the wrist's limits.

        A target that is out of reach moves towards the body along y, which preserves the shape
        of the stroke in the frontal plane.
        """
        max_distance = 0.95 * self._person.arm_length
        knuckle = self._person.hand_rest_joints[DRAWING_JOINT]
        knuckle_offset = hand_axes @ knuckle
        candidates = []
        for _ in range(IK_ITERATION_COUNT):
            x, y, z = target - knuckle_offset
            y = max(y, -np.sqrt(max(max_distance**2 - x * x - z * z, 0.01)))
            pose = ArmPose(np.array([x, y, z]), np.array([-0.5, 0.1, -1]), hand_axes, finger_pose)
            residual = self._person.compute_hand_axes(pose) @ knuckle - knuckle_offset
            candidates.append((compute_norm(residual), pose))
            knuckle_offset = knuckle_offset + 0.7 * residual
        _, best_pose = min(candidates, key=lambda candidate: candidate[0])
        return best_pose
