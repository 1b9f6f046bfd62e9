"""Train the teacher on the fused joint error, and distill it into the student at the same time."""

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import cross_entropy

from vv_core.training.device_shards import DeviceDataset
from vv_core.training.loop import DeviceTask
from vv_hand_pose.networks.a2j import A2J
from vv_hand_pose.networks.render import render_point_batch
from vv_hand_pose.networks.selection import Student, Teacher
from vv_hand_pose.training.crops import sample_jittered_crops, transform_joints
from vv_hand_pose.training.pose_task import (
    VIEW_PROBABILITIES,
    PoseTask,
    ViewSampler,
    compute_a2j_loss,
)
from vv_hand_pose.training.samples import NO_HAND
from vv_hand_pose.views import DEPTH_UNIT

FUSED_ERROR_WEIGHT = 10
A2J_LOSS_WEIGHT = 100  # As in the paper, ten times the weight of the fused error.
AUXILIARY_LOSS_WEIGHT = 20
AUXILIARY_BATCH_FACTOR = 4  # Single views of the pose task per multi-view sample.
AUXILIARY_PREFIX = "auxiliary_"  # Marks the fields of their records and batches.


class ViewsTask(DeviceTask):
    """Learn the weight of each view in the fused estimate."""

    def __init__(
        self,
        pose_network: A2J,
        teacher: Teacher,
        student: Student,
        patches: DeviceDataset,
        *,
        views_per_sample: int,
        pose_task: PoseTask | None,
    ) -> None:
        """Create the task.

        Args:
            pose_network: The trained pose network.
            teacher: The teacher to train.
            student: The student to train.
            patches: Training patches. Those without a hand have no weight.
            views_per_sample: Number of the 25 views in each sample.
            pose_task: If given, the pose network is trained too, with this task as an auxiliary
                loss that preserves its objectness and handedness outputs. If None, it is frozen.
        """
        super().__init__()
        # These four attribute names are stored in checkpoints.
        self.pose = pose_network.requires_grad_(pose_task is not None)
        self.teacher = teacher
        self.student = student
        self._joint = pose_task  # The auxiliary task of joint training.
        self._patches = patches
        self._views_per_sample = views_per_sample
        self._view_sampler = ViewSampler(np.sqrt(VIEW_PROBABILITIES))

    def train(self, mode: bool = True) -> "ViewsTask":
        """Set the training mode. A frozen pose network keeps its batch norm statistics."""
        super().train(mode)
        self.pose.train(mode and self._joint is not None)
        return self

    def sample_records(
        self, batch_size: int, rng: np.random.Generator, device: torch.device
    ) -> dict[str, Tensor]:
        """Sample patches and, in joint training, the pose task's records."""
        records = self._patches.sample_tensors(batch_size, rng, device)
        if self._joint is not None:
            auxiliary = self._joint.sample_records(AUXILIARY_BATCH_FACTOR * batch_size, rng, device)
            records |= _add_prefix(auxiliary)
        return records

    def render_batch(self, records: dict[str, Tensor]) -> dict[str, Tensor]:
        """Render the front view and random other views."""
        has_hand = records["side"] != NO_HAND
        never = torch.zeros_like(has_hand)
        points, joints = sample_jittered_crops(records, self.pose, never, never)
        view_indices, rotations = self._view_sampler(~never, self._views_per_sample)
        batch = {
            "images": render_point_batch(points, rotations, self.pose.image_size),
            "view_indices": view_indices,
            "rotations": rotations,
            "crop_joints": joints / DEPTH_UNIT,
            "has_hand": has_hand,
        }
        if self._joint is not None:
            batch |= _add_prefix(self._joint.render_batch(_strip_prefix(records)))
        return batch

    def forward(
        self,
        images: Tensor,
        view_indices: Tensor,
        rotations: Tensor,
        crop_joints: Tensor,
        has_hand: Tensor,
        **auxiliary_batch: Tensor,
    ) -> dict[str, Tensor]:
        """Compute the loss.

        Args:
            images: (B, V, 1, S, S) depth in units of DEPTH_UNIT. The first view is the front view.
            view_indices: (B, V) indices into VIEW_ROTATIONS.
            rotations: (B, V, 3, 3) rotations from the crop frame to each view frame.
            crop_joints: (B, J, 3) target positions in the crop frame, in units of DEPTH_UNIT.
            has_hand: (B,) False for the samples to leave out.
            **auxiliary_batch: A batch of the pose task, in joint training.

        Returns:
            The `loss`, and the fused joint error in millimeters with the teacher's, the student's
            and uniform weights. The keys are written to the training log.
        """
        sample_weights = has_hand / has_hand.sum().clamp(min=1)
        output = self.pose.predict_outputs(images.flatten(0, 1))
        teacher_logits = self.teacher.score_views(output.features, view_indices)
        auxiliary_loss = (
            0 if self._joint is None else self._joint(**_strip_prefix(auxiliary_batch))["loss"]
        )
        (all_student_logits,) = self.student(images[:, 0])
        student_logits = all_student_logits.gather(1, view_indices)
        with torch.autocast(images.device.type, enabled=False):
            predicted_joints = output.joints.unflatten(0, view_indices.shape) @ rotations

            def compute_fused_error(logits: Tensor) -> Tensor:
                fused_joints = (logits.softmax(1)[..., None, None] * predicted_joints).sum(1)
                return sample_weights @ (fused_joints - crop_joints).norm(dim=-1).mean(1)

            teacher_error = compute_fused_error(teacher_logits)
            distillation_loss = sample_weights @ cross_entropy(
                student_logits, teacher_logits.detach().softmax(1), reduction="none"
            )
            loss = FUSED_ERROR_WEIGHT * teacher_error + distillation_loss
            if self._joint is not None:
                view_joints = transform_joints(rotations, crop_joints[:, None]).flatten(0, 1)
                a2j_losses, _ = compute_a2j_loss(output, view_joints)
                loss = (
                    loss
                    + A2J_LOSS_WEIGHT * (sample_weights @ a2j_losses.view_as(view_indices)).mean()
                )
                loss = loss + AUXILIARY_LOSS_WEIGHT * auxiliary_loss
            uniform_error = compute_fused_error(torch.zeros_like(teacher_logits))
            return {
                "loss": loss,
                "teacher_mm": teacher_error * DEPTH_UNIT * 1000,
                "student_mm": compute_fused_error(student_logits) * DEPTH_UNIT * 1000,
                "even_mm": uniform_error * DEPTH_UNIT * 1000,
            }


def _add_prefix(tensors: dict[str, Tensor]) -> dict[str, Tensor]:
    """Prepend AUXILIARY_PREFIX to each name."""
    return {AUXILIARY_PREFIX + name: tensor for name, tensor in tensors.items()}


def _strip_prefix(tensors: dict[str, Tensor]) -> dict[str, Tensor]:
    """Return the tensors whose names start with AUXILIARY_PREFIX, without that prefix."""
    return {
        name.removeprefix(AUXILIARY_PREFIX): tensor
        for name, tensor in tensors.items()
        if name.startswith(AUXILIARY_PREFIX)
    }
