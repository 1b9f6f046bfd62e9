"""The region adjacency graph of a segmentation, and the features of each pair of neighbors.

Regions and boundaries store only sums and maxima, so a merge never revisits the surfels.
"""

from dataclasses import dataclass

import numpy as np

from recon3d.scene.patches import (
    CONTACT_RADIUS,
    EDGE_VALUE_COUNT,
    EdgeValue,
    find_pairs,
    find_patches,
    measure_edges,
)
from recon3d.scene.surfels import Surfels
from vv_core.jit import njit

GAP_RADIUS = 0.04  # Meters across which regions that do not touch are still neighbors.
GAP_STRIDE = 8  # Every this many surfels are searched for such neighbors.
LENGTH_UNIT = 0.1  # Meters.
AXIS_PRIOR_WEIGHT = 0.005  # Holds the fitted vertical axis of a flat region near its center.
MAX_RIM_STEP = 0.012  # Meters between the tops of a container's near and far walls.
MAX_DIAMETER_RATIO = 1.3  # Of both walls to the near wall alone.
FEATURE_COUNT = 78
CONTACT_CONCAVITY_FEATURE = 2
CONTACT_COUNT_FEATURE = 0

# Up, down, and eight horizontal directions, of which each is opposite to the fourth after it.
_ANGLES = np.arange(8) * np.pi / 4
_EXTENT_DIRECTIONS = np.c_[(0, 0, 1), (0, 0, -1), [np.cos(_ANGLES), np.sin(_ANGLES), 0 * _ANGLES]]
# The color histogram has 3 x 5 x 5 CIELAB bins, and is blurred along each axis.
_LIGHTNESS_BINS = np.digitize(np.arange(256), (65, 165))
_CHROMA_BINS = np.digitize(np.arange(256) - 128, (-30, -9, 9, 30))
_BLUR = np.eye(5) + 0.2 * (np.eye(5, k=1) + np.eye(5, k=-1))
_HISTOGRAM_BLUR = np.kron(_BLUR[:3, :3], np.kron(_BLUR, _BLUR))


