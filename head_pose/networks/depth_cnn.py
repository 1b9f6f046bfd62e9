"""The default pose network (`picture`): a CNN over a small depth image of the head."""

from torch import Tensor, nn

from head_pose.crop import EMPTY_DEPTH
from head_pose.networks.pose_head import PoseHead
from vv_core.layers import DepthFeatures, make_conv_block, make_downsampling_stage


class DepthPoseNet(nn.Module):
    """Regresses the pose from the output of `head_pose.crop.render_depth_image`."""

    def __init__(self, *, size: int, span: float, sampling: int, widths: list[int]) -> None:
        """Build the network. The keywords are stored in the model file.

        Args:
            size: Width and height of the input image, in pixels.
            span: Width and height of the input image, in meters (preprocessing).
            sampling: The `image_size` passed to `Crop.extract_patch` (preprocessing).
            widths: Channel counts at strides 4, 8 and 16, and of the global feature vector.
        """
        super().__init__()
        stride4_width, stride8_width, stride16_width, global_width = widths
        self.body = nn.Sequential(  # Stored name of the backbone.
            DepthFeatures(EMPTY_DEPTH, 0.125),
            make_conv_block(4, stride4_width, kernel_size=6, stride=4),
            make_conv_block(stride4_width, stride4_width),
            make_downsampling_stage(stride4_width, stride8_width, block_count=1),
            make_downsampling_stage(stride8_width, stride16_width, block_count=1),
            make_conv_block(stride16_width, global_width, size // 16, stride=size // 16),
        )
        self.readout = PoseHead(global_width)  # Stored name of the pose head.

    def forward(self, depth_images: Tensor) -> tuple[Tensor]:
        """Map (B, 1, size, size) depth in DEPTH_UNIT to (B, 11), as in `head_pose.outputs`."""
        return (self.readout(self.body(depth_images).flatten(1)),)
