"""The camera's images and the tracking results of one moment, and what is drawn from them."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace

import cv2
import numpy as np

from head_pose import drawing as head_drawing
from head_pose.head import Head
from vv_core.camera import Camera
from vv_core.drawing import colorize_depth, compute_proximity, shade_depth
from vv_core.frames import Frame
from vv_hand_pose import drawing as hand_drawing
from vv_hand_pose.skeleton import Hand
from vv_viewer.layers import Layer
from vv_viewer.solids import find_hand_points, find_head_points

CLOUD_WIDTH = 320  # Points per row.
MAX_CLOUD_DEPTH = 4.0  # Meters.
POINT_OVERLAP = 1.4  # Point size in pixel footprints, at POINT_SIZE_PERCENTILE of the depth.
POINT_SIZE_PERCENTILE = 10
DEPTH_GRADIENT = np.array([(255, 250, 235), (170, 215, 245), (90, 125, 200), (55, 60, 110)])  # RGB
_DEPTH_COLORMAP = cv2.resize(DEPTH_GRADIENT.astype(np.uint8)[:, None], (1, 256))


@dataclass(frozen=True)
class ColorView:
    """A color image, and its geometry if that is known.

    Attributes:
        rgb: (H, W, 3) uint8 image.
        camera: The calibration of `rgb`, or None.
        from_depth: (4, 4) pose of the depth's optical frame in that of `rgb`, or None.
    """

    rgb: np.ndarray
    camera: Camera | None = None
    from_depth: np.ndarray | None = None

    @property
    def is_registered(self) -> bool:
        """True if points in the depth's frame can be projected into `rgb`."""
        return self.camera is not None and self.from_depth is not None

    def transform_points(self, points: np.ndarray) -> np.ndarray:
        """Convert (..., 3) points from the depth's optical frame to that of `rgb`."""
        assert self.from_depth is not None
        transform = self.from_depth.astype(points.dtype)
        return points @ transform[:3, :3].T + transform[:3, 3]

    def sample_colors(self, points: np.ndarray, default_colors: np.ndarray) -> np.ndarray:
        """Return the colors of (H, W, 3) points, or their `default_colors` outside the image."""
        assert self.camera is not None
        pixels = self.camera.project(self.transform_points(points.reshape(-1, 3)))
        pixel_map = pixels.astype(np.float32).reshape(*points.shape[:2], 2)
        return cv2.remap(
            self.rgb,
            pixel_map[..., 0],
            pixel_map[..., 1],
            cv2.INTER_NEAREST,
            dst=default_colors.copy(),
            borderMode=cv2.BORDER_TRANSPARENT,
        )


@dataclass(frozen=True)
class Snapshot:
    """What the viewer shows at one time. The hands and heads are in the depth's optical frame."""

    frame: Frame | None = None
    color: ColorView | None = None
    hands: Sequence[Hand] = ()
    heads: Sequence[Head] = ()

    def compute_cloud(self, layers: Collection[Layer]) -> tuple[np.ndarray, np.ndarray, float]:
        """Return the (N, 3) points, their (N, 3) uint8 colors, and their size in meters."""
        assert self.frame is not None
        camera = self.frame.camera
        cloud_camera = camera.make_undistorted(camera.fx * min(CLOUD_WIDTH / camera.width, 1))
        depth = camera.resample(self.frame.depth, cloud_camera)
        points = cloud_camera.unproject(depth)
        colors = _shade_cloud(depth, cloud_camera.fx)
        if Layer.COLOR in layers and self.color and self.color.is_registered:
            colors = self.color.sample_colors(points, colors)
        points, colors = points.reshape(-1, 3), colors.reshape(-1, 3)
        is_shown = ((depth > 0) & (depth < MAX_CLOUD_DEPTH)).ravel()
        for hand in self.hands if Layer.HANDS in layers else ():
            is_shown &= ~find_hand_points(hand, points)
        for head in self.heads if Layer.HEADS in layers else ():
            is_shown &= ~find_head_points(head, points)
        points, colors = points.compress(is_shown, 0), colors.compress(is_shown, 0)
        near_depth = np.percentile(points[::16, 2], POINT_SIZE_PERCENTILE) if len(points) else 1
        return points, colors, float(POINT_OVERLAP * near_depth / cloud_camera.fx)

    def draw_image(self, layers: Collection[Layer]) -> np.ndarray | None:
        """Draw the results on the registered color image, or else on the depth.

        Returns:
            (H, W, 3) uint8 RGB. Without depth it is the plain color image, or None.
        """
        frame, color = self.frame, self.color
        if frame is None:
            return color.rgb if color else None
        hands = self.hands if Layer.HANDS in layers else ()
        heads = self.heads if Layer.HEADS in layers else ()
        if Layer.COLOR in layers and color and color.camera and color.from_depth is not None:
            image = color.rgb
            frame = replace(frame, camera=color.camera)
            hands = [replace(hand, joints=color.transform_points(hand.joints)) for hand in hands]
            heads = [
                replace(
                    head,
                    position=color.transform_points(head.position),
                    rotation=color.from_depth[:3, :3] @ head.rotation,
                )
                for head in heads
            ]
        else:
            image = colorize_depth(frame.depth)
        image = hand_drawing.draw_overlay(frame, hands, image)
        return head_drawing.draw_overlay(frame, heads, image)


def _shade_cloud(depth: np.ndarray, focal_length: float) -> np.ndarray:
    """Return (H, W, 3) uint8 colors that show the distance and the surface's orientation."""
    indices = (255 * (1 - compute_proximity(depth))).astype(np.uint8)
    colors = cv2.applyColorMap(indices, _DEPTH_COLORMAP)
    shading = shade_depth(cv2.medianBlur(depth, 3), focal_length)
    return (colors * np.sqrt(shading)[..., None]).astype(np.uint8)