@dataclass(frozen=True)
class RegionGraph:
    """A segmentation into R regions with E pairs of neighbors.

    Attributes:
        labels: (N,) each surfel's region.
        moments: (R, 26) sums of the rows of `_compute_moments`.
        histograms: (R, 75) color histograms.
        extents: (R, 10) maxima of the positions along _EXTENT_DIRECTIONS, in LENGTH_UNIT.
        pairs: (E, 2) region indices.
        edge_sums: (E, 2 * EDGE_VALUE_COUNT) sums over the pair's contact edges, then its gap edges.
        has_color: False if all surfels have the same color.
    """

    labels: np.ndarray
    moments: np.ndarray
    histograms: np.ndarray
    extents: np.ndarray
    pairs: np.ndarray
    edge_sums: np.ndarray
    has_color: bool

    @classmethod
    def from_surfels(cls, surfels: Surfels) -> "RegionGraph":
        """Oversegment one or more surfels, in the support frame, into patches."""
        contacts = find_pairs(surfels.points, CONTACT_RADIUS)
        contact_values = measure_edges(surfels, contacts)
        labels = find_patches(len(surfels), contacts, contact_values)
        gaps = GAP_STRIDE * find_pairs(surfels.points[::GAP_STRIDE], GAP_RADIUS)
        contact_pairs, contact_sums = _contract_edges(contacts, contact_values, labels)
        gap_pairs, gap_sums = _contract_edges(gaps, measure_edges(surfels, gaps), labels)
        edge_sums = np.zeros((len(contact_sums) + len(gap_sums), 2 * EDGE_VALUE_COUNT))
        edge_sums[: len(contact_sums), :EDGE_VALUE_COUNT] = contact_sums
        edge_sums[len(contact_sums) :, EDGE_VALUE_COUNT:] = gap_sums
        patch_count = int(labels.max()) + 1
        pairs = np.concatenate([contact_pairs, gap_pairs])

        lightness, a, b = surfels.colors.astype(np.uint8).T
        bins = 25 * _LIGHTNESS_BINS[lightness] + 5 * _CHROMA_BINS[a] + _CHROMA_BINS[b]
        bin_count = len(_HISTOGRAM_BLUR)
        histograms = np.bincount(bin_count * labels + bins, minlength=bin_count * patch_count)
        points = (surfels.points - (*surfels.points.mean(0)[:2], 0)) / LENGTH_UNIT
        moments = _compute_moments(points, surfels.normals, surfels.colors)
        return cls(
            labels,
            _reduce_rows(moments, labels, patch_count, use_maximum=False),
            histograms.reshape(-1, bin_count) @ _HISTOGRAM_BLUR,
            _reduce_rows(points @ _EXTENT_DIRECTIONS, labels, patch_count, use_maximum=True),
            *_contract_edges(pairs, edge_sums, np.arange(patch_count)),
            has_color=bool(np.ptp(lightness) > 1 or np.ptp(a) > 1),
        )

    @property
    def sizes(self) -> np.ndarray:
        """The (R,) number of surfels in each region."""
        return self.moments[:, 0]

    @property
    def is_touching(self) -> np.ndarray:
        """The (E,) mask of the pairs that have a contact edge."""
        return self.edge_sums[:, EdgeValue.COUNT] > 0

    def contract(self, new_labels: np.ndarray) -> "RegionGraph":
        """Return the graph in which each region i has become region `new_labels[i]`."""
        region_count = int(new_labels.max()) + 1
        return RegionGraph(
            new_labels[self.labels],
            _reduce_rows(self.moments, new_labels, region_count, use_maximum=False),
            _reduce_rows(self.histograms, new_labels, region_count, use_maximum=False),
            _reduce_rows(self.extents, new_labels, region_count, use_maximum=True),
            *_contract_edges(self.pairs, self.edge_sums, new_labels),
            self.has_color,
        )

    def find_far_walls(self) -> np.ndarray:
        """Return (K, 2) pairs: the inside of a container's far wall, and its near wall.

        The near wall hides all that connects the two. The far wall is concave, ends at the near
        wall's height, and lies within its diameter.
        """
        means = self.moments / self.sizes[:, None]
        is_concave = means[:, 7] < (means[:, 1:4] * means[:, 4:7]).sum(1)
        candidates = np.flatnonzero(is_concave)
        tops, bottoms = self.extents[:, 0], -self.extents[:, 1]
        unions = np.maximum(self.extents[candidates, None], self.extents)
        diameters = (self.extents[:, 2:6] + self.extents[:, 6:]).max(1)
        union_diameters = (unions[..., 2:6] + unions[..., 6:]).max(2)
        is_pair = (
            (np.abs(tops[candidates, None] - tops) < MAX_RIM_STEP / LENGTH_UNIT)
            & (bottoms[candidates, None] > bottoms)
            & (self.sizes[candidates, None] < self.sizes)
            & (union_diameters < MAX_DIAMETER_RATIO * diameters)
        )
        rows = np.flatnonzero(is_pair.any(1))
        nearest = np.where(is_pair, union_diameters, np.inf).argmin(1)
        return np.stack([candidates[rows], nearest[rows]], 1)

    def compute_features(self) -> np.ndarray:
        """Return the (E, FEATURE_COUNT) float32 features, in the order that the merger expects."""
        sizes = self.sizes
        is_swapped = sizes[self.pairs[:, 0]] > sizes[self.pairs[:, 1]]
        small, large = np.where(is_swapped, self.pairs.T[::-1], self.pairs.T)
        # The pairs' unions are described along with the regions, in the columns after them.
        moments = np.concatenate([self.moments, self.moments[small] + self.moments[large]])
        extents = np.concatenate(
            [self.extents, np.maximum(self.extents[small], self.extents[large])]
        )
        shapes, means, axes = _describe_regions(moments.T.copy(), extents.T.copy())

        boundary_features = []
        for sums in np.split(self.edge_sums.T.copy(), 2):
            counts = sums[EdgeValue.COUNT]
            edge_means = sums[1:] / np.maximum(counts, 1)
            edge_means[-1] = np.sqrt(np.abs(edge_means[-1] - edge_means[-2] ** 2))
            edge_means[-2:] /= LENGTH_UNIT
            totals = np.bincount(self.pairs.ravel(), counts.repeat(2), len(sizes))
            boundary_features += [np.log1p(counts), counts / (totals[small] + 1), *edge_means]

        first, second = means[:, small], means[:, large]
        offsets = second - first
        roots = np.sqrt(self.histograms / self.histograms.sum(1, keepdims=True))
        first_extents, second_extents = self.extents.T[:, small], self.extents.T[:, large]
        pair_features = [
            # How far each region lies, on average, in front of the other's tangent planes.
            (second[1:4] * first[4:7]).sum(0) - first[7],
            (first[1:4] * second[4:7]).sum(0) - second[7],
            (first[4:7] * second[4:7]).sum(0),
            np.hypot(*offsets[1:3]),
            np.hypot(*(axes[:, small] - axes[:, large])).clip(max=2),
            (first_extents[2:] + np.roll(second_extents[2:], 4, 0)).min(0),  # Footprint overlap.
            (first_extents[2:] - second_extents[2:]).max(0),  # Protrusion.
            (first_extents[0] + second_extents[1]).clip(-0.3, 0.3),  # Vertical overlaps.
            (first_extents[1] + second_extents[0]).clip(-0.3, 0.3),
            np.abs(offsets[8]),
            np.hypot(*offsets[9:11]),
            np.einsum("ij,ij->i", roots[small], roots[large]),  # Bhattacharyya coefficient.
            np.full(len(small), self.has_color),
        ]
        rows = [*boundary_features, *pair_features, shapes[:, small], shapes[:, large]]
        return np.vstack([*rows, shapes[:, len(sizes) :]], dtype=np.float32).T


