"""`vv run heads`, `vv eval heads` and `vv train heads`."""

from typing import Any

from head_pose.settings import HeadSettings, HeadTrainOptions
from vv_cli.options import Pipeline
from vv_cli.tracking import EvaluationApi, InferenceApi, TrackerCommands


def _import_inference() -> InferenceApi:
    from head_pose.drawing import draw_overlay
    from head_pose.tracker import HeadTracker

    return InferenceApi(HeadTracker, draw_overlay)


def _import_evaluation() -> EvaluationApi:
    from head_pose.training import evaluation

    return EvaluationApi(
        evaluation.evaluate_recording, evaluation.evaluate_simulation, evaluation.evaluate_benchmark
    )


def _create_pipeline(options: HeadTrainOptions) -> Pipeline:
    from head_pose.training.pipeline import HeadTrainingPipeline

    return HeadTrainingPipeline(options)


def _serialize_head(head: Any) -> dict[str, Any]:
    return {
        "id": head.id,
        "confidence": round(head.confidence, 3),
        "position": head.position.round(4).tolist(),
        "orientation": head.orientation.round(6).tolist(),
        "roll": round(head.roll, 5),
        "pitch": round(head.pitch, 5),
        "yaw": round(head.yaw, 5),
    }


COMMANDS = TrackerCommands(
    name="heads",
    summary="each head's position and orientation",
    dataset_names="biwi",
    settings_class=HeadSettings,
    train_options_class=HeadTrainOptions,
    import_inference=_import_inference,
    import_evaluation=_import_evaluation,
    create_pipeline=_create_pipeline,
    serialize_result=_serialize_head,
)
