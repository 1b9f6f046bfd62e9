"""Two-stage detection of hands and their signs in a single color image."""

from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from hand_signs.anchors import (
    BOX_CHANNELS,
    FIRST_SIGN_CHANNEL,
    OBJECTNESS_CHANNEL,
    flatten_predictions,
    make_anchor_boxes,
)
from hand_signs.boxes import (
    apply_nms,
    compute_iou,
    decode_boxes,
    get_centers,
    get_sizes,
    make_boxes,
)
from hand_signs.models import MODELS
from hand_signs.preprocessing import (
    CLASSIFIER_INPUT_SIZE,
    MIN_ROI_SIDE,
    add_roi_margin,
    remove_roi_margin,
)
from hand_signs.settings import SignSettings
from hand_signs.upright import UprightView
from vv_core.inference import Network, Runtime

MIN_OBJECTNESS = 0.15  # Proposals below this (or below min_score, if lower) are discarded.
NMS_IOU_THRESHOLD = 0.3
BOX_VOTING_IOU_THRESHOLD = 0.5  # Proposals above this IoU are averaged into a retained box.
OBJECTNESS_EXPONENT = 0.35  # weight of the first stage in the two-stage hand probability
MIN_TRACKED_PRESENCE = 0.9  # A detection without a sign is tracked only above this.

# The first stage is imprecise on small hands, so it runs again on a window around each.
MIN_ZOOM_OBJECTNESS = 0.04  # Proposals below this (or below min_score, if lower) get no window.
MAX_ZOOM_BOX_SIDE = 24  # pixels of the detector's input
ZOOM_WINDOW_SCALE = 2.6  # side of the window relative to the proposal's longer side
ZOOM_INPUT_SIZE = (96, 96)  # width and height, in pixels
MIN_ZOOM_IOU = 0.1  # between a proposal and the box that replaces it


@dataclass(frozen=True)
class Sign:
    """A detected sign.

    Attributes:
        label: Class name.
        score: Confidence, from 0 to 1.
        box: (4,) x0, y0, x1, y1 in pixels of the input image.
    """

    label: str
    score: float
    box: np.ndarray


@dataclass(frozen=True)
class HandDetection:
    """A candidate hand, with or without a sign.

    Attributes:
        box: (4,) x0, y0, x1, y1 in pixels of the input image.
        presence: Probability that the box contains a hand.
        signs: The signs that reach `min_score`, in order of descending score.
    """

    box: np.ndarray
    presence: float
    signs: list[Sign]

    @property
    def is_confident(self) -> bool:
        """Whether the detection is probable enough to be tracked as a hand."""
        return self.presence > MIN_TRACKED_PRESENCE or bool(self.signs)


class Candidates(NamedTuple):
    """The intermediate results of N possible hands.

    Attributes:
        boxes: (N, 4) x0, y0, x1, y1 in pixels of the upright view.
        objectness: (N,) hand probability of the first stage.
        presence: (N,) hand probability of all stages that have run.
        sign_probabilities: (N, C) probability of each sign, given that the box contains a hand.
    """

    boxes: np.ndarray
    objectness: np.ndarray
    presence: np.ndarray
    sign_probabilities: np.ndarray

    def select(self, selection: np.ndarray | list[int]) -> "Candidates":
        """Return the candidates of an (N,) boolean mask or a list of indices."""
        return Candidates(*(array[selection] for array in self))

    def suppress_duplicates(self) -> "Candidates":
        """Apply non-maximum suppression, and sort by descending presence."""
        return self.select(apply_nms(self.boxes, self.presence, NMS_IOU_THRESHOLD, len(self.boxes)))


