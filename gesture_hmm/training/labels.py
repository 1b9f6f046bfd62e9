"""Ground truth: the intervals of held poses, and the HMM state of each time step."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy import ndimage

from gesture_hmm.hmm import FINAL_PHASE, IDLE_STATE, get_state_index
from gesture_hmm.resampling import SAMPLE_PERIOD
from gesture_hmm.skeleton import DORSAL_AXIS, FINGER_AXIS, POSITION, compute_pose_descriptors
from vv_control.hand_geometry import compute_finger_extension
from vv_sim.trajectory import GestureInterval

IGNORE_INDEX = -1  # The label of time steps that are excluded from training.
HOLD_DURATION = 0.8  # seconds for which a pose is held to be a gesture
MIN_AMBIGUOUS_DURATION = 0.6 * HOLD_DURATION  # seconds; a shorter hold is clearly no gesture
FINAL_PHASE_START = 0.08  # seconds after a gesture's end
FINAL_PHASE_END = 0.45  # seconds after a gesture's end
_AMBIGUOUS_MARGIN = 0.15  # seconds after a possible hold that are also ignored


class HeldPoses(NamedTuple):
    """The intervals in which a hand holds `open_palm` or `fist`, of any duration.

    Attributes:
        definite: The intervals by strict thresholds.
        possible: The intervals by relaxed thresholds, which contain the definite ones.
    """

    definite: list[GestureInterval]
    possible: list[GestureInterval]


def find_held_poses(times: np.ndarray, joints: np.ndarray) -> HeldPoses:
    """Find the intervals in which a stationary hand is an open palm or a fist.

    Args:
        times: (T,) frame times, in seconds.
        joints: (T, 21, 3) ground-truth positions of a right hand in the performer frame, in meters.
    """
    descriptors = compute_pose_descriptors(joints, False)
    extension = compute_finger_extension(joints)
    speed = np.linalg.norm(np.gradient(descriptors[:, POSITION], times, axis=0), axis=1)
    upward = descriptors[:, FINGER_AXIS][:, 2]
    frontal = np.abs(descriptors[:, DORSAL_AXIS][:, 1])

    def find_intervals(tolerance: float) -> list[GestureInterval]:
        is_stationary = speed < 0.05 + 0.05 * tolerance
        is_flat = extension.min(1) > 0.945 - 0.045 * tolerance
        is_upright = (upward > 0.65 - 0.3 * tolerance) & (frontal > 0.7 - 0.25 * tolerance)
        is_closed = extension.max(1) < 0.52 + 0.1 * tolerance
        return [
            GestureInterval(name, times[run.start], times[run.stop - 1])
            for name, has_pose in (("open_palm", is_flat & is_upright), ("fist", is_closed))
            for (run,) in ndimage.find_objects(ndimage.label(has_pose & is_stationary)[0])
        ]

    return HeldPoses(definite=find_intervals(0), possible=find_intervals(1))


def label_states(
    step_times: np.ndarray, intervals: Sequence[GestureInterval], names: Sequence[str]
) -> np.ndarray:
    """Label time steps by dividing each gesture's interval evenly among its states.

    Args:
        step_times: (T,) times, in seconds.
        intervals: The ground-truth gestures.
        names: The gesture names, in the order of their HMM states.

    Returns:
        (T,) int16 states; IGNORE_INDEX during a gesture that started before the first time step.
    """
    states = np.full(len(step_times), IDLE_STATE, np.int16)
    for interval in intervals:
        is_inside = (step_times >= interval.start) & (step_times < interval.end + FINAL_PHASE_END)
        if interval.start <= step_times[0] - SAMPLE_PERIOD:
            states[is_inside] = IGNORE_INDEX
            continue
        progress = (step_times - interval.start) / (interval.end - interval.start)
        phases = (progress * FINAL_PHASE).clip(0, FINAL_PHASE - 1).astype(int)
        phases[step_times > interval.end + FINAL_PHASE_START] = FINAL_PHASE
        states[is_inside] = get_state_index(names.index(interval.name), phases[is_inside])
    return states


def label_held_poses(
    states: np.ndarray, step_times: np.ndarray, held_poses: HeldPoses, names: Sequence[str]
) -> None:
    """Label held poses in the idle time steps. The final state lasts as long as the pose.

    Args:
        states: (T,) states from `label_states`; modified in place.
        step_times: (T,) times, in seconds.
        held_poses: The intervals from `find_held_poses`. Those that are only possible are ignored.
        names: The gesture names, in the order of their HMM states.
    """
    is_idle = states == IDLE_STATE
    for interval in held_poses.possible:
        start = max(interval.start, step_times[0]) + MIN_AMBIGUOUS_DURATION
        end = interval.end + _AMBIGUOUS_MARGIN
        states[is_idle & (step_times > start) & (step_times < end)] = IGNORE_INDEX
    for interval in held_poses.definite:
        progress = (step_times - max(interval.start, step_times[0])) / HOLD_DURATION
        phases = (progress * FINAL_PHASE).clip(0, FINAL_PHASE).astype(int)
        is_inside = is_idle & (step_times >= interval.start) & (step_times <= interval.end)
        states[is_inside] = get_state_index(names.index(interval.name), phases[is_inside])
