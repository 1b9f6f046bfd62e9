"""Read user-edited YAML files. Scalars are loaded as strings, so `on` and `off` are not bools."""

import math
from collections.abc import Collection, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import yaml

from vv_core.errors import InputError, validate_choice


class _UniqueKeyLoader(yaml.BaseLoader):
    """A loader that rejects duplicate keys, of which PyYAML would silently keep the last."""

    def construct_mapping(self, node: Any, deep: bool = False) -> dict[Any, Any]:
        keys = [key.value for key, _ in node.value]
        for key in keys:
            if keys.count(key) > 1:
                raise InputError(f"the key {key} is given twice")
        return super().construct_mapping(node, deep)


@contextmanager
def open_yaml(path: str | Path) -> Iterator[Any]:
    """Yield the parsed contents of a YAML file.

    Raises:
        InputError: The file is unreadable or invalid, or the block raised InputError. The message
            starts with `path`.
    """
    try:
        yield yaml.load(Path(path).expanduser().read_bytes(), _UniqueKeyLoader)
    except (OSError, yaml.YAMLError, InputError) as error:
        raise InputError(f"{path}: {error}") from error


def require_mapping(
    name: str, value: Any, allowed_keys: Collection[str] | None = None
) -> dict[str, Any]:
    """Return `value` if it is a mapping.

    Args:
        name: Identifies the value in error messages.
        value: A parsed YAML value.
        allowed_keys: The keys that the mapping may have. None allows any.

    Raises:
        InputError: `value` is not a mapping, or has a key that is not allowed.
    """
    if not isinstance(value, dict):
        raise InputError(f"{name} must be a mapping of `key: value` lines")
    if allowed_keys is not None:
        for key in value:
            validate_choice(f"a key of {name}", key, allowed_keys)
    return value


def parse_float(name: str, value: Any) -> float:
    """Convert a parsed YAML value to a float.

    Raises:
        InputError: `value` is not a finite number. The message identifies it as `name`.
    """
    with suppress(TypeError, ValueError):
        number = float(value)
        if math.isfinite(number):
            return number
    raise InputError(f"{name} is {value!r}; it must be a number, such as 0.5")
