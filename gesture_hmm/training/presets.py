"""The networks' sizes and their training schedules."""

from dataclasses import replace

from vv_core.training.loop import Schedule
from vv_core.training.pipeline import Preset

# The optional schedule that continues the "skeleton" schedule. Its step count includes the first
# round's steps. The exported weights are the mean of those at the ends of the two rounds.
SKELETON_SECOND_ROUND = "skeleton_round2"

_RBM_SCHEDULE = Schedule(400, 256, 1e-3, use_muon=False)
_COMPACT_SKELETON_SCHEDULE = Schedule(21000, 2048, 4e-3, weight_decay=0.02)


def _make_preset(skeleton: dict, crops: dict, schedules: dict[str, Schedule]) -> Preset:
    """Combine the two networks' settings and `schedules` with those that all presets share."""
    rbm_schedules = {f"rbm{index}": _RBM_SCHEDULE for index in range(len(skeleton["widths"]))}
    return Preset(
        networks={"skeleton": skeleton, "crops": crops, "fused": skeleton | crops, "gaussian": {}},
        schedules={**rbm_schedules, **schedules, "fused": Schedule(300, 256, 1e-4)},
    )


PRESETS = {
    "compact": _make_preset(
        skeleton={"widths": [320, 256, 224], "reader": 160},
        crops={"size": 32, "channels": [8, 16], "summary": 128},
        schedules={
            "skeleton": _COMPACT_SKELETON_SCHEDULE,
            SKELETON_SECOND_ROUND: replace(_COMPACT_SKELETON_SCHEDULE, step_count=31000),
            "crops": Schedule(4500, 128, 2e-3),
        },
    ),
    "paper": _make_preset(
        skeleton={"widths": [2000, 2000, 1000], "reader": 160},
        crops={"size": 64, "channels": [32, 64], "summary": 1024},
        schedules={
            "skeleton": Schedule(50000, 1024, 2e-3, weight_decay=0.01),
            "crops": Schedule(1500, 128, 2e-3),
        },
    ),
}
