"""The page's panels: the controls, the status and the layers."""

from pathlib import Path

import cv2
import numpy as np
import viser
from rclpy.node import Node

from vv_viewer.layers import LayerSwitches
from vv_viewer.playback import PlaybackControls
from vv_viewer.status import Status, render_details, render_summary

STYLESHEET_PATH = Path(__file__).parent / "data" / "panel.css"
PANEL_WIDTH = 340  # CSS pixels.
THUMBNAIL_WIDTH = 480  # Pixels.
JPEG_QUALITY = 80


class Panels:
    """The widgets that all browsers share. On a phone, the status starts collapsed.

    Attributes:
        playback: The player's buttons.
        layers: The layers' checkboxes.
    """

    def __init__(self, node: Node, server: viser.ViserServer) -> None:
        """Add the widgets to the page of `server`."""
        gui = server.gui
        self.playback = PlaybackControls(node, gui)
        stylesheet = f"<style>{STYLESHEET_PATH.read_text()}</style>"
        gui.add_html(stylesheet)
        details_panel = gui.add_panel()
        with details_panel.add_tab("Status"):
            gui.add_html(stylesheet)  # The main panel's copy is absent while it is minimized.
            self._summary = gui.add_html("")
            self._thumbnail = gui.add_image(
                np.zeros((1, 1, 3), np.uint8),
                format="jpeg",
                jpeg_quality=JPEG_QUALITY,
                visible=False,
            )
            self._details = gui.add_html("")
        with details_panel.add_tab("Layers"):
            self.layers = LayerSwitches(server)
        gui.main_panel.float(x=12, y=12, width=PANEL_WIDTH)
        details_panel.dock_right()
        details_panel.set_width(PANEL_WIDTH)

    def show_status(self, status: Status) -> None:
        """Replace the panels' texts."""
        self._summary.content = render_summary(status)
        self._details.content = render_details(status)
        self.playback.show_status(status.get_player())

    def clear_content(self) -> None:
        """Remove the texts and the image."""
        self._summary.content = self._details.content = ""
        self.playback.show_status(None)
        self.show_thumbnail(None)

    def show_thumbnail(self, rgb: np.ndarray | None) -> None:
        """Show an (H, W, 3) uint8 image above the measurements, or hide it for None."""
        self._thumbnail.visible = rgb is not None
        if rgb is not None:
            height = max(round(THUMBNAIL_WIDTH * rgb.shape[0] / rgb.shape[1]), 1)
            self._thumbnail.image = cv2.resize(rgb, (THUMBNAIL_WIDTH, height))
