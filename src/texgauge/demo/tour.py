"""A quick tour of the main jobs, on images that need no download."""

from collections.abc import Iterator
from typing import NamedTuple

from texgauge.core.types import Row
from texgauge.demo.calibration import quick_calibration
from texgauge.demo.inspection import inspection_demo
from texgauge.demo.volume import volume_demo
from texgauge.entropy.maps.mapping import all_maps
from texgauge.entropy.maps.placing import MappedChannel
from texgauge.entropy.registry import configured, measure
from texgauge.papers.photographs import built_in
from texgauge.report.maps import map_figure
from texgauge.report.page import figure_uri, image_uri


class Part(NamedTuple):
    title: str
    text: str
    command: str
    rows: list[Row]
    #: Captions and ``data:`` addresses.
    figures: dict[str, str]
    thumbnails: dict[str, str]


def _irregularity() -> Part:
    patches = {name: built_in(name)[:100, :100] for name in ("brick", "grass", "gravel")}
    patches["grass, a quarter as bright"] = patches["grass"] // 4
    patches["grass, all 512 × 512"] = built_in("grass")
    rows = []
    for name, image in patches.items():
        result = measure(image)
        rows.append(
            {"image": name, "distribution": result.value, "dequantized": result.dequantized}
            | {other: measure(image, other).value for other in ("sample", "permutation")}
        )
    photograph, window, step = built_in("camera")[::2, ::2], (16, 16), (2, 2)
    maps = all_maps(photograph, configured("distribution"), window, step, keep_range=True)
    figure = map_figure(
        "camera",
        [MappedChannel("gray", photograph, None, (None,) * 3, None, False, maps)],
        window,
        step,
        "distribution",
    )
    return Part(
        "Measure irregularity",
        "Entropies of 100 × 100 patches of scikit-image's photographs. The published distribution "
        "entropy falls when the same grass is darker; the dequantized one stays.",
        "texgauge entropy FOLDER -o table.csv",
        rows,
        {"A map from texgauge map --keep-range: smooth areas read low.": figure_uri(figure)},
        {name: image_uri(image) for name, image in patches.items()},
    )


def _volume() -> Part:
    rows, cuts = volume_demo()
    return Part(
        "Measure a volume",
        "Dispersion entropy of a ball in a generated volume, and of the same with its slices "
        "shuffled. Flat templates pool the slices, and find them alike; cubes see the disorder.",
        "texgauge entropy SCANS --masks SCANS --volume --measure dispersion -m 2,2,2",
        rows,
        {},
        cuts,
    )


def _calibration() -> Part:
    rows, figures = quick_calibration()
    return Part(
        "Calibrate descriptors",
        "How often each descriptor finds the fractal references that share a query's mean color, "
        "covariance or roughness (MP@5, in per cent), on a small scale.",
        "texgauge calibrate -o calibration",
        rows,
        figures,
        {},
    )


def _inspection() -> Iterator[Part]:
    shown = inspection_demo()
    yield Part(
        "Inspect surfaces",
        "A reference learned from generated tiles on a plain table, then seven new tiles with "
        "their heat maps.",
        "texgauge learn good/ -o product.ref; texgauge check product.ref today/",
        shown.rows,
        {},
        {row["surface"]: uri for row, uri in zip(shown.rows, shown.figures, strict=True)},
    )
    yield Part(
        "List the defects",
        "One more tile, with a scratch, a pit and a stain. A pixel is 0.25 mm.",
        "texgauge check product.ref today/ --defects defects.csv --report today.html",
        shown.defects,
        {"Each defect is outlined, and numbered from the worst.": shown.outlines},
        {},
    )


def tour() -> Iterator[Part]:
    """Each part as soon as it is made."""
    yield _irregularity()
    yield _volume()
    yield _calibration()
    yield from _inspection()
