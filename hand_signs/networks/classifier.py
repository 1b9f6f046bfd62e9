"""Second stage: classification and box refinement of one region of interest (ROI)."""

from typing import Any

from torch import Tensor, nn

from hand_signs.networks.backbone import Backbone, Layout
from hand_signs.preprocessing import CLASSIFIER_INPUT_SIZE
from vv_core.layers import PointwiseConv

FEATURE_STRIDE = 16  # pixels
OFFSET_SCALE = 0.05  # box offset per unit of the regression head's output


class RoiClassifier(Backbone):
    """Classify an ROI as a sign, another hand class or background, and refine its box."""

    def __init__(
        self, *, layout: Layout, names: list[str], others: list[str], one_bit: bool, **_: Any
    ) -> None:
        """Create the layers. The keywords are stored as metadata in the model file.

        Args:
            layout: Blocks up to stride 16.
            names: Class names of the signs.
            others: Class names of hands that show no sign.
            one_bit: Whether the input is binarized first.
        """
        super().__init__(layout, one_bit=one_bit)
        channels = layout[-1][1]
        width, height = CLASSIFIER_INPUT_SIZE
        # The attribute names are tensor names in model files.
        self.wide = nn.Sequential(  # channel expansion before pooling
            PointwiseConv(channels, 2 * channels), nn.BatchNorm2d(2 * channels), nn.ReLU()
        )
        self.top = nn.Linear(2 * channels, len(names) + len(others) + 1)  # classification head
        self.box = nn.Conv2d(channels, 4, (height // FEATURE_STRIDE, width // FEATURE_STRIDE))
        nn.init.zeros_(self.box.weight)

    def forward(self, rgb: Tensor) -> tuple[Tensor, Tensor]:
        """Run the classifier.

        Args:
            rgb: (B, H, W, 3) uint8 ROIs of CLASSIFIER_INPUT_SIZE.

        Returns:
            (B, C) logits of `names`, `others` and the background, in that order, and (B, 4) box
            offsets relative to the ROI without its margin.
        """
        features = self.extract_features(rgb)
        logits = self.top(self.wide(features).mean((2, 3)))
        return logits, OFFSET_SCALE * self.box(features)[:, :, 0, 0]
