"""The sizes of the hand networks and their training schedules."""

from dataclasses import dataclass

from vv_core.training.loop import Schedule
from vv_core.training.pipeline import Preset
from vv_hand_pose.skeleton import AXIS_JOINTS, JOINT_COUNT


@dataclass(frozen=True, kw_only=True)
class HandPreset(Preset):
    """A preset with the options that are specific to hands.

    Attributes:
        patch_size: Width and height of the stored patches, in pixels.
        views_per_sample: Number of the 25 views in each of the teacher's training samples.
        train_jointly: Whether the pose network is trained further together with the teacher.
    """

    patch_size: int
    views_per_sample: int
    train_jointly: bool


_SKELETON_SETTINGS = {"joints": JOINT_COUNT, "axis": AXIS_JOINTS}
_DETECTOR_SETTINGS = {"widths": [24, 48, 80, 96]}

PRESETS = {
    # The sizes and total step counts of the pretrained weights; see weights/README.md.
    "compact": HandPreset(
        networks={
            "finder": _DETECTOR_SETTINGS,
            "pose": {"size": 64, "widths": [48, 96, 160], **_SKELETON_SETTINGS},
            "teacher": {"inputs": 160, "width": 64},
            "student": {"widths": [16, 32, 48]},
        },
        schedules={
            "finder": Schedule(step_count=22000, batch_size=64, learning_rate=3e-3),
            "pose": Schedule(step_count=91600, batch_size=128, learning_rate=2e-3),
            "views": Schedule(step_count=5000, batch_size=32, learning_rate=2e-3),
        },
        patch_size=112,
        views_per_sample=9,
        train_jointly=False,
    ),
    "paper": HandPreset(
        networks={
            "finder": _DETECTOR_SETTINGS,
            "pose": {"size": 176, "widths": None, **_SKELETON_SETTINGS},
            "teacher": {"inputs": 2048, "width": 256},
            "student": {"widths": None},
        },
        schedules={
            "finder": Schedule(step_count=16000, batch_size=64, learning_rate=3e-3),
            "pose": Schedule(
                step_count=100000,
                batch_size=64,
                learning_rate=1e-3,
                weight_decay=1e-4,
                use_muon=False,
            ),
            "views": Schedule(
                step_count=50000,
                batch_size=4,
                learning_rate=1e-4,
                weight_decay=1e-4,
                use_muon=False,
            ),
        },
        patch_size=224,
        views_per_sample=25,
        train_jointly=True,
    ),
}
