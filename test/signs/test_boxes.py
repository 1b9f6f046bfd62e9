import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from hand_signs.anchors import (
    OBJECTNESS_CHANNEL,
    cluster_anchors,
    flatten_predictions,
    make_anchor_boxes,
)
from hand_signs.boxes import (
    apply_nms,
    compute_iou,
    decode_boxes,
    encode_boxes,
    get_centers,
    get_sizes,
    make_boxes,
)
from hand_signs.detector import Sign
from hand_signs.preprocessing import add_roi_margin, crop_image
from hand_signs.training.dataset import AnnotatedImage
from hand_signs.training.metrics import compute_average_precision

CENTERS = st.tuples(st.floats(-50, 150), st.floats(-50, 150)).map(np.array)
SIZES = st.tuples(st.floats(3, 90), st.floats(3, 90)).map(np.array)
BOXES = st.builds(make_boxes, CENTERS, SIZES)
ANCHOR_SIZES = ((10, 25), (14, 38), (28, 30), (22, 56), (36, 74), (60, 127))


@given(BOXES, BOXES)
def test_decode_boxes_inverts_encode_boxes(box, reference):
    assert decode_boxes(reference, encode_boxes(box, reference)) == pytest.approx(box)


@given(BOXES, BOXES)
def test_iou_is_symmetric_and_one_for_identical_boxes(first, second):
    boxes = np.array([first, second])
    ious = compute_iou(boxes, boxes)
    assert ious == pytest.approx(ious.T)
    assert np.diag(ious) == pytest.approx(1)


@given(st.lists(BOXES, min_size=1, max_size=12).map(np.array))
def test_nms_retains_top_score_and_suppresses_exactly_the_overlapping_boxes(boxes):
    scores = np.arange(len(boxes))
    retained = apply_nms(boxes, scores, iou_threshold=0.3, max_count=99)
    assert retained[0] == scores.argmax()
    assert (np.triu(compute_iou(boxes[retained], boxes[retained]), 1) <= 0.3).all()
    assert (compute_iou(boxes, boxes[retained]).max(1) > 0.3).all()


@given(BOXES)
def test_crop_image_replicates_the_border(box):
    height, width = 40, 60
    rgb = np.indices((height, width, 3)).sum(0).astype(np.uint8)
    roi = add_roi_margin(box)
    x0, y0, x1, y1 = roi
    rows = np.arange(y0, y1).clip(0, height - 1)
    columns = np.arange(x0, x1).clip(0, width - 1)
    assert np.array_equal(crop_image(rgb, roi), rgb[np.ix_(rows, columns)])


def test_cluster_anchors_recovers_the_cluster_centers():
    expected = np.array(ANCHOR_SIZES, float)
    box_sizes = expected.repeat(50, 0) * np.random.default_rng(0).normal(1, 0.02, (300, 2))
    assert np.array(cluster_anchors(box_sizes)) == pytest.approx(expected, rel=0.02)


def test_anchor_boxes_have_the_order_of_flattened_predictions():
    anchor_index, row, column = 2, 1, 3
    outputs = np.zeros((1, 3 * 5, 4, 6))
    outputs[0, anchor_index * 5 + OBJECTNESS_CHANNEL, row, column] = 1
    (index,) = np.flatnonzero(flatten_predictions(outputs)[0, :, OBJECTNESS_CHANNEL])
    box = make_anchor_boxes(96, 64, ANCHOR_SIZES)[index]
    assert get_centers(box) == pytest.approx((56, 24))
    assert get_sizes(box) == pytest.approx(ANCHOR_SIZES[anchor_index])


def test_average_precision_matches_each_box_once_in_score_order():
    box = np.array([0.0, 0, 10, 10])
    images = [AnnotatedImage(None, box[None], ["ok"])] * 2
    detections = [[Sign("ok", 0.9, box), Sign("ok", 0.8, box)], [Sign("ok", 0.7, box + 1)]]
    assert compute_average_precision("ok", detections, images) == pytest.approx((1 + 2 / 3) / 2)
    assert compute_average_precision("ok", [[Sign("ok", 0.9, box + 4)], []], images) == 0
