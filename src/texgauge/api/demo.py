"""The tour of ``texgauge demo``: the main jobs in a few seconds, on images that need no download.

It has five sections: entropies of photographs, a volume, a calibration, an inspection and its
defects. All random numbers are seeded, so every run shows the same.

``texgauge demo``: the main jobs on built-in images, as one page.
"""

import dataclasses
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from scipy import ndimage

from texgauge import glossary
from texgauge.api.learn import learn
from texgauge.calibration.protocol import calibrate_all
from texgauge.calibration.scales import SCALES
from texgauge.core.color import quantize
from texgauge.core.types import Array, PathName, Row
from texgauge.descriptors.registry import USUAL
from texgauge.entropy.maps import MappedChannel, all_maps
from texgauge.entropy.registry import configured, measure
from texgauge.io.output import check_page, write_text
from texgauge.papers.experiment import sample_photograph
from texgauge.report.calibration import plot_by_hurst, plot_scores, summary
from texgauge.report.maps import map_figure
from texgauge.report.page import figure_uri, image_uri, render
from texgauge.report.verdict_pictures import heat_uri, outlines_uri
from texgauge.synthesis.color import color_fbm

_VOLUME_SIDE = 48
#: A tile, and the photograph that it lies in, have these sides in pixels.
_TILE_SIDE, _FRAME_SIDE = 96, 144
_GOOD_TILES = 39


class Section(NamedTuple):
    title: str
    text: str
    command: str
    rows: list[Row]
    #: Both of these hold ``data:`` addresses by their captions.
    figures: dict[str, str]
    thumbnails: dict[str, str]


def tour() -> Iterator[Section]:
    """Yield each section as soon as it is made."""
    yield _irregularity()
    yield _volume()
    yield _calibration()
    yield from _inspection()


def quick_calibration(
    descriptors: Iterable[Any] = USUAL, *, size: int = 64
) -> tuple[list[Row], dict[str, str]]:
    """Calibrate on a small copy of the ``paper`` scale, in a few seconds.

    Returns a row per descriptor with MP@5 in per cent, and figures by their captions.
    """
    run = calibrate_all(descriptors, dataclasses.replace(SCALES["paper"], size=size))
    return summary(run), {
        "MP@5 when only the mean color, the covariance or the Hurst value varies, and when all "
        "do. The dotted line is chance.": plot_scores(run),
        "MP@5 against the Hurst value of the query; low is rough.": plot_by_hurst(run),
    }


class InspectionDemo(NamedTuple):
    #: A row for each tile, with ``surface``, ``passed``, ``reason``, ``score`` and ``message``.
    rows: list[Row]
    #: For each row, its heat map over the photograph, as a ``data:`` address.
    figures: list[str]
    #: A row for each defect of a tile that has several, and that tile with their outlines.
    defects: list[Row]
    outlines: str


