"""The exception for invalid user input, which is reported without a traceback."""

from collections.abc import Collection


class InputError(ValueError):
    """An invalid file, frame or setting. The message names the cause."""


def validate_choice(name: str, value: str, choices: Collection[str]) -> str:
    """Return `value` if it is one of `choices`.

    Args:
        name: The parameter's name, for the error message.
        value: The value to check.
        choices: The allowed values.

    Raises:
        InputError: `value` is not in `choices`.
    """
    if value not in choices:
        raise InputError(f"{name} is {value!r}; choose from {', '.join(choices)}")
    return value
