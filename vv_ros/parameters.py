"""Parameters that can be set while a lifecycle node runs."""

from collections.abc import Callable, Collection, Sequence
from dataclasses import fields, replace
from typing import Any

from rcl_interfaces.msg import SetParametersResult
from rclpy.node import Node
from rclpy.parameter import Parameter

from vv_core.errors import InputError
from vv_core.settings import MountSettings
from vv_ros.node import declare_settings

# The nodes of one camera must agree on its mount, so these cannot change in one of them.
READ_ONLY_NAMES = frozenset(setting.name for setting in fields(MountSettings))


class WritableSettings:
    """The parameters of one settings class. Invalid values are rejected with the reason.

    Attributes:
        applied: The settings that are in effect.
        requested: The parameters' values, which `apply_requested` puts into effect.
    """

    def __init__(
        self,
        node: Node,
        settings_class: type,
        load_settings: Callable[[Any], None],
        update_settings: Callable[..., None],
        live_names: Collection[str],
    ) -> None:
        """Declare the parameters, and load their initial values.

        Args:
            node: The node that declares the parameters.
            settings_class: A dataclass whose fields come from `declare_setting`.
            load_settings: Puts an instance of `settings_class` into effect.
            update_settings: Puts changes of `live_names` into effect, given as keyword arguments.
            live_names: The parameters that take effect as soon as they are set.
        """
        self._writable_names = {
            setting.name for setting in fields(settings_class)
        } - READ_ONLY_NAMES
        self._load_settings = load_settings
        self._update_settings = update_settings
        self._live_names = live_names
        self.requested: Any = declare_settings(node, settings_class, self._writable_names)
        self.apply_requested()
        node.add_on_set_parameters_callback(self._on_set_parameters)

    def apply_requested(self) -> None:
        """Load the parameters' values, or raise InputError."""
        self._load_settings(self.requested)
        self.applied = self.requested

    def _on_set_parameters(self, parameters: Sequence[Parameter]) -> SetParametersResult:
        try:
            changes = {
                parameter.name: self._convert_value(parameter)
                for parameter in parameters
                if parameter.name in self._writable_names
            }
            requested = replace(self.requested, **changes)
            live_changes = {name: changes[name] for name in changes if name in self._live_names}
            applied = replace(self.applied, **live_changes)
            if applied != self.applied:
                self._update_settings(**live_changes)
        except InputError as error:
            return SetParametersResult(successful=False, reason=str(error))
        self.requested = requested
        self.applied = applied
        return SetParametersResult(successful=True)

    def _convert_value(self, parameter: Parameter) -> Any:
        """Return the parameter's value as its setting's type. An integer is a valid float."""
        value_type = type(getattr(self.requested, parameter.name))
        if type(parameter.value) not in ((float, int) if value_type is float else (value_type,)):
            raise InputError(f"parameter {parameter.name} must be of type {value_type.__name__}")
        return value_type(parameter.value)
