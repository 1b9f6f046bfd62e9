"""`vv run hands`, `vv eval hands` and `vv train hands`."""

from typing import Any

from vv_cli.options import Pipeline
from vv_cli.tracking import EvaluationApi, InferenceApi, TrackerCommands
from vv_hand_pose.settings import HandSettings, HandTrainOptions


def _import_inference() -> InferenceApi:
    from vv_hand_pose.drawing import draw_overlay
    from vv_hand_pose.tracker import HandTracker

    return InferenceApi(HandTracker, draw_overlay)


def _import_evaluation() -> EvaluationApi:
    from vv_hand_pose.training import evaluation

    return EvaluationApi(
        evaluation.evaluate_recording, evaluation.evaluate_simulation, evaluation.evaluate_benchmark
    )


def _create_pipeline(options: HandTrainOptions) -> Pipeline:
    from vv_hand_pose.training.pipeline import HandTrainingPipeline

    return HandTrainingPipeline(options)


def _serialize_hand(hand: Any) -> dict[str, Any]:
    from vv_core.geometry import matrices_to_quaternions

    return {
        "id": hand.id,
        "side": hand.side,
        "confidence": round(hand.confidence, 3),
        "joints": hand.joints.round(4).tolist(),
        "joint_confidence": hand.joint_confidence.round(3).tolist(),
        "orientations": matrices_to_quaternions(hand.orientations).round(5).tolist(),
        "angles": {name: round(angle, 4) for name, angle in hand.angles.items()},
        "pinch": round(hand.pinch, 4),
    }


COMMANDS = TrackerCommands(
    name="hands",
    summary="21 3D joints per hand",
    dataset_names="nyu, icvl or hands2019",
    settings_class=HandSettings,
    train_options_class=HandTrainOptions,
    import_inference=_import_inference,
    import_evaluation=_import_evaluation,
    create_pipeline=_create_pipeline,
    serialize_result=_serialize_hand,
)
