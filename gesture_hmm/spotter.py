"""Gesture spotting: detect gestures in the unsegmented joint stream of one hand."""

from collections import deque
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from gesture_hmm.crops import stack_crops
from gesture_hmm.features import compute_features
from gesture_hmm.hmm import (
    FINAL_PHASE,
    FINAL_STATES,
    ViterbiDecoder,
    get_phase_probabilities,
    get_state_index,
    log_softmax,
)
from gesture_hmm.kinds import GestureKind, read_gesture_kinds
from gesture_hmm.matching import find_completed_segments
from gesture_hmm.rejection import accepts_match
from gesture_hmm.resampling import MAX_INTERPOLATION_GAP, SAMPLE_PERIOD, Resampler
from gesture_hmm.skeleton import POSITION, compute_pose_descriptors
from gesture_hmm.swipes import RETURN_WINDOW_STEPS, is_return_movement
from gesture_hmm.templates import TaughtGestures, find_nearest_gesture
from vv_core.clock import StreamClock
from vv_core.geometry import compute_norm
from vv_core.inference import Network

CONFIDENCE_WINDOW = 6  # time steps over which a final state's probability is averaged
MIN_PATH_SCORE = -6.0  # The Viterbi beam: a detection's log score relative to the best path.
IN_PROGRESS_PROBABILITY = 0.5  # Above this total for non-final states, taught strokes are delayed.
REFRACTORY_PERIOD = 0.35  # seconds outside its final state before a gesture can repeat
SUSTAIN_CONFIDENCE = 0.05  # Above this, a detected gesture is still in its final state.
MIN_GESTURE_INTERVAL = 0.4  # seconds between any two gestures
# A displacement above MAX_POSITION_JUMP + MAX_HAND_SPEED * interval starts a new sequence.
MAX_POSITION_JUMP = 0.15  # meters
MAX_HAND_SPEED = 3.0  # m/s
CROP_BUFFER_SIZE = 16  # frames


@dataclass(frozen=True)
class Gesture:
    """A detected gesture. Times are in seconds, on the clock of the frames' timestamps.

    Attributes:
        name: The gesture's name.
        confidence: From 0 to 1.
        start: The estimated start time.
        end: The estimated end time.
        stamp: The timestamp of the frame that triggered the detection.
        side: "left" or "right".
        command: The gesture's command, or None if it has none.
    """

    name: str
    confidence: float
    start: float
    end: float
    stamp: float
    side: str
    command: str | None = None


class _Candidate(NamedTuple):
    """A detection before debouncing. Times are in seconds, on the spotter's stream clock."""

    name: str
    kind: GestureKind
    confidence: float
    start: float
    end: float


