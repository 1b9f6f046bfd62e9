"""The network sizes and training schedules of each preset."""

from dataclasses import replace

from vv_core.training.loop import Schedule
from vv_core.training.pipeline import Preset

_COMPACT = Preset(
    networks={
        "head_finder": {"widths": [24, 48, 80, 96]},
        "picture": {"size": 64, "span": 0.24, "sampling": 64, "widths": [48, 80, 128, 128]},
        "hpenet": {
            "counts": [512, 96, 24],
            "neighbours": [16, 16],
            "sampling": 32,
            "widths": [[32, 32, 64], [64, 64, 128], [128, 128, 256], [128, 128]],
            "dropout": 0.0,
        },
    },
    schedules={
        "finder": Schedule(step_count=9200, batch_size=64, learning_rate=3e-3),
        "picture": Schedule(step_count=15500, batch_size=128, learning_rate=2e-3),
        "hpenet": Schedule(step_count=5000, batch_size=64, learning_rate=3e-3),
    },
)
_PAPER_HPENET = {
    "counts": [4096, 512, 128],
    "neighbours": [32, 64],
    "sampling": 96,
    "widths": [[64, 64, 128], [128, 128, 256], [256, 512, 1024], [512, 256]],
    "dropout": 0.5,
}
_PAPER_SCHEDULE = Schedule(
    step_count=100000, batch_size=32, learning_rate=1e-3, weight_decay=1e-4, use_muon=False
)
PRESETS = {
    "compact": _COMPACT,
    "paper": replace(
        _COMPACT,
        networks=_COMPACT.networks | {"hpenet": _PAPER_HPENET},
        schedules=_COMPACT.schedules | {"hpenet": _PAPER_SCHEDULE},
    ),
}
