import numpy as np
import pytest
import torch
from helpers import run_vv
from PIL import Image
from sign_fixtures import render_sign

from hand_signs import SignDetector
from hand_signs.boxes import get_centers, get_sizes
from hand_signs.models import MODELS
from hand_signs.training.dataset import read_dataset
from hand_signs.training.presets import PRESETS
from hand_signs.training.roi_sampler import RoiSampler
from hand_signs.training.samples import generate_simulated_signs
from vv_core.errors import InputError
from vv_core.training.shards import ShardDataset, write_shard
from vv_sim.signing import IDLE


@pytest.fixture
def dataset_directory(tmp_path):
    """A YOLO dataset with a byte order mark, CRLF line endings and unusual class names."""
    for name in ("images", "labels"):
        (tmp_path / name / "train").mkdir(parents=True)
    for class_index, label in enumerate(["like", "palm"]):
        rgb, box = render_sign(label)
        Image.fromarray(rgb).save(tmp_path / "images" / "train" / f"{label}.JPG")
        normalized_box = np.r_[get_centers(box), get_sizes(box)] / (320, 240, 320, 240)
        text = f"\ufeff{class_index} {' '.join(map(str, normalized_box))}\r\n\r\n"
        (tmp_path / "labels" / "train" / f"{label}.txt").write_text(text)
    (tmp_path / "data.yaml").write_text("nc: 2\nnames:\n  0: yes\n  1: arrêt\n")
    return tmp_path


def test_training_learns_custom_classes(dataset_directory, tmp_path_factory):
    output_directory = tmp_path_factory.mktemp("run")
    options = ["--scenes", 8, "--steps", 60, "--batch", 8, "--rate", 0.005]
    result = run_vv(
        "train", "signs", "--data", dataset_directory, "--out", output_directory, *options
    )
    assert result.returncode == 0, result.stderr
    detector = SignDetector(weights=str(output_directory / "weights"), min_score=0.01)
    assert detector.detect(render_sign("like")[0])[0].label == "yes"
    assert detector.detect(render_sign("palm")[0])[0].label == "arrêt"


@pytest.mark.parametrize(("names", "is_rotated"), [("like, palm", True), ("up, left", False)])
def test_only_builtin_signs_are_sampled_sideways(dataset_directory, names, is_rotated):
    (dataset_directory / "data.yaml").write_text(f"names: [{names}]")
    dataset = read_dataset("yolo", dataset_directory, held_out=False)
    (records,) = generate_simulated_signs(dataset.files, [IDLE], range(1))
    write_shard(dataset_directory / "shards" / "0.npy", records)
    sampler = RoiSampler(dataset, ShardDataset(dataset_directory / "shards"), None)
    _, _, valid_labels = sampler.sample_rois(100, np.random.default_rng(0))
    assert ({dataset.sign_names[0], IDLE} in valid_labels) == is_rotated
    assert {"", IDLE} not in valid_labels


def test_read_dataset_converts_yolo_boxes_to_pixels(dataset_directory):
    image = read_dataset("yolo", dataset_directory, held_out=False).files[0].load_image()
    assert image.boxes[0] == pytest.approx(render_sign("like")[1])


@pytest.mark.parametrize(
    ("line", "expected_error"),
    [
        ("2 .5 .5 .1 .1", "class 2, but 2"),
        ("0 50 50 9 9", "from 0 to 1"),
        ("0 0,5 1 1 1", "number"),
    ],
)
def test_read_dataset_reports_the_invalid_label_line(dataset_directory, line, expected_error):
    (dataset_directory / "labels" / "train" / "like.txt").write_text(line)
    with pytest.raises(InputError, match=f"line 1 of .*like.txt.*{expected_error}"):
        read_dataset("yolo", dataset_directory, held_out=False)


def test_paper_detector_binarizes_its_input_and_predicts_at_two_scales():
    settings = PRESETS["paper"].networks["detector"]
    network = MODELS.build_network("detector", names=["x"] * 12, **settings)
    rgb = torch.randint(256, (2, 256, 256, 3), dtype=torch.uint8)
    assert [tuple(output.shape[1:]) for output in network(rgb)] == [(51, 16, 16), (51, 8, 8)]
    code = network.texture(torch.randn(1, 3, 9, 9) * 50)
    assert code.abs().numpy() == pytest.approx(1, abs=1e-6)
