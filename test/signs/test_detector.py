import json
import math

import cv2
import numpy as np
import pytest
from helpers import (
    make_header,
    make_image_message,
    make_message,
    require_real_recording,
    write_bag,
)
from PIL import ExifTags, Image
from sign_fixtures import render_sign

from hand_signs import SignDetector, open_pictures
from hand_signs.boxes import compute_iou
from hand_signs.models import MODELS
from hand_signs.settings import SignSettings
from hand_signs.training import scenarios
from hand_signs.training.augmentation import BLACK_GLOVE_COLOR, BLUE_GLOVE_COLOR
from hand_signs.training.dataset import AnnotatedImage
from hand_signs.training.evaluation import evaluate_dataset
from hand_signs.training.metrics import is_top1_correct
from vv_cli.main import main
from vv_core.errors import InputError
from vv_core.frames import color_from_image
from vv_core.inference import Runtime
from vv_core.video import open_video_writer
from vv_sim.signing import IDLE, SIGNS

EXIF_ROTATE_90_CLOCKWISE = 6


@pytest.fixture(scope="module")
def detector():
    return SignDetector(device="cpu")


def run_signs_cli(capsys, *arguments):
    main(["run", "signs", *map(str, arguments)])
    return [json.loads(line) for line in capsys.readouterr().out.splitlines()]


def render_annotated_sign(label, seed=4):
    rgb, box = render_sign(label, seed=seed)
    return AnnotatedImage(rgb, box[None], [label])


def test_pretrained_weights_fit_in_600_kb():
    sizes = [path.stat().st_size for path in MODELS.pretrained_directory.glob("*.onnx")]
    assert len(sizes) == 2
    assert sum(sizes) <= 600_000


def test_detector_uses_the_given_runtime():
    runtime = Runtime("cpu")
    detector = SignDetector(runtime=runtime)
    assert detector.runtime is runtime
    assert [sign.label for sign in detector.detect(render_sign("palm")[0])] == ["palm"]


def test_detect_classifies_all_signs_and_ignores_idle_hands(detector):
    seed_count = 6
    correct_count = 0
    false_positive_count = 0
    for expected in [*SIGNS, IDLE]:
        for seed in range(seed_count):
            rgb, _ = render_sign(expected, seed=seed)
            labels = [sign.label for sign in detector.detect(rgb)]
            if labels == [expected]:
                correct_count += 1
            false_positive_count += len(labels) - labels.count(expected)
    assert correct_count >= 0.9 * seed_count * len(SIGNS)
    assert false_positive_count <= 2


@pytest.mark.parametrize("image_size", [(160, 120), (333, 777), (1920, 1080)])
def test_detect_returns_boxes_in_input_pixels(detector, image_size):
    rgb, expected_box = render_sign("palm", image_size)
    (sign,) = detector.detect(rgb)
    assert sign.label == "palm"
    assert compute_iou(sign.box[None], expected_box[None]) > 0.6


def test_detect_reads_hands_of_a_twentieth_of_the_image_width(detector):
    rng = np.random.default_rng(0)
    images = [scenarios.make_distant_image(render_annotated_sign(label), rng) for label in SIGNS]
    assert sum(is_top1_correct(detector.detect(image.rgb), image) for image in images) >= 10


@pytest.mark.parametrize("color", [BLUE_GLOVE_COLOR, BLACK_GLOVE_COLOR])
def test_detect_reads_gloved_hands(detector, color):
    rng = np.random.default_rng(0)
    images = [scenarios.dye_hand(render_annotated_sign(label), color, rng) for label in SIGNS]
    assert sum(is_top1_correct(detector.detect(image.rgb), image) for image in images) >= 9


def test_tilted_stop_is_read_and_is_never_another_sign(detector):
    images = [
        scenarios.rotate_image(render_annotated_sign("stop", seed), angle)
        for seed in range(6)
        for angle in (-45, 45)
    ]
    labels = [sign.label for image in images for sign in detector.detect(image.rgb)]
    assert set(labels) == {"stop"}
    assert len(labels) >= 0.75 * len(images)


def test_sideways_hand_gives_its_own_sign_or_none(detector):
    for label in SIGNS:
        for angle in (-90, 90):
            image = scenarios.rotate_image(render_annotated_sign(label), angle)
            assert {sign.label for sign in detector.detect(image.rgb)} <= {label}


def test_camera_roll_restores_signs_and_returns_boxes_in_input_pixels():
    detector = SignDetector(device="cpu", camera_roll=math.pi, min_score=0.3)
    upside_down = scenarios.rotate_image(render_annotated_sign("like"), 180)
    assert is_top1_correct(detector.detect(upside_down.rgb), upside_down)
    for angle in (90, -90, 130):
        detector.camera_roll = math.radians(angle)
        for label in ("like", "dislike", "peace"):
            image = scenarios.rotate_image(render_annotated_sign(label), angle)
            assert is_top1_correct(detector.detect(image.rgb), image)


@pytest.mark.parametrize("shape", [(1, 1, 3), (2, 5000, 3), (480, 640, 3)])
def test_detect_returns_nothing_for_blank_images_and_rejects_floats(detector, shape):
    assert detector.detect(np.zeros(shape, np.uint8)) == []
    with pytest.raises(InputError, match="uint8"):
        detector.detect(np.zeros(shape))


