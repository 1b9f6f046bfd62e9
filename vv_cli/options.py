"""Helpers that build argument parsers, and derive options from settings classes."""

import sys
from argparse import ArgumentParser, BooleanOptionalAction, Namespace
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple, Protocol, TypeVar

from vv_core.settings import describe_settings

Settings = TypeVar("Settings")


class Pipeline(Protocol):
    """The interface of `TrainingPipeline`, whose module imports torch."""

    def run(self) -> Path:
        """Run the stages, and return the weights directory."""


class MethodSubparsers(NamedTuple):
    """The subparser collections of `vv run`, `vv eval` and `vv train`."""

    run: Any
    evaluate: Any
    train: Any

    def add_method(self, name: str, summary: str) -> tuple[ArgumentParser, ...]:
        """Add the method `name` with the help text `summary`; return its three parsers."""
        return tuple(subparsers.add_parser(name, help=summary) for subparsers in self)


def add_depth_scale_option(parser: ArgumentParser) -> None:
    """Add `--depth-scale` to `parser`. Its default is None."""
    parser.add_argument(
        "--depth-scale",
        type=float,
        help="meters per unit of 16-bit depth (default: a recording's own unit, or else 0.001)",
    )


def add_recording_options(parser: ArgumentParser) -> None:
    """Add `--topic` and `--depth-scale`, the arguments of `open_recording`, to `parser`."""
    parser.add_argument("--topic", default="", help="the depth topic to read from a bag")
    add_depth_scale_option(parser)


def add_settings_options(parser: ArgumentParser, settings_class: type) -> None:
    """Add one option to `parser` for each field of `settings_class`."""
    for name, default, description in describe_settings(settings_class):
        option = f"--{name.replace('_', '-')}"
        if isinstance(default, bool):
            parser.add_argument(
                option, action=BooleanOptionalAction, default=default, help=description
            )
        else:
            help_text = f"{description} (default {default})" if default else description
            parser.add_argument(option, type=type(default), default=default, help=help_text)


def read_settings(arguments: Namespace, settings_class: type[Settings]) -> Settings:
    """Construct `settings_class` from the options that `add_settings_options` added."""
    names = [name for name, _, _ in describe_settings(settings_class)]
    return settings_class(**{name: getattr(arguments, name) for name in names})


def configure_train_parser(
    parser: ArgumentParser,
    options_class: type[Settings],
    create_pipeline: Callable[[Settings], Pipeline],
) -> None:
    """Make `parser` run a training pipeline.

    Args:
        parser: The parser of `vv train METHOD`.
        options_class: The settings class that defines its options.
        create_pipeline: Imports the pipeline and constructs it from those options.
    """

    def run_training(arguments: Namespace) -> None:
        weights_directory = create_pipeline(read_settings(arguments, options_class)).run()
        print(f"the weights are in {weights_directory}", file=sys.stderr)

    add_settings_options(parser, options_class)
    parser.set_defaults(handler=run_training)
