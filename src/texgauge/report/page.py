"""Self-contained pages: escaped templates, with figures and thumbnails embedded."""

import base64
import io
import math
from functools import cache
from pathlib import Path
from typing import Any

import jinja2
import matplotlib.image
import numpy as np
from matplotlib.figure import Figure

from texgauge import __version__
from texgauge.core.text import printable
from texgauge.core.types import Array

#: Colors that stay apart under the common color-vision deficiencies (Okabe and Ito).
PALETTE = ("#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9", "#555555")


def render(template: str, **values: Any) -> str:
    """Fill a template from ``report/templates``; every value is escaped."""
    return _templates().get_template(template).render(version=__version__, **values)


def new_figure(width: float = 7, height: float = 3.5, dpi: int = 110) -> Figure:
    """Return a figure, in inches, that is independent of pyplot and of any screen."""
    return Figure(figsize=(width, height), dpi=dpi, layout="constrained")


def literal(text: object) -> str:
    """Escape users' text for a figure label, where two dollar signs would start a formula."""
    return "\n".join(map(printable, str(text).split("\n"))).replace("$", r"\$")


def figure_uri(figure: Figure) -> str:
    """Return a figure as a ``data:`` address."""
    buffer = io.BytesIO()
    figure.savefig(buffer, format="png", metadata={"Software": None})
    return _data_uri(buffer, "png")


def png_uri(path: Path) -> str:
    """Return a PNG file as a ``data:`` address."""
    return _data_uri(io.BytesIO(path.read_bytes()), "png")


def image_uri(image: Array, side: int = 160, kind: str = "png") -> str:
    """Return a thumbnail as a ``data:`` address. Gray is stretched to its range; color is not."""
    # Skip pixels down to a few times the size, then average, so that fine texture does not alias.
    skip = max(max(image.shape[:2]) // (4 * side), 1)
    small = np.ma.masked_invalid(image[::skip, ::skip].astype(np.float64))
    block = min(math.ceil(max(small.shape[:2]) / side), *small.shape[:2])
    rows, cols = (length // block for length in small.shape[:2])
    blocks = small[: rows * block, : cols * block].reshape(
        rows, block, cols, block, *small.shape[2:]
    )
    small = blocks.mean(axis=(1, 3))
    if image.ndim == 3:
        full = np.iinfo(image.dtype).max if image.dtype.kind in "ui" else 1
        small = np.clip(small.filled(0) / full, 0, 1)
    buffer = io.BytesIO()
    matplotlib.image.imsave(buffer, small, cmap="gray", format=kind)
    return _data_uri(buffer, kind)


def _data_uri(buffer: io.BytesIO, kind: str) -> str:
    return f"data:image/{kind};base64,{base64.b64encode(buffer.getvalue()).decode()}"


@cache
def _templates() -> jinja2.Environment:
    return jinja2.Environment(
        loader=jinja2.PackageLoader("texgauge.report"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
