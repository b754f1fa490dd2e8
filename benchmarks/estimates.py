"""How often an estimate lies within the bound that it reports."""

import numpy as np
from skimage import data

import texgauge as tg
from benchmarks.timing import show

TRIALS = 200
#: For each measure, a side at which the exact value is still quick, and an error that is estimated.
SETTINGS = {
    "distribution": (120, {"error": 5e-4}),
    "sample": (300, {"error": 0.02, "r": 0.9}),
    "fuzzy": (90, {"error": 0.02}),
    "espinosa": (120, {"error": 5e-3}),
}


def photograph(rng, side):
    image = rng.choice([data.gravel, data.camera, data.brick, data.moon])()
    top, left = rng.integers(0, 512 - side, 2)
    return image[top : top + side, left : left + side]


KINDS = {
    "photographs": photograph,
    "noise": lambda rng, side: rng.normal(size=(side, side)),
    "nearly flat": lambda rng, side: (rng.random((side, side)) < 10 ** rng.uniform(-3, -1)) * 9,
    "periodic": lambda rng, side: np.tile(
        rng.integers(0, 256, rng.integers(2, 13, 2)), (side, side)
    )[:side, :side],
}


def run():
    for name, (side, options) in SETTINGS.items():
        for kind, make in KINDS.items():
            ratios = []
            for trial in range(TRIALS):
                image = make(np.random.default_rng([trial, 12]), side)
                estimate = tg.measure(image, name, **options)
                if estimate.status == "estimated":
                    exact = tg.measure(image, name, **options | {"error": 0}).value
                    ratios.append(abs(estimate.value - exact) / estimate.error)
            misses = int(np.sum(np.array(ratios) > 1))
            figure = f"{misses} of {len(ratios)} outside; the worst at {max(ratios):.2f} of it"
            show(f"{name}, {kind}: estimates against their bound", figure, "0.3 %")
