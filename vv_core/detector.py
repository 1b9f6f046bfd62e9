"""Detect hands or heads in a depth frame: each cell on an object votes for the object's center."""

from dataclasses import dataclass
from functools import lru_cache

import numpy as np

from vv_core.camera import Camera
from vv_core.inference import Network
from vv_core.jit import njit

FOCAL_LENGTH = 110.0  # Pixels. Every frame is resampled to this focal length.
CELL_SIZE = 4  # Input pixels per output cell, along each axis.
INPUT_SIZE_MULTIPLE = 32  # The network's largest stride, in pixels.
MAX_DEPTH = 2.2  # Meters. Larger depth is treated as missing.
DEPTH_OFFSET = 1  # Meters subtracted from depth to center the network's input.
OFFSET_UNIT = 0.05  # Meters per unit of the offset and direction channels.
CLUSTER_RADIUS = 0.08  # Meters. Votes this close to a cluster's best vote join the cluster.
MIN_VOTE_LOGIT = -3  # Cells with a lower objectness logit do not vote.
MAX_SCORE_LOGIT = 4.0  # Prevents the detector's score alone from confirming a track.

# The network's output channels. Vectors have three channels (x, y, z) in the optical frame.
OBJECTNESS_CHANNEL = 0  # Logit that the cell lies on an object.
HANDEDNESS_CHANNEL = 1  # Logit that the object is a right hand.
OFFSET_CHANNEL = 2  # First channel of the vector from the cell's point to the object's center.
DIRECTION_CHANNEL = 5  # First channel of the object's direction vector.
CHANNEL_COUNT = 8
OFFSET_CHANNELS = slice(OFFSET_CHANNEL, OFFSET_CHANNEL + 3)
DIRECTION_CHANNELS = slice(DIRECTION_CHANNEL, DIRECTION_CHANNEL + 3)


def make_network_input(depth: np.ndarray) -> np.ndarray:
    """Normalize depth for the network.

    Args:
        depth: (B, H, W) depth in meters; 0 where missing.

    Returns:
        (B, 1, H, W) depth minus DEPTH_OFFSET, with missing and distant pixels at MAX_DEPTH.
    """
    return (np.where(depth > 0, np.minimum(depth, MAX_DEPTH), MAX_DEPTH) - DEPTH_OFFSET)[:, None]


def compute_cell_points(depth: np.ndarray, camera: Camera) -> np.ndarray:
    """Unproject the nearest pixel of each cell.

    Args:
        depth: (B, H, W) contiguous float32 depth, in meters.
        camera: The undistorted camera of `depth`.

    Returns:
        (B, H / CELL_SIZE, W / CELL_SIZE, 3) positions in the optical frame, in meters; 0 where a
        cell has no depth below MAX_DEPTH.
    """
    return _compute_cell_points(depth, camera.intrinsics)


