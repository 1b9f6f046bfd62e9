from functools import partial

import pytest

from vv_core.errors import InputError
from vv_core.models import ModelRegistry
from vv_core.training.options import TrainOptions
from vv_core.training.pipeline import Preset, TrainingPipeline


def run_pipeline(output_directory, requested_stages):
    """Run a pipeline of three empty stages, and return the names of those that ran."""
    completed_stages = []
    stages = {name: partial(completed_stages.append, name) for name in ("samples", "pose", "views")}
    options = TrainOptions(out=str(output_directory), stages=requested_stages, device="cpu")
    presets = {"compact": Preset(networks={}, schedules={})}
    TrainingPipeline("test", options, ModelRegistry(output_directory, {}), presets, stages).run()
    return completed_stages


@pytest.mark.parametrize(
    ("requested_stages", "expected_stages"),
    [("", ["samples", "pose", "views"]), ("views,samples", ["samples", "views"])],
)
def test_pipeline_runs_requested_stages_in_table_order(tmp_path, requested_stages, expected_stages):
    assert run_pipeline(tmp_path, requested_stages) == expected_stages


def test_pipeline_rejects_unknown_stage(tmp_path):
    with pytest.raises(InputError, match="stage is 'export'; choose from samples, pose, views"):
        run_pipeline(tmp_path, "export")
