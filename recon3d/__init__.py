"""Reconstruction of one object in a box, or of every object on a table, from a few views."""

from typing import TYPE_CHECKING

from vv_core.lazy import make_lazy_getattr

if TYPE_CHECKING:
    from recon3d.reconstructor import Reconstructor
    from recon3d.scene.scanner import ObjectScanner
    from recon3d.scene.solid import SceneObject
    from recon3d.shape import Box, Shape
    from recon3d.view_files import open_views
    from recon3d.views import View

__all__ = ["Box", "ObjectScanner", "Reconstructor", "SceneObject", "Shape", "View", "open_views"]
__getattr__ = make_lazy_getattr(
    Box="recon3d.shape",
    ObjectScanner="recon3d.scene.scanner",
    Reconstructor="recon3d.reconstructor",
    SceneObject="recon3d.scene.solid",
    Shape="recon3d.shape",
    View="recon3d.views",
    open_views="recon3d.view_files",
)
