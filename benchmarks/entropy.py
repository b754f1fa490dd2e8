"""Distribution and sample entropy."""

import os
import subprocess
import sys
import tempfile

import EntropyHub
import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from PIL import Image
from scipy.spatial import cKDTree

import texgauge as tg
from benchmarks.images import texture
from benchmarks.timing import against, duration, peak_megabytes, seconds, show
from texgauge.core.threads import limited
from texgauge.entropy.counting import distances
from texgauge.entropy.counting.templates import Templates
from texgauge.entropy.preparing import prepare


def hub(name, image, m):
    image = image.astype(float)
    if name == "distribution":
        return lambda: EntropyHub.DistEn2D(image, m=m, Bins=512)
    return lambda: EntropyHub.SampEn2D(image, m=m, r=0.25 * image.std())


def kd_trees(image):
    blocks = sliding_window_view(image.astype(float), (3, 3))
    for size in (2, 3):
        tree = cKDTree(blocks[..., :size, :size].reshape(-1, size * size))
        tree.count_neighbors(tree, 0.25 * image.std(), p=np.inf)


def ours(name, image, **options):
    return lambda **threads: tg.measure(image, name, **options, **threads)


def versus_hub(name, side, dtype, m, target=""):
    image = texture(side, dtype)
    work = f"{name}, {side}², {dtype}, m = {m}, against EntropyHub"
    against(work, ours(name, image, m=m), hub(name, image, m), target)


def alone(name, side, dtype, **options):
    call = ours(name, texture(side, dtype), **options)
    time = seconds(call, budget=0.5, warm=side < 1000)
    show(f"{name}, {side}², {dtype} {options or ''}", duration(time))
    return time


def linear_method():
    patch = Templates(prepare(texture(300), None), (2, 2), 1)
    pairs = 1023**2 * (1023**2 - 1) / 2
    image = texture(1024)
    for threads in (None, 1):
        with limited(threads):
            time = seconds(ours("distribution", image, error=0), budget=3)
            for name, target in (("pairs", "4×, aim 30×"), ("wedges", "")):
                rate = patch.pairs / seconds(lambda name=name: distances.METHODS[name].run(patch))
                work = f"exact distribution, 1024², against our {name} kernel"
                figure = (
                    f"{pairs / rate / time:,.0f}× ({duration(time)}; {rate / 1e9:.1f}e9 pairs/s)"
                )
                show(work + ", one thread" * (threads == 1), figure, target)
    ratio = alone("distribution", 2048, "uint8", error=0) / alone(
        "distribution", 1024, "uint8", error=0
    )
    show("exact distribution, 2048² against 1024²", f"{ratio:.1f}× the time", "at most 6×")


def large_images():
    for dtype in ("uint8", "uint16", "float64"):
        small, large = (
            seconds(ours("distribution", texture(n, dtype)), budget=2) for n in (1000, 3163)
        )
        figure = f"{large / small:.1f}× the time ({duration(small)}, {duration(large)})"
        show(f"distribution, 10 megapixels against 1, {dtype}", figure, "at most 12×")
    # Sample entropy takes minutes here, but has claimed all its memory with its first blocks.
    code = """
import texgauge as tg
from benchmarks.images import texture
from texgauge.core import progress
def stop(share):
    if share > 0.005 and {name!r} == "sample": raise KeyboardInterrupt
try:
    with progress.listening(stop): tg.measure(texture(3163, {dtype!r}), {name!r})
except KeyboardInterrupt: pass
"""
    for name in ("distribution", "sample"):
        peaks = [peak_megabytes(code.format(name=name, dtype=t)) for t in ("uint8", "float64")]
        show(
            f"{name}, 10 megapixels, uint8 and float64",
            "{:.0f} and {:.0f} MB".format(*peaks),
            "1 GB",
        )


def whole_command():
    with tempfile.TemporaryDirectory() as folder:
        Image.fromarray(texture(512)).save(f"{folder}/grass.png")
        command = [sys.executable, "-m", "texgauge", "entropy", f"{folder}/grass.png"]
        environment = os.environ | {"NUMBA_CACHE_DIR": f"{folder}/cache"}

        def call():
            subprocess.run(command, env=environment, check=True, capture_output=True)

        cold, warm = seconds(call, budget=1e-9, warm=False), seconds(call, budget=3, warm=False)
    show(
        "texgauge entropy on a 512² photograph, cold and warm",
        f"{duration(cold)}, {duration(warm)}",
    )


def run():
    versus_hub("distribution", 100, "uint8", 2, "600×, aim 2,000×")
    for dtype in ("uint16", "float64"):
        versus_hub("distribution", 100, dtype, 2, "200×, aim 600×")
    versus_hub("sample", 100, "uint8", 2, "3,000×, aim 10,000×")
    for dtype, target in (("uint8", "500×, aim 2,000×"), ("float64", "100×, aim 500×")):
        image = texture(256, dtype)
        work = f"sample, 256², {dtype}, against cKDTree"
        against(work, ours("sample", image), lambda image=image: kd_trees(image), target)
    linear_method()
    large_images()
    for name in ("distribution", "sample"):
        for side, m in ((20, 2), (50, 2), (100, 3), (100, 4)):
            versus_hub(name, side, "uint8", m)
        alone(name, 100, "uint8", m=1)  # EntropyHub refuses m = 1
        for side in (512, 2048):
            alone(name, side, "uint16")
    whole_command()
