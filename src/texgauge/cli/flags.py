"""The flags that several commands have, and how their text is read."""

import re
from collections.abc import Container
from contextlib import suppress
from pathlib import Path
from typing import Annotated, Any

import typer

_RUNNING, _REGIONS = "Running", "Regions"

Paths = Annotated[list[str], typer.Argument(metavar="PATH...", help="Files, folders or globs.")]
Table = Annotated[
    Path | None,
    typer.Option("--output", "-o", help="Write the table to a .csv, .jsonl or .parquet file."),
]
Overwrite = Annotated[bool, typer.Option("--overwrite", help="Replace outputs that exist.")]
Jobs = Annotated[
    int | None,
    typer.Option(
        min=1, help="Worker processes; by default one per core.", rich_help_panel=_RUNNING
    ),
]
Threads = Annotated[
    int | None, typer.Option(min=1, help="Threads for each image.", rich_help_panel=_RUNNING)
]
Resume = Annotated[
    bool, typer.Option("--resume", help="Complete an interrupted run.", rich_help_panel=_RUNNING)
]
DropMissing = Annotated[
    bool,
    typer.Option(
        "--drop-missing",
        help="With --resume: give up the results of files that are gone.",
        rich_help_panel=_RUNNING,
    ),
]
Encoding = Annotated[
    str | None,
    typer.Option(metavar="NAME", help="Of a text table that comes out garbled, such as cp1251."),
]
Outputs = Annotated[
    list[Path] | None,
    typer.Option(
        "--output",
        "-o",
        metavar="FILE",
        help="Write a page (.html), a figure (.png, .svg, .pdf) or the table (.csv, .jsonl, "
        ".parquet). May be repeated.",
    ),
]
OneChannel = Annotated[
    str | None,
    typer.Option(metavar="NAME", help="Use one channel, by its name or its number from 0."),
]
Spacing = Annotated[
    float | None,
    typer.Option(
        metavar="MM",
        help="First resample to pixels of this size: by area means, or by linear interpolation.",
    ),
]
RotationInvariant = Annotated[
    bool, typer.Option("--rotation-invariant", help="Ignore how a texture is turned.")
]
Weights = Annotated[
    str | None,
    typer.Option(metavar="NAME|DIR", help="The network's, by name at Hugging Face or in a folder."),
]
Scheduler = Annotated[
    str | None,
    typer.Option(metavar="ADDRESS", help="Run on this Dask scheduler.", rich_help_panel=_RUNNING),
]
Volume = Annotated[
    bool,
    typer.Option(
        "--volume", help="Take the slices of a file, or of a DICOM folder, as one volume."
    ),
]
RegionNames = Annotated[
    list[str] | None,
    typer.Option(
        "--region",
        metavar="NAME",
        help="Take only this structure, class or label of the mask. May be repeated.",
        rich_help_panel=_REGIONS,
    ),
]
KeepValues = Annotated[
    str | None,
    typer.Option(
        metavar="LOW,HIGH",
        help="Pixels outside this range, such as air or metal, leave the region.",
        rich_help_panel=_REGIONS,
    ),
]
InvertMask = Annotated[
    bool,
    typer.Option(
        "--invert-mask", help="Measure what is outside the mask.", rich_help_panel=_REGIONS
    ),
]
ResampleMask = Annotated[
    bool,
    typer.Option(
        "--resample-mask",
        help="Accept a mask on another grid, by nearest neighbor.",
        rich_help_panel=_REGIONS,
    ),
]
PathsOrManifest = Annotated[
    list[str] | None,
    typer.Argument(metavar="PATH...", help="Files, folders or globs.", show_default=False),
]
Mask = Annotated[
    Path | None, typer.Option(help="One mask for all images.", rich_help_panel=_REGIONS)
]
Masks = Annotated[
    Path | None,
    typer.Option(help="A folder of masks, named as the images.", rich_help_panel=_REGIONS),
]
Manifest = Annotated[
    Path | None,
    typer.Option(
        help="A table of files and any masks, in place of paths.", rich_help_panel=_REGIONS
    ),
]
Labels = Annotated[
    bool,
    typer.Option(
        "--labels", help="Each value or color of a mask is a region.", rich_help_panel=_REGIONS
    ),
]
Erode = Annotated[
    int, typer.Option(help="Drop this many pixels of each region's rim.", rich_help_panel=_REGIONS)
]


def _tolerance(text: str) -> Any:
    return typer.Option(help=text, rich_help_panel="Tolerances, in place of the learned limits")


MovedRate = Annotated[
    str | None, typer.Option(metavar="RATE", help="Move the threshold to this rate.")
]
MaxDeltaE = Annotated[float | None, _tolerance("For the mean color.")]
MaxContrast = Annotated[float | None, _tolerance("A factor on detail_ratio, such as 1.2.")]
MaxDeltaH = Annotated[float | None, _tolerance("For the Hurst value.")]
MaxDefects = Annotated[int | None, _tolerance("So many local defects pass.")]
MaxSize = Annotated[
    float | None, _tolerance("Defects up to this length pass: in mm if learned, else pixels.")
]


def new_app(**settings: Any) -> typer.Typer:
    """Return the ``app`` of one command's module."""
    return typer.Typer(add_completion=False, **settings)


def rate(text: str) -> float:
    """Read the value of ``--false-reject``: 0.05, 0,05 or 5%."""
    number, percent, rest = text.strip().replace(",", ".").partition("%")
    try:
        share = float(number + rest) / (100 if percent else 1)
    except ValueError:
        share = 0
    if not 0 < share < 1:
        raise ValueError(f"--false-reject {text} is not a share; write 5 % as 0.05 or 5%")
    return share


def numbers(text: str, flag: str, form: str, counts: Container[int], kind: type = int) -> Any:
    """Read a list such as ``2,3``, ``2x3`` or ``[2; 3]``. `form` shows what is wanted."""
    parts = re.findall(r"[^\s,;xX×()\[\]]+", text.replace("−", "-"))
    with suppress(ValueError):
        if len(parts) in counts:
            return [kind(part) for part in parts]
    whole = ", in whole numbers" if kind is int else ""
    raise ValueError(f"{flag} {text!r} is unusable; write {form}{whole}")


def value_range(text: str | None, flag: str) -> Any:
    """Read ``LOW,HIGH``, if it is given."""
    return None if text is None else tuple(numbers(text, flag, "LOW,HIGH", [2], float))


def sides(text: str, flag: str, most: int = 3) -> Any:
    """Read one side for all axes, or a tuple with one for each."""
    form = "a side, or [SLICES,]ROWS,COLS" if most == 3 else "a side, or ROWS,COLS"
    lengths = numbers(text, flag, form, range(1, most + 1))
    return lengths[0] if len(lengths) == 1 else tuple(lengths)
