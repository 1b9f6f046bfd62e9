import json
import zipfile

import cv2
import numpy as np
import pytest
import torch
import trimesh
from helpers import run_vv
from scipy.io import savemat
from shape_fixtures import GROUND_TRUTH, render_view
from table_fixtures import TRUE_MESHES, render_table

from recon3d import ObjectScanner, Shape
from recon3d.models import MODELS
from recon3d.shape import UNIT_BOX
from recon3d.training import datasets, objects
from recon3d.training.object_evaluation import score_meshes
from recon3d.training.presets import PRESETS
from recon3d.training.samples import InputMode, generate_example
from vv_cli.main import main

Y_UP_GROUND_TRUTH = np.rot90(GROUND_TRUTH, -1, (1, 2))
SHAPENET_CHAIR_CATEGORY = "03001627"


@pytest.fixture
def dataset_directory(tmp_path):
    """Five copies of the boot, in the layouts of both ShapeNet and Pix3D."""
    view = render_view(0)
    alpha = view.mask * np.uint8(255)
    pix3d_voxels = np.kron(GROUND_TRUTH, np.ones((4, 4, 4), np.uint8))
    pix3d_annotations = []
    for model_id in "abcde":
        model_path = f"{SHAPENET_CHAIR_CATEGORY}/{model_id}"
        shape = Shape(Y_UP_GROUND_TRUTH.astype(float), UNIT_BOX, 0.5)
        shape.save(tmp_path / "ShapeNetVox32" / model_path / "model.binvox")
        image_directory = tmp_path / "ShapeNetRendering" / model_path / "rendering"
        image_directory.mkdir(parents=True)
        cv2.imwrite(str(image_directory / "00.png"), np.dstack([view.rgb, alpha]))

        savemat(tmp_path / f"{model_id}.mat", {"voxel": pix3d_voxels})
        files = {"img": "img.jpg", "mask": "mask.png", "voxel": f"{model_id}.mat"}
        pix3d_annotations.append(
            {"category": "chair", "truncated": False, "occluded": False, **files}
        )
    pix3d_annotations.append({**pix3d_annotations[-1], "slightly_occluded": True})
    cv2.imwrite(str(tmp_path / "img.jpg"), view.rgb)
    cv2.imwrite(str(tmp_path / "mask.png"), alpha)
    (tmp_path / "pix3d.json").write_text(json.dumps(pix3d_annotations))
    return tmp_path


@pytest.mark.parametrize("dataset_name", datasets.DATASET_READERS)
def test_dataset_is_split_by_object_and_has_z_up(dataset_directory, dataset_name):
    training_items = datasets.list_items(dataset_name, dataset_directory, test_split=False)
    (test_item,) = datasets.list_items(dataset_name, dataset_directory, test_split=True)
    example = test_item.read_example([0])
    assert len(training_items) == 4
    assert np.array_equal(example.occupancy, GROUND_TRUTH)
    assert np.array_equal(example.views[0].mask > 0, render_view(0).mask)


def test_train_shape_runs_both_stages_and_exports_working_models(dataset_directory, capsys):
    output_directory = dataset_directory / "run"
    data_options = ["--dataset", "shapenet", "--data", dataset_directory]
    run_options = ["--steps", 2, "--batch", 3, "--start-from", "shipped", "--out", output_directory]
    result = run_vv("train", "shape", *data_options, *run_options)
    assert result.returncode == 0, result.stderr
    assert json.loads((output_directory / "adversarial.jsonl").read_text())["critic"] > 0
    weights = str(output_directory / "weights")
    main(["eval", "shape", str(dataset_directory), "--dataset", "pix3d", "--weights", weights])
    assert json.loads(capsys.readouterr().out)["iou"] > 0.1


def test_train_objects_exports_working_models(tmp_path):
    options = ["--scenes", 2, "--steps", 2, "--batch", 4, "--start-from", "shipped"]
    result = run_vv("train", "objects", *options, "--out", tmp_path)
    assert result.returncode == 0, result.stderr
    assert json.loads((tmp_path / "completer.jsonl").read_text())["iou"] > 0.3
    scanner = ObjectScanner(device="cpu", weights=str(tmp_path / "weights"))
    scanner.add_view(render_table())
    meshes = [item.mesh() for item in scanner.complete_objects()]
    assert score_meshes(meshes, TRUE_MESHES).max(1).mean() > 0.6


def test_pack_furniture_scales_models_to_catalog_size(tmp_path):
    catalog = "model#1=/a/a.obj\r\nwidth#1=100\r\ndepth#1=50\r\nheight#1=200\r\n"
    with zipfile.ZipFile(tmp_path / "a.sh3f", "w") as archive:
        archive.writestr("PluginFurnitureCatalog.properties", catalog)
        archive.writestr("a/a.obj", trimesh.creation.box().export(file_type="obj"))
    mesh_file = tmp_path / "a.npz"
    objects.pack_furniture(tmp_path, mesh_file)
    (colored_mesh,) = objects.read_meshes(mesh_file, held_out=True)
    assert np.ptp(colored_mesh.mesh.vertices, axis=0) == pytest.approx((1, 0.5, 2))
    assert not objects.read_meshes(mesh_file, held_out=False)


@pytest.mark.parametrize("input_mode", InputMode)
def test_generate_example_is_nonempty_and_has_box_only_with_poses(input_mode):
    for seed in range(25):
        example = generate_example((), (), 64, np.random.default_rng(seed), input_mode)
        assert example.occupancy.any()
        assert (example.box is None) == (input_mode is InputMode.UNPOSED)


def test_paper_preset_accepts_224_pixel_images():
    with torch.device("meta"):
        network = MODELS.build_network("view", attention=True, **PRESETS["paper"].networks["view"])
        (logits_and_scores,) = network(torch.zeros(2, 4, 224, 224), torch.zeros(2, 5))
    assert logits_and_scores.shape == (2, 16, 16, 16, 16)
