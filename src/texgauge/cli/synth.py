"""``texgauge synth``: reference textures, with their parameters beside them."""

import dataclasses
import json
import re
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from texgauge import __version__
from texgauge.cli import shared

if TYPE_CHECKING:
    from texgauge.core.types import Array

app = shared.new_app(no_args_is_help=True, help="Write textures whose parameters are known.")

Output = Annotated[
    Path, typer.Option("--output", "-o", help="A .tif or .npy for floats, or a .png for integers.")
]
Size = Annotated[str, typer.Option("--shape", "--size", help="A side, or ROWS,COLS.")]
Seed = Annotated[int, typer.Option("--rng", "--seed", min=0, help="The seed.")]
Bits = Annotated[
    int | None, typer.Option(help="Write integers of 8 or 16 bits; a PNG has 16 by default.")
]
_COLOR = "Color"


@app.command()
def mix(
    output: Output,
    p: Annotated[float, typer.Option("--p", "-p", help="The share of noise, from 0 to 1.")] = 0.5,
    shape: Size = "256",
    rng: Seed = 0,
    bits: Bits = None,
    overwrite: shared.Overwrite = False,
) -> None:
    """MIX2D: a periodic pattern with a share of its pixels replaced by noise."""
    from texgauge.synthesis.mix import mix2d

    bits = _check(output, bits, overwrite)
    arguments: dict[str, Any] = {"shape": _shape(shape), "p": p, "rng": rng}
    _write_one(output, mix2d(**arguments), "mix2d", arguments, bits, (-2, 2), overwrite)


@app.command()
def fbm(
    output: Output,
    hurst: Annotated[float, typer.Option(help="Between 0 (rough) and 1 (smooth).")] = 0.5,
    shape: Size = "256",
    method: Annotated[
        str, typer.Option(help="exact, spectral, spectral-folded or midpoint.")
    ] = "exact",
    mean: Annotated[
        str | None,
        typer.Option(metavar="L,A,B", help="In CIELAB; 50,0,0 by default.", rich_help_panel=_COLOR),
    ] = None,
    deviations: Annotated[
        str | None,
        typer.Option(metavar="L,A,B", help="6,3,3 by default.", rich_help_panel=_COLOR),
    ] = None,
    covariance: Annotated[
        str | None,
        typer.Option(help="Nine numbers, in place of --deviations.", rich_help_panel=_COLOR),
    ] = None,
    spread: Annotated[
        str | None,
        typer.Option(
            help="The covariance holds on average (ensemble, the default) or in each (image).",
            rich_help_panel=_COLOR,
        ),
    ] = None,
    rng: Seed = 0,
    bits: Bits = None,
    overwrite: shared.Overwrite = False,
) -> None:
    """A fractional Brownian surface: gray, or in color if any color option is given."""
    from texgauge.synthesis import color, fractal

    bits = _check(output, bits, overwrite)
    arguments: dict[str, Any] = {
        "shape": _shape(shape),
        "hurst": hurst,
        "method": method,
        "rng": rng,
    }
    if all(option is None for option in (mean, deviations, covariance, spread)):
        surface = fractal.fbm(**arguments)
        span = (float(surface.min()), float(surface.max()))
        _write_one(output, surface, "fbm", arguments, bits, span, overwrite)
        return
    if covariance is None:
        sizes = _numbers("6,3,3" if deviations is None else deviations, "deviations", 3)
        matrix = color.covariance_from(sizes).tolist()
    elif deviations is None:
        entries = _numbers(covariance, "covariance", 9)
        matrix = [entries[:3], entries[3:6], entries[6:]]
    else:
        raise ValueError("--covariance and --deviations say the same thing; give one")
    arguments |= {
        "mean": _numbers("50,0,0" if mean is None else mean, "mean", 3),
        "covariance": matrix,
        "spread": "ensemble" if spread is None else spread,
    }
    _write_one(
        output, color.color_fbm(**arguments), "color_fbm", arguments, bits, (0, 1), overwrite
    )


