"""The motion of one right hand over time.

The person frame has x to the person's right, y forward and z up. Its origin is the home position,
in front of the shoulder. Positions are in meters and times in seconds.
"""

from dataclasses import dataclass

import numpy as np
from scipy.spatial.transform import Rotation, Slerp

from vv_core.geometry import make_axis_rotation, make_orthonormal_basis
from vv_core.jit import njit
from vv_sim import hand

RIGHT, FORWARD, UP = np.eye(3)
# Hand axes in the person frame: x along the fingers and z out of the back of the hand.
PALM_OUT = make_orthonormal_basis(UP, -FORWARD)
PALM_DOWN = make_orthonormal_basis(FORWARD, UP)
PALM_IN = make_orthonormal_basis(FORWARD, RIGHT)
DRAWING_JOINT = hand.INDEX_KNUCKLE  # The joint that follows the path.


def perturb_axes(axes: np.ndarray, std: float, rng: np.random.Generator) -> np.ndarray:
    """Rotate (3, 3) `axes` by three Gaussian angles of `std` radians."""
    x, y, z = rng.normal(0, std, 3)
    return make_axis_rotation(0, x) @ make_axis_rotation(1, y) @ make_axis_rotation(2, z) @ axes


@dataclass(frozen=True)
class GestureInterval:
    """The name of a gesture with its start and end times, in seconds."""

    name: str
    start: float
    end: float


