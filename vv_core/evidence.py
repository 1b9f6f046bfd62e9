"""Accumulate the evidence that a track is a real object."""

from dataclasses import dataclass


@dataclass(frozen=True, kw_only=True)
class EvidenceConfig:
    """How evidence is accumulated. All values but `history_weight` are logits.

    Attributes:
        max_objectness: Limit on what the pose network contributes in one frame.
        detection_range: Limits on the detector's contribution; the lower stands for no detection.
        bias: Subtracted in each frame, because most candidates are false.
        history_weight: Weight of the running mean against the newest frame, from 0 to 1.
        report: A track is reported from when its evidence first exceeds this.
        drop: A reported track ends when its evidence falls below this; any other, below 0.
    """

    max_objectness: float
    detection_range: tuple[float, float]
    bias: float
    history_weight: float
    report: float
    drop: float


class TrackEvidence:
    """The running logit that one track is a real object.

    Attributes:
        detection_logit: Logit of the detector's candidate at the track in its latest run, or -inf.
        logit: The running logit; 0 before the first update.
        is_confirmed: Whether `logit` has ever been high enough to report the track.
    """

    def __init__(self, config: EvidenceConfig, detection_logit: float) -> None:
        """Start with the logit of the candidate that started the track."""
        self.detection_logit = detection_logit
        self.logit = 0.0
        self.is_confirmed = False
        self._config = config
        self._has_history = False

    @property
    def is_supported(self) -> bool:
        """Whether the track may continue."""
        return self.logit > (self._config.drop if self.is_confirmed else 0.0)

    @property
    def is_weak(self) -> bool:
        """Whether the evidence has been updated, and is below the level that confirms a track."""
        return self._has_history and self.logit < self._config.report

    def update(self, objectness_logit: float, penalty: float = 0.0) -> float:
        """Add one frame, and return the running logit.

        Args:
            objectness_logit: The pose network's logit.
            penalty: Logit to subtract for the depth that contradicts the estimate.
        """
        config = self._config
        low, high = config.detection_range
        frame_logit = (
            min(objectness_logit, config.max_objectness)
            + min(max(self.detection_logit, low), high)
            - penalty
            - config.bias
        )
        history_weight = config.history_weight if self._has_history else 0.0
        self.logit = frame_logit + history_weight * (self.logit - frame_logit)
        self._has_history = True
        self.is_confirmed |= not self.is_weak
        return self.logit
