"""``texgauge demo``: an answer to each of the four questions, on images that need no download.

Each section writes its images into a folder, and calls the functions of the commands that it shows.
All random numbers are seeded, so every run shows the same.
"""

import importlib.util
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

import numpy as np
from PIL import Image
from scipy import ndimage

from texgauge import glossary
from texgauge.api.calibrate import calibration_report
from texgauge.api.check import check_files
from texgauge.api.classify import segment_file
from texgauge.api.features import feature_files
from texgauge.api.groups import compare_groups
from texgauge.api.learn import learn
from texgauge.api.search import search_files
from texgauge.api.train import train
from texgauge.core.color import quantize
from texgauge.core.text import needs_extra
from texgauge.core.types import Array, PathName, Row
from texgauge.io.output import check_page, write_text
from texgauge.papers.experiment import sample_photograph
from texgauge.report.calibration import plot_scores, summary
from texgauge.report.page import png_uri, render
from texgauge.report.verdict_pictures import outlines_uri
from texgauge.synthesis.color import color_fbm
from texgauge.synthesis.fractal import fbm

#: A tile, and the photograph that it lies in, have these sides in pixels.
_TILE_SIDE, _FRAME_SIDE = 96, 144
_GOOD_TILES = 39
_COLUMNS = "glcm_contrast,entropy_permutation,multiscale_hurst,intensity_mean"


class Section(NamedTuple):
    question: str
    answer: str
    #: The commands that do the same, in the folder of the demo's files.
    commands: list[str]
    rows: list[Row]
    #: A ``data:`` address for each caption.
    figures: dict[str, str]
    #: The path within that folder of each full page or table, by its description.
    links: dict[str, str]


def _groups(folder: Path) -> Section:
    rng = np.random.default_rng(0)
    for kind, hurst in {"annealed": 0.6, "quenched": 0.45}.items():
        for sample in range(10):
            surface = fbm(96, hurst, rng=rng)
            gray = 0.45 + 0.01 * sample + 0.1 * surface / surface.std()
            _save(folder / "alloys" / kind / f"{sample}.png", quantize(gray))
    feature_files(folder / "alloys", output=folder / "alloys.csv", overwrite=True)
    written = [folder / "groups.html", folder / "groups.png"]
    tests = compare_groups(folder / "alloys.csv", columns=_COLUMNS, output=written, overwrite=True)
    cells = ("column", "effect", "p_corrected", "verdict")
    return Section(
        "Do these groups differ?",
        "Two generated alloys have the same brightness and contrast, and one is rougher. Of the "
        "four features tested here, those of texture tell them apart, and the mean does not.",
        [
            "features alloys -o alloys.csv",
            f"groups alloys.csv --columns {_COLUMNS} -o groups.html -o groups.png",
        ],
        [{cell: dict(test)[cell] for cell in cells} for test in tests.strongest()],
        {"Each point is one sample.": png_uri(written[1])},
        {"the full comparison": "groups.html", "the table of all features": "alloys.csv"},
    )


def _materials(folder: Path) -> Section:
    photographs = {name: sample_photograph(name) for name in ("brick", "grass", "gravel")}
    for name, photograph in photographs.items():
        for number, (top, left) in enumerate(np.ndindex(3, 2)):
            tile = photograph[170 * top :, 130 * left :][:120, :120]
            _save(folder / "photos" / name / f"{number}.png", tile)
    question = "What is this texture, and where?"
    if not importlib.util.find_spec("sklearn"):
        _save(query := folder / "query.png", photographs["gravel"][-120:, -120:])
        found = search_files(
            query, folder / "photos", top=3, output=folder / "nearest.html", overwrite=True
        )
        return Section(
            question,
            "These are the tiles that are nearest to a piece of gravel. "
            f"{needs_extra('Naming and mapping textures needs', 'sklearn')}.",
            ["search query.png photos --top 3 -o nearest.html"],
            [{"rank": row["rank"], "material": Path(row["file"]).parent.name} for row in found],
            {},
            {"the contact sheet": "nearest.html"},
        )
    rows, cols = np.indices((256, 256))
    which = np.where(np.hypot(rows - 128, cols - 128) < 70, 2, cols > rows)
    unseen = [photograph[:256, 256:] for photograph in photographs.values()]
    _save(mosaic := folder / "mosaic.png", np.choose(which, unseen))
    file, page = folder / "kinds.classifier", folder / "classifier.html"
    model = train(folder / "photos", output=file, report=page, overwrite=True)
    classes = segment_file(mosaic, model, output=folder / "classes.png", overwrite=True)
    return Section(
        question,
        "A classifier learns brick, grass and gravel from six tiles of each. It then maps a mosaic "
        "of other parts of those photographs.",
        [
            "train photos -o kinds.classifier --report classifier.html",
            "segment mosaic.png --model kinds.classifier -o classes.png",
        ],
        [{cell: area[cell] for cell in ("class", "pixels", "share")} for area in classes.areas],
        {"The mosaic, and the class of each place.": png_uri(folder / "classes.png")},
        {"the classifier's accuracy and mistakes": "classifier.html"},
    )


