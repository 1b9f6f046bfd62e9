"""More hands than one person's, composed from translated copies of simulated hands."""

import numpy as np
import pytest

from vv_core.detector import Detector
from vv_hand_pose import Camera, HandTracker
from vv_sim import rig
from vv_sim.two_hand_sequence import TwoHandSequence

CAMERA = Camera.from_focal_length(640, 480, 520)


@pytest.fixture(scope="module")
def hand_clouds():
    """Return each side's points within 16 cm of its center, relative to that center."""
    camera = Camera.from_focal_length(1280, 960, 1200)
    sequence = TwoHandSequence(camera=camera)
    z = sequence.render_frame(0).depth / 1000
    v, u = np.nonzero(z)
    points = np.c_[(u - camera.cx) / camera.fx, (v - camera.cy) / camera.fy, np.ones(len(u))]
    points *= z[v, u, None]
    centers = sequence.make_scene(0.0).get_hand_joints().mean(1)
    return {
        side: (points - centers[index])[np.linalg.norm(points - centers[index], axis=1) < 0.16]
        for side, index in (("right", rig.RIGHT), ("left", rig.LEFT))
    }


def render_hands(hand_clouds, sides_and_centers):
    points = np.concatenate([hand_clouds[side] + center for side, center in sides_and_centers])
    u, v = np.rint(CAMERA.project(points)).astype(int).T
    is_inside = (u >= 0) & (u < CAMERA.width) & (v >= 0) & (v < CAMERA.height)
    depth = np.full((CAMERA.height, CAMERA.width), 2.5)
    np.minimum.at(depth, (v[is_inside], u[is_inside]), points[is_inside, 2])
    return depth


def find_hands_at(hands, center):
    return [hand for hand in hands if np.linalg.norm(hand.joints.mean(0) - center) < 0.035]


def test_front_hand_keeps_id_and_side_while_it_crosses_another(hand_clouds):
    tracker = HandTracker()
    identities = []
    for x in np.linspace(0.2, -0.2, 41):
        center = (x, 0.0, 0.69)
        depth = render_hands(hand_clouds, [("right", (0.0, 0.0, 0.75)), ("left", center)])
        hands = find_hands_at(tracker.track(depth, CAMERA), center)
        identities.append([(hand.id, hand.side) for hand in hands])
    assert [side for _, side in identities[0]] == ["left"]
    assert identities == [identities[0]] * 41


def test_near_hand_replaces_a_bystander_hand(hand_clouds):
    bystander = [("right", (0.2, 0.0, 1.2)), ("left", (0.5, 0.0, 1.2))]
    near_center = (-0.15, 0.0, 0.65)
    tracker = HandTracker()
    for _ in range(10):
        hands = tracker.track(render_hands(hand_clouds, bystander), CAMERA)
    assert len(hands) == 2
    depth = render_hands(hand_clouds, [*bystander, ("right", near_center)])
    for _ in range(15):
        hands = tracker.track(depth, CAMERA)
    assert len(hands) == 2
    assert [hand.side for hand in find_hands_at(hands, near_center)] == ["right"]


def test_six_hands_are_tracked_with_distinct_ids(hand_clouds):
    sides = ["right", "left"] * 3
    layout = [(side, (0.2 * index - 0.5, 0.0, 1.05)) for index, side in enumerate(sides)]
    tracker = HandTracker(max_hands=8)
    for _ in range(8):
        hands = tracker.track(render_hands(hand_clouds, layout), CAMERA)
    assert len({hand.id for hand in hands}) == 6
    for side, center in layout:
        assert [hand.side for hand in find_hands_at(hands, center)] == [side]


def test_result_is_delivered_before_the_periodic_search(hand_clouds, monkeypatch):
    tracker = HandTracker()
    first, second = ("right", (-0.15, 0.0, 0.7)), ("left", (0.15, 0.0, 0.7))
    assert len(tracker.track(render_hands(hand_clouds, [first]), CAMERA)) == 1
    events = []
    detect = Detector.detect
    monkeypatch.setattr(Detector, "detect", lambda *args: events.append("search") or detect(*args))
    depth = render_hands(hand_clouds, [first, second])
    for _ in range(7):
        tracker.track(depth, CAMERA, on_result=lambda hands: events.append(len(hands)))
    assert events == [1, 1, 1, 1, 1, "search", 2, 2]
