"""``texgauge synth``: textures as files, with their parameters beside them."""

import dataclasses
import json
from pathlib import Path
from typing import Any

from texgauge import __version__
from texgauge.calibration.samples import Fractal
from texgauge.calibration.scales import as_scale
from texgauge.core import progress
from texgauge.core.types import Row
from texgauge.io.export import check_format, export
from texgauge.io.output import check_free, write_text
from texgauge.io.tables import write_table
from texgauge.synthesis.color import color_fbm
from texgauge.synthesis.fractal import fbm
from texgauge.synthesis.noise import mix2d

TABLE, DEFINITION = "parameters.csv", "scale.json"
#: Each function, and the values that become black and white in an integer file; None for its own.
_GENERATORS: dict[str, tuple[Any, tuple[float, float] | None]] = {
    "mix2d": (mix2d, (-2, 2)),
    "fbm": (fbm, None),
    "color_fbm": (color_fbm, (0, 1)),
}


def record_path(output: Path) -> Path:
    """Where the parameters of one texture go."""
    return output.with_name(f"{output.name}.json")


def write_texture(
    output: Path, function: str, arguments: dict[str, Any], bits: int | None, overwrite: bool
) -> Row:
    """Write what the named function makes of the `arguments`; returns the record beside it."""
    bits = check_format(output, bits)
    check_free(output, record_path(output), overwrite=overwrite)
    generate, span = _GENERATORS[function]
    image = generate(**arguments)
    black, white = span or (float(image.min()), float(image.max()))
    scaled = (image - black) / (white - black or 1) if bits else image
    clipped = export(output, scaled, bits, overwrite=overwrite)
    record = {"function": function, **arguments, "version": __version__}
    if bits:
        record |= {"bits": bits, "black": black, "white": white, "clipped": clipped}
    write_text(record_path(output), _json(record), overwrite=overwrite)
    return record


def write_scale(
    output: Path, name: str, format: str | None, rng: int, bits: int | None, overwrite: bool
) -> list[Row]:
    """Write every image of a scale into the folder `output`; returns the rows of `TABLE`."""
    scale = as_scale(name)
    bits = scale.bits if bits is None else bits
    suffix = format.lstrip(".") if format else "png" if bits else "tif"
    files = [f"{own}/{n + 1}.{suffix}" for own in scale.classes for n in range(scale.per_class)]
    bits = check_format(files[0], bits)
    check_free(*(output / file for file in (DEFINITION, TABLE, *files)), overwrite=overwrite)
    rows: list[Row] = []
    for file, fractal in zip(files, scale.references(rng), strict=True):
        clipped = export(output / file, fractal.unclipped(), bits, overwrite=overwrite)
        rows.append(
            {"file": file, "class": file.partition("/")[0], **_parameters(fractal)}
            | {"bits": bits, "clipped": clipped}
            | {"rng": " ".join(map(str, fractal.rng)), "version": __version__}
        )
        progress.report(len(rows) / len(files))
    write_table(output / TABLE, rows, overwrite=overwrite)
    write_text(output / DEFINITION, _json(dataclasses.asdict(scale)), overwrite=overwrite)
    return rows


def _parameters(fractal: Fractal) -> Row:
    upper = ((i, j) for i in range(3) for j in range(i, 3))
    return {
        "hurst": fractal.hurst,
        **{f"mean_{axis}": value for axis, value in zip("Lab", fractal.mean, strict=True)},
        **{f"cov_{'Lab'[i]}{'Lab'[j]}": fractal.covariance[i][j] for i, j in upper},
        "method": fractal.method,
        "spread": fractal.spread,
    }


def _json(record: Row) -> str:
    """One key to a line."""
    lines = ",\n".join(f"  {json.dumps(key)}: {json.dumps(value)}" for key, value in record.items())
    return f"{{\n{lines}\n}}\n"
