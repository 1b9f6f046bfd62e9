"""A monotonic clock driven by frame stamps, which may repeat, jump or run backwards."""

import math

MAX_FRAME_GAP = 1.0  # Seconds. An interval this long or longer is a discontinuity.
DEFAULT_FRAME_PERIOD = 1 / 30  # Seconds. Used where the stamps give no valid interval.


class StreamClock:
    """Monotonic time for a stream of frames.

    Attributes:
        now: Time of the latest frame, in seconds. It increases with every frame.
    """

    def __init__(self) -> None:
        """Start at time zero."""
        self.now = 0.0
        self._last_stamp = -math.inf

    def advance(self, stamp: float | None) -> bool:
        """Advance `now` to the next frame.

        Args:
            stamp: The frame's stamp, in seconds. None or a repeated stamp advances the clock by
                DEFAULT_FRAME_PERIOD, as does a discontinuity.

        Returns:
            True if the frame is continuous with the previous one; False if the stamp is the first,
            runs backwards, or is at least MAX_FRAME_GAP later.
        """
        if stamp is None or stamp == self._last_stamp:
            elapsed = DEFAULT_FRAME_PERIOD
        else:
            elapsed = stamp - self._last_stamp
        is_continuous = 0 < elapsed < MAX_FRAME_GAP
        self.now += elapsed if is_continuous else DEFAULT_FRAME_PERIOD
        self._last_stamp = -math.inf if stamp is None else stamp
        return is_continuous
