"""The base class of the lifecycle nodes, which activate themselves by default."""

import threading
from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Mapping
from typing import Any

from rclpy.lifecycle import LifecycleNode, TransitionCallbackReturn

from vv_core.errors import InputError
from vv_ros import rclpy_internals
from vv_ros.diagnostics import DiagnosticsPublisher
from vv_ros.node import create_steady_timer
from vv_ros.parameters import WritableSettings
from vv_ros.settings import NodeSettings

Status = tuple[str, Mapping[str, object]]  # An error or an empty string, and diagnostic values.
STATUS_PERIOD = 1.0  # Seconds between messages on /diagnostics.


class ManagedNode(LifecycleNode, ABC):
    """A lifecycle node that uses no CPU time while it is inactive.

    Deactivation destroys every subscription, timer and publisher that was created since
    activation. Those created in the constructor persist.

    Attributes:
        diagnostics: Logs the node's warnings and publishes its status.
        settings_lock: Held while a parameter change takes effect. A worker thread holds it while
            it depends on the settings.
    """

    def __init__(self, name: str, **options: Any) -> None:
        """Create the node. A subclass's constructor ends with a call to `finish_setup`.

        Args:
            name: The node name.
            **options: Keyword arguments of rclpy's `Node`.
        """
        super().__init__(name, **options)
        self.settings_lock = threading.Lock()
        self._writable_settings: list[WritableSettings] = []
        self._needs_reload = False
        # The inputs read these parameters when they are activated.
        self._autostart = self.manage_settings(NodeSettings, lambda _: None).autostart
        self.diagnostics = DiagnosticsPublisher(self)
        self._persistent_entities: set[Any] | None = None  # None while the node is inactive.
        rclpy_internals.reject_invalid_transitions(self)

    @abstractmethod
    def activate_inputs(self) -> None:
        """Reset the node's state, and create its subscriptions and timers."""

    @abstractmethod
    def get_status(self) -> Status:
        """Return the current error and the diagnostic values of the last STATUS_PERIOD."""

    def deactivate_inputs(self) -> None:  # noqa: B027
        """Stop processing input and publish empty results. The default does nothing."""

    def stop_actuators(self) -> None:  # noqa: B027
        """Stop any hardware that the node commands. The default does nothing.

        `spin_nodes` calls this at shutdown, before it destroys any node of the process. So does a
        node that is about to block their shared executor by loading its settings.
        """

    def manage_settings(
        self,
        settings_class: type,
        load_settings: Callable[[Any], None],
        update_settings: Callable[..., None] | None = None,
        live_names: Collection[str] = (),
    ) -> Any:
        """Declare a settings class as parameters that can be set while the node runs.

        Args:
            settings_class: A dataclass whose fields come from `declare_setting`.
            load_settings: Called with an instance now, and by a `configure` transition that
                follows a change or a `cleanup`. It may raise InputError.
            update_settings: Called with the changes of `live_names` as keyword arguments, as soon
                as they are set. It may raise InputError to reject them.
            live_names: The parameters that are safe to change between two frames.

        Returns:
            The initial settings.
        """

        def update_with_lock(**changes: Any) -> None:
            assert update_settings is not None
            with self.settings_lock:
                update_settings(**changes)

        settings = WritableSettings(
            self, settings_class, load_settings, update_with_lock, live_names
        )
        self._writable_settings.append(settings)
        return settings.applied

    def has_pending_settings(self) -> bool:
        """Return True if a parameter has a value that awaits the next `configure`."""
        return any(settings.requested != settings.applied for settings in self._writable_settings)

    def finish_setup(self, startup_message: str) -> None:
        """Warn of unknown parameters, activate if `autostart` is set, and log `startup_message`.

        Raises:
            RuntimeError: Activation failed.
        """
        declared_names = rclpy_internals.get_declared_parameter_names(self)
        for name in rclpy_internals.get_parameter_override_names(self):
            if name not in declared_names:
                self.get_logger().warning(
                    f"there is no parameter {name!r}; expected one of {', '.join(declared_names)}"
                )
        if self._autostart:
            self.trigger_configure()
            if self.trigger_activate() != TransitionCallbackReturn.SUCCESS:
                raise RuntimeError(f"node {self.get_name()} failed to activate")
        else:
            startup_message += "; waiting to be activated"
        self.get_logger().info(startup_message)

    def on_configure(self, state: Any) -> TransitionCallbackReturn:
        """Load the parameters and the files that they name. If that fails, stay unconfigured."""
        if not (self._needs_reload or self.has_pending_settings()):
            return TransitionCallbackReturn.SUCCESS
        self._needs_reload = True
        for node in self.executor.get_nodes() if self.executor else ():
            if isinstance(node, ManagedNode):
                node.stop_actuators()
        try:
            for settings in self._writable_settings:
                settings.apply_requested()
        except InputError as error:
            self.get_logger().error(str(error))
            return TransitionCallbackReturn.FAILURE
        self._needs_reload = False
        return TransitionCallbackReturn.SUCCESS

    def on_cleanup(self, state: Any) -> TransitionCallbackReturn:
        """Make the next `configure` read the files again, even if no parameter changes."""
        self._needs_reload = True
        return TransitionCallbackReturn.SUCCESS

    def on_activate(self, state: Any) -> TransitionCallbackReturn:
        """Create the inputs and start publishing the status."""
        self._persistent_entities = {*self.subscriptions, *self.timers, *self.publishers}
        try:
            self.activate_inputs()
        except Exception as error:  # rclpy's lifecycle discards the exception without logging it.
            self.get_logger().error(repr(error))
            self.on_deactivate(None)
            raise
        create_steady_timer(self, STATUS_PERIOD, self._publish_node_status)
        return TransitionCallbackReturn.SUCCESS

    def on_deactivate(self, state: Any) -> TransitionCallbackReturn:
        """Stop processing, and destroy the entities that were created since activation."""
        if self._persistent_entities is not None:
            self.deactivate_inputs()
            for subscription in set(self.subscriptions) - self._persistent_entities:
                self.destroy_subscription(subscription)
            for timer in set(self.timers) - self._persistent_entities:
                self.destroy_timer(timer)
            for publisher in set(self.publishers) - self._persistent_entities:
                self.destroy_publisher(publisher)
            self._persistent_entities = None
            self.diagnostics.publish("", {}, "paused")
            self.get_logger().info("paused")
        return TransitionCallbackReturn.SUCCESS

    on_shutdown = on_deactivate

    def _publish_node_status(self) -> None:
        error, values = self.get_status()
        self.diagnostics.publish(error, values)