class HandTrajectory:
    """A path, with finger poses and hand axes that are interpolated between keyframes.

    Attributes:
        rest_joints: (21, 3) rest joints in the hand frame.
        duration: Time at the end of the trajectory.
        position: (3,) position at the end of the trajectory.
        intervals: The gestures in the trajectory, in order of time.
    """

    def __init__(
        self,
        rest_joints: np.ndarray,
        position: np.ndarray,
        finger_pose: np.ndarray,
        axes: np.ndarray,
    ) -> None:
        """Set the state at time 0.

        Args:
            rest_joints: (21, 3) rest joints in the hand frame.
            position: (3,) position of DRAWING_JOINT in the person frame.
            finger_pose: (5, 6) angles, in radians.
            axes: (3, 3) hand axes in the person frame.
        """
        self.rest_joints = rest_joints
        self.duration = 0.0
        self.position = position
        self.intervals: list[GestureInterval] = []
        self._times = [np.zeros(1)]
        self._positions = [position[None]]
        self._keyframes = [(0.0, finger_pose, axes)]

    def get_final_keyframe(self) -> tuple[np.ndarray, np.ndarray]:
        """Return the (5, 6) finger pose and the (3, 3) hand axes at the end of the trajectory."""
        return self._keyframes[-1][1:]

    def append_path(self, positions: np.ndarray, times: np.ndarray, name: str = "") -> None:
        """Append a path without changing the finger pose or the axes.

        Args:
            positions: (N, 3) waypoints in the person frame.
            times: (N,) increasing times, relative to the current end of the trajectory.
            name: If not empty, the path is labeled as this gesture.
        """
        end_time = self.duration + times[-1]
        if name:
            self.intervals.append(GestureInterval(name, self.duration, end_time))
        self._times.append(self.duration + times)
        self._positions.append(positions)
        self.duration = end_time
        self.position = positions[-1]

    def append_move(
        self,
        position: np.ndarray,
        duration: float,
        *,
        finger_pose: np.ndarray | None = None,
        axes: np.ndarray | None = None,
        arc_offset: np.ndarray | float = 0.0,
        harmonicity: float = 0.0,
        name: str = "",
    ) -> None:
        """Append a movement that starts and ends at zero speed.

        Args:
            position: (3,) end position in the person frame.
            duration: Duration of the movement.
            finger_pose: (5, 6) angles at the end, in radians; None keeps the current ones.
            axes: (3, 3) hand axes at the end; None keeps the current ones.
            arc_offset: (3,) displacement of the path's midpoint from the straight line.
            harmonicity: 0 for a minimum-jerk profile, up to 1 for half a sinusoid, which reverses
                into the next movement without dwelling.
            name: If not empty, the movement is labeled as this gesture.
        """
        start_time = self.duration
        _, start_pose, start_axes = self._keyframes[-1]
        t = np.linspace(0, 1, 17)[1:, None]
        progress = t**3 * (10 - 15 * t + 6 * t * t)
        progress += harmonicity * ((1 - np.cos(np.pi * t)) / 2 - progress)
        line = self.position + (position - self.position) * progress
        positions = line + 4 * progress * (1 - progress) * arc_offset
        self.append_path(positions, duration * t[:, 0], name)
        end_pose = start_pose if finger_pose is None else finger_pose
        end_axes = start_axes if axes is None else axes
        self._keyframes.append((start_time + 1e-3, start_pose, start_axes))
        self._keyframes.append((self.duration, end_pose, end_axes))

    def append_keyframes(
        self, times: np.ndarray, positions: np.ndarray, finger_poses: np.ndarray, axes: np.ndarray
    ) -> None:
        """Append a densely sampled motion.

        Args:
            times: (N,) increasing times above 1 ms, relative to the current end of the trajectory.
            positions: (N, 3) positions in the person frame.
            finger_poses: (N, 5, 6) angles, in radians.
            axes: (N, 3, 3) hand axes in the person frame.
        """
        self._keyframes.append((self.duration + 1e-3, *self.get_final_keyframe()))
        self._keyframes += zip(self.duration + times, finger_poses, axes, strict=True)
        self.append_path(positions, times)

    def append_pause(self, duration: float) -> None:
        """Keep the hand still for `duration` seconds."""
        self.append_path(self.position[None], np.array([duration]))

    def interpolate(self, times: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Return the (T, 3) positions, (T, 5, 6) finger poses and (T, 3, 3) axes at (T,) times."""
        path_times = np.concatenate(self._times)
        path = np.concatenate(self._positions)
        positions = np.stack([np.interp(times, path_times, values) for values in path.T], 1)

        _, final_pose, final_axes = self._keyframes[-1]
        keyframes = [*self._keyframes, (self.duration + 1, final_pose, final_axes)]
        key_times, key_poses, key_axes = map(np.array, zip(*keyframes, strict=True))
        key_indices = range(len(keyframes))
        fractional_index = np.interp(times, key_times, key_indices)
        previous = fractional_index.astype(int).clip(max=len(keyframes) - 2)
        blend = (1 - np.cos(np.pi * (fractional_index - previous))) / 2
        axes = Slerp(key_indices, Rotation.from_matrix(key_axes))(previous + blend).as_matrix()
        poses = key_poses[previous] + np.diff(key_poses, axis=0)[previous] * blend[:, None, None]
        return positions, poses, axes

    def compute_joints(self, times: np.ndarray) -> np.ndarray:
        """Return the (T, 21, 3) joints in the person frame at (T,) times."""
        positions, finger_poses, axes = self.interpolate(times)
        local_joints = _compute_local_joints(self.rest_joints, finger_poses)
        offsets = local_joints - self.rest_joints[DRAWING_JOINT]
        return offsets @ axes.transpose(0, 2, 1) + positions[:, None]


@njit(cache=True)
def _compute_local_joints(rest_joints: np.ndarray, finger_poses: np.ndarray) -> np.ndarray:
    """Return the (T, 21, 3) joints in the hand frame for (T, 5, 6) finger poses."""
    joints = np.zeros((len(finger_poses), 21, 3))
    for index in range(len(finger_poses)):
        if index and (finger_poses[index] == finger_poses[index - 1]).all():
            joints[index] = joints[index - 1]
            continue
        for finger in range(5):
            points = hand.compute_finger_points(rest_joints, finger, finger_poses[index, finger])
            joints[index, 1 + 4 * finger : 5 + 4 * finger] = points[::2]
    return joints
