"""Train the anchor-to-joint network on single virtual views."""

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import binary_cross_entropy_with_logits

from vv_core.training.device_shards import DeviceDataset, sample_mixture
from vv_core.training.loop import DeviceTask
from vv_hand_pose.estimator import MIRROR_PROBABILITY
from vv_hand_pose.networks.a2j import A2J, A2JOutput
from vv_hand_pose.networks.render import render_point_batch
from vv_hand_pose.settings import VIEW_COUNT
from vv_hand_pose.training.crops import sample_jittered_crops, transform_joints
from vv_hand_pose.training.samples import NO_HAND
from vv_hand_pose.views import DEPTH_UNIT, FRONT_VIEW_INDEX, VIEW_GRID_SIZE, VIEW_ROTATIONS

# Views are sampled about as often as inference uses them. The probability depends on the distance
# from the center of the grid: the front view, its 8 neighbors, and the 16 outer views.
_GRID_INDICES = np.indices((VIEW_GRID_SIZE, VIEW_GRID_SIZE)).reshape(2, VIEW_COUNT)
_GRID_DISTANCES = np.abs(_GRID_INDICES - VIEW_GRID_SIZE // 2).max(0)
VIEW_PROBABILITIES = np.array([0.55, 0.36 / 8, 0.09 / 16])[_GRID_DISTANCES]

LARGE_JITTER_PROBABILITY = 0.2
HARD_NEGATIVE_FRACTION = 0.1  # Of each batch.
AXIS_SCALE_STD = (0.045, 0.03, 0.06)  # Scale augmentation along the crop's x, y and z axes.
UNIFORM_SCALE_STD = 0.035

ANCHOR_LOSS_WEIGHT = 0.1
UNCERTAINTY_LOSS_WEIGHT = 0.02
OBJECTNESS_LOSS_WEIGHT = 0.15
HANDEDNESS_LOSS_WEIGHT = 0.15


def compute_a2j_loss(output: A2JOutput, target_joints: Tensor) -> tuple[Tensor, Tensor]:
    """Compute the joint error plus A2J's term that centers each joint's anchors on it.

    Args:
        output: The predictions for B views.
        target_joints: (B, J, 3) positions in each view's frame, in units of DEPTH_UNIT.

    Returns:
        The (B,) losses and the (B, J) joint errors, in units of DEPTH_UNIT.
    """
    joint_errors = (output.joints - target_joints).norm(dim=-1)
    anchor_errors = (output.anchor_centroids - target_joints[..., :2]).norm(dim=-1)
    return (joint_errors + ANCHOR_LOSS_WEIGHT * anchor_errors).mean(1), joint_errors


class ViewSampler(torch.nn.Module):
    """Samples virtual views without replacement, on the module's device."""

    def __init__(self, weights: np.ndarray) -> None:
        """Take the (VIEW_COUNT,) relative probabilities."""
        super().__init__()
        self.weights: Tensor
        self.rotations: Tensor
        self.register_buffer("weights", torch.tensor(weights).float(), persistent=False)
        self.register_buffer("rotations", torch.tensor(VIEW_ROTATIONS).float(), persistent=False)

    def forward(self, starts_at_front: Tensor, count: int) -> tuple[Tensor, Tensor]:
        """Return (B, count) view indices and their (B, count, 3, 3) rotations.

        Where the (B,) mask `starts_at_front` is True, the first view is the front view.
        """
        # Sorting exponential keys is weighted sampling without replacement.
        uniform = torch.rand(len(starts_at_front), VIEW_COUNT, device=self.weights.device)
        keys = -uniform.log() / self.weights
        is_front = torch.arange(VIEW_COUNT, device=keys.device) == FRONT_VIEW_INDEX
        indices = torch.where(starts_at_front[:, None] & is_front, -1, keys).argsort(1)[:, :count]
        return indices, self.rotations[indices]


class PoseTask(DeviceTask):
    """Learn the joints, their expected errors, objectness and handedness."""

    def __init__(
        self, network: A2J, patches: DeviceDataset, hard_negatives: DeviceDataset | None
    ) -> None:
        """Create the task.

        Args:
            network: The network to train.
            patches: Patches with and without a hand.
            hard_negatives: Patches of the detector's false positives, if any were mined.
        """
        super().__init__()
        self.network = network  # The attribute name is stored in checkpoints.
        self._patches = patches
        self._hard_negatives = hard_negatives
        self._view_sampler = ViewSampler(VIEW_PROBABILITIES)

    def sample_records(
        self, batch_size: int, rng: np.random.Generator, device: torch.device
    ) -> dict[str, Tensor]:
        """Sample patches and hard negatives."""
        return sample_mixture(
            self._patches, self._hard_negatives, HARD_NEGATIVE_FRACTION, batch_size, rng, device
        )

    def render_batch(self, records: dict[str, Tensor]) -> dict[str, Tensor]:
        """Render one random, randomly scaled view of each patch."""
        template = records["focal"]
        has_large_jitter = torch.rand_like(template) < LARGE_JITTER_PROBABILITY
        is_mirrored = torch.rand_like(template) < MIRROR_PROBABILITY
        points, joints = sample_jittered_crops(records, self.network, has_large_jitter, is_mirrored)
        # At inference, a crop from the detector is only seen from the front.
        _, rotations = self._view_sampler(has_large_jitter, 1)
        scales = torch.stack([1 + std * torch.randn_like(template) for std in AXIS_SCALE_STD], 1)
        scales = scales * (1 + UNIFORM_SCALE_STD * torch.randn_like(template))[:, None]
        transforms = rotations * scales[:, None, None]
        return {
            "views": render_point_batch(points, transforms, self.network.image_size)[:, 0],
            "target_joints": transform_joints(transforms[:, 0], joints) / DEPTH_UNIT,
            "has_hand": (records["side"] != NO_HAND).float(),
            "is_right": (~is_mirrored).float(),
        }

    def forward(
        self, views: Tensor, target_joints: Tensor, has_hand: Tensor, is_right: Tensor
    ) -> dict[str, Tensor]:
        """Compute the loss. The joint terms apply only to views that show a right hand.

        Args:
            views: (B, 1, S, S) depth, in units of DEPTH_UNIT.
            target_joints: (B, J, 3) positions in each view's frame, in units of DEPTH_UNIT.
            has_hand: (B,) 1 if the view contains a hand, otherwise 0.
            is_right: (B,) 1 if the hand appears as a right hand, otherwise 0.

        Returns:
            The `loss`, the mean joint error `mm`, the objectness loss `presence` and the
            handedness loss `side`. The keys are written to the training log.
        """
        output = self.network.predict_outputs(views)
        joint_losses, joint_errors = compute_a2j_loss(output, target_joints)
        has_right_hand = has_hand * is_right
        sample_weights = has_right_hand / has_right_hand.sum().clamp(min=1)
        # The negative log-likelihood of the errors under an exponential distribution.
        uncertainty_losses = (
            joint_errors.detach() * torch.exp(-output.log_errors) + output.log_errors
        ).mean(1)
        objectness_loss = binary_cross_entropy_with_logits(output.objectness_logits, has_hand)
        handedness_loss = binary_cross_entropy_with_logits(
            output.handedness_logits, is_right, weight=has_hand
        )
        pose_losses = joint_losses + UNCERTAINTY_LOSS_WEIGHT * uncertainty_losses
        loss = (
            (sample_weights * pose_losses).sum()
            + OBJECTNESS_LOSS_WEIGHT * objectness_loss
            + HANDEDNESS_LOSS_WEIGHT * handedness_loss
        )
        return {
            "loss": loss,
            "mm": (sample_weights * joint_errors.mean(1)).sum() * DEPTH_UNIT * 1000,
            "presence": objectness_loss,
            "side": handedness_loss,
        }
