"""First stage: a YOLO detector with three anchors per cell at two scales."""

from typing import Any

import torch
from torch import Tensor, nn

from hand_signs.anchors import ANCHORS_PER_CELL, FIRST_SIGN_CHANNEL, OBJECTNESS_CHANNEL
from hand_signs.networks.backbone import Backbone, Layout, make_blocks

INITIAL_WEIGHT_SCALE = 0.1  # of the prediction heads
INITIAL_LOGIT = -4  # Most anchors are negatives.


class YoloDetector(Backbone):
    """Predict an objectness logit, four box offsets and the sign logits for each anchor."""

    def __init__(
        self, *, layout: Layout, coarse: Layout, names: list[str], one_bit: bool, **_: Any
    ) -> None:
        """Create the layers. The keywords are stored as metadata in the model file.

        Args:
            layout: Blocks up to stride 16.
            coarse: Blocks from stride 16 to stride 32.
            names: Class names of the signs.
            one_bit: Whether the input is binarized first.
        """
        super().__init__(layout, one_bit=one_bit)
        fine_channels = layout[-1][1]
        coarse_channels = coarse[-1][1]
        channels_per_anchor = FIRST_SIGN_CHANNEL + len(names)
        # The attribute names are tensor names in model files.
        self.coarse = make_blocks(fine_channels, coarse)
        self.merge = make_blocks(
            fine_channels + coarse_channels, [(coarse_channels + 32, fine_channels, 1)]
        )
        self.top = nn.ModuleList(  # the prediction head of each scale
            nn.Conv2d(in_channels, ANCHORS_PER_CELL * channels_per_anchor, 1)
            for in_channels in (fine_channels, coarse_channels)
        )
        logit_channels = [OBJECTNESS_CHANNEL, *range(FIRST_SIGN_CHANNEL, channels_per_anchor)]
        with torch.no_grad():
            for name, parameter in self.top.named_parameters():
                parameter.mul_(INITIAL_WEIGHT_SCALE)
                if name.endswith("bias"):
                    parameter.view(ANCHORS_PER_CELL, -1)[:, logit_channels] = INITIAL_LOGIT

    def forward(self, rgb: Tensor) -> tuple[Tensor, Tensor]:
        """Run the detector.

        Args:
            rgb: (B, H, W, 3) uint8 images; H and W are multiples of 32.

        Returns:
            (B, 3 * K, H / 16, W / 16) and (B, 3 * K, H / 32, W / 32) predictions, with the K
            channels per anchor that `hand_signs.anchors` defines.
        """
        fine = self.extract_features(rgb)
        coarse = self.coarse(fine)
        combined = torch.cat([fine, nn.functional.interpolate(coarse, scale_factor=2.0)], 1)
        return self.top[0](fine + self.merge(combined)), self.top[1](coarse)
