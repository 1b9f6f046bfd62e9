"""Network sizes and training schedules of the shape models."""

from dataclasses import dataclass

from vv_core.training.loop import Schedule
from vv_core.training.pipeline import Preset


@dataclass(frozen=True, kw_only=True)
class ShapePreset(Preset):
    """A preset that also configures the adversarial stage.

    Attributes:
        discriminator_width: Output channels of the discriminator's first convolution.
        adversarial_weight: Weight of the adversarial losses, relative to the refiner's
            cross-entropy.
    """

    discriminator_width: int
    adversarial_weight: float


PRESETS = {
    "compact": ShapePreset(
        networks={
            "view": {
                "size": 96,
                "stride": 3,
                "encoder": [16, 32, 48, 64],
                "blocks": [0, 1, 1],
                "code": 192,
                "decoder": [32, 24],
            },
            "refiner": {"widths": [24, 48, 80], "summary": 128},
        },
        schedules={
            "shape": Schedule(step_count=14500, batch_size=8, learning_rate=3e-3),
            "adversarial": Schedule(step_count=200, batch_size=8, learning_rate=2e-4),
        },
        discriminator_width=8,
        adversarial_weight=0.002,
    ),
    "paper": ShapePreset(
        networks={
            "view": {
                "size": 224,
                "stride": 2,
                "encoder": [64, 128, 256, 512, 256],
                "blocks": [1, 2, 2, 1],
                "code": 2048,
                "decoder": [512, 128],
            },
            "refiner": {"widths": [64, 128, 256], "summary": 2048},
        },
        schedules={
            "shape": Schedule(
                step_count=165000, batch_size=64, learning_rate=1e-3, weight_decay=0, use_muon=False
            ),
            "adversarial": Schedule(
                step_count=110000, batch_size=64, learning_rate=1e-3, weight_decay=0, use_muon=False
            ),
        },
        discriminator_width=64,
        adversarial_weight=0.5,
    ),
}

OBJECT_PRESETS = {
    "compact": Preset(
        networks={"merger": {"width": 128}, "completer": PRESETS["compact"].networks["refiner"]},
        schedules={
            "merger_geometric": Schedule(step_count=600, batch_size=512, learning_rate=6e-3),
            "merger": Schedule(step_count=3000, batch_size=512, learning_rate=6e-3),
            "completer": Schedule(step_count=900, batch_size=8, learning_rate=2e-3),
        },
    ),
}
