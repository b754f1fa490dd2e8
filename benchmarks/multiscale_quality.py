"""The retrieval tables of docs/multiscale.md: ``python -m benchmarks.multiscale_quality [DATA]``.

DATA holds ``vistex54``, ``uiuc`` and ``magnetic-tile``; without it, only fractals are scored.
The seeds, the even VisTex classes and the central UIUC crops had no part in choosing the settings.
"""

import csv
import sys
from collections import defaultdict
from pathlib import Path

import numpy as np
from scipy import ndimage

import texgauge as tg
from texgauge.calibration.job import Describer
from texgauge.calibration.protocol import calibrate_all
from texgauge.calibration.resolution import resolution_all
from texgauge.calibration.retrieval import retrieve
from texgauge.calibration.scales import PLAIN_COVARIANCE, PLAIN_MEAN
from texgauge.descriptors.baseline import SixNumbers

SEED, REPEATS = 2027, 3
DESCRIPTORS = [
    tg.Multiscale(),
    tg.Multiscale(rotation_invariant=True),
    *(tg.C2O(), tg.RC2O(), tg.ColorLBP(), tg.ColorLBP("ciergb", cross=True), SixNumbers()),
    tg.Cooccurrence(),
]


def precision(descriptor, classes):
    """In per cent, at the size of a class, the query included."""
    signatures = np.array([descriptor.describe(image) for images in classes for image in images])
    labels = np.repeat(np.arange(len(classes)), [len(images) for images in classes])
    (found,) = retrieve(
        lambda rows: descriptor.divergence(signatures[rows], signatures),
        labels,
        {"all": np.zeros(len(classes), int)},
    ).values()
    return f"{100 * found.precision.mean():.1f}"


def usual(name, classes):
    """Print the range that holds nine multiscale divergences in ten."""
    descriptor = tg.Multiscale()
    signatures = [descriptor.describe(image) for images in classes for image in images]
    labels = np.repeat(np.arange(len(classes)), [len(images) for images in classes])
    found, same = descriptor.divergence(signatures, signatures), labels[:, None] == labels
    for pairs, chosen in (("within", np.triu(same, 1)), ("between", ~same)):
        if chosen.any():
            low, high = np.percentile(found[chosen], [5, 95])
            print(f"{name}, {pairs} classes: {low:.0f} to {high:.0f}")


def table(columns):
    """Print Markdown; each column has a cell for each descriptor."""
    rows = [["", *columns], ["---"] * (1 + len(columns))]
    rows += zip([each.name for each in DESCRIPTORS], *columns.values(), strict=True)
    print(*(f"| {' | '.join(row)} |" for row in rows), "", sep="\n", flush=True)


def fractals():
    draws = np.random.default_rng(SEED)
    images = [tg.color_fbm(256, 0.5, PLAIN_MEAN, PLAIN_COVARIANCE, rng=draws) for _ in range(40)]
    usual("Fractals", [images])
    columns = {}
    for scale in ("paper", "clean", "fine"):
        found = calibrate_all(DESCRIPTORS, scale, rng=SEED, repeats=REPEATS).values()
        columns[scale] = [f"{100 * each.score('all').precision:.1f}" for each in found]
    table(columns)
    columns = defaultdict(list)
    for each in resolution_all(Describer(DESCRIPTORS), rng=SEED):
        for change in ("hurst", "contrast", "color"):
            columns[f"{change}, {each.spread}"].append(f"{getattr(each, change):.2g}")
    table(columns)


def read_classes(folder):
    classes = sorted(path for path in folder.iterdir() if path.is_dir())
    return [[tg.read_image(path) for path in sorted(each.iterdir())] for each in classes]


def middle(image, side=200):
    top, left = ((length - side) // 2 for length in image.shape[:2])
    return image[top : top + side, left : left + side]


def turned(image, angle):
    return middle(ndimage.rotate(image / 255, angle, reshape=False), 88).clip(0, 1)


def tiles(folder):
    """A class is one good tile under five exposures."""
    classes = defaultdict(list)
    with (folder / "split.csv").open() as file:
        for row in csv.DictReader(file):
            if row["file"].startswith("good/"):
                image = tg.read_image(folder / row["file"])
                if min(image.shape[:2]) >= 200:
                    classes[row["tile"]].append(middle(image))
    return [images[:5] for images in classes.values() if len(images) >= 5]


def photographs(data):
    vistex, angles = read_classes(data / "vistex54"), np.random.default_rng(SEED)
    usual("VisTex-54", vistex)
    sets = {
        "VisTex-54": vistex,
        "odd": vistex[::2],
        "even": vistex[1::2],
        "even, turned": [[turned(i, angles.uniform(0, 360)) for i in c] for c in vistex[1::2]],
        "even, gray": [[tg.to_gray(image) for image in images] for images in vistex[1::2]],
        "UIUC": [[middle(image) for image in images] for images in read_classes(data / "uiuc")],
        "tiles": tiles(data / "magnetic-tile"),
    }
    table({name: [precision(d, classes) for d in DESCRIPTORS] for name, classes in sets.items()})


if __name__ == "__main__":
    if sys.argv[1:]:
        photographs(Path(sys.argv[1]))
    fractals()
