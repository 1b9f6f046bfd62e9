"""The supervisor, which decides whose hand may move a robot, and until when.

Each `now` is in seconds on a steady clock. Each `ros_time` is the current time on the clock of the
images' stamps.
"""

import math
from dataclasses import dataclass, field

import numpy as np

from vv_control.commands import ARM_COMMAND, STOP_COMMAND
from vv_control.hand_geometry import compute_palm_position
from vv_control.observations import Command, HandKey, HandObservation
from vv_control.policy import SupervisorPolicy
from vv_core.geometry import compute_norm

WATCHDOG_TIMEOUT = 0.22  # seconds without a new image of a hand, or without a heartbeat
STOP_FRAME_COUNT = 2  # consecutive frames in the stop pose that disarm

HOLD_DURATION = 0.5  # seconds in the arming pose, by the stamps and by the steady clock
MAX_HOLD_DRIFT = 0.05  # meters that the palm may move during the hold
REQUEST_TIMEOUT = 1.5  # seconds after the command `on` within which the hold must start
DEFAULT_ARMING_GESTURE = "open_palm"  # Any other gesture that is mapped to `on` replaces the pose.
MIN_JOINT_MOTION = 0.002  # meters by which a coordinate must change for a hand to count as live
MOTION_TIMEOUT = 3.0  # seconds after its last motion for which a hand counts as live

# Between two images the palm may move BASE_PALM_STEP + MAX_PALM_SPEED * interval, but never as far
# as the hand of a person next to the operator.
BASE_PALM_STEP = 0.06  # meters
MAX_PALM_SPEED = 3.0  # m/s
MAX_PALM_STEP = 0.2  # meters
MAX_PALM_STEP_AFTER_ABSENCE = 0.12  # meters, if an image in between had no such hand


@dataclass(eq=False)
class Operator:
    """The hand that has control. Each arming creates a new instance.

    Attributes:
        initial_observation: The hand at arming.
        observation: Its latest confident observation.
        sign_times: The steady time at which each command's sign was last shown.
    """

    initial_observation: HandObservation
    observation: HandObservation
    sign_times: dict[str, float] = field(default_factory=dict)

    def is_sustaining(self, command_name: str, now: float) -> bool:
        """Return True if a command may still act: a gesture's always, a sign's while shown."""
        if self.observation.sign_command is None:
            return True
        return now - self.sign_times.get(command_name, -math.inf) <= WATCHDOG_TIMEOUT


@dataclass
class _Hold:
    """The first observation of an uninterrupted arming pose, and its arrival time."""

    observation: HandObservation
    time: float


@dataclass
class _Track:
    """An unbroken series of fresh observations of one hand. Any break discards it."""

    observation: HandObservation
    arrival_time: float
    start_stamp: float
    confident_stamp: float = -math.inf
    new_image_stamp: float = -math.inf
    was_absent: bool = False
    stop_frame_count: int = 0
    motion_stamp: float = -math.inf
    reference_joints: np.ndarray | None = None
    hold: _Hold | None = None
    request: Command | None = None
    needs_release: bool = False  # The hand must leave the arming pose before it can arm again.

    def update_motion(self) -> None:
        """Record the stamp if the hand has moved since the previous such stamp."""
        observation = self.observation
        has_moved = observation.has_moved
        if has_moved is None and observation.hand is not None:
            joints = observation.hand.joints
            reference = joints if self.reference_joints is None else self.reference_joints
            has_moved = np.abs(joints - reference).max() > MIN_JOINT_MOTION
            self.reference_joints = joints if has_moved else reference
        if has_moved:
            self.motion_stamp = observation.stamp

    def is_frozen(self) -> bool:
        """Return True if the camera has repeated one image for longer than WATCHDOG_TIMEOUT."""
        return self.observation.stamp - self.new_image_stamp > WATCHDOG_TIMEOUT

    def find_discontinuity(self, observation: HandObservation) -> str:
        """Return why `observation` cannot continue this track, or "" if it can."""
        interval = observation.stamp - self.observation.stamp
        if not 0 < interval <= WATCHDOG_TIMEOUT:
            return "the image timestamps jumped"
        max_step = MAX_PALM_STEP_AFTER_ABSENCE if self.was_absent else MAX_PALM_STEP
        max_step = min(BASE_PALM_STEP + MAX_PALM_SPEED * interval, max_step)
        if _compute_palm_distance(observation, self.observation) > max_step:
            return "the hand position jumped, so it may be another hand"
        return ""


