from dataclasses import replace
from itertools import islice

import numpy as np
import pytest

from head_pose import HeadTracker, NodDetector
from head_pose.head import CROP_CENTER_OFFSET
from vv_core.camera import Camera
from vv_core.errors import InputError
from vv_core.geometry import (
    compute_geodesic_angle,
    make_axis_rotation,
    make_look_at_rotation,
    make_orthonormal_basis,
)
from vv_core.inference import Runtime, get_cuda_error
from vv_sim import props
from vv_sim.detailed_person import DetailedPerson
from vv_sim.face import REST_AXES
from vv_sim.person import ArmPose
from vv_sim.scene import FORWARD, UP, Scene
from vv_sim.sensors import Sensor

CAMERA = Camera.from_focal_length(640, 480, 525)
CAMERA_AXES = make_look_at_rotation(-FORWARD, UP)
SENSOR = Sensor.sample(np.random.default_rng(0), "structured_light")
LOWERED_ARM = ArmPose(np.array([-0.05, 0, -0.5]), -FORWARD, np.zeros(3), np.zeros((5, 6)))
RAISED_ARM = ArmPose(
    np.array([0.13, -0.3, 0.0]), -UP, make_orthonormal_basis(UP, -FORWARD), np.zeros((5, 6))
)
IDENTITY = np.eye(3)


def pose_person(person, face_position, head_rotation=IDENTITY, right_arm=LOWERED_ARM):
    """Return the mesh, and the face's rotation; it and `face_position` are in the optical frame."""
    head_rotation = head_rotation @ REST_AXES @ person.face_frame.axes.T
    posed = person.apply_pose(right_arm, LOWERED_ARM, head_rotation=head_rotation)
    mesh = posed.mesh.transform(IDENTITY, CAMERA_AXES @ face_position - posed.face_origin)
    return mesh, CAMERA_AXES.T @ posed.face_axes


def render_depth(*meshes, seed=0):
    """Render `meshes` in front of a wall."""
    wall = props.make_box((-5, 3.5, -5), (5, 3.6, 5))
    scene = Scene([wall, *meshes], None, np.zeros(3), CAMERA_AXES, SENSOR)
    return scene.capture_depth(CAMERA, np.random.default_rng(seed))[0]


def get_true_rotation(sequence, stamp):
    _, rotations = sequence.make_scene(stamp).get_face_poses()
    return rotations[0]


@pytest.fixture(scope="module")
def people():
    return [DetailedPerson(np.random.default_rng(seed), held_out=True) for seed in range(4)]


@pytest.fixture(scope="module")
def single_frame_tracker():
    return HeadTracker(tracking=False)


@pytest.mark.parametrize(
    ("world_axis", "angle_deg", "expected_angles_deg"),
    [
        (2, 0, (0, 0, 0)),
        (2, 78, (0, 0, 78)),  # Toward the person's left.
        (2, -78, (0, 0, -78)),
        (0, 58, (0, 58, 0)),  # The chin toward the chest.
        (0, -58, (0, -58, 0)),
        (1, -44, (44, 0, 0)),  # The ear toward the right shoulder.
        (1, 44, (-44, 0, 0)),
    ],
)
def test_track_recovers_angles_over_full_range(
    people, single_frame_tracker, world_axis, angle_deg, expected_angles_deg
):
    head_rotation = make_axis_rotation(world_axis, np.radians(angle_deg))
    mesh, _ = pose_person(people[0], (0, 0, 0.9), head_rotation)
    (head,) = single_frame_tracker.track(render_depth(mesh), CAMERA)
    assert np.degrees(head.angles) == pytest.approx(expected_angles_deg, abs=7)
    assert head.position == pytest.approx((0, 0, 0.9), abs=0.03)


@pytest.mark.parametrize("distance", [0.4, 1.5, 2.5])
def test_track_is_accurate_on_full_and_cropped_images(people, single_frame_tracker, distance):
    position = (0.05, 0, distance)
    mesh, expected = pose_person(people[1], position, make_axis_rotation(2, 0.4))
    full_depth = render_depth(mesh)
    offsets = CAMERA.unproject(full_depth / 1000) - position - expected @ CROP_CENTER_OFFSET
    cropped_depth = np.where((np.abs(offsets) < (0.11, 0.13, 0.15)).all(2), full_depth, 0)
    for depth in (full_depth, cropped_depth):
        (head,) = single_frame_tracker.track(depth, CAMERA)
        assert np.degrees(compute_geodesic_angle(head.rotation, expected)) < 5 + 3 * distance


