"""Network sizes and training schedules."""

from vv_core.training.loop import Schedule
from vv_core.training.pipeline import Preset

# Hidden channels, output channels and stride of each block. The first block is the stem, which
# has an additional stride of 2.
_DETECTOR_LAYOUT = [
    [16, 16, 1],
    [48, 24, 2],
    [64, 24, 1],
    [96, 32, 2],
    [96, 32, 1],
    [96, 32, 1],
    [128, 64, 2],
    [160, 64, 1],
    [160, 64, 1],
    [160, 64, 1],
]
_DETECTOR_COARSE_LAYOUT = [[128, 64, 2], [64, 64, 1]]
_CLASSIFIER_LAYOUT = [
    [24, 16, 1],
    [64, 24, 2],
    [80, 24, 1],
    [112, 32, 2],
    [128, 32, 1],
    [128, 32, 1],
    [160, 64, 2],
    [192, 64, 1],
    [192, 64, 1],
    [192, 64, 1],
    [224, 96, 1],
    [128, 96, 1],
]
_COMPACT_DETECTOR_SCHEDULE = Schedule(step_count=11000, batch_size=16, learning_rate=2e-3)
_PAPER_DETECTOR_SCHEDULE = Schedule(
    step_count=50000, batch_size=512, learning_rate=2e-3, weight_decay=5e-4, use_muon=False
)


def _make_preset(detector_schedule: Schedule, *, one_bit: bool) -> Preset:
    """Return a preset with the common layouts; `one_bit` enables the binary encoder."""
    return Preset(
        networks={
            "texture": {},
            "detector": {
                "layout": _DETECTOR_LAYOUT,
                "coarse": _DETECTOR_COARSE_LAYOUT,
                "one_bit": one_bit,
            },
            "look": {"layout": _CLASSIFIER_LAYOUT, "one_bit": one_bit},
        },
        schedules={
            "texture": Schedule(step_count=500, batch_size=16, learning_rate=5e-3, use_muon=False),
            "detector": detector_schedule,
            "look": Schedule(step_count=6000, batch_size=64, learning_rate=2e-3, weight_decay=0.1),
        },
    )


PRESETS = {
    "compact": _make_preset(_COMPACT_DETECTOR_SCHEDULE, one_bit=False),
    "one_bit": _make_preset(_COMPACT_DETECTOR_SCHEDULE, one_bit=True),
    # The paper gives no widths, but its 0.6 MB in float32 matches this detector's parameter count.
    "paper": _make_preset(_PAPER_DETECTOR_SCHEDULE, one_bit=True),
}