@njit("float32[:, :, :, ::1](float32[:, :, ::1], float64[::1])", cache=True)
def _compute_cell_points(depth: np.ndarray, intrinsics: np.ndarray) -> np.ndarray:
    """Implement `compute_cell_points`."""
    batch_size, height, width = depth.shape
    fx, fy, cx, cy = intrinsics[0], intrinsics[1], intrinsics[2], intrinsics[3]
    points = np.zeros((batch_size, height // CELL_SIZE, width // CELL_SIZE, 3), np.float32)
    for index in range(batch_size):
        for v in range(height):
            for u in range(width):
                z = depth[index, v, u]
                row, column = v // CELL_SIZE, u // CELL_SIZE
                if 0 < z < MAX_DEPTH and not 0 < points[index, row, column, 2] <= z:
                    points[index, row, column, 0] = (u - cx) / fx * z
                    points[index, row, column, 1] = (v - cy) / fy * z
                    points[index, row, column, 2] = z
    return points


@dataclass(frozen=True)
class Candidate:
    """An unverified detection of a hand or a head.

    Attributes:
        center: (3,) position in the optical frame, in meters.
        direction: (3,) vector in the optical frame, in meters: from the wrist to the middle
            knuckle, or up the head.
        score: Objectness probability, from 0 to 1.
        handedness_logit: Logit that the object is a right hand.
    """

    center: np.ndarray
    direction: np.ndarray
    score: float
    handedness_logit: float

    @property
    def score_logit(self) -> float:
        """The logit of `score`, capped at MAX_SCORE_LOGIT."""
        return float(min(np.log(self.score / max(1 - self.score, 1e-6)), MAX_SCORE_LOGIT))


class Detector:
    """Proposes candidates in a full depth frame."""

    def __init__(self, network: Network, *, scale: float = 1.0, max_candidates: int = 5) -> None:
        """Configure the detector.

        Args:
            network: A trained `DetectorNet`.
            scale: Factor applied to the scene before inference, as in training. The head detector
                uses it to reduce a head to about the size of a hand.
            max_candidates: Maximum number of candidates per frame.
        """
        self._network = network
        self._scale = scale
        self.max_candidates = max_candidates

    def warm_up(self, camera: Camera) -> None:
        """Compile the network for `camera`'s input size, so that the first frame is not slow."""
        self.detect(np.zeros((camera.height, camera.width), np.uint16), camera, 1.0)

    def detect(self, depth: np.ndarray, camera: Camera, min_score: float) -> list[Candidate]:
        """Detect objects in one frame.

        Args:
            depth: (H, W) uint16 millimeters or float32 meters.
            camera: The calibration of `depth`.
            min_score: Minimum objectness probability of a candidate. Must be positive.

        Returns:
            The candidates, in order of decreasing score.
        """
        input_camera = _get_input_camera(camera)
        input_depth = camera.resample(depth, input_camera)[None] * np.float32(self._scale)
        (votes,) = self._network(make_network_input(input_depth))
        points = compute_cell_points(input_depth, input_camera).reshape(-1, 3)
        clusters = _cluster_votes(
            votes.reshape(CHANNEL_COUNT, -1), points, min_score, self.max_candidates
        )
        return [
            Candidate(
                center=cluster[OFFSET_CHANNELS] / self._scale,
                direction=cluster[DIRECTION_CHANNELS] / self._scale,
                score=cluster[OBJECTNESS_CHANNEL],
                handedness_logit=cluster[HANDEDNESS_CHANNEL],
            )
            for cluster in clusters
        ]


@lru_cache(maxsize=8)
def _get_input_camera(camera: Camera) -> Camera:
    """Return the virtual camera into which `camera`'s frames are resampled."""
    return camera.make_undistorted(FOCAL_LENGTH, size_multiple=INPUT_SIZE_MULTIPLE)


@njit("float64[:, ::1](float32[:, ::1], float32[:, ::1], float64, int64)", cache=True)
def _cluster_votes(
    votes: np.ndarray, points: np.ndarray, min_score: float, max_count: int
) -> np.ndarray:
    """Cluster votes greedily: average those near the best vote, remove them, and repeat.

    Args:
        votes: (CHANNEL_COUNT, N) network output for each cell.
        points: (N, 3) each cell's point, in meters; 0 for a cell without depth.
        min_score: Minimum probability of a cluster's best vote.
        max_count: Maximum number of clusters.

    Returns:
        (K, CHANNEL_COUNT) clusters, in the layout of the channels: the best vote's probability,
        then the weighted means of the handedness logit, the absolute center and the direction,
        both in meters.
    """
    scores = np.zeros(len(points))
    for cell in range(len(points)):
        if points[cell, 2] > 0 and votes[OBJECTNESS_CHANNEL, cell] > MIN_VOTE_LOGIT:
            scores[cell] = 1 / (1 + np.exp(-votes[OBJECTNESS_CHANNEL, cell]))
    clusters = np.zeros((max_count, CHANNEL_COUNT))
    count = 0
    while count < max_count and scores.max() >= min_score:
        best_cell = scores.argmax()
        cluster = clusters[count]
        cluster[OBJECTNESS_CHANNEL] = scores[best_cell]
        total_weight = 0.0
        for cell in range(len(points)):
            if scores[cell] == 0:
                continue
            squared_distance = 0.0
            for axis in range(3):
                channel = OFFSET_CHANNEL + axis
                offset_change = (votes[channel, cell] - votes[channel, best_cell]) * OFFSET_UNIT
                point_change = points[cell, axis] - points[best_cell, axis]
                squared_distance += (point_change + offset_change) ** 2
            if squared_distance < CLUSTER_RADIUS**2:
                weight = scores[cell] ** 2
                scores[cell] = 0
                total_weight += weight
                cluster[HANDEDNESS_CHANNEL] += weight * votes[HANDEDNESS_CHANNEL, cell]
                for axis in range(3):
                    channel = OFFSET_CHANNEL + axis
                    center = points[cell, axis] + votes[channel, cell] * OFFSET_UNIT
                    cluster[channel] += weight * center
                    channel = DIRECTION_CHANNEL + axis
                    cluster[channel] += weight * votes[channel, cell] * OFFSET_UNIT
        for channel in range(CHANNEL_COUNT):
            if channel != OBJECTNESS_CHANNEL:
                cluster[channel] /= total_weight
        count += 1
    return clusters[:count]
