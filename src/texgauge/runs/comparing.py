"""``texgauge compare``."""

from texgauge.descriptors.multiscale import Multiscale
from texgauge.io.source import Paths, Source, is_path
from texgauge.runs import outputs
from texgauge.search.comparison import Comparison
from texgauge.search.textures import load


def compare(
    a: Source,
    b: Source,
    *,
    rotation_invariant: bool = False,
    mask_a: Source | None = None,
    mask_b: Source | None = None,
    page_a: int | None = None,
    page_b: int | None = None,
    output: Paths | None = None,
    overwrite: bool = False,
) -> Comparison:
    """Compare two images, each a file or a gray or sRGB array, by `Multiscale`.

    They may differ in size, but should show their surfaces at the same magnification. A mask is a
    file or an array, and a stack needs its page, from 0. `output` names a page, a figure or a
    table to write, or several.

    >>> from texgauge import color_fbm
    >>> spread = [[36, 0, 0], [0, 9, 0], [0, 0, 9]]
    >>> a, b = (color_fbm(64, 0.5, (L, 5, 10), spread, rng=0) for L in (50, 53))
    >>> round(compare(a, b).delta_e, 6)
    3.0
    """
    files = outputs.listed(output)
    outputs.check(files, filter(is_path, (a, b, mask_a, mask_b)), overwrite)
    textures = load(a, "A", page=page_a, mask=mask_a), load(b, "B", page=page_b, mask=mask_b)
    found = Comparison.of(*textures, Multiscale(rotation_invariant))
    if files:
        from texgauge.report import compare as report

        outputs.write(
            files,
            [found.row()],
            lambda: report.page(found),
            lambda: report.figure(found),
            overwrite,
        )
    return found
