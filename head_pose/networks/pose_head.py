"""The output layer of both pose networks."""

import torch
from torch import Tensor, nn

from head_pose import outputs
from head_pose.crop import DEPTH_UNIT
from head_pose.head import CROP_CENTER_OFFSET, FRONTAL_ROTATION


class PoseHead(nn.Linear):
    """Maps a feature vector to the pose, as laid out in `head_pose.outputs`."""

    def __init__(self, in_features: int) -> None:
        """Initialize the layer to predict a frontal face at the crop's center."""
        super().__init__(in_features, outputs.OUTPUT_SIZE)
        origin = -FRONTAL_ROTATION @ CROP_CENTER_OFFSET / DEPTH_UNIT
        with torch.no_grad():
            self.weight *= 0.2
            self.bias[outputs.FORWARD] = torch.tensor(FRONTAL_ROTATION[:, 0])
            self.bias[outputs.UP] = torch.tensor(FRONTAL_ROTATION[:, 2])
            self.bias[outputs.ORIGIN] = torch.tensor(origin)
            self.bias[outputs.LOG_ERROR] = -2.0
            self.bias[outputs.OBJECTNESS_LOGIT] = 2.0

    def forward(self, features: Tensor) -> Tensor:
        """Map (B, in_features) to (B, 11) in float32, because bfloat16 would round the angles."""
        with torch.autocast(features.device.type, enabled=False):
            return super().forward(features.float())
