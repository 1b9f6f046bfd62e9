"""What fills one browser's window: the 3D scene, or an image."""

import math
from collections.abc import Sequence

import cv2
import numpy as np
import viser

SCENE_VIEW, CAMERA_VIEW, AR_VIEW = "3D", "Camera", "AR"
OVERLAY_TOPIC_BY_VIEW = {AR_VIEW: "ar/overlay", "Signs": "signs/overlay"}
MAX_IMAGE_SIDE = 1280  # Pixels that are sent to a browser.
JPEG_QUALITY = 80
VERTICAL_FOV = math.radians(50)
MIN_HORIZONTAL_FOV = math.radians(48)
# A gradient from top to bottom, against which both black and white surfaces are visible.
BACKDROP = np.linspace((62, 70, 88), (30, 34, 44), 64).astype(np.uint8)[:, None]
PAN_GAIN = 0.2  # Fraction of the distance to the subject that a crop moves in each frame.


def fit_image(rgb: np.ndarray, aspect: float, focus: np.ndarray | None = None) -> np.ndarray:
    """Give an image a window's aspect ratio, and at most MAX_IMAGE_SIDE pixels a side.

    Args:
        rgb: (H, W, 3) uint8 image.
        aspect: The window's width over its height.
        focus: (2,) x and y as fractions of the image. The image is cropped around this point, so
            that it fills the window. With None, it is padded with black instead.
    """
    size = np.array(rgb.shape[1::-1])
    window_height = (max if focus is None else min)(size[1], size[0] / aspect)
    window = np.array([window_height * aspect, window_height])
    if focus is None:
        origin = (size - window) / 2
    else:
        origin = np.maximum(np.minimum(focus * size - window / 2, size - window), 0)
    scale = min(MAX_IMAGE_SIDE / window.max(), 1)
    width, height = np.maximum(np.rint(window * scale), 1).astype(int).tolist()
    matrix = scale * np.c_[np.eye(2), -np.floor(origin)]
    return cv2.warpAffine(rgb, matrix, (width, height))


class Screen:
    """One browser's view. Until the user selects one, a portrait window shows AR if it runs.

    Attributes:
        view: The name of the current view.
    """

    def __init__(self, client: viser.ClientHandle) -> None:
        """Start with the 3D scene."""
        self.view = SCENE_VIEW
        self._client = client
        self._selected_view = ""
        self._buttons: viser.GuiButtonGroupHandle | None = None
        self._fov = VERTICAL_FOV
        self._focus = np.array([0.5, 0.5])
        self._show_backdrop()

    def update_view(self, overlay_topics: Sequence[str], *, has_depth: bool) -> None:
        """Offer the views whose overlays are published, and switch to the selected one."""
        overlay_views = [
            view for view, topic in OVERLAY_TOPIC_BY_VIEW.items() if topic in overlay_topics
        ]
        views = (SCENE_VIEW, CAMERA_VIEW, *overlay_views)
        if not self._buttons or tuple(self._buttons.options) != views:
            self._create_buttons(views)
        aspect = self._client.camera.aspect
        if self._selected_view in views:
            view = self._selected_view
        elif (aspect < 1 and AR_VIEW in views) or (overlay_views and not has_depth):
            view = overlay_views[0]
        else:
            view = SCENE_VIEW
        if view != self.view:
            self.view = view
            self._client.scene.set_global_visibility(view == SCENE_VIEW)
            self._show_backdrop()
        if aspect > 0:
            fov = max(VERTICAL_FOV, 2 * math.atan(math.tan(MIN_HORIZONTAL_FOV / 2) / aspect))
            if fov != self._fov:
                self._client.camera.fov = self._fov = fov

    def show_image(self, rgb: np.ndarray | None, subject: np.ndarray | None) -> None:
        """Draw the current view's image. The AR view fills the window, and pans to `subject`.

        Args:
            rgb: (H, W, 3) uint8 image, or None for an empty window.
            subject: (2,) x and y as fractions of the image, or None to stay in place.
        """
        aspect = self._client.camera.aspect
        if subject is not None:
            self._focus += PAN_GAIN * (subject - self._focus)
        if rgb is not None and aspect > 0:
            rgb = fit_image(rgb, aspect, self._focus if self.view == AR_VIEW else None)
        self._client.scene.set_background_image(rgb, "jpeg", jpeg_quality=JPEG_QUALITY)

    def _show_backdrop(self) -> None:
        self._client.scene.set_background_image(BACKDROP, "png")

    def _create_buttons(self, views: Sequence[str]) -> None:
        if self._buttons:
            self._buttons.remove()
        self._buttons = buttons = self._client.gui.add_button_group("View", views, order=-1)

        @buttons.on_click
        async def select_view(_: viser.GuiEvent) -> None:
            self._selected_view = buttons.value
