"""The options of `vv train`. The command line imports this module, so it must not import torch."""

from dataclasses import dataclass

from vv_core.errors import InputError
from vv_core.settings import declare_setting


@dataclass(frozen=True, kw_only=True)
class TrainOptions:
    """The training options of every method. The field names are the public option names."""

    out: str = declare_setting(
        "", "output directory for samples, checkpoints and weights (default runs/MODEL)"
    )
    preset: str = declare_setting("compact", "network sizes and schedules: compact or paper")
    stages: str = declare_setting("", "comma-separated stages to run (default all)")
    steps: int = declare_setting(0, "optimizer steps per stage; overrides the preset")
    batch: int = declare_setting(0, "batch size per process; overrides the preset")
    rate: float = declare_setting(0.0, "peak learning rate; overrides the preset")
    start_from: str = declare_setting(
        "", "directory of models to fine-tune from, or `shipped` for the pretrained models"
    )
    dataset: str = declare_setting("", "published dataset to train on, named as in `vv eval`")
    data: str = declare_setting("", "directory of the dataset")
    device: str = declare_setting("auto", "training device: auto, cpu or cuda")
    workers: int = declare_setting(0, "number of worker processes for samples and batches")

    def __post_init__(self) -> None:
        """Raise InputError if a count or the learning rate is negative."""
        for name in ("steps", "batch", "rate", "workers"):
            if not getattr(self, name) >= 0:
                raise InputError(f"{name} is {getattr(self, name)}; it must be 0 or more")