def test_track_ignores_hand_in_front_of_face(people, single_frame_tracker):
    mesh, expected = pose_person(people[0], (0, 0, 0.9), right_arm=RAISED_ARM)
    (head,) = single_frame_tracker.track(render_depth(mesh), CAMERA)
    assert abs(head.position[2] - 0.9) < 0.02
    assert compute_geodesic_angle(head.rotation, expected) < 0.15


def test_track_sorts_four_heads_by_range_and_keeps_ids(people):
    tracker = HeadTracker()
    two_head_tracker = HeadTracker(max_heads=2)
    id_orders = set()
    for step in range(25):
        positions = [(-0.7, 0, 2), (-0.25, 0, 1.4), (0.2, 0, 1.2 + step / 50), (0.7, 0, 1.8)]
        meshes = [
            pose_person(person, position)[0]
            for person, position in zip(people, positions, strict=True)
        ]
        depth = render_depth(*meshes, seed=step)
        heads = tracker.track(depth, CAMERA)
        ranges = [np.linalg.norm(head.position) for head in heads]
        assert len(heads) == 4
        assert ranges == sorted(ranges)
        nearest_x = sorted(head.position[0] for head in two_head_tracker.track(depth, CAMERA))
        assert nearest_x == pytest.approx([-0.25, 0.2], abs=0.1)
        id_orders.add(tuple(head.id for head in sorted(heads, key=lambda head: head.position[0])))
    (ids,) = id_orders
    assert len(set(ids)) == 4


def test_track_reuses_lost_id_until_timeout_and_detects_new_head(people):
    first_mesh, _ = pose_person(people[0], (-0.3, 0, 1.3))
    second_mesh, _ = pose_person(people[1], (0.3, 0, 1.3))
    one_person = render_depth(first_mesh)
    two_people = render_depth(first_mesh, second_mesh)
    background = render_depth()
    tracker = HeadTracker()

    def track_ids(depth, frame_count=1):
        for _ in range(frame_count):
            heads = tracker.track(depth, CAMERA)
        return sorted(head.id for head in heads)

    assert track_ids(one_person) == [1]
    assert track_ids(background) == []
    assert track_ids(background, 20) == []
    assert track_ids(one_person) == [1]
    assert track_ids(two_people, 10) == [1, 2]
    assert track_ids(background, 70) == []
    assert track_ids(one_person) == [3]


def test_registration_reduces_error_and_demo_gives_nod_then_shake(two_hand_sequence):
    trackers = [HeadTracker(), HeadTracker(registration=False)]
    nod_detector = NodDetector()
    errors = []
    gestures = []
    for frame in two_hand_sequence:
        expected = get_true_rotation(two_hand_sequence, frame.stamp)
        heads = [tracker.track(frame.depth, frame.camera, frame.stamp)[0] for tracker in trackers]
        errors.append([compute_geodesic_angle(head.rotation, expected) for head in heads])
        gestures.append(nod_detector.update(heads[0], frame.stamp))
        assert heads[0].id == 1
    registered_error_deg, unregistered_error_deg = np.degrees(errors).mean(axis=0)
    assert registered_error_deg < min(unregistered_error_deg, 3)
    assert [gesture for gesture in gestures if gesture] == ["nod", "shake"]


@pytest.mark.parametrize("method", ["picture", "hpenet"])
@pytest.mark.parametrize("device", ["cpu", "cuda"])
def test_track_is_accurate_on_openvino_and_torch(two_hand_sequence, device, method):
    if device == "cuda" and get_cuda_error():
        pytest.skip(get_cuda_error())
    (frame,) = islice(two_hand_sequence, 20, 21)
    expected = get_true_rotation(two_hand_sequence, frame.stamp)
    for runtime in (Runtime("cpu"), Runtime(device, eager=True)):
        (head,) = HeadTracker(runtime=runtime, method=method).track(frame.depth, frame.camera)
        assert compute_geodesic_angle(head.rotation, expected) < 0.15


def test_invalid_input_raises_input_error(single_frame_tracker):
    with pytest.raises(InputError, match="calibration is for 320x480"):
        single_frame_tracker.track(np.zeros((480, 640), "u2"), replace(CAMERA, width=320))
    with pytest.raises(InputError, match="max_heads is 5"):
        HeadTracker(max_heads=5)


def test_track_returns_no_heads_for_nan_depth(single_frame_tracker):
    assert single_frame_tracker.track(np.full((480, 640), np.nan, "f4"), CAMERA) == []