class Spotter:
    """Detects the model's gestures by Viterbi decoding, and taught ones by template matching.

    Attributes:
        log_posteriors: (S,) log probability of each HMM state at the latest time step.
    """

    def __init__(
        self, network: Network, model: str, threshold: float, taught_gestures: TaughtGestures
    ) -> None:
        """Create a spotter with no history.

        Args:
            network: The emission model.
            model: Its name, one of EMISSION_MODELS.
            threshold: The minimum confidence for one of the model's gestures, from 0 to 1.
            taught_gestures: The examples of each taught gesture.
        """
        self._network = network
        self._uses_skeleton = model != "crops"
        self._threshold = threshold
        self._taught_gestures = taught_gestures
        self._names = network.settings["names"]
        self._kinds = read_gesture_kinds(network.settings)
        self._decoder = ViterbiDecoder(np.array(network.settings["priors"]))
        self._clock = StreamClock()
        self._resampler: Resampler | None = None
        self._last_position = np.zeros(3)
        self._last_detection_time = -np.inf
        self._last_name = ""
        self._final_probabilities: deque[np.ndarray] = deque(maxlen=CONFIDENCE_WINDOW)
        self._refractory_ends: dict[str, float] = {}
        self._crops: deque[tuple[float, np.ndarray]] = deque(maxlen=CROP_BUFFER_SIZE)
        self.log_posteriors = np.zeros(0)

    def add_frame(
        self, joints: np.ndarray, side: str, stamp: float, crop: np.ndarray | None = None
    ) -> list[Gesture]:
        """Process one frame of the hand.

        Args:
            joints: (21, 3) positions in the performer frame, in meters.
            side: "left" or "right".
            stamp: The frame's timestamp, in seconds.
            crop: The image from `render_hand_crop`, for the models that use depth.

        Returns:
            The gestures that this frame completes, without their commands.
        """
        descriptor = compute_pose_descriptors(joints[None], side == "left")[0]
        is_continuous = self._clock.advance(stamp)
        now = self._clock.now
        displacement = compute_norm(descriptor[POSITION] - self._last_position)
        self._last_position = descriptor[POSITION]
        if crop is not None:
            self._crops.append((now, crop))

        resampler = self._resampler
        interval = now - resampler.last_frame_time if resampler and is_continuous else np.inf
        has_jumped = displacement > MAX_POSITION_JUMP + MAX_HAND_SPEED * interval
        if resampler is None or interval > MAX_INTERPOLATION_GAP or has_jumped:
            self._start_sequence(now, descriptor)
            return []

        gestures = []
        for time, history in resampler.add_frame(now, descriptor):
            candidate = self._decode_step(time, history) or self._match_templates(time, history)
            if candidate is None or not self._debounce_detection(candidate.name, time):
                continue
            # A swipe's trajectory is kept, so that its return movement is recognized as such.
            if candidate.kind is not GestureKind.SWIPE:
                resampler.clear_trajectory()
            start = candidate.start + stamp - now
            end = candidate.end + stamp - now
            gestures.append(Gesture(candidate.name, candidate.confidence, start, end, stamp, side))
        return gestures

    def _start_sequence(self, time: float, descriptor: np.ndarray) -> None:
        self._resampler = Resampler(time, descriptor)
        self._refractory_ends.clear()
        self._final_probabilities.clear()
        self._decoder.reset()

    def _compute_log_posteriors(self, time: float, history: np.ndarray) -> np.ndarray:
        inputs = [compute_features(history)[None]] if self._uses_skeleton else []
        if self._crops:
            crop_times, crops = zip(*self._crops, strict=True)
            inputs.append(stack_crops(crop_times, crops, time)[None].astype(np.float32))
        return log_softmax(self._network(*inputs)[0][0])

    def _decode_step(self, time: float, history: np.ndarray) -> _Candidate | None:
        """Advance the HMM; return a gesture whose final state is probable and within the beam."""
        self.log_posteriors = self._compute_log_posteriors(time, history)
        self._decoder.decode_step(self.log_posteriors, time)
        self._final_probabilities.append(np.exp(self.log_posteriors[FINAL_STATES]))
        confidences = np.add.reduce(self._final_probabilities) / CONFIDENCE_WINDOW
        # A pose that is still held extends its refractory period, so that it is detected once.
        for name in self._refractory_ends.keys() & self._names:
            is_refractory = time < self._refractory_ends[name]
            if is_refractory and confidences[self._names.index(name)] > SUSTAIN_CONFIDENCE:
                self._refractory_ends[name] = time + REFRACTORY_PERIOD

        best = int(np.argmax(confidences))
        state = get_state_index(best, FINAL_PHASE)
        if confidences[best] < self._threshold or self._decoder.scores[state] < MIN_PATH_SCORE:
            return None
        name = self._names[best]
        confidence = float(max(probabilities[best] for probabilities in self._final_probabilities))
        start = float(self._decoder.start_times[state])
        end = time - CONFIDENCE_WINDOW * SAMPLE_PERIOD
        self._decoder.reset()
        if self._kinds[name] is GestureKind.SWIPE and self._is_return(name, start, time, history):
            self._refractory_ends[name] = time + REFRACTORY_PERIOD
            return None
        return _Candidate(name, self._kinds[name], confidence, start, end)

    def _is_return(self, name: str, start: float, time: float, history: np.ndarray) -> bool:
        """Return True if the swipe `name` ends an opposite swipe, and does not repeat itself."""
        is_repeated = (
            name == self._last_name
            and start - self._last_detection_time < RETURN_WINDOW_STEPS * SAMPLE_PERIOD
        )
        step_count = round((time - start) / SAMPLE_PERIOD)
        return not is_repeated and is_return_movement(history[:, POSITION], step_count)

    def _match_templates(self, time: float, history: np.ndarray) -> _Candidate | None:
        """Return the taught gesture that matches the longest just-completed segment, if any."""
        if not self._taught_gestures:
            return None
        in_progress = get_phase_probabilities(self.log_posteriors)[:, :FINAL_PHASE].sum()
        stationary_steps, segments = find_completed_segments(
            history, gesture_in_progress=in_progress > IN_PROGRESS_PROBABILITY
        )
        for index, segment in reversed(list(enumerate(segments))):
            distance, name = find_nearest_gesture(segment, self._taught_gestures)
            if name and accepts_match(segments[: index + 1], distance, self._taught_gestures[name]):
                start = time - segment.start_age * SAMPLE_PERIOD
                end = time
                if segment.kind is GestureKind.STROKE:
                    end -= stationary_steps * SAMPLE_PERIOD
                return _Candidate(name, segment.kind, 1 - 0.5 * distance**2, start, end)
        return None

    def _debounce_detection(self, name: str, time: float) -> bool:
        """Update the refractory period of `name`, and return True if the detection is new."""
        if time <= self._refractory_ends.get(name, -np.inf):
            self._refractory_ends[name] = time + REFRACTORY_PERIOD
            return False
        if time <= self._last_detection_time + MIN_GESTURE_INTERVAL:
            return False
        self._refractory_ends[name] = time + REFRACTORY_PERIOD
        self._last_detection_time = time
        self._last_name = name
        return True
