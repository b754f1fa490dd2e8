"""``texgauge compare``."""

from __future__ import annotations

from texgauge import glossary
from texgauge.api import outputs
from texgauge.core.types import Paths, Source, is_path
from texgauge.descriptors.multiscale import Multiscale
from texgauge.io.loader import LoadOptions
from texgauge.search.comparison import Comparison, Texture


@glossary.documented(glossary.IN_COLOR)
def compare(
    a: Source,
    b: Source,
    *,
    rotation_invariant: bool = False,
    channel: str | int | None = None,
    spacing: float | None = None,
    mask_a: Source | None = None,
    mask_b: Source | None = None,
    page_a: int | None = None,
    page_b: int | None = None,
    output: Paths | None = None,
    overwrite: bool = False,
) -> Comparison:
    """How two textures differ, by `Multiscale`: what ``texgauge compare`` does.

    They may differ in size, but should show their surfaces at the same magnification.

    Parameters
    ----------
    a, b : path or array_like
        A file, or a gray or sRGB array.
    channel : str or int
        Use one channel, as for `read_image`, as a gray image.
    spacing : float
        First resample files to pixels of this many millimeters, so that two magnifications meet.
    mask_a, mask_b : path or array_like
        Use only what is inside.
    page_a, page_b : int
        Which plane of a file that has several, from 0.
    output : path or list of paths
        A page (``.html``), a figure (``.png``, ``.svg``, ``.pdf``) or a table (``.csv``,
        ``.jsonl``) to write.

    Returns
    -------
    Comparison
        From `a` to `b`.

    Raises
    ------
    ValueError
        If an image cannot be read or is too small, or its mask does not fit.
    OSError
        If a file is missing, or an output exists.

    Examples
    --------
    >>> import numpy as np
    >>> import texgauge as tg
    >>> a, b = (tg.color_fbm(64, 0.5, (L, 5, 10), np.diag([36, 9, 9]), rng=0) for L in (50, 53))
    >>> round(tg.compare(a, b).delta_e, 6)
    3.0
    """
    files = outputs.listed(output)
    outputs.check(files, filter(is_path, (a, b, mask_a, mask_b)), overwrite)
    loading = LoadOptions.for_color(channel, spacing)
    first = Texture.load(a, "A", loading, page_a, mask_a)
    second = Texture.load(b, "B", loading, page_b, mask_b)
    comparison = Comparison.of(first, second, Multiscale(rotation_invariant))
    if files:
        from texgauge.report import compare as report

        outputs.write(
            files,
            [comparison.row()],
            lambda: report.page(comparison),
            lambda: report.figure(comparison),
            overwrite,
        )
    return comparison