def test_torch_matches_openvino_on_int8_weights():
    batch = cv2.resize(render_sign("ok")[0], (288, 224))[None]
    openvino_output = MODELS.load_network("detector", "", Runtime("cpu", eager=False))(batch)[0]
    torch_output = MODELS.load_network("detector", "", Runtime("cpu", eager=True))(batch)[0]
    assert np.abs(openvino_output - torch_output).mean() < 0.15
    assert np.ptp(openvino_output) > 5


def test_cli_reads_a_directory_of_mixed_files(tmp_path, capsys, caplog):
    rgb, expected_box = render_sign("peace")
    exif = Image.Exif()
    exif[ExifTags.Base.Orientation] = EXIF_ROTATE_90_CLOCKWISE
    Image.fromarray(np.rot90(rgb)).save(tmp_path / "é 10.JPG", exif=exif, quality=95)
    Image.fromarray(rgb).convert("RGBA").save(tmp_path / "é 2.png")
    for name in ("notes.txt", "._é 2.png", "é 3.jpg"):
        (tmp_path / name).write_text("not an image")

    rows = run_signs_cli(capsys, tmp_path)
    assert [(row["frame"], row["file"]) for row in rows] == [(0, "é 2.png"), (2, "é 10.JPG")]
    assert list(rows[0]) == ["frame", "file", "ms", "signs"]
    assert "é 3.jpg is corrupt" in caplog.text
    for row in rows:
        (sign,) = row["signs"]
        assert sign["label"] == "peace"
        assert sign["box"] == pytest.approx(expected_box, abs=10)

    (row,) = run_signs_cli(capsys, tmp_path / "é 2.png", "--min-score", 0.01)
    assert row["signs"][0]["label"] == "peace"
    with pytest.raises(SystemExit, match="not a readable video or image"):
        run_signs_cli(capsys, tmp_path / "notes.txt")


def test_cli_reads_videos_recordings_and_bags(tmp_path, capsys):
    rgb, _ = render_sign("rock")
    with open_video_writer(tmp_path / "video.mp4") as write_frame:
        write_frame(rgb)
    (tmp_path / "recording" / "color").mkdir(parents=True)
    Image.fromarray(rgb).save(tmp_path / "recording" / "color" / "0.png")
    raw = make_image_message(rgb.reshape(240, -1), "rgb8")
    raw.width = 320
    jpeg = cv2.imencode(".jpg", rgb[..., ::-1])[1]
    compressed = make_message(
        "sensor_msgs/CompressedImage", header=make_header(), format="jpeg", data=jpeg
    )
    depth_entry = "/depth", make_image_message(np.ones((4, 4), "u2"))
    write_bag(tmp_path / "raw", [depth_entry, ("/image", raw), ("/image/compressed", compressed)])
    write_bag(tmp_path / "compressed", [depth_entry, ("/image/compressed", compressed)])

    for name in ("video.mp4", "recording", "raw", "compressed"):
        (row,) = run_signs_cli(capsys, tmp_path / name)
        assert row["signs"][0]["label"] == "rock"
    stereo_bag = write_bag(tmp_path / "stereo", [("/left", raw), ("/right", raw)])
    with pytest.raises(InputError, match="choose the topic"):
        next(open_pictures(stereo_bag))


@pytest.mark.parametrize(
    ("encoding", "pixel_row", "chroma_rows"),
    [
        ("rgb8", [254, 0, 0] * 2, []),
        ("bgr8", [0, 0, 254] * 2, []),
        ("rgba8", [254, 0, 0, 9] * 2, []),
        ("bgra8", [0, 0, 254, 9] * 2, []),
        ("yuv422", [90, 81, 240, 81], []),
        ("yuv422_yuy2", [81, 90, 81, 240], []),
        ("nv12", [81, 81], [[90, 240]]),
        ("nv21", [81, 81], [[240, 90]]),
    ],
)
def test_color_from_image_decodes_red_and_rejects_truncated_data(encoding, pixel_row, chroma_rows):
    rows = np.array([pixel_row, pixel_row, *chroma_rows], "u1")
    image = make_image_message(rows, encoding, padding=3)
    image.width = image.height = 2
    assert color_from_image(image) == pytest.approx(np.full((2, 2, 3), (254, 0, 0)), abs=2)
    image.data = image.data[:-4]
    with pytest.raises(InputError, match="too few"):
        color_from_image(image)


def test_detector_accuracy_on_held_out_real_images():
    metrics = evaluate_dataset("hagrid", require_real_recording("", "signs"), SignSettings())
    assert metrics["map"] >= 0.9
    assert metrics["best_right"] >= 0.88
    for key, min_fraction in [("distant", 0.8), ("blue_glove", 0.75), ("black_glove", 0.7)]:
        assert metrics[key]["right"] >= min_fraction * metrics[key]["total"]
    assert metrics["sideways"]["wrong"] <= 0.03 * metrics["sideways"]["total"]
    assert metrics["tracked_after_removal"][0] <= 2
    assert metrics["tracked_on_hand_free"][0] <= 0.02 * metrics["tracked_on_hand_free"][1]
    for key in ("fired_on_hand_free", "fired_on_empty_pastes"):
        false_positive_count, image_count = metrics[key]
        assert image_count > 0
        assert false_positive_count <= 0.01 * image_count
