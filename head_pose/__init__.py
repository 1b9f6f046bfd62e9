"""Head position and orientation from any depth camera."""

from typing import TYPE_CHECKING

from vv_core.lazy import make_lazy_getattr

if TYPE_CHECKING:
    from head_pose.head import Head
    from head_pose.nods import NodDetector
    from head_pose.tracker import HeadTracker

__all__ = ["Head", "HeadTracker", "NodDetector"]
__getattr__ = make_lazy_getattr(
    Head="head_pose.head", HeadTracker="head_pose.tracker", NodDetector="head_pose.nods"
)
