"""Reproduce the figures for real surfaces: ``python -m benchmarks.surfaces [--network] [SET…]``.

They need the public test images; see ``TEXGAUGE_DATA`` in the page for contributors. Constants
were chosen on every second defective image, so the others are shown as held out. ``--baseline``
adds the figures of the network's nearest patch alone.
"""

import sys
import time

import numpy as np

import texgauge as tg
from benchmarks.detection import DATA
from benchmarks.timing import duration, show
from texgauge.core.color import from_lab, quantize
from texgauge.core.parallel import limited
from texgauge.descriptors import network
from texgauge.inspection.detectors.network import Network
from texgauge.inspection.evaluation import auroc
from texgauge.inspection.framing import Framing, Rectangle
from texgauge.inspection.photos import Photo, measure

SETS = ("leather", "fabric-02", "commutator", "solar-mono", "tire", "wood")
#: The score of the whole tire is partly that of dust on its backdrop.
CROPS = {"tire": (210, 120, 270, 560)}


def files(name):
    """To learn from, good, and defective."""
    folder = DATA / "surfaces" / name
    return [sorted(folder.glob(pattern)) for pattern in ("train/*", "good/*", "defective/*/*")]


def true_mask(path):
    found = list((path.parents[2] / "masks" / path.parent.name).glob(f"{path.stem}.*"))
    return tg.to_gray(tg.read_image(found[0])) > 0 if found else None


def touches(verdict, mask):
    """Whether the box of the worst defect touches the true mask."""
    x, y, width, height = verdict.defects[0].box if verdict.defects else (0, 0, 0, 0)
    return bool(mask[y : y + height, x : x + width].any())


def measured(name, network):
    """Show a set's figures; return its AUROC, and its good images with how many of them failed."""
    learned, good, defective = files(name)
    rate = 0.1 if name == "web" else 0.05
    reference = tg.learn(learned, network=network, false_reject=rate, crop=CROPS.get(name))
    start = time.perf_counter()
    sound, bad = ([reference.check(path, threads=1) for path in own] for own in (good, defective))
    each = (time.perf_counter() - start) / len(sound + bad)
    scores, failed = [v.score for v in sound], sum(not v for v in sound)
    areas = [auroc(scores, [v.score for v in own]) for own in (bad, bad[::2], bad[1::2])]
    print(f"\n{name}: {reference.framing}, {duration(each)} an image")
    show("AUROC: all, tuning, held out", ", ".join(f"{area:.3f}" for area in areas))
    show(
        "False rejects",
        "{} of {}; stated {:.1%} to {:.1%}".format(failed, len(sound), *reference.interval),
    )
    caught = [(v, path) for v, path in zip(bad, defective, strict=True) if not v]
    show(
        "Caught: all, held out",
        f"{len(caught)} of {len(bad)}, {sum(not v for v in bad[1::2])} of {len(bad) // 2}",
    )
    if name == "leather":
        show("Stains caught", f"{sum(path.parent.name == 'color' for _, path in caught)} of 10")
    show("Of those caught: the reason is local", sum(v.reason == "local" for v, _ in caught))
    if true_mask(defective[0]) is not None:
        pairs = [(v, true_mask(path)) for v, path in caught]
        show("The worst box touches the true mask", sum(touches(*pair) for pair in pairs))
        show("Both", sum(v.reason == "local" and touches(v, mask) for v, mask in pairs))
        overlaps = [(v.mask & mask).sum() / (v.mask | mask).sum() for v, mask in pairs]
        show("Median IoU", f"{np.median(overlaps):.2f}")
    if name == "leather":
        drawn(reference, good)
    return areas[0], len(sound), failed


def drawn(reference, good):
    """Five discs in one image, and the promised spot in each direction of color."""
    rng, (rows, cols) = np.random.default_rng(0), np.mgrid[:112, :112]
    images = [tg.to_lab(tg.read_image(path)) for path in good]

    def check(lab, places, across, shift):
        marked = np.any([np.hypot(rows - y, cols - x) <= across / 2 for y, x in places], axis=0)
        return reference.check(quantize(from_lab(lab + marked[..., None] * shift)))

    places = [(20, 22), (24, 88), (56, 55), (90, 20), (88, 90)]
    counts = [len(check(lab, places, 8, np.array([-25, 0, 0])).defects) for lab in images]
    show("Five dark discs are five defects", f"{counts.count(5)} of {len(counts)}")
    for fault in (f for f in reference.sensitivity if f.kind == "spot" and f.amount):
        shifts = np.vstack([np.eye(3), [[0.8, 0.4, 0.45]], -np.eye(3), [[-0.8, -0.4, -0.45]]])
        shares = [
            np.mean(
                [
                    not check(
                        x,
                        [rng.integers(12, 100, 2) + 0.5 * (fault.size % 2 == 0)],
                        fault.size,
                        fault.amount * shift,
                    )
                    for x in images
                ]
            )
            for shift in shifts
        ]
        show(
            "Promised: {} at {}".format(*fault.words), f"{min(shares):.0%} in the worst of 8 colors"
        )


def nearest_patch(name):
    """The baseline: the mean of the three largest distances from any token of the samples."""
    learned, good, defective = files(name)
    detector = Network(network.NetworkWeights.of(network.DEFAULT), ())

    framing = Framing(crop=Rectangle.of(CROPS.get(name), "crop"))

    def tokens(path):
        scene = measure(Photo(tg.read_image(path), None, {}), framing).scene
        return detector.tokens(scene, np.sqrt(64_000 / np.prod(scene.shape)))[0]

    memory, start = np.concatenate([*map(tokens, learned)]), time.perf_counter()
    with limited(1):
        scores = [
            [np.sort(network.nearest(tokens(path), memory))[-3:].mean() for path in own]
            for own in (good, defective)
        ]
    each = (time.perf_counter() - start) / len(good + defective)
    show("Nearest patch alone, at 64,000 pixels", f"AUROC {auroc(*scores):.3f}, {duration(each)}")


def run(names, network):
    results = {}
    for name in names:
        results[name] = measured(name, network)
        if "--baseline" in sys.argv and name in SETS:
            nearest_patch(name)
    areas, good, failed = np.transpose([results[name] for name in names if name in SETS])
    print()
    show("Mean AUROC", f"{areas.mean():.3f}", f"at least {0.97 if network else 0.94}")
    show("False rejects", f"{failed.sum():.0f} of {good.sum():.0f}", "at most 7 %")


if __name__ == "__main__":
    chosen = [name for name in sys.argv[1:] if not name.startswith("--")]
    run(chosen or (*SETS, "web"), "--network" in sys.argv)
