"""The pipeline from RGB-D views of a table to a solid for each object on it."""

from typing import Any

from recon3d.scene.clustering import SurfelClusterer
from recon3d.scene.completion import ObjectCompleter
from recon3d.scene.scene_map import SceneMap
from recon3d.scene.solid import SceneObject
from recon3d.settings import ObjectSettings
from recon3d.views import View
from vv_core.inference import Runtime


class ObjectScanner:
    """Finds the objects on a supporting surface and completes their shapes.

    Attributes:
        settings: The validated settings.
        runtime: The inference runtime.
        scene_map: The kept views and their segmentation.
    """

    def __init__(self, *, runtime: Runtime | None = None, **settings: Any) -> None:
        """Load the models.

        Args:
            runtime: An inference runtime to share, in place of the `device` and `threads` settings.
            **settings: The fields of `ObjectSettings`.

        Raises:
            InputError: If a setting is out of range, or a model file is missing or corrupt.
        """
        self.settings = ObjectSettings(**settings)
        self.runtime = runtime or Runtime(self.settings.device, self.settings.threads)
        self._completer = ObjectCompleter(self.settings.weights, self.runtime)
        clusterer = SurfelClusterer(self.settings.weights, self.runtime)
        self.scene_map = SceneMap(self.settings, clusterer.cluster_surfels)

    def add_view(self, view: View) -> str:
        """Register a view, and update the objects' segmentation and ids.

        Args:
            view: A view with depth and a calibration. Its mask is ignored. Without a pose, it
                replaces all earlier views, and the world frame is its optical frame.

        Returns:
            The reason why the view was not used, or "" if it was.

        Raises:
            InputError: If the view has no valid depth or no calibration.
        """
        return self.scene_map.add_view(view)

    def complete_objects(self) -> list[SceneObject]:
        """Return the solid of each object that the views so far show, in the order of their ids."""
        return self._completer.complete_objects(self.scene_map)

    def reset(self) -> None:
        """Drop all views and objects."""
        self.scene_map.reset()