def _inspection(folder: Path) -> Section:
    rng = np.random.default_rng(0)

    def tile(redder: float = 0, hurst: float = 0.5) -> Array:
        mean = rng.normal((55, 14 + redder, 20), 0.2)
        return color_fbm(_TILE_SIDE, hurst, mean, np.diag([25, 4, 4]), rng=rng)

    def photograph(surface: Array) -> Array:
        frame = rng.normal(0.88, 0.004, (_FRAME_SIDE, _FRAME_SIDE, 3))
        top, left = rng.integers(8, _FRAME_SIDE - _TILE_SIDE - 8, 2)
        frame[top : top + _TILE_SIDE, left : left + _TILE_SIDE] = surface
        return quantize(frame)

    for number in range(_GOOD_TILES):
        _save(folder / "good" / f"{number}.png", photograph(tile()))
    damaged = tile()
    damaged[np.arange(30, 80) // 2, np.arange(20, 70)] += 0.12
    damaged[70:74, 20:24] -= 0.2
    damaged[np.hypot(*(np.indices((_TILE_SIDE, _TILE_SIDE)) - 70)) < 5] -= (0.02, 0.15, 0.1)
    today = {
        "sound": photograph(tile()),
        "redder": photograph(tile(redder=2)),
        "rougher": photograph(tile(hurst=0.35)),
        "damaged": photograph(damaged),
        "blurred": ndimage.gaussian_filter(photograph(tile()), (0.8, 0.8, 0)),
    }
    for name, image in today.items():
        _save(folder / "today" / f"{name}.png", image)
    reference = learn(folder / "good", pixel_size=0.25, output=folder / "tile.ref", overwrite=True)
    rows = check_files(reference, folder / "today", report=folder / "today.html", overwrite=True)
    outlines = outlines_uri(today["damaged"], reference.check(today["damaged"]))
    return Section(
        "Is this part good?",
        f"A reference is learned from {_GOOD_TILES} good tiles, which lie anywhere on a plain "
        "table. It passes the sound one of five new tiles, and says what is wrong with the others.",
        [
            "learn good -o tile.ref --pixel-size 0.25",
            "check tile.ref today --report today.html",
            "serve tile.ref --log line.db --samples good",
        ],
        [
            {"tile": Path(row["file"]).stem, "passed": row["passed"], "message": row["message"]}
            for row in rows
        ],
        {"The damaged tile, with its defects numbered from the worst.": outlines},
        {"all verdicts with their heat maps": "today.html"},
    )


def _calibration(folder: Path) -> Section:
    survey = calibration_report(
        ["multiscale", "c2o", "cma"],
        folder / "calibration",
        scale=["fine"],
        resolution=False,
        robustness=False,
        by_offset=False,
        overwrite=True,
    )
    (run,) = survey.runs
    return Section(
        "Which descriptor can I trust?",
        "Each descriptor has to find the generated textures that share a query's mean color, "
        "contrast (covariance) or roughness (Hurst value), among others that differ only slightly. "
        "The scores are the share of right ones among the five nearest, in per cent.",
        [
            "calibrate multiscale c2o cma --scale fine --no-resolution --no-robustness "
            "--no-by-offset -o calibration"
        ],
        summary(run),
        {"The dotted line is chance.": plot_scores(run)},
        {"the calibration report": "calibration/report.html"},
    )


def _save(path: Path, pixels: Array) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    Image.fromarray(pixels).save(path)


@glossary.documented()
def run_demo(
    output: PathName | None = None,
    *,
    overwrite: bool = False,
    on_table: Callable[[str, list[Row]], None] | None = None,
) -> Path:
    """Answer the four questions on built-in images, and write a page that links the answers.

    This is what ``texgauge demo`` does. It needs no files and no network.

    Parameters
    ----------
    output : path
        The HTML page, or a folder for ``demo.html``. By default it is a new name in this folder.
        The images and the full results go into a folder beside the page, such as ``demo-files``.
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
        If the page or that folder exists.

    Examples
    --------
    >>> import texgauge as tg
    >>> tg.run_demo().name  # doctest: +SKIP
    'texgauge-demo.html'
    """
    page = _page_path(output, overwrite)
    check_page(page, overwrite=overwrite)
    if (folder := _files_of(page)).exists() and not overwrite:
        raise FileExistsError(f"{folder} exists; pass --overwrite, or choose another name")
    sections = []
    for answer in (_groups, _materials, _inspection, _calibration):
        sections.append(section := answer(folder))
        if on_table:
            on_table(section.question, section.rows)
    write_text(
        page, render("demo.html", sections=sections, folder=folder.name), overwrite=overwrite
    )
    return page


def _files_of(page: Path) -> Path:
    return page.with_name(f"{page.stem}-files")


def _page_path(output: PathName | None, overwrite: bool) -> Path:
    if output is not None:
        path = Path(output)
        return path / "demo.html" if path.is_dir() or not path.suffix else path
    path, number = Path("texgauge-demo.html"), 1
    while (path.exists() or _files_of(path).exists()) and not overwrite:
        number += 1
        path = Path(f"texgauge-demo-{number}.html")
    return path