@app.command()
def scale(
    output: Annotated[
        Path, typer.Option("--output", "-o", help="A folder; each class gets a subfolder.")
    ],
    name: Annotated[
        str, typer.Argument(metavar="[SCALE]", help="paper, clean, fine, or a TOML or JSON file.")
    ] = "paper",
    format: Annotated[
        str | None, typer.Option(help="tif, npy or png; by default png for integers, else tif.")
    ] = None,
    rng: Seed = 0,
    bits: Annotated[
        int | None, typer.Option(help="Write integers of 8 or 16 bits; by default the scale's own.")
    ] = None,
    overwrite: shared.Overwrite = False,
) -> None:
    """Every image of a calibration scale, as calibrate draws it."""
    from texgauge.calibration.scales import as_scale
    from texgauge.io.export import check_format, export
    from texgauge.io.output import check_free, write_text
    from texgauge.io.tables.rows import write_table

    grid = as_scale(name)
    bits = grid.bits if bits is None else bits
    suffix = format.lstrip(".") if format else "png" if bits else "tif"
    files = [f"{label}/{n + 1}.{suffix}" for label in grid.classes for n in range(grid.per_class)]
    bits = check_format(files[0], bits)
    definition, table = output / "scale.json", output / "parameters.csv"
    check_free(definition, table, *(output / file for file in files), overwrite=overwrite)
    rows: list[dict[str, Any]] = []
    with shared.progress_bar(grid.name) as update:
        for file, reference in zip(files, grid.references(rng), strict=True):
            clipped = export(output / file, reference.unclipped(), bits, overwrite=overwrite)
            covariance = reference.covariance
            rows.append(
                {"file": file, "class": file.partition("/")[0], "hurst": reference.hurst}
                | {f"mean_{c}": value for c, value in zip("Lab", reference.mean, strict=True)}
                | {
                    f"cov_{'Lab'[i]}{'Lab'[j]}": covariance[i][j]
                    for i in range(3)
                    for j in range(i, 3)
                }
                | {"method": grid.method, "spread": grid.spread, "bits": bits, "clipped": clipped}
                | {"rng": " ".join(map(str, reference.rng)), "version": __version__}
            )
            update(len(rows), len(files))
    write_table(table, rows, overwrite=overwrite)
    write_text(definition, _json(dataclasses.asdict(grid)), overwrite=overwrite)
    shared.say(f"Wrote {len(rows):,} images to {output}, with {table.name} and {definition.name}.")
    if bits:
        shares = [row["clipped"] for row in rows]
        shared.say(
            f"The {bits}-bit export clipped {_percent(sum(shares) / len(shares))} of the pixels, "
            f"and {_percent(max(shares))} in the worst image."
        )


def _check(output: Path, bits: int | None, overwrite: bool) -> int | None:
    from texgauge.io.export import check_format
    from texgauge.io.output import check_free

    bits = check_format(output, bits)
    check_free(output, _beside(output), overwrite=overwrite)
    return bits


def _write_one(
    output: Path,
    image: "Array",
    function: str,
    arguments: dict[str, Any],
    bits: int | None,
    span: tuple[float, float],
    overwrite: bool,
) -> None:
    """`span` holds the values that become black and white in an integer file."""
    from texgauge.io.export import export
    from texgauge.io.output import write_text

    if bits:
        image = (image - span[0]) / (span[1] - span[0] or 1)
    clipped = export(output, image, bits, overwrite=overwrite)
    record = {"function": function, **arguments, "version": __version__}
    if bits:
        record |= {"bits": bits, "black": span[0], "white": span[1], "clipped": clipped}
    write_text(_beside(output), _json(record), overwrite=overwrite)
    shared.say(f"Wrote {output} and {_beside(output).name}.")
    if bits:
        shared.say(f"The {bits}-bit export clipped {_percent(clipped)} of the pixels.")


def _beside(output: Path) -> Path:
    return output.with_name(f"{output.name}.json")


def _json(record: dict[str, Any]) -> str:
    """One key to a line."""
    lines = ",\n".join(f"  {json.dumps(key)}: {json.dumps(value)}" for key, value in record.items())
    return f"{{\n{lines}\n}}\n"


def _percent(share: float) -> str:
    return f"{100 * share:.3g} %"


def _numbers(text: str, option: str, count: int) -> list[float]:
    parts = re.findall(r"[^\s,;()\[\]]+", text.replace("−", "-"))
    try:
        if len(parts) == count:
            return [float(part) for part in parts]
    except ValueError:
        pass
    raise ValueError(f"--{option} {text!r} is unusable; give {count} numbers, with commas between")


def _shape(text: str) -> list[int]:
    sides = re.fullmatch(r"\s*(\d+)\s*(?:[,xX× ]\s*(\d+)\s*)?", text)
    if sides is None:
        raise ValueError(f"--shape {text!r} is unusable; give a side, or ROWS,COLS")
    return [int(sides[1]), int(sides[2] or sides[1])]
