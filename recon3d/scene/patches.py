"""The graph of neighboring surfels, and its oversegmentation into small patches."""

from enum import IntEnum

import numpy as np
from scipy.spatial import KDTree

from recon3d.scene.surfels import SURFEL_SIZE, Surfels
from vv_core.jit import njit

CONTACT_RADIUS = 1.9 * SURFEL_SIZE
MIN_PATCH_SURFEL_COUNT = 16  # 4 cm².
COLOR_DISTANCE_UNIT = 120.0  # The CIELAB distance that costs as much as a radian of concavity.
LIGHTNESS_WEIGHT = 0.4  # Lightness varies with shading, so it counts less.


class EdgeValue(IntEnum):
    """What is measured on the edge between two surfels. The merger's weights depend on this."""

    COUNT = 0  # Always 1.
    CONCAVITY = 1  # Radians; negative if convex.
    COLOR_DISTANCE = 2  # In COLOR_DISTANCE_UNIT.
    LENGTH = 3  # In CONTACT_RADIUS.
    NORMAL_COSINE = 4
    STEP = 5  # The part of the edge's direction that lies along the mean normal.
    STEEPNESS = 6  # The part that is vertical.
    HEIGHT = 7  # Meters.
    SQUARED_HEIGHT = 8


EDGE_VALUE_COUNT = len(EdgeValue)


def find_pairs(points: np.ndarray, radius: float) -> np.ndarray:
    """Return the (E, 2) indices of all pairs of (N, 3) points within `radius`."""
    tree = KDTree(points, balanced_tree=False, compact_nodes=False)
    return tree.query_pairs(radius, output_type="ndarray").astype(np.int64, copy=False)


def measure_edges(surfels: Surfels, pairs: np.ndarray) -> np.ndarray:
    """Return the (E, EDGE_VALUE_COUNT) float32 values of the (E, 2) pairs of surfels."""
    columns = np.hstack([surfels.points, surfels.normals, surfels.colors], dtype=np.float32)
    return _measure_edges(columns, np.ascontiguousarray(pairs))


def find_patches(surfel_count: int, pairs: np.ndarray, values: np.ndarray) -> np.ndarray:
    """Return (N,) consecutive patch labels, given the edges within CONTACT_RADIUS."""
    costs = values[:, EdgeValue.CONCAVITY].clip(0) + values[:, EdgeValue.COLOR_DISTANCE]
    costs += values[:, EdgeValue.LENGTH] / 2
    return label_components(surfel_count, pairs.take(np.argsort(costs), 0), MIN_PATCH_SURFEL_COUNT)


def label_components(node_count: int, pairs: np.ndarray, full_size: int) -> np.ndarray:
    """Join the (E, 2) pairs in order, unless both of their components have `full_size` nodes.

    Returns:
        (node_count,) consecutive labels from 0.
    """
    roots = _find_roots(node_count, np.ascontiguousarray(pairs), full_size)
    return np.unique(roots, return_inverse=True)[1]


@njit("f4[:, ::1](f4[:, ::1], i8[:, ::1])", cache=True, fastmath=True, error_model="numpy")
def _measure_edges(surfels: np.ndarray, pairs: np.ndarray) -> np.ndarray:
    """Measure edges between rows of `surfels`, which are a point, a normal and a color."""
    values = np.empty((len(pairs), EDGE_VALUE_COUNT), np.float32)
    for edge in range(len(pairs)):
        first, second = pairs[edge, 0], pairs[edge, 1]
        squared_length = squared_color_distance = convergence = step = cosine = 0.0
        for axis in range(3):
            offset = surfels[second, axis] - surfels[first, axis]
            first_normal, second_normal = surfels[first, 3 + axis], surfels[second, 3 + axis]
            color_offset = surfels[second, 6 + axis] - surfels[first, 6 + axis]
            squared_length += offset**2
            squared_color_distance += (color_offset * (1 if axis else LIGHTNESS_WEIGHT)) ** 2
            # Normals converge across a concave boundary, and diverge across a convex one.
            convergence += (first_normal - second_normal) * offset
            step += (first_normal + second_normal) * offset / 2
            cosine += first_normal * second_normal
        length = np.sqrt(squared_length) + 1e-9
        height = (surfels[first, 2] + surfels[second, 2]) / 2
        values[edge, 0] = 1
        values[edge, 1] = convergence / length
        values[edge, 2] = np.sqrt(squared_color_distance) / COLOR_DISTANCE_UNIT
        values[edge, 3] = length / CONTACT_RADIUS
        values[edge, 4] = cosine
        values[edge, 5] = abs(step) / length
        values[edge, 6] = abs(surfels[second, 2] - surfels[first, 2]) / length
        values[edge, 7] = height
        values[edge, 8] = height**2
    return values


@njit("i8[::1](i8, i8[:, ::1], i8)", cache=True)
def _find_roots(node_count: int, pairs: np.ndarray, full_size: int) -> np.ndarray:
    """Return each node's root after the union-find of `label_components`."""
    parents, sizes = np.arange(node_count), np.ones(node_count, np.int64)

    def find_root(node: int) -> int:
        while parents[node] != node:
            parents[node] = parents[parents[node]]
            node = parents[node]
        return node

    for edge in range(len(pairs)):
        first, second = find_root(pairs[edge, 0]), find_root(pairs[edge, 1])
        if first != second and min(sizes[first], sizes[second]) < full_size:
            parents[first] = second
            sizes[second] += sizes[first]
    for node in range(node_count):
        parents[node] = find_root(node)
    return parents
