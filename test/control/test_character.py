import re
from itertools import combinations

import numpy as np
import pytest
from helpers import make_image_message, render_marker_image

from vv_cli.main import main
from vv_control.ar.animations import ANIMATIONS
from vv_control.ar.character import Character
from vv_control.ar.drawing import draw_overlay
from vv_control.ar.marker import MarkerDetector
from vv_control.settings import ArSettings
from vv_core.camera import Camera
from vv_core.frames import color_from_image
from vv_core.geometry import compute_geodesic_angle

UNIT_ANCHOR = np.eye(3), np.zeros(3), 1.0
MM_PER_PDF_POINT = 25.4 / 72


def compute_part_centers(character, now):
    return np.array([cuboid.center for cuboid in character.compute_cuboids(now, *UNIT_ANCHOR)])


def test_animations_are_continuous_distinct_and_shown_only_between_on_and_off():
    trajectories = []
    for name in ANIMATIONS:
        character = Character()
        character.handle_command(name, 0)
        assert not character.compute_cuboids(0, *UNIT_ANCHOR)
        character.handle_command("on", 0)
        character.handle_command(name, 2.4)
        centers = np.array(
            [compute_part_centers(character, now) for now in np.arange(2.4, 8, 0.01)]
        )
        trajectories.append(centers)
        assert np.abs(np.diff(centers, axis=0)).max() < 0.15
        assert centers[..., 2].min() > 0
        assert character.update_animation(8) == (name if name in ("walk", "run") else "idle")
        character.handle_command("off", 8)
        assert not character.compute_cuboids(8, *UNIT_ANCHOR)
    assert len(trajectories) == 8
    for first, second in combinations(trajectories, 2):
        assert np.abs(first - second).max() > 0.1


def test_marker_pose_is_recovered_and_the_character_is_drawn_on_it():
    rgb, camera, expected_rotation, expected_position = render_marker_image()
    rotation, position = MarkerDetector(ArSettings()).detect(rgb, camera)
    assert compute_geodesic_angle(rotation, expected_rotation) < 0.02
    assert position == pytest.approx(expected_position, abs=0.004)
    assert MarkerDetector(ArSettings(marker_id=1)).detect(rgb, camera) is None

    character = Character()
    character.handle_command("on", 0)
    overlay = draw_overlay(rgb, camera, character.compute_cuboids(2, rotation, position, 0.2))
    is_changed = (overlay != rgb).any(2)
    torso_position = expected_position + 0.12 * expected_rotation[:, 2]
    column, row = camera.project(np.array([torso_position]))[0].astype(int)
    assert is_changed[row, column]
    assert is_changed.mean() < 0.1


def test_marker_cli_writes_a4_and_rejects_existing_files_and_oversized_markers(tmp_path):
    path = tmp_path / "page.pdf"
    main(["marker", str(path)])
    media_box = re.search(rb"MediaBox \[ ?0 0 (\S+) (\S+)", path.read_bytes())
    page_size_mm = [float(side) * MM_PER_PDF_POINT for side in media_box.groups()]
    assert page_size_mm == pytest.approx([210, 297])
    with pytest.raises(SystemExit, match="already exists"):
        main(["marker", str(path)])
    with pytest.raises(SystemExit, match="does not fit"):
        main(["marker", "--marker-size", "0.3"])


@pytest.mark.parametrize(("encoding", "channels"), [("rgb8", [0, 1, 2]), ("bgra8", [2, 1, 0, 0])])
def test_color_from_image_handles_row_padding(encoding, channels):
    rgb = np.random.default_rng(0).integers(256, size=(4, 6, 3), dtype="u1")
    message = make_image_message(rgb[..., channels].reshape(4, -1), encoding, padding=5)
    message.width = 6
    assert np.array_equal(color_from_image(message, Camera.from_focal_length(6, 4, 5)), rgb)
