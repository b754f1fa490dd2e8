"""The entropies of images of many megapixels."""

import numpy as np
from skimage.color import rgb2lab

import texgauge as tg
from benchmarks import images
from benchmarks.timing import duration, peak_megabytes, seconds, show
from texgauge.entropy.registry import MEASURES


def all_six():
    colors = np.random.default_rng(0).integers(0, 256, (3464, 3464, 3), np.uint8)
    peer = seconds(lambda: rgb2lab(colors), budget=4)
    for dtype in ("uint8", "uint16"):
        image, results = images.texture(3464, dtype), {}

        def measure(image=image, results=results):
            results |= {name: tg.measure(image, name) for name in MEASURES}

        time = seconds(measure, budget=4)
        errors = ", ".join(f"{r.error:.2g}" for r in results.values() if r.error)
        figure = f"{time / peer:.2f}× the time ({duration(time)}; errors {errors})"
        show(f"all six, 12 megapixels, {dtype}, against rgb2lab", figure, "at most 3×, aim 1×")


def growth(kind, dtype):
    pair = [getattr(images, kind)(side, dtype) for side in (1000, 3163)]
    for name in MEASURES:
        tg.measure(
            pair[1][:1050, :1050], name, **{"error": 0.05} if name in ("sample", "fuzzy") else {}
        )
        small, large = (
            seconds(lambda x=x, name=name: tg.measure(x, name), budget=0.5, warm=False)
            for x in pair
        )
        figure = f"{large / small:.1f}× the time ({duration(small)}, {duration(large)})"
        show(f"{name}, 10 megapixels against 1, {kind}, {dtype}", figure, "at most 12×")
    code = f"import texgauge as tg; from benchmarks.images import *; x = {kind}(3163, {dtype!r}); "
    peak = peak_megabytes(code + f"[tg.measure(x, name) for name in {list(MEASURES)}]")
    show(f"the most memory of any, {kind}, {dtype}", f"{peak:.0f} MB", "1 GB")


def run():
    all_six()
    for kind in ("texture", "noise"):
        for dtype in ("uint8", "uint16", "float64"):
            growth(kind, dtype)
    for side in (1024, 2048):
        image = images.texture(side)
        time = seconds(lambda image=image: tg.measure(image, error=0), warm=side < 2048)
        show(f"exact distribution, {side}², uint8", duration(time))
