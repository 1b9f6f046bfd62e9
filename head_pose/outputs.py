"""The layout of the pose networks' output vector. Its geometry is in the crop frame."""

FORWARD = slice(0, 3)  # The face's x axis, not normalized.
UP = slice(3, 6)  # The face's z axis, not normalized.
DIRECTIONS = slice(FORWARD.start, UP.stop)  # Both of those axes.
ORIGIN = slice(6, 9)  # The point between the eyes, in DEPTH_UNIT.
LOG_ERROR = 9  # Logarithm of the expected rotation error in radians.
OBJECTNESS_LOGIT = 10  # Logit of the probability that the crop contains a face.
OUTPUT_SIZE = 11
