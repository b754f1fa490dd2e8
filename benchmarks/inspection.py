"""Inspection: how learning and checking scale, and a photograph against `rgb2lab`."""

import tempfile
from pathlib import Path

import numpy as np
from skimage.color import rgb2lab

import texgauge as tg
from benchmarks.detection import surface
from benchmarks.timing import duration, peak_megabytes, seconds, show


def photograph(rng, rows, cols, framed=False):
    """Fine grain in 8-bit color; a fractal of this size would take longer to make than to check."""
    image = rng.integers(110, 140, (rows, cols, 3), dtype=np.uint8)
    if framed:
        frame = rng.integers(215, 218, image.shape, dtype=np.uint8)
        place = np.s_[rows // 10 : -rows // 10, cols // 10 : -cols // 10]
        frame[place] = image[place]
        return frame
    return image


def run():
    rng = np.random.default_rng(0)
    good = [surface(rng)[0] for _ in range(1000)]
    few, many = (seconds(lambda n=n: tg.learn(good[:n], threads=1)) for n in (100, 1000))
    show("learn from 100 images of 128²", duration(few))
    show("learn from 1,000, against 100", f"{many / few:.1f}× the time", "at most 12×")
    reference = tg.learn(good[:100])
    each = seconds(lambda: [reference.check(image, threads=1) for image in good[100:200]]) / 100
    show("check 128², one thread", f"{1 / each:.0f} images per second")

    times = {}
    for shape in ((949, 1265), (3000, 4000)):
        reference = tg.learn([photograph(rng, *shape) for _ in range(9)], false_reject=0.1)
        image = photograph(rng, *shape)
        times[shape] = seconds(lambda r=reference, i=image: r.check(i, threads=1), budget=3)
    small, large = times.values()
    show("check 12 megapixels, against 1.2", f"{large / small:.1f}× the time", "at most 12×")

    spotted = image.copy()
    spotted[1000:1200, 2000:2200] //= 2
    finding = tg.learn([photograph(rng, 3000, 4000, True) for _ in range(9)], false_reject=0.1)
    framed = photograph(rng, 3000, 4000, True)
    peer = seconds(lambda: rgb2lab(image), budget=3)
    for name, time in {
        "one thread": large,
        "all threads": seconds(lambda: reference.check(image), budget=3),
        "failing, one thread": seconds(lambda: reference.check(spotted, threads=1), budget=3),
        "finding the part, one thread": seconds(lambda: finding.check(framed, threads=1), budget=3),
    }.items():
        figure = f"{duration(time)}, {1 / time:.1f} per second, {time / peer:.2f}× rgb2lab"
        show(f"check 12 megapixels, {name}", figure, "at most 1×")
    with tempfile.TemporaryDirectory() as folder:
        stored, pixels = Path(folder, "large.ref"), Path(folder, "large.npy")
        reference.save(stored)
        np.save(pixels, spotted)
        code = f"import texgauge; texgauge.load_reference({str(stored)!r}).check({str(pixels)!r})"
        show("check 12 megapixels, peak memory", f"{peak_megabytes(code):.0f} MB", "under 1,500")
