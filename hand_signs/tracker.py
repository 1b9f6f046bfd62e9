"""Sign detection in video: classify the tracked boxes, and run the first stage at intervals."""

from typing import Any

import numpy as np

from hand_signs.boxes import compute_iou
from hand_signs.detector import Candidates, HandDetection, SignDetector
from hand_signs.upright import UprightView
from vv_core.clock import StreamClock
from vv_core.inference import Runtime

REDETECT_INTERVAL = 0.2  # seconds after which the first stage runs again
# Limits on a tracked box between frames. The first stage runs at once if one is exceeded.
MIN_RELATIVE_PRESENCE = 0.9  # of the presence at the last detection
MAX_PROBABILITY_CHANGE = 0.3  # of any sign, since the last detection
MIN_TRACKING_IOU = 0.5  # with the box of the previous frame


class SignTracker(SignDetector):
    """Detect hand signs in the consecutive frames of one camera.

    Between detections only the second stage runs, on the boxes of the previous frame. Its result
    is used only while it agrees with the last detection. Every new sign and every lost hand is
    therefore decided by both stages, and a box cannot drift onto the background.
    """

    def __init__(self, *, runtime: Runtime | None = None, **settings: Any) -> None:
        """Load the models. The arguments and errors are those of `SignDetector`."""
        super().__init__(runtime=runtime, **settings)
        self._clock = StreamClock()
        self._detected: Candidates | None = None  # The hands of the last detection, if any.
        self._detection_time = 0.0
        self._boxes = np.zeros((0, 4))  # Their boxes in the previous frame.

    def track_hands(self, rgb: np.ndarray, stamp: float | None = None) -> list[HandDetection]:
        """Process one frame. An additional hand is found within REDETECT_INTERVAL.

        Args:
            rgb: (H, W, 3) uint8 RGB image.
            stamp: The frame's time in seconds; None assumes 30 Hz. A discontinuity triggers a
                detection.

        Returns:
            The hands as from `sight`. Between detections, improbable ones are omitted.

        Raises:
            InputError: `rgb` is empty, or has another shape or dtype.
        """
        view = UprightView(rgb, self.camera_roll)
        is_continuous = self._clock.advance(stamp)
        if is_continuous and self._clock.now - self._detection_time < REDETECT_INTERVAL:
            tracked = self._update_boxes(view)
            if tracked is not None:
                return self._make_detections(view, tracked.suppress_duplicates())

        candidates = self._find_candidates(view)
        detections = self._make_detections(view, candidates)
        hands = candidates.select(np.array([hand.is_confident for hand in detections], bool))
        self._detected = hands if len(hands.boxes) else None
        self._detection_time = self._clock.now
        self._boxes = hands.boxes
        return detections

    def _update_boxes(self, view: UprightView) -> Candidates | None:
        """Classify and move the tracked boxes. Return None if a detection is required."""
        detected = self._detected
        if detected is None or self._classifier is None:
            return None
        tracked = self._classify_rois(view, detected._replace(boxes=self._boxes))
        probability_changes = np.abs(tracked.sign_probabilities - detected.sign_probabilities)
        if (
            (tracked.presence < MIN_RELATIVE_PRESENCE * detected.presence).any()
            or (probability_changes > MAX_PROBABILITY_CHANGE).any()
            or (compute_iou(tracked.boxes, self._boxes).diagonal() < MIN_TRACKING_IOU).any()
        ):
            return None
        self._boxes = tracked.boxes
        return tracked
