"""The unit of 16-bit depth. Launch files import this module: standard library only."""

from vv_core.errors import InputError

DEFAULT_DEPTH_SCALE = 0.001  # Meters per unit.
MIN_DEPTH_SCALE = 1e-5
MAX_DEPTH_SCALE = 0.01


def validate_depth_scale(depth_scale: float) -> None:
    """Raise InputError unless `depth_scale` is a plausible number of meters per unit."""
    if not MIN_DEPTH_SCALE <= depth_scale <= MAX_DEPTH_SCALE:
        raise InputError(
            f"depth_scale is {depth_scale:g}; it must be in meters per unit, from "
            f"{MIN_DEPTH_SCALE:.5f} to {MAX_DEPTH_SCALE}, such as 0.0002 for 5000 units per meter"
        )
