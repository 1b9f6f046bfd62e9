import numpy as np
import pytest
import trimesh

from vv_core.camera import Camera
from vv_core.frames import Frame
from vv_core.geometry import make_transform
from vv_hand_pose.drawing import SIDE_COLORS
from vv_hand_pose.skeleton import ANGLE_NAMES, FINGERTIP_INDICES, Hand
from vv_viewer.layers import Layer, get_marker_layer
from vv_viewer.screen import fit_image
from vv_viewer.snapshot import ColorView, Snapshot
from vv_viewer.solids import HAND_FACES, HAND_PARTS, compute_hand_vertices
from vv_viewer.status import (
    Event,
    HandStatus,
    HeadStatus,
    NodeStatus,
    Status,
    render_details,
    render_position,
    render_summary,
)

CAMERA = Camera.from_focal_length(80, 60, 100)
WALL = Frame(np.full((60, 80), 1000, np.uint16), CAMERA, 0.0)
ALL_LAYERS = set(Layer)
RED = (255, 0, 0)


@pytest.fixture(scope="module", params=["right", "left"])
def hand(request, two_hand_sequence):
    joints = two_hand_sequence.make_scene(0).get_hand_joints()[int(request.param == "left")]
    return Hand(1, request.param, 0.9, joints)


def test_cloud_takes_colors_through_the_transform_between_the_cameras():
    rgb = np.zeros((60, 80, 3), np.uint8)
    rgb[:, 50] = RED
    color = ColorView(rgb, CAMERA, make_transform(np.eye(3), np.array([0.1, 0, 0])))
    points, colors, _ = Snapshot(WALL, color).compute_cloud(ALL_LAYERS)
    assert points[(colors == RED).all(1), 0] == pytest.approx([0.005] * 60, abs=1e-4)
    # The last ten columns are outside the color image, and keep the color of their depth.
    assert np.count_nonzero(colors[:, 2]) == 10 * 60


def test_cloud_ignores_color_that_is_unregistered_or_switched_off():
    rgb = np.full((60, 80, 3), RED, np.uint8)
    _, depth_colors, _ = Snapshot(WALL).compute_cloud(ALL_LAYERS)
    for color, layers in [
        (ColorView(rgb, CAMERA), ALL_LAYERS),
        (ColorView(rgb, CAMERA, np.eye(4)), ALL_LAYERS - {Layer.COLOR}),
    ]:
        assert np.array_equal(Snapshot(WALL, color).compute_cloud(layers)[1], depth_colors)


def test_cloud_of_frame_without_depth_is_empty(hand):
    frame = Frame(np.full((60, 80), np.nan, np.float32), CAMERA, 0.0)
    points, colors, _ = Snapshot(frame, hands=[hand]).compute_cloud(ALL_LAYERS)
    assert points.shape == colors.shape == (0, 3)


def test_hand_layer_replaces_the_points_of_the_hand_and_draws_it_on_the_image(frames, hand):
    snapshot = Snapshot(frames[0], hands=[hand])
    for layers, is_drawn in [(ALL_LAYERS, True), (ALL_LAYERS - {Layer.HANDS}, False)]:
        points, _, _ = snapshot.compute_cloud(layers)
        assert (np.linalg.norm(points - hand.joints[9], axis=1).min() > 0.02) == is_drawn
        assert (snapshot.draw_image(layers) == SIDE_COLORS[hand.side]).all(2).any() == is_drawn


def test_hand_model_has_outward_faces_and_the_size_of_a_hand(hand):
    vertices = compute_hand_vertices(hand)
    for faces in np.split(HAND_FACES, len(HAND_PARTS)):
        assert 1e-6 < trimesh.Trimesh(vertices, faces, process=False).volume < 5e-4
    distances = np.linalg.norm(hand.joints[FINGERTIP_INDICES, None] - vertices, axis=2).min(1)
    assert distances == pytest.approx([0.0075] * 5, abs=0.003)


@pytest.mark.parametrize(("focus_x", "first_column"), [(0.0, 0), (0.5, 25), (0.99, 50)])
def test_image_with_focus_is_cropped_to_fill_the_window(focus_x, first_column):
    rgb = np.broadcast_to(np.arange(80, dtype=np.uint8)[:, None], (60, 80, 3)).copy()
    cropped = fit_image(rgb, 0.5, np.array([focus_x, 0.5]))
    assert np.array_equal(cropped, rgb[:, first_column : first_column + 30])


def test_image_without_focus_is_padded_to_the_window():
    padded = fit_image(np.full((60, 80, 3), 9, np.uint8), 0.5)
    assert padded.shape == (160, 80, 3)
    assert np.flatnonzero(padded.all(axis=(1, 2))).tolist() == list(range(50, 110))


def test_marker_topics_of_other_namespaces_are_other_markers():
    assert get_marker_layer("objects/meshes") == Layer.OBJECTS
    assert get_marker_layer("/cell/objects/meshes") == get_marker_layer("path") == Layer.MARKERS


def test_status_shows_degrees_timings_and_the_reason_for_disarming():
    status = Status(
        Event("circle", 3.2),
        None,
        {"left": HandStatus(0.876, dict.fromkeys(ANGLE_NAMES, np.radians(21)))},
        HeadStatus(0.5, {"yaw": np.radians(-30), "pitch": 0, "roll": 0}),
        [
            NodeStatus("hand_pose", "running", False, {"rate_hz": "29.9", "latency_ms": "4.2"}),
            NodeStatus("teleop", "running", False, {"state": "disarmed: the hand left"}),
        ],
        [],
    )
    for text in ("circle", "3 s ago", ">disarmed<", "the hand left"):
        assert text in render_summary(status)
    for text in ("0.88", ">63°", ">-30°", ">29.9<", ">4.2<"):
        assert text in render_details(status)


def test_status_escapes_the_text_of_every_message():
    text = '"><script>'
    values = dict.fromkeys(("rate_hz", "latency_ms", "frame", "frame_count"), text)
    node = NodeStatus(text, text, True, {**values, f"state_{text}": f"armed {text}"})
    status = Status(Event(text, 0), Event(text, 0), {}, None, [node], [text])
    for html in (render_summary(status), render_details(status), render_position(node)):
        assert "&quot;&gt;&lt;script&gt;" in html
        assert "<script" not in html
