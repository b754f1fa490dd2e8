"""``texgauge synth``: textures as files, with their parameters beside them."""

import dataclasses
import json
from collections.abc import Callable
from pathlib import Path

import numpy as np
from numpy.typing import ArrayLike

from texgauge import __version__, glossary
from texgauge.calibration.samples import Fractal, as_seed
from texgauge.calibration.scales import Scale, as_scale
from texgauge.core import progress
from texgauge.core.types import Array, PathName, Row, Seed, Shape
from texgauge.core.validation import as_shape
from texgauge.io.export import check_format, export
from texgauge.io.output import check_free, write_text
from texgauge.io.tables import write_table
from texgauge.synthesis.color import as_covariance, as_mean, color_fbm, covariance_from
from texgauge.synthesis.fractal import fbm
from texgauge.synthesis.noise import mix2d

#: The files that `synth_scale` writes beside the images.
TABLE, DEFINITION = "parameters.csv", "scale.json"

_ONE_TEXTURE = """
output : path
    A ``.tif`` or ``.npy`` for floats, or a ``.png`` for integers. The parameters go beside it, with
    ``.json`` added to the name.
bits : int
    Write integers of 8 or 16 bits. A PNG has 16 by default.
"""


@glossary.documented(glossary.FRACTAL, _ONE_TEXTURE)
def synth_mix(
    output: PathName,
    *,
    p: float = 0.5,
    shape: Shape = 256,
    rng: Seed = 0,
    bits: int | None = None,
    overwrite: bool = False,
) -> Row:
    """Write a `mix2d` texture and its parameters: what ``texgauge synth mix`` does.

    Parameters
    ----------
    p : float
        The chance that a pixel is noise, 0 to 1.

    Returns
    -------
    dict
        The parameters as written. For integers they include the values that became ``black`` and
        ``white``, and the share of pixels that were ``clipped``.

    Raises
    ------
    ValueError
        If a setting is out of range, or the format would lose values.
    FileExistsError
        If an output exists.

    Examples
    --------
    >>> import texgauge as tg
    >>> tg.synth_mix("mix.png", p=0.3, shape=32)["clipped"]
    0.0
    """
    arguments = {"shape": list(as_shape(shape, "shape")), "p": p, "rng": as_seed(rng)}
    return _write_texture(output, mix2d, arguments, (-2, 2), bits, overwrite)


@glossary.documented(glossary.FRACTAL, _ONE_TEXTURE)
def synth_fbm(
    output: PathName,
    *,
    hurst: float = 0.5,
    shape: Shape = 256,
    method: str = "exact",
    mean: ArrayLike | None = None,
    deviations: ArrayLike | None = None,
    covariance: ArrayLike | None = None,
    spread: str | None = None,
    rng: Seed = 0,
    bits: int | None = None,
    overwrite: bool = False,
) -> Row:
    """Write a fractal and its parameters: what ``texgauge synth fbm`` does.

    It is a gray `fbm`, or a `color_fbm` if any of `mean`, `deviations`, `covariance` and `spread`
    is given.

    Parameters
    ----------
    mean : array_like
        The mean color as L, a and b; by default (50, 0, 0).
    deviations : array_like
        Of L, a and b, in place of a `covariance`; by default (6, 3, 3).

    Returns
    -------
    dict
        The parameters as written, as for `synth_mix`.

    Raises
    ------
    ValueError
        If a setting is out of range, or the format would lose values.
    FileExistsError
        If an output exists.

    Examples
    --------
    >>> import texgauge as tg
    >>> tg.synth_fbm("beige.tif", hurst=0.3, shape=32, mean=(60, 5, 20))["function"]
    'color_fbm'
    """
    arguments: Row = {
        "shape": list(as_shape(shape, "shape")),
        "hurst": hurst,
        "method": method,
        "rng": as_seed(rng),
    }
    if all(option is None for option in (mean, deviations, covariance, spread)):
        return _write_texture(output, fbm, arguments, None, bits, overwrite)
    if covariance is None:
        covariance = covariance_from((6, 3, 3) if deviations is None else deviations)
    elif deviations is not None:
        raise ValueError("--covariance and --deviations say the same thing; give one")
    arguments["mean"] = as_mean((50, 0, 0) if mean is None else mean).tolist()
    arguments["covariance"] = as_covariance(covariance).tolist()
    arguments["spread"] = "ensemble" if spread is None else spread
    return _write_texture(output, color_fbm, arguments, (0, 1), bits, overwrite)


