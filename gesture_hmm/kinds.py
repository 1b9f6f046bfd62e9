"""The kind of each gesture: a held pose, a swipe or a stroke."""

from collections.abc import Mapping
from enum import Enum
from typing import Any

from vv_core.errors import InputError


class GestureKind(Enum):
    """How a gesture is performed. The values are stored in model files."""

    HELD = "held"  # A static pose.
    SWIPE = "swipe"  # A fast movement that is usually followed by a return movement.
    STROKE = "stroke"  # Any other movement, such as a shape drawn in the air.


# The built-in gestures, in the order of their HMM states in the pretrained models.
BUILT_IN_KINDS = {
    "open_palm": GestureKind.HELD,
    "fist": GestureKind.HELD,
    "circle": GestureKind.STROKE,
    "triangle": GestureKind.STROKE,
    "rectangle": GestureKind.STROKE,
    "letter_b": GestureKind.STROKE,
    "letter_m": GestureKind.STROKE,
    "swipe_up": GestureKind.SWIPE,
    "swipe_right": GestureKind.SWIPE,
}
# The SHREC labels that are not treated as strokes. SHREC 2021's LEFT and RIGHT are treated as
# strokes, as they were when the published results were measured.
_SHREC21_KINDS = dict.fromkeys(
    ("ONE", "TWO", "THREE", "FOUR", "OK", "MENU", "POINTING"), GestureKind.HELD
)
_SHREC17_KINDS = dict.fromkeys(
    ("swipe_up", "swipe_down", "swipe_left", "swipe_right", "swipe_plus", "swipe_v", "swipe_x"),
    GestureKind.SWIPE,
)
_DEFAULT_KINDS = BUILT_IN_KINDS | _SHREC21_KINDS | _SHREC17_KINDS


def get_default_kind(name: str) -> GestureKind:
    """Return the kind of a built-in gesture or a SHREC label, and STROKE for any other name."""
    return _DEFAULT_KINDS.get(name, GestureKind.STROKE)


def read_gesture_kinds(metadata: Mapping[str, Any]) -> dict[str, GestureKind]:
    """Return the kind of each gesture of a model, in the order of its HMM states.

    Args:
        metadata: The model file's metadata. `names` lists the gestures and `kinds` has one
            GestureKind value per name. Without `kinds`, each name has its default kind.

    Raises:
        InputError: If `kinds` does not have one valid value per name.
    """
    names = metadata["names"]
    if "kinds" not in metadata:
        return {name: get_default_kind(name) for name in names}
    try:
        return dict(zip(names, map(GestureKind, metadata["kinds"]), strict=True))
    except (ValueError, TypeError) as error:
        allowed = ", ".join(kind.value for kind in GestureKind)
        raise InputError(
            f"the model's kinds are {metadata['kinds']!r}; "
            f"expected {len(names)} values, each one of {allowed}"
        ) from error
