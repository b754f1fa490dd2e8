"""Search by material, classifiers and segmenting, on the public test images."""

import tempfile
from pathlib import Path

import numpy as np
from scipy.spatial.distance import cdist

import texgauge as tg
from benchmarks.detection import DATA
from benchmarks.multiscale_quality import precision, read_classes
from benchmarks.timing import duration, seconds, show

SEED = 2027


def split(classes, count, rng, without=None):
    """Return `count` images of each class with their labels, and the rest with theirs."""
    parts = [[], []]
    for label, images in enumerate(classes):
        for place, at in enumerate(rng.permutation(len(images))):
            parts[place >= count or label == without].append((images[at], label))
    return [[list(own) for own in zip(*part, strict=True)] for part in parts]


def few_examples(name, classes, network, draws):
    rng, right, sure = np.random.default_rng(SEED), [], []
    for _ in range(draws):
        known, (images, labels) = split(classes, 5, rng)
        chances = tg.train(*known, network=network).probabilities(images)
        right += [*(chances.argmax(axis=1) == labels)]
        sure += [*chances.max(axis=1)]
    figure = f"{np.mean(right):.1%} right; {np.mean(sure):.1%} by its own probabilities"
    show(f"Five images a class, {name}{', network' * network}", figure)


def unknowns(name, classes, network):
    rng, caught, lost = np.random.default_rng(SEED), [], []
    for without in range(len(classes)):
        known, (images, labels) = split(classes, len(classes[0]) // 2, rng, without)
        called = np.array(tg.train(*known, network=network).predict(images), object) == "unknown"
        caught.append(called[np.equal(labels, without)].mean())
        lost.append(called[np.not_equal(labels, without)].mean())
    figure = f"{np.mean(caught):.0%}, and {np.mean(lost):.1%} of the others"
    show(f"A class left out is unknown, {name}{', network' * network}", figure, "half, and 5 %")


def mosaics(vistex):
    """The constants were chosen on the odd classes, so these are the even ones."""
    rng, (rows, cols) = np.random.default_rng(SEED), np.indices((256, 256))
    layouts = {
        "quadrants and a disk": lambda: np.where(
            np.hypot(rows - 128, cols - 128) < 64, 4, 2 * (rows >= 128) + (cols >= 128)
        ),
        "Voronoi cells": lambda: (
            cdist(np.c_[rows.ravel(), cols.ravel()], rng.uniform(0, 256, (5, 2)))
            .argmin(axis=1)
            .reshape(rows.shape)
        ),
    }
    for name, layout in layouts.items():
        shares = []
        for _ in range(20):
            chosen, truth = [vistex[at] for at in rng.permutation(range(1, 54, 2))[:5]], layout()
            model = tg.train([t for own in chosen for t in own[:8]], np.arange(40) // 8)
            blocks = [np.vstack([np.hstack(own[10:12]), np.hstack(own[14:])]) for own in chosen]
            image = np.take_along_axis(np.array(blocks), truth[None, ..., None], 0)[0]
            shares.append((model.segment(image) == truth).mean())
        show(f"Pixels right in mosaics, {name}", f"{np.mean(shares):.1%}", "92 %")
    image, describe = np.tile(image, (4, 4, 1)), tg.Material().describe
    peer = 125**2 * seconds(lambda: describe(image[:32, :32]))
    own = seconds(lambda: model.segment(image, threads=1))
    show(
        "segment of 1,024², against each window alone", f"{peer / own:.0f}× ({duration(own)})", "5×"
    )


def large_search(images):
    """The signatures of a few images stand for 100,000, with noise."""
    with tempfile.TemporaryDirectory() as folder:
        for number, image in enumerate(images):
            np.save(Path(folder, f"{number}.npy"), image)
        first, later = {}, {}
        for name in ("multiscale", "material"):
            index = tg.TextureIndex(folder, descriptor=name)
            times = -(-100_000 // len(index))
            index.signatures = np.tile(index.signatures, (times, 1))
            index.signatures *= np.random.default_rng(0).normal(1, 0.02, index.signatures.shape)
            index._positions *= times
            first[name] = seconds(lambda: index.search(images[0]), budget=1e-9, warm=False)  # noqa: B023
            later[name] = seconds(lambda: index.search(images[0]))  # noqa: B023
    for name, times in (("first", first), ("later", later)):
        figure = f"{times['material'] / times['multiscale']:.2f}× ({duration(times['material'])})"
        show(f"A {name} search of 100,000 by material", figure, "at most 2× the default")


def run():
    if not DATA.is_dir():
        return
    folders = {"uiuc12": "materials/uiuc12", "steel": "materials/steel", "VisTex": "vistex54"}
    sets = {name: read_classes(DATA / folder) for name, folder in folders.items()}
    mosaics(sets["VisTex"])
    large_search([image for images in sets["VisTex"] for image in images])
    for network in (False, True):
        for name in ("uiuc12", "steel"):
            few_examples(name, sets[name], network, 2 if network else 8)
        if not network:  # With the network, this would take a quarter of an hour.
            for name in ("uiuc12", "steel"):
                unknowns(name, sets[name], network)
    for descriptor in (tg.Multiscale(), tg.Material(), tg.Material(network=True)):
        figures = (f"{name} {precision(descriptor, own)}" for name, own in sets.items())
        show(f"Precision of {descriptor.name}", ", ".join(figures))
