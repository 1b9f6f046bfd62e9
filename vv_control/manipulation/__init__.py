"""Drive robot arms, hands and grippers from tracked hands."""

from typing import TYPE_CHECKING

from vv_core.lazy import make_lazy_getattr

if TYPE_CHECKING:
    from vv_control.manipulation.arm import ArmFollower
    from vv_control.manipulation.retargeter import Retargeter
    from vv_control.manipulation.robot import Robot

__all__ = ["ArmFollower", "Retargeter", "Robot"]
__getattr__ = make_lazy_getattr(
    ArmFollower="vv_control.manipulation.arm",
    Retargeter="vv_control.manipulation.retargeter",
    Robot="vv_control.manipulation.robot",
)
