"""Lazy package exports: `ros2 launch` imports the settings in a Python that may lack numba."""

from collections.abc import Callable
from importlib import import_module
from typing import Any

from vv_core.extras import describe_missing_module


def make_lazy_getattr(**module_by_name: str) -> Callable[[str], Any]:
    """Create a package's `__getattr__`, which imports each exported name on first access.

    Args:
        **module_by_name: For each exported name, the dotted path of the module that defines it.
    """

    def get_attribute(name: str) -> Any:
        if name not in module_by_name:
            raise AttributeError(f"the package has no attribute {name!r}")
        try:
            return getattr(import_module(module_by_name[name]), name)
        except ModuleNotFoundError as error:
            raise ModuleNotFoundError(describe_missing_module(error), name=error.name) from error

    return get_attribute