def _compute_moments(points: np.ndarray, normals: np.ndarray, colors: np.ndarray) -> np.ndarray:
    """Return the (N, 26) per-surfel terms that `_describe_regions` unpacks."""
    x, y, z = points.T.copy()
    nx, ny, nz = normals.T.copy()
    lightness, a, b = colors.T / np.float32(100)
    torque = ny * x - nx * y  # 0 if the horizontal normal's line passes through the origin.
    return np.array(
        [
            *(np.ones_like(x), x, y, z, nx, ny, nz, nx * x + ny * y + nz * z),
            *(lightness, a, b, lightness**2, a**2 + b**2),
            *(x * x, y * y, z * z, x * y, x * z, y * z),
            *(nx * nx, ny * ny, nz * nz, nx * ny, torque * ny, -torque * nx, torque**2),
        ]
    ).T


def _describe_regions(
    moments: np.ndarray, extents: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Describe R regions by their (26, R) moments and (10, R) extents.

    Returns:
        The (15, R) shape and color features, the (26, R) mean moments, and the (2, R) position of
        the vertical axis at which the normals converge.
    """
    means = moments / moments[0]
    x, y, z, nx, ny, nz, plane_offset, lightness, a, b, lightness_square, chroma_square = means[
        1:13
    ]
    xx, yy, zz, xy, xz, yz = means[13:19] - (x * x, y * y, z * z, x * y, x * z, y * z)
    nxx, nyy, nzz, nxy, torque_x, torque_y, torque_square = means[19:]
    normal_square = nx**2 + ny**2 + nz**2
    normal_variance = xx * nx**2 + yy * ny**2 + zz * nz**2
    normal_variance += 2 * (xy * nx * ny + xz * nx * nz + yz * ny * nz)

    diagonal_x, diagonal_y = nyy + AXIS_PRIOR_WEIGHT, nxx + AXIS_PRIOR_WEIGHT
    target_x, target_y = torque_x + AXIS_PRIOR_WEIGHT * x, torque_y + AXIS_PRIOR_WEIGHT * y
    determinant = diagonal_x * diagonal_y - nxy**2
    axis_x = (diagonal_y * target_x + nxy * target_y) / determinant
    axis_y = (diagonal_x * target_y + nxy * target_x) / determinant
    axis_residual = nyy * axis_x**2 + nxx * axis_y**2 - 2 * nxy * axis_x * axis_y
    axis_residual += torque_square - 2 * (torque_x * axis_x + torque_y * axis_y)

    variances = [
        normal_variance / (normal_square + 1e-3),
        axis_residual,
        xx + yy,
        normal_square,
        lightness_square - lightness**2,
        chroma_square - a**2 - b**2,
    ]
    widths = extents[2:6] + extents[6:]
    features = [
        np.log(moments[0]),
        np.sqrt(np.abs(extents[1])),  # The bottom, whose small heights matter most.
        extents[0],
        extents[0] + extents[1],
        widths.min(0),
        widths.max(0),
        nz,
        nzz,
        plane_offset - (nx * x + ny * y + nz * z),  # Positive for a convex region.
    ]
    return np.vstack([*features, np.sqrt(np.abs(variances))]), means, np.array([axis_x, axis_y])


def _contract_edges(
    pairs: np.ndarray, values: np.ndarray, labels: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Sum the (E, K) values of the (E, 2) edges that join each pair of different `labels`."""
    first, second = labels.take(pairs).T
    edges = np.flatnonzero(first != second)
    first, second = first[edges], second[edges]
    keys = np.minimum(first, second) * len(labels) + np.maximum(first, second)
    keys, indices = np.unique(keys, return_inverse=True)
    sums = _reduce_rows(values.take(edges, 0), indices, len(keys), use_maximum=False)
    return np.stack(np.divmod(keys, len(labels)), 1), sums


def _reduce_rows(
    rows: np.ndarray, labels: np.ndarray, label_count: int, *, use_maximum: bool
) -> np.ndarray:
    """Return the (label_count, K) sum or maximum of the (N, K) rows that have each label."""
    results = np.full((label_count, rows.shape[1]), -np.inf if use_maximum else 0.0)
    _accumulate_rows(rows.astype(float, copy=False), labels.astype(np.int64), use_maximum, results)
    return results


@njit("void(f8[:, :], i8[::1], b1, f8[:, ::1])", cache=True)
def _accumulate_rows(
    rows: np.ndarray, labels: np.ndarray, use_maximum: bool, results: np.ndarray
) -> None:
    for index in range(len(rows)):
        for column in range(rows.shape[1]):
            value, result = rows[index, column], results[labels[index], column]
            results[labels[index], column] = max(value, result) if use_maximum else value + result
