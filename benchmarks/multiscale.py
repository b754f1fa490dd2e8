"""The cost of the multiscale descriptor and of a search, on one thread."""

import os
import tempfile
from pathlib import Path

import imagecodecs
import numpy as np
from skimage.color import rgb2lab

import texgauge as tg
from benchmarks.timing import duration, peak_megabytes, seconds, show
from texgauge.calibration.scales import PLAIN_COVARIANCE, PLAIN_MEAN
from texgauge.core import parallel
from texgauge.core.color import quantize

LOADED = """
import numpy as np, texgauge as tg
image = np.random.default_rng(0).integers(256, size=(3000, 4000, 3), dtype=np.uint8)
tg.Multiscale().describe(image[:600, :600])
"""


def texture(seed):
    return tg.color_fbm(256, 0.1 + seed % 9 / 10, PLAIN_MEAN, PLAIN_COVARIANCE, rng=seed)


def in_turn(*calls, rounds=5, budget=0.1):
    """The best time of each call; taking turns gives them the same load on the machine."""
    return np.min([[seconds(call, budget=budget) for call in calls] for _ in range(rounds)], axis=0)


def describing():
    ours, lbp, floats = tg.Multiscale(), tg.ColorLBP(), np.clip(texture(4), 0, 1)
    photo = quantize(floats)
    for kind, image in (("8-bit", photo), ("floats", floats), ("gray", tg.to_gray(photo))):
        own, other = in_turn(lambda i=image: ours.describe(i), lambda i=image: lbp.describe(i))
        figure = f"{duration(own)}; {own / other:.2f}× the time of color LBP"
        show(f"Describe 256², {kind}, conversion included", figure, "at most 2×")
    large = np.tile(photo, (12, 16, 1))[:3000, :4000].copy()
    own, other = in_turn(lambda: ours.describe(large), lambda: rgb2lab(large), rounds=1)
    show("Describe 12 megapixels", f"{duration(own)}; {own / other:.2f}× the time of rgb2lab")
    added = peak_megabytes(LOADED + "tg.Multiscale().describe(image)") - peak_megabytes(LOADED)
    show("Describe 12 megapixels, memory beyond a small image's", f"{max(added, 0):.0f} MB")


def searching(folder):
    ours, images = tg.Multiscale(), [quantize(texture(seed)) for seed in range(100)]
    for number, image in enumerate(images):
        original = folder / "many" / "0" / f"{number}.png"
        for copy in range(100):
            path = folder / "many" / str(copy) / original.name
            path.parent.mkdir(parents=True, exist_ok=True)
            if copy:
                os.link(original, path)
            else:
                path.write_bytes(imagecodecs.png_encode(image))
    many, index = folder / "many", folder / "many.index"
    building = seconds(lambda: tg.TextureIndex(many, index), budget=1e-9, warm=False)
    size = index.stat().st_size / 1e6
    show("Index 10,000 PNG files of 256²", f"{duration(building)}; {size:.0f} MB")
    collection = tg.TextureIndex(many, index)
    assert (len(collection), collection.described) == (10_000, 0)

    query, hundred = in_turn(
        lambda: collection.search(images[0]), lambda: [ours.describe(image) for image in images]
    )
    figure = f"{duration(query)}; {query / hundred:.2f}× describing 100 arrays"
    show("Query 10,000, index loaded", figure, "under 1×")
    whole, files = in_turn(
        lambda: tg.search_files(images[0], many, index=index),
        lambda: tg.search_files(images[0], many / "0"),
    )
    figure = f"{duration(whole)}; {whole / files:.2f}× describing 100 files"
    show("Query 10,000, with listing, checking and loading", figure, "under 1×")


def run():
    with parallel.limited(1), tempfile.TemporaryDirectory() as folder:
        describing()
        searching(Path(folder))