@glossary.documented(glossary.CALIBRATING)
def synth_scale(
    output: PathName,
    scale: Scale | PathName = "paper",
    *,
    format: str | None = None,
    rng: Seed = 0,
    bits: int | None = None,
    overwrite: bool = False,
) -> list[Row]:
    """Write every image of a scale as `calibrate` draws it: what ``texgauge synth scale`` does.

    Parameters
    ----------
    output : path
        A folder. It gets a subfolder for each class, ``parameters.csv`` and ``scale.json``.
    format : str
        ``"tif"``, ``"npy"`` or ``"png"``; by default PNG for integers, and else TIFF.
    bits : int
        Write integers of 8 or 16 bits; by default the scale's own.

    Returns
    -------
    list of dict
        The rows of ``parameters.csv``, one for each image.

    Raises
    ------
    ValueError
        If the scale is unknown or invalid, or the format would lose values.
    FileExistsError
        If an output exists.

    Examples
    --------
    >>> import numpy as np
    >>> import texgauge as tg
    >>> scale = tg.Scale((50, 5, 10), np.diag([16, 4, 4]), [0.3, 0.7], size=16, per_class=2)
    >>> tg.synth_scale("references", scale)[0]["file"]
    'mean1-cov1-H0.3/1.tif'
    """
    output, scale = Path(output), as_scale(scale)
    bits = scale.bits if bits is None else bits
    suffix = (format or ("png" if bits else "tif")).lstrip(".")
    files = [f"{name}/{n + 1}.{suffix}" for name in scale.classes for n in range(scale.per_class)]
    bits = check_format(files[0], bits)
    check_free(*(output / file for file in (DEFINITION, TABLE, *files)), overwrite=overwrite)
    rows: list[Row] = []
    for file, fractal in zip(files, scale.references(rng), strict=True):
        clipped = export(output / file, fractal.unclipped(), bits, overwrite=overwrite)
        rows.append(
            {
                "file": file,
                "class": file.partition("/")[0],
                **_parameters(fractal),
                "bits": bits,
                "clipped": clipped,
                "rng": " ".join(map(str, fractal.rng)),
                "version": __version__,
            }
        )
        progress.report(len(rows) / len(files))
    write_table(output / TABLE, rows, overwrite=overwrite)
    write_text(output / DEFINITION, _json(dataclasses.asdict(scale)), overwrite=overwrite)
    return rows


def record_path(output: PathName) -> Path:
    """Return the file that holds the parameters of one texture."""
    return Path(output).with_name(f"{Path(output).name}.json")


def _write_texture(
    output: PathName,
    generate: Callable[..., Array],
    arguments: Row,
    value_range: tuple[float, float] | None,
    bits: int | None,
    overwrite: bool,
) -> Row:
    """Write ``generate(**arguments)`` and a record of that call, and return the record.

    In an integer file, `value_range` spans black to white. Without one, the image's range does.
    """
    bits = check_format(output, bits)
    check_free(output, record_path(output), overwrite=overwrite)
    image = generate(**arguments)
    black, white = value_range or (float(image.min()), float(image.max()))
    scaled = (image - black) / (white - black or 1) if bits else image
    clipped = export(output, scaled, bits, overwrite=overwrite)
    record = {"function": generate.__name__, **arguments, "version": __version__}
    if bits:
        record |= {"bits": bits, "black": black, "white": white, "clipped": clipped}
    write_text(record_path(output), _json(record), overwrite=overwrite)
    return record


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
    """Return JSON with one key to a line. NumPy's numbers are written as plain ones."""
    encode = json.JSONEncoder(default=np.generic.item).encode
    lines = ",\n".join(f"  {encode(key)}: {encode(value)}" for key, value in record.items())
    return f"{{\n{lines}\n}}\n"