class Supervisor:
    """Grant control to one hand, for as long as there is fresh, confident evidence of it.

    The operator exists only as a property of one `_Track`, so whatever ends the track disarms.

    Attributes:
        policy: The conditions for arming and stopping.
        disarm_reason: Why there is no operator, or "" while there is one.
        input_error: Why an input was last rejected. Whoever reports it may clear it.
    """

    def __init__(self, policy: SupervisorPolicy | None = None) -> None:
        """Start disarmed."""
        self.policy = policy or SupervisorPolicy()
        self.disarm_reason = "not armed yet"
        self.input_error = ""
        self._tracks: dict[HandKey, _Track] = {}
        self._operator: Operator | None = None
        self._last_command: Command | None = None
        self._heartbeat_time = -math.inf
        self._heartbeat_stamp = -math.inf

    def get_operator(self, now: float) -> Operator | None:
        """Return the hand that has control. A robot may move only while there is one."""
        self._check_watchdogs(now)
        return self._operator

    def get_observation(self, side: str, now: float) -> HandObservation | None:
        """Return the current hand of `side` if it is confident, whether or not it has control."""
        self._check_watchdogs(now)
        for track in self._tracks.values():
            observation = track.observation
            if observation.side == side and observation.is_confident and not track.was_absent:
                return observation
        return None

    def describe_state(self) -> str:
        """Return the arming state as text."""
        if self._operator is None:
            return f"disarmed: {self.disarm_reason}"
        observation = self._operator.observation
        return f"armed by the {observation.side or '#' + observation.key.track_id} hand"

    def disarm(self, reason: str) -> None:
        """Take control from the operator, if any, and cancel every attempt to arm."""
        for key, track in self._tracks.items():
            track.hold = None
            track.request = None
            track.needs_release |= self._is_operator(key) and not self.policy.needs_commands
        if self._operator is not None:
            self._operator = None
            self.disarm_reason = reason

    def handle_heartbeat(self, stamp: float, now: float, ros_time: float) -> None:
        """Record that the node that publishes commands has processed the image at `stamp`."""
        self._check_watchdogs(now)
        if stamp != self._heartbeat_stamp and self._check_age(stamp, ros_time):
            self._heartbeat_stamp = stamp
            self._heartbeat_time = now

    def handle_absence(self, side: str) -> None:
        """Record that an image has no hand of `side`."""
        for track in self._tracks.values():
            if track.observation.side == side:
                track.was_absent = True
                track.hold = None

    def handle_hand(self, observation: HandObservation, now: float, ros_time: float) -> None:
        """Process one hand of one image."""
        self._check_watchdogs(now)
        if not self._check_age(observation.stamp, ros_time):
            self._end_track(observation.key, self.input_error)
            return
        track = self._extend_track(observation, now)
        if track is None:
            return
        if not observation.is_repeated:
            track.new_image_stamp = observation.stamp
        if observation.is_confident:
            track.confident_stamp = observation.stamp
            track.update_motion()
        # A stop needs no confidence.
        is_stopping = self.policy.is_stop_pose(observation)
        track.stop_frame_count = track.stop_frame_count + 1 if is_stopping else 0
        if self._is_operator(observation.key):
            self._update_operator(track, now)
        elif self._operator is None:
            self._update_hold(track, now)
            if self._is_ready_to_arm(track, now):
                self._operator = Operator(observation, observation)
                self._last_command = None
                self.disarm_reason = ""

    def handle_command(self, command: Command, now: float, ros_time: float) -> bool:
        """Process a command, and return True if it is the operator's and is to be executed."""
        self._check_watchdogs(now)
        if command.name == STOP_COMMAND:  # from any hand, of any age
            self.disarm("received the command off")
            return False
        track = self._tracks.get(command.key)
        if not self._check_age(command.stamp, ros_time):
            return False
        if track is None or command.stamp < track.start_stamp:
            return False
        if command.name == ARM_COMMAND:
            if self._operator is None:
                track.request = command
            return False
        operator = self._operator
        if operator is None or not self._is_operator(command.key) or command == self._last_command:
            return False
        if command.stamp < (self._last_command or operator.initial_observation).stamp:
            return False
        self._last_command = command
        return True

    def _is_operator(self, key: HandKey) -> bool:
        return self._operator is not None and self._operator.observation.key == key

    def _check_age(self, stamp: float, ros_time: float) -> bool:
        """Return True if `stamp` is current. Otherwise set `input_error`."""
        age = ros_time - stamp
        if abs(age) <= self.policy.max_age:
            return True
        self.input_error = (
            f"the input is stamped {abs(age):.1f} s in the {'past' if age > 0 else 'future'}, and "
            f"max_age is {self.policy.max_age:g} s; check for a backlog or a replayed bag, the "
            "clock sync between the hosts, and use_sim_time"
        )
        return False

    def _check_watchdogs(self, now: float) -> None:
        """End the tracks that have timed out, and disarm if the heartbeat has."""
        for key, track in list(self._tracks.items()):
            if now - track.arrival_time > WATCHDOG_TIMEOUT:
                self._end_track(key, "the hand is lost, or its camera or node timed out")
        if self._operator is not None and not self._has_heartbeat(now):
            self.disarm("the gesture node timed out")

    def _has_heartbeat(self, now: float) -> bool:
        return not self.policy.needs_commands or now - self._heartbeat_time <= WATCHDOG_TIMEOUT

    def _end_track(self, key: HandKey, reason: str) -> None:
        if self._is_operator(key):
            self.disarm(reason)
        self._tracks.pop(key, None)

    def _extend_track(self, observation: HandObservation, now: float) -> _Track | None:
        """Add `observation` to its track or start one. Return None for a repeated image."""
        key = observation.key
        track = self._tracks.get(key)
        if track is not None:
            if observation.stamp == track.observation.stamp:
                return None
            if reason := track.find_discontinuity(observation):
                self._end_track(key, reason)
        for other_key, other in list(self._tracks.items()):
            if other_key != key and observation.side and other.observation.side == observation.side:
                self._end_track(other_key, f"another hand became the {observation.side} hand")
        track = self._tracks.setdefault(key, _Track(observation, now, observation.stamp))
        track.observation = observation
        track.arrival_time = now
        track.was_absent = False
        return track

    def _update_operator(self, track: _Track, now: float) -> None:
        """Disarm on a stop condition, or else pass a confident observation to the operator."""
        assert self._operator is not None
        observation = track.observation
        if track.stop_frame_count >= STOP_FRAME_COUNT:
            self.disarm("detected the stop pose")
        elif observation.side != self._operator.observation.side:
            self.disarm("the hand changed sides, so it may be another hand")
        elif track.is_frozen():
            self.disarm("the camera repeats one image")
        elif observation.stamp - track.confident_stamp > self.policy.confidence_timeout:
            self.disarm("the track is no longer recognized as a hand")
        elif observation.is_confident:
            self._operator.observation = observation
            if observation.sign_command:
                self._operator.sign_times[observation.sign_command] = now

    def _update_hold(self, track: _Track, now: float) -> None:
        """Start, continue or end the hold of the arming pose."""
        observation = track.observation
        gesture = track.request.gesture if track.request else ""
        is_pose_replaced = gesture not in ("", DEFAULT_ARMING_GESTURE)
        if not observation.is_confident:
            if observation.stamp - track.confident_stamp > WATCHDOG_TIMEOUT / 2:
                track.hold = None
        elif track.stop_frame_count or not (
            is_pose_replaced or self.policy.is_arming_pose(observation)
        ):
            track.hold = None
            track.needs_release = False
        elif (
            track.hold is None
            or _compute_palm_distance(observation, track.hold.observation) > MAX_HOLD_DRIFT
        ):
            track.hold = _Hold(observation, now)

    def _is_ready_to_arm(self, track: _Track, now: float) -> bool:
        """Return True if a live hand has completed the hold, and has asked for control."""
        observation, hold, request = track.observation, track.hold, track.request
        if hold is None or track.needs_release or not observation.is_confident:
            return False
        hold_stamp = hold.observation.stamp
        is_requested = request is not None and hold_stamp - request.stamp < REQUEST_TIMEOUT
        return (
            self.policy.side in ("", observation.side)
            # A backlog spans the duration in its stamps, but not in its arrival times.
            and min(observation.stamp - hold_stamp, now - hold.time) >= HOLD_DURATION
            and observation.stamp - track.motion_stamp < MOTION_TIMEOUT
            and not track.is_frozen()
            and (is_requested or not self.policy.needs_commands)
            and self._has_heartbeat(now)
        )


def _compute_palm_distance(first: HandObservation, second: HandObservation) -> float:
    """Return the meters between two palms, or 0 for hands without joints."""
    if first.hand is None or second.hand is None:
        return 0.0
    return compute_norm(compute_palm_position(first.hand.joints - second.hand.joints))