class SignDetector:
    """Detect hand signs. No state is kept between images.

    Attributes:
        runtime: The inference runtime of the models.
        names: Class names of the signs that the models detect.
        camera_roll: The setting of that name, in radians. It may be changed between images.
    """

    def __init__(self, *, runtime: Runtime | None = None, **settings: Any) -> None:
        """Load the models.

        Args:
            runtime: Inference runtime to share. By default one is created from the `device` and
                `threads` settings.
            **settings: Fields of `SignSettings`.

        Raises:
            InputError: A setting is invalid, or a model cannot be loaded.
        """
        self._settings = SignSettings(**settings)
        self.camera_roll = self._settings.camera_roll
        self.runtime = runtime or Runtime(self._settings.device, self._settings.threads)
        self._detector = MODELS.load_network("detector", self._settings.weights, self.runtime)
        self.names: list[str] = self._detector.settings["names"]
        self._anchor_sizes = tuple(map(tuple, self._detector.settings["anchors"]))
        self._classifier: Network | None = None
        if self._settings.second_look:
            self._classifier = MODELS.load_network("look", self._settings.weights, self.runtime)
            self._classifier(_make_blank_batch(*CLASSIFIER_INPUT_SIZE))
            self.names = self._classifier.settings["names"]

    def warm_up(self, width: int, height: int) -> None:
        """Compile the detector for images of this size in pixels, to avoid a slow first frame."""
        view = UprightView(_make_blank_batch(width, height)[0], self.camera_roll)
        for input_size in (view.detector_size, ZOOM_INPUT_SIZE):
            self._detector(_make_blank_batch(*input_size))

    def update_settings(self, **changes: Any) -> None:
        """Change `min_score` or `max_hands`, or raise InputError."""
        self._settings = replace(self._settings, **changes)

    def detect(self, rgb: np.ndarray) -> list[Sign]:
        """Detect the signs in an image.

        Args:
            rgb: (H, W, 3) uint8 RGB image.

        Returns:
            The signs of all hands, in order of descending score.

        Raises:
            InputError: `rgb` is empty, or has another shape or dtype.
        """
        return sort_signs_by_score(self.sight(rgb))

    def sight(self, rgb: np.ndarray) -> list[HandDetection]:
        """Detect the hands in an image, including those that show no sign.

        Args:
            rgb: (H, W, 3) uint8 RGB image.

        Returns:
            At most `max_hands` detections, in order of descending hand probability.

        Raises:
            InputError: `rgb` is empty, or has another shape or dtype.
        """
        view = UprightView(rgb, self.camera_roll)
        return self._make_detections(view, self._find_candidates(view))

    def _find_candidates(self, view: UprightView) -> Candidates:
        """Run both stages on the whole view. The result is ordered by descending presence."""
        whole_view = np.array([0, 0, *view.size])
        candidates = self._propose_boxes(view, whole_view, view.detector_size)
        candidates = self._redetect_small_boxes(view, candidates)
        candidates = candidates.select(
            candidates.objectness > min(MIN_OBJECTNESS, self._settings.min_score)
        )
        if self._classifier is not None and len(candidates.boxes):
            candidates = self._classify_rois(view, candidates)
        return candidates.suppress_duplicates()

    def _make_detections(self, view: UprightView, candidates: Candidates) -> list[HandDetection]:
        """Convert candidates to the public result, in pixels of the input image."""
        boxes = view.map_boxes_to_image(candidates.boxes)
        all_scores = candidates.presence[:, None] * candidates.sign_probabilities
        hands = []
        for box, presence, scores in zip(boxes, candidates.presence, all_scores, strict=True):
            signs = [
                Sign(self.names[class_index], float(scores[class_index]), box)
                for class_index in np.argsort(-scores)
                if scores[class_index] >= self._settings.min_score
            ]
            hands.append(HandDetection(box, float(presence), signs))
        return hands

    def _propose_boxes(
        self, view: UprightView, roi: np.ndarray, input_size: tuple[int, int]
    ) -> Candidates:
        """Run the first stage on a (4,) integer box of `view`, resized to (width, height)."""
        outputs = self._detector(view.resample_roi(roi, input_size)[None])
        predictions = np.concatenate([flatten_predictions(output)[0] for output in outputs])
        objectness = _apply_sigmoid(predictions[:, OBJECTNESS_CHANNEL])

        indices = np.flatnonzero(objectness > min(MIN_ZOOM_OBJECTNESS, self._settings.min_score))
        predictions = predictions[indices]
        objectness = objectness[indices]
        anchor_boxes = make_anchor_boxes(*input_size, self._anchor_sizes)[indices]
        boxes = decode_boxes(anchor_boxes, predictions[:, BOX_CHANNELS])

        retained = apply_nms(boxes, objectness, NMS_IOU_THRESHOLD, self._settings.max_hands)
        is_voter = compute_iou(boxes[retained], boxes) > BOX_VOTING_IOU_THRESHOLD
        vote_weights = np.where(is_voter, objectness, 0)
        boxes = vote_weights @ boxes / vote_weights.sum(1, keepdims=True)

        boxes = boxes * np.tile(get_sizes(roi) / input_size, 2) + np.tile(roi[:2], 2)
        sign_probabilities = _apply_sigmoid(predictions[retained, FIRST_SIGN_CHANNEL:])
        return Candidates(boxes, objectness[retained], objectness[retained], sign_probabilities)

    def _redetect_small_boxes(self, view: UprightView, proposals: Candidates) -> Candidates:
        """Replace each small proposal by the first stage's result on a magnified window."""
        sides = get_sizes(proposals.boxes).max(1)
        is_small = sides * max(view.detector_size) / max(view.size) < MAX_ZOOM_BOX_SIDE
        results = [proposals.select(~is_small)]
        for box, side in zip(proposals.boxes[is_small], sides[is_small], strict=True):
            window_size = np.full(2, max(side * ZOOM_WINDOW_SCALE, MIN_ROI_SIDE))
            window = np.rint(make_boxes(get_centers(box), window_size)).astype(int)
            zoomed = self._propose_boxes(view, window, ZOOM_INPUT_SIZE)
            ious = compute_iou(box[None], zoomed.boxes)[0]
            results.append(zoomed.select(np.flatnonzero(ious > MIN_ZOOM_IOU)[:1]))
        return Candidates(*map(np.concatenate, zip(*results, strict=True)))

    def _classify_rois(self, view: UprightView, proposals: Candidates) -> Candidates:
        """Run the second stage on at least one proposal, keeping the order."""
        assert self._classifier is not None
        rois = add_roi_margin(proposals.boxes)
        outputs = [
            self._classifier(view.resample_roi(roi, CLASSIFIER_INPUT_SIZE)[None]) for roi in rois
        ]
        logits, offsets = (np.concatenate(arrays) for arrays in zip(*outputs, strict=True))
        # Unnormalized softmax over the signs, the other hand classes and, last, the background.
        weights = np.exp(logits - logits.max(1, keepdims=True), dtype=float)
        hand_weights = weights[:, :-1].sum(1) + 1e-30
        sign_probabilities = weights[:, : len(self.names)] / hand_weights[:, None]
        refined_boxes = decode_boxes(remove_roi_margin(rois), offsets)
        presence = proposals.objectness**OBJECTNESS_EXPONENT * hand_weights / weights.sum(1)
        return Candidates(refined_boxes, proposals.objectness, presence, sign_probabilities)


def sort_signs_by_score(hands: list[HandDetection]) -> list[Sign]:
    """Return the signs of all `hands` in order of descending score."""
    return sorted((sign for hand in hands for sign in hand.signs), key=lambda sign: -sign.score)


def _apply_sigmoid(logits: np.ndarray) -> np.ndarray:
    """Return the logistic function of `logits`, in a form that cannot overflow."""
    return 0.5 + 0.5 * np.tanh(logits / 2)


def _make_blank_batch(width: int, height: int) -> np.ndarray:
    """Return a batch of one black image."""
    return np.zeros((1, height, width, 3), np.uint8)
