"""The layers that a user can switch off, and the marker topics of each."""

from enum import Enum

import viser


class Layer(Enum):
    """A layer, whose value is the label of its checkbox."""

    CLOUD = "Point cloud"
    COLOR = "Color"
    IMAGE = "Camera image"
    HANDS = "Hands"
    HEADS = "Heads"
    GESTURES = "Gesture trails"
    ROBOT = "Robot"
    OBJECTS = "Objects"
    CHARACTER = "AR character"
    MARKERS = "Other markers"

    @property
    def path(self) -> str:
        """The name of the scene node that contains the layer's geometry."""
        return f"/{self.name.lower()}"


# By the first token of a topic's name within the viewer's namespace.
LAYER_BY_TOPIC_PREFIX = {
    "heads": Layer.HEADS,
    "gesture": Layer.GESTURES,
    **dict.fromkeys(("robot", "demo_robot", "demo_base"), Layer.ROBOT),
    **dict.fromkeys(("objects", "recon"), Layer.OBJECTS),
    "ar": Layer.CHARACTER,
}


def get_marker_layer(relative_topic: str) -> Layer:
    """Return the layer of a marker topic. A topic of another namespace starts with a slash."""
    return LAYER_BY_TOPIC_PREFIX.get(relative_topic.partition("/")[0], Layer.MARKERS)


class LayerSwitches:
    """One checkbox and one scene node for each layer. All browsers share them."""

    def __init__(self, server: viser.ViserServer) -> None:
        """Add the checkboxes to the current GUI container."""
        self._checkboxes = {layer: server.gui.add_checkbox(layer.value, True) for layer in Layer}
        self._scene_nodes = {
            layer: server.scene.add_frame(layer.path, show_axes=False) for layer in Layer
        }

    def update_visibility(self) -> set[Layer]:
        """Show the scene nodes of the checked layers, hide the others, and return the former."""
        layers = {layer for layer, checkbox in self._checkboxes.items() if checkbox.value}
        for layer, scene_node in self._scene_nodes.items():
            scene_node.visible = layer in layers
        return layers
