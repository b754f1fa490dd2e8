"""``texgauge synth``: reference textures, with their parameters beside them."""

from pathlib import Path
from typing import Annotated, Any

import typer

from texgauge.cli import flags, printing, running

app = flags.new_app(no_args_is_help=True, help="Write textures whose parameters are known.")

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
    overwrite: flags.Overwrite = False,
) -> None:
    """MIX2D: a periodic pattern with a share of its pixels replaced by noise."""
    from texgauge.api.synth import synth_mix

    sides = flags.sides(shape, "--shape", 2)
    _say_written(
        output, synth_mix(output, p=p, shape=sides, rng=rng, bits=bits, overwrite=overwrite)
    )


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
    overwrite: flags.Overwrite = False,
) -> None:
    """A fractional Brownian surface: gray, or in color if any color option is given."""
    from texgauge.api.synth import synth_fbm

    record = synth_fbm(
        output,
        hurst=hurst,
        shape=flags.sides(shape, "--shape", 2),
        method=method,
        mean=_lab_triple(mean, "--mean"),
        deviations=_lab_triple(deviations, "--deviations"),
        covariance=_matrix(covariance, "--covariance"),
        spread=spread,
        rng=rng,
        bits=bits,
        overwrite=overwrite,
    )
    _say_written(output, record)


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
    overwrite: flags.Overwrite = False,
) -> None:
    """Every image of a calibration scale, as calibrate draws it."""
    from texgauge.api.synth import DEFINITION, TABLE, synth_scale

    with running.following_progress("Writing"):
        rows = synth_scale(output, name, format=format, rng=rng, bits=bits, overwrite=overwrite)
    printing.say(f"Wrote {len(rows):,} images to {output}, with {TABLE} and {DEFINITION}.")
    if bits := rows[0]["bits"]:
        shares = [row["clipped"] for row in rows]
        printing.say(
            f"The {bits}-bit export clipped {_percent(sum(shares) / len(shares))} of the pixels, "
            f"and {_percent(max(shares))} in the worst image."
        )


def _say_written(output: Path, record: dict[str, Any]) -> None:
    from texgauge.api.synth import record_path

    printing.say(f"Wrote {output} and {record_path(output).name}.")
    if bits := record.get("bits"):
        printing.say(f"The {bits}-bit export clipped {_percent(record['clipped'])} of the pixels.")


def _percent(share: float) -> str:
    return f"{100 * share:.3g} %"


def _lab_triple(text: str | None, flag: str) -> list[float] | None:
    return None if text is None else flags.numbers(text, flag, "3 numbers, as L,A,B", [3], float)


def _matrix(text: str | None, flag: str) -> list[list[float]] | None:
    if text is None:
        return None
    entries = flags.numbers(text, flag, "9 numbers", [9], float)
    return [entries[:3], entries[3:6], entries[6:]]