def inspection_demo() -> InspectionDemo:
    """Learn from generated tiles that lie anywhere on a plain table, then check faulty ones."""
    rng = np.random.default_rng(0)

    def tile(redder: float = 0, contrast: float = 1, hurst: float = 0.5) -> Array:
        mean = rng.normal((55, 14 + redder, 20), 0.2)
        covariance = np.diag(np.square(contrast * np.array([5, 2, 2])))
        return color_fbm(_TILE_SIDE, hurst, mean, covariance, rng=rng)

    def photograph(surface: Array) -> Array:
        frame = rng.normal(0.88, 0.004, (_FRAME_SIDE, _FRAME_SIDE, 3))
        top, left = rng.integers(8, _FRAME_SIDE - _TILE_SIDE - 8, 2)
        frame[top : top + _TILE_SIDE, left : left + _TILE_SIDE] = surface
        return quantize(frame)

    reference = learn([photograph(tile()) for _ in range(_GOOD_TILES)], pixel_size=0.25)
    scratched, pitted = tile(), tile()
    scratched[np.arange(25, 60), np.arange(30, 65)] += 0.08
    pitted[60:64, 34:38] -= 0.1
    images = {
        "good": photograph(tile()),
        "redder by ΔE 2": photograph(tile(redder=2)),
        "contrast × 1.2": photograph(tile(contrast=1.2)),
        "H − 0.15": photograph(tile(hurst=0.35)),
        "scratched": photograph(scratched),
        "pitted": photograph(pitted),
        "out of focus": ndimage.gaussian_filter(photograph(tile()), (0.8, 0.8, 0)),
    }
    verdicts = {name: reference.check(image) for name, image in images.items()}
    cells = ("passed", "reason", "score", "message")
    damaged = tile()
    damaged[np.arange(30, 80) // 2, np.arange(20, 70)] += 0.12
    damaged[70:74, 20:24] -= 0.2
    damaged[np.hypot(*(np.indices((_TILE_SIDE, _TILE_SIDE)) - 70)) < 5] -= (0.02, 0.15, 0.1)
    damaged = photograph(damaged)
    several = reference.check(damaged)
    return InspectionDemo(
        [{"surface": n, **{cell: getattr(v, cell) for cell in cells}} for n, v in verdicts.items()],
        [heat_uri(images[name], verdict) for name, verdict in verdicts.items()],
        [
            {"defect": number, "kind": defect.kind, "x": defect.box.x, "y": defect.box.y}
            | {name: getattr(defect, name) for name in ("length_mm", "area_mm2", "delta_e")}
            for number, defect in enumerate(several.defects, 1)
        ],
        outlines_uri(damaged, several),
    )


def _irregularity() -> Section:
    patches = {name: sample_photograph(name)[:100, :100] for name in ("brick", "grass", "gravel")}
    patches["grass, a quarter as bright"] = patches["grass"] // 4
    patches["grass, all 512 × 512"] = sample_photograph("grass")
    rows = []
    for name, image in patches.items():
        result = measure(image)
        rows.append(
            {"image": name, "distribution": result.value, "dequantized": result.dequantized}
            | {other: measure(image, other).value for other in ("sample", "permutation")}
        )
    photograph, window, step = sample_photograph("camera")[::2, ::2], (16, 16), (2, 2)
    maps = all_maps(photograph, configured("distribution"), window, step)
    figure = map_figure(
        "camera",
        [MappedChannel("gray", photograph, None, (None,) * 3, None, False, maps)],
        window,
        step,
        "distribution",
    )
    return Section(
        "Measure irregularity",
        "Entropies of 100 × 100 patches of scikit-image's photographs. The published distribution "
        "entropy falls when the same grass is darker; the dequantized one stays.",
        "texgauge entropy FOLDER -o table.csv",
        rows,
        {"A map from texgauge map: smooth areas read low.": figure_uri(figure)},
        {name: image_uri(image) for name, image in patches.items()},
    )


def _volume() -> Section:
    """Show two volumes whose slices have one texture, and which only cubes tell apart."""
    rng = np.random.default_rng(0)
    grains = ndimage.gaussian_filter(rng.normal(size=(_VOLUME_SIDE,) * 3), 1.5, mode="wrap")
    radius = np.linalg.norm(np.indices(grains.shape) - (_VOLUME_SIDE - 1) / 2, axis=0)
    ball, middle = radius < _VOLUME_SIDE / 2, _VOLUME_SIDE // 2
    rows: list[Row] = []
    cuts = {}
    for name, volume in {"grains": grains, "slices shuffled": rng.permutation(grains)}.items():
        flat, cubes = (measure(volume, "dispersion", m=(n, 2, 2), mask=ball) for n in (1, 2))
        rows.append({"volume": name, "flat templates": flat.value, "cubes": cubes.value})
        shown = np.where(ball, volume, np.nan)
        for view, plane in {
            "a slice": shown[middle],
            "across the slices": shown[:, middle],
        }.items():
            cuts[f"{name}: {view}"] = image_uri(plane.repeat(3, axis=0).repeat(3, axis=1))
    return Section(
        "Measure a volume",
        "Dispersion entropy of a ball in a generated volume, and of the same with its slices "
        "shuffled. Flat templates pool the slices, and find them alike; cubes see the disorder.",
        "texgauge entropy SCANS --masks SCANS --volume --measure dispersion -m 2,2,2",
        rows,
        {},
        cuts,
    )


def _calibration() -> Section:
    rows, figures = quick_calibration()
    return Section(
        "Calibrate descriptors",
        "How often each descriptor finds the fractal references that share a query's mean color, "
        "covariance or roughness (MP@5, in per cent), on a small scale.",
        "texgauge calibrate -o calibration",
        rows,
        figures,
        {},
    )


def _inspection() -> Iterator[Section]:
    shown = inspection_demo()
    yield Section(
        "Inspect surfaces",
        "A reference learned from generated tiles on a plain table, then seven new tiles with "
        "their heat maps.",
        "texgauge learn good/ -o product.ref; texgauge check product.ref today/",
        shown.rows,
        {},
        {row["surface"]: uri for row, uri in zip(shown.rows, shown.figures, strict=True)},
    )
    yield Section(
        "List the defects",
        "One more tile, with a scratch, a pit and a stain. A pixel is 0.25 mm.",
        "texgauge check product.ref today/ --defects defects.csv --report today.html",
        shown.defects,
        {"Each defect is outlined, and numbered from the worst.": shown.outlines},
        {},
    )


@glossary.documented()
def run_demo(
    output: PathName | None = None,
    *,
    overwrite: bool = False,
    on_start: Callable[[], None] | None = None,
    on_table: Callable[[str, list[Row]], None] | None = None,
) -> Path:
    """Try the main jobs on built-in photographs and fractals, and write a page of the results.

    This is what ``texgauge demo`` does. It needs no files and no network.

    Parameters
    ----------
    output : path
        The HTML page, or a folder for ``demo.html``. By default it is a new name in this folder.
    on_start : callable
        Called once the output is known to be free, before the work starts.
    on_table : callable
        Called with the title and the rows of each section, as soon as it is made.

    Returns
    -------
    pathlib.Path
        The page that was written.

    Raises
    ------
    ValueError
        If `output` is a file whose name does not end in ``.html``.
    FileExistsError
        If the page exists.

    Examples
    --------
    >>> import texgauge as tg
    >>> tg.run_demo().name  # doctest: +SKIP
    'texgauge-demo.html'
    """
    page = _page_path(output, overwrite)
    check_page(page, overwrite=overwrite)
    if on_start:
        on_start()
    sections = []
    for section in tour():
        sections.append(section)
        if on_table:
            on_table(section.title, section.rows)
    write_text(page, render("demo.html", sections=sections), overwrite=overwrite)
    return page


def _page_path(output: PathName | None, overwrite: bool) -> Path:
    if output is not None:
        path = Path(output)
        return path / "demo.html" if path.is_dir() or not path.suffix else path
    path, number = Path("texgauge-demo.html"), 1
    while path.exists() and not overwrite:
        number += 1
        path = Path(f"texgauge-demo-{number}.html")
    return path
