"""The buttons that pause and step the player."""

from queue import SimpleQueue

import viser
from rclpy.node import Node
from std_srvs.srv import SetBool, Trigger

from vv_viewer.status import PLAYER_NAME, NodeStatus, render_position

PLAY, PAUSE, STEP = "Play", "Pause", "Step"


class PlaybackControls:
    """Calls the services of the player in the viewer's namespace. Hidden while there is none."""

    def __init__(self, node: Node, gui: viser.GuiApi) -> None:
        """Create the service clients, and add the buttons to the current GUI container."""
        self._pause_client = node.create_client(SetBool, f"{PLAYER_NAME}/pause")
        self._step_client = node.create_client(Trigger, f"{PLAYER_NAME}/step")
        self._buttons = gui.add_button_group("Recording", (PLAY, PAUSE, STEP), visible=False)
        self._position = gui.add_html("", visible=False)
        self._clicks: SimpleQueue[str] = SimpleQueue()

        @self._buttons.on_click
        async def queue_click(_: viser.GuiEvent) -> None:  # A coroutine keeps the clicks in order.
            self._clicks.put(self._buttons.value)

    def send_requests(self) -> None:
        """Call the player's service for each click since the previous call."""
        while not self._clicks.empty():
            button = self._clicks.get()
            if button == STEP:
                self._step_client.call_async(Trigger.Request())
            else:
                self._pause_client.call_async(SetBool.Request(data=button == PAUSE))

    def show_status(self, player: NodeStatus | None) -> None:
        """Show the player's position, or hide the controls if `player` is None."""
        is_visible = player is not None and self._pause_client.service_is_ready()
        self._buttons.visible = self._position.visible = is_visible
        if player:
            self._position.content = render_position(player)
