"""The other four entropies, and maps."""

from functools import partial

import EntropyHub
import ordpy

import texgauge as tg
from benchmarks.entropy import ours
from benchmarks.images import texture
from benchmarks.timing import against, duration, seconds, show


def run():
    image = texture(100)
    floats = image.astype(float)
    tolerance = float(floats.max() - floats.min()) * 20 / 255
    peers = {
        "fuzzy": (
            lambda: EntropyHub.FuzzEn2D(floats / floats.std(), m=2, r=(0.2, 2)),
            "30×, aim 200×",
        ),
        "espinosa": (lambda: EntropyHub.EspEn2D(floats, m=2, r=tolerance), "100×, aim 1,000×"),
        "dispersion": (lambda: EntropyHub.DispEn2D(floats, m=2, Norm=True), "10×, aim 100×"),
        "permutation": (lambda: ordpy.permutation_entropy(floats, dx=2, dy=2), "10×, aim 100×"),
    }
    for name, (peer, target) in peers.items():
        work = f"{name}, 100², against {'ordpy' if name == 'permutation' else 'EntropyHub'}"
        against(work, ours(name, image), peer, target)
    against(
        "distribution map, 100², window 32, against a loop",
        lambda **threads: tg.entropy_map(image, **threads),
        lambda: [
            tg.distribution_entropy(image[r : r + 32, c : c + 32])
            for r in range(69)
            for c in range(69)
        ],
        "8×, aim 30×",
    )
    growth()


def growth():
    cases = {
        "distribution map": (tg.entropy_map, 512, 1619),
        "permutation map": (partial(tg.entropy_map, measure="permutation"), 512, 1619),
        "dispersion": (tg.dispersion_entropy, 1000, 3163),
        "permutation": (tg.permutation_entropy, 1000, 3163),
    }
    for name, (call, *sides) in cases.items():
        large = texture(sides[1])
        small = large[: sides[0], : sides[0]].copy()
        # Ten small calls against one large, so that both spans are alike in length and luck.
        tenfold = seconds(lambda call=call, x=small: [call(x, threads=1) for _ in range(10)])
        once = seconds(lambda call=call, x=large: call(x, threads=1), warm=False)
        figure = f"{10 * once / tenfold:.1f}× the time ({duration(tenfold / 10)}, {duration(once)})"
        show(f"{name}, {sides[1]}² against {sides[0]}², one thread", figure, "at most 12×")
