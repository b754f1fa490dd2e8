"""Flags for the settings of the entropy measures, made from their declarations."""

import inspect
from collections.abc import Callable
from typing import Annotated, Any, TypeVar

import typer

from texgauge.cli import flags
from texgauge.core.gray import CHANNELS
from texgauge.core.validation import MAX_M
from texgauge.entropy.registry import MEASURES, all_options, option_kinds
from texgauge.entropy.templates import as_sides

Command = TypeVar("Command", bound=Callable[..., None])

Channel = Annotated[
    str | None,
    typer.Option(
        metavar="NAME",
        help="A channel's name, its number from 0, each, or joint for all in one template. "
        f"Of a photograph: {', '.join(CHANNELS)}. By default every channel of a file, and a "
        "photograph's gray.",
    ),
]


def with_measure_flags(command: Command) -> Command:
    """Give a command that takes ``**options`` one flag for each setting; see `typed_options`."""
    signature = inspect.signature(command)
    parameters = [p for p in signature.parameters.values() if p.kind is not p.VAR_KEYWORD]
    for name, owners in all_options().items():
        texts: dict[str, list[str]] = {}
        for measure, setting in owners.items():
            default = "" if setting.default is None else f" Default: {_shown(setting.default)}."
            texts.setdefault(setting.metadata["help"] + default, []).append(measure)
        help = " ".join(
            text if len(users) == len(MEASURES) else f"{', '.join(users)}: {text}"
            for text, users in texts.items()
        )
        kind = str if setting.metadata["kind"] is tuple else setting.metadata["kind"]
        flag = f"--{name.replace('_', '-')}"
        names = (
            [f"{flag}/--no-{flag[2:]}"] if kind is bool else [flag, *[flag[1:]][: len(name) == 1]]
        )
        option = typer.Option(*names, help=help, rich_help_panel="Settings of the measures")
        annotation: Any = Annotated[kind | None, option]
        parameters.append(
            inspect.Parameter(
                name, inspect.Parameter.KEYWORD_ONLY, default=None, annotation=annotation
            )
        )
        command.__annotations__[name] = annotation
    command.__signature__ = signature.replace(parameters=parameters)  # type: ignore[attr-defined]
    return command


def typed_options(options: dict[str, Any]) -> dict[str, Any]:
    """The settings that the user named, with lists of numbers read."""
    settings = {name: value for name, value in options.items() if value is not None}
    if "m" in settings:
        settings["m"] = flags.sides(settings["m"], "-m")
        as_sides(settings["m"], "m", MAX_M)  # refused at once, not file by file
    for name, kind in option_kinds().items():
        if kind is tuple and name != "m" and name in settings:
            settings[name] = flags.value_range(settings[name], f"--{name.replace('_', '-')}")
    return settings


def _shown(default: object) -> str:
    return f"{default:g}" if isinstance(default, float) else str(default)
