"""The entropies of patches, and maps, against their peers."""

import tempfile
import warnings
from functools import partial

import EntropyHub
import numpy as np
import ordpy
from numpy.lib.stride_tricks import sliding_window_view
from PIL import Image
from scipy.spatial import cKDTree
from skimage import data

import texgauge as tg
from benchmarks import released
from benchmarks.images import texture
from benchmarks.timing import against, duration, seconds, show
from texgauge.core.gray import channel_of
from texgauge.entropy.distribution.histogram import plan_histogram
from texgauge.entropy.estimators import all_pairs
from texgauge.entropy.image import prepare
from texgauge.entropy.templates import Templates

TYPES = ("uint8", "uint16", "float64")
PEERS = {
    "distribution": lambda x, m: EntropyHub.DistEn2D(x, m=m, Bins=512),
    "sample": lambda x, m: EntropyHub.SampEn2D(x, m=m, r=0.25 * x.std()),
    "fuzzy": lambda x, m: EntropyHub.FuzzEn2D(x / x.std(), m=m, r=(0.2, 2)),
    "espinosa": lambda x, m: EntropyHub.EspEn2D(x, m=m, r=float(np.ptp(x)) * 20 / 255),
    "dispersion": lambda x, m: EntropyHub.DispEn2D(x, m=m, Norm=True),
    "permutation": lambda x, m: ordpy.permutation_entropy(x, dx=m, dy=m),
}


def ours(name, image, **options):
    return lambda **threads: getattr(tg, f"{name}_entropy")(image, **options, **threads)


def versus_peer(name, side, dtype, target="", m=2):
    image, peer = texture(side, dtype), "ordpy" if name == "permutation" else "EntropyHub"
    floats = image.astype(float)
    work = f"{name}, {side}², {dtype}, m = {m}, against {peer}"
    against(work, ours(name, image, m=m), lambda: PEERS[name](floats, m), target)


def kd_trees(image):
    blocks = sliding_window_view(image.astype(float), (3, 3))
    for size in (2, 3):
        tree = cKDTree(blocks[..., :size, :size].reshape(-1, size * size))
        tree.count_neighbors(tree, 0.25 * image.std(), p=np.inf)


def versus_pairs(dtype):
    image = texture(256, dtype)
    templates = Templates(prepare(image, None), (2, 2), 1)
    counter = plan_histogram(templates, 512, False, False).counter
    now, both = seconds(ours("distribution", image)), seconds(lambda: tg.measure(image))
    pairs = seconds(lambda: all_pairs(templates, counter))
    then = released.seconds_of(f"x = texture(256, {dtype!r})", "tg.distribution_entropy(x)")
    figure = f"{then / now:.1f}× that of 0.1.0, {pairs / now:.1f}× today's ({duration(now)}; "
    figure += f"{duration(both)} with the dequantized value)"
    show(f"distribution, 256², {dtype}, against the pair kernel", figure, "10×, aim 25×")


def versus_loop(name, kind, image):
    """The loop takes every fourth window each way, and is scaled up. Each has its own range."""
    windows = sliding_window_view(image, (32, 32))
    some = windows[::4, ::4].reshape(-1, 32, 32)
    with warnings.catch_warnings(action="ignore"):
        loop = seconds(lambda: [ours(name, window)() for window in some])
        mapped = seconds(lambda: tg.entropy_map(image, name, keep_range=False))
    ratio = loop / len(some) * windows[..., 0, 0].size / mapped
    show(
        f"{name} map, 128², {kind}, against a loop",
        f"{ratio:.0f}× ({duration(mapped)})",
        "8×, aim 30×",
    )


def labels():
    with tempfile.TemporaryDirectory() as folder:
        cells = np.arange(1024) // 16
        round_cells = np.hypot(*np.meshgrid(*[np.arange(1024) % 16 - 7.5] * 2)) < 8
        np.save(f"{folder}/labels", (cells[:, None] * 64 + cells + 1) * round_cells)
        np.save(f"{folder}/image", texture(1024, "uint16"))
        files = f"{folder}/image.npy", f"{folder}/labels.npy"
        now = seconds(lambda: tg.measure_files(files[0], mask=files[1], labels=True))
        then = released.seconds_of(
            "pass", "tg.measure_files({!r}, mask={!r}, labels=True)".format(*files)
        )
    show(
        "a cell of 200 pixels, uint16, against 0.1.0", f"{then / now:.1f}× ({duration(now / 4096)})"
    )


def draws(side, dtype):
    cell = texture(side, dtype)
    drawn, plain = (seconds(partial(tg.measure, cell, templates=n)) for n in (200, None))
    work = f"templates=200 on a cell of {side}², {dtype}, against without"
    show(work, f"{drawn / plain:.1f}× ({duration(drawn)})", "15×, aim 3×")


def masked_map():
    """The crop holds all windows that touch the mask."""
    image, mask = texture(3464), np.zeros((3464, 3464), np.uint8)
    mask[1000:1064, 2000:2064], box = 255, np.s_[969:1095, 1969:2095]
    with tempfile.TemporaryDirectory() as folder:
        files = [f"{folder}/{name}.png" for name in ("image", "mask")]
        for pixels, file in zip((image, mask), files, strict=True):
            Image.fromarray(pixels).save(file)
        whole = seconds(lambda: tg.map_file(files[0], mask=files[1]))
        reading = seconds(lambda: [*map(tg.read_image, files)])
    crop = seconds(lambda: tg.entropy_map(image[box], mask=mask[box]))
    figure = (
        f"reading plus {(whole - reading) / crop:.1f}× ({duration(whole)}; crop {duration(crop)})"
    )
    show("a map with a 64² mask in 12 megapixels, against the crop", figure, "reading plus 2×")


def run():
    for dtype in TYPES:
        versus_peer(
            "distribution", 100, dtype, "3,500×" if dtype == "uint8" else "1,400×, aim 3,000×"
        )
        versus_peer("distribution", 20, dtype, "60×, aim 200×")
        versus_peer("distribution", 32, dtype, "250×, aim 500×")
        versus_peer("sample", 100, dtype, "7,900×" * (dtype == "uint8"))
        versus_peer("fuzzy", 100, dtype, "250×, aim 600×")
        versus_peer("espinosa", 100, dtype, "400×, aim 1,000×")
        versus_peer("dispersion", 100, dtype)
        versus_peer("permutation", 100, dtype, "25×, aim 100×")
    for name in ("distribution", "sample"):
        versus_peer(name, 100, "uint8", m=3)
    image = texture(256)
    against("sample, 256², uint8, against cKDTree", ours("sample", image), lambda: kd_trees(image))
    for dtype in TYPES[1:]:
        versus_pairs(dtype)
    stain = channel_of(data.immunohistochemistry()[:128, :128], "hematoxylin")
    for kind, image in {**{t: texture(128, t) for t in TYPES}, "hematoxylin": stain}.items():
        for name in ("distribution", "dispersion", "sample"):
            versus_loop(name, kind, image)
    labels()
    for dtype in TYPES:
        draws(20, dtype)
        draws(30, dtype)
    masked_map()
