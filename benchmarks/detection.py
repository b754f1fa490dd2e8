"""Reproduce the detection figures of inspection: ``python -m benchmarks.detection [SEED]``.

The tiles need the public test images; see ``TEXGAUGE_DATA`` in the page for contributors.
"""

import csv
import os
import sys
from pathlib import Path

import numpy as np

import texgauge as tg
from benchmarks.timing import show
from texgauge.core.color import from_lab, quantize
from texgauge.inspection.evaluation import evaluate

DATA = Path(os.environ.get("TEXGAUGE_DATA", Path(__file__).parents[2] / "shared" / "data"))
SIDE, FRAME = 128, 234  # the part fills 30 % of the frame
MEAN, DEVIATIONS = np.array([50, 5, 10]), np.array([6, 3, 3])
#: Each fault's reason, and its settings for `surface`.
FAULTS = {
    "ΔE 1.5": ("color", {"delta_e": 1.5}),
    "contrast × 1.2": ("contrast", {"contrast": 1.2}),
    "H − 0.1": ("roughness", {"hurst": 0.4}),
    "24² patch of H = 0.2": ("local", {"patch": 24}),
    "12² patch of H = 0.2": ("local", {"patch": 12}),
}


def surface(rng, framed=False, delta_e=0.0, contrast=1.0, hurst=0.5, patch=0):
    """An 8-bit image, and where its patch is."""
    direction = rng.normal(size=3)
    mean = MEAN + rng.normal(0, 0.2, 3) + delta_e * direction / np.linalg.norm(direction)
    covariance = np.diag((contrast * DEVIATIONS) ** 2.0)
    lab = tg.to_lab(tg.color_fbm(SIDE, hurst, mean, covariance, rng=rng))
    marked = np.zeros((SIDE, SIDE), bool)
    if patch:
        top, left = rng.integers(0, SIDE - patch + 1, 2)
        marked[top : top + patch, left : left + patch] = True
        rough = tg.to_lab(tg.color_fbm(SIDE, 0.2, mean, covariance, rng=rng))[marked]
        # It takes the mean color of what it covers, so that no step gives it away.
        lab[marked] = rough - rough.mean(axis=0) + lab[marked].mean(axis=0)
    image = from_lab(lab)
    if framed:
        top, left = rng.integers(8, FRAME - SIDE - 7, 2)
        place = np.s_[top : top + SIDE, left : left + SIDE]
        frame, where = rng.normal(0.8, 0.005, (FRAME, FRAME, 3)), np.zeros((FRAME, FRAME), bool)
        frame[place], where[place] = image, marked
        image, marked = frame, where
    return quantize(image), marked


def synthetic(seed, framed, references=20, pool=1500, faulty=200):
    """Each reference learns from 100 of a pool of good surfaces, and checks 250 of the others."""
    rng = np.random.default_rng([seed, framed])
    good = [surface(rng, framed)[0] for _ in range(pool)]
    bad = {
        name: [surface(rng, framed, **f[1]) for _ in range(faulty)] for name, f in FAULTS.items()
    }
    rejected, results = [], {name: [] for name in FAULTS}
    for _ in range(references):
        order = rng.permutation(pool)
        reference = tg.learn([good[i] for i in order[:100]])
        rejected.append(np.mean([not reference.check(good[i]).passed for i in order[100:350]]))
        for name, (reason, _) in FAULTS.items():
            for index in rng.choice(faulty, 25, replace=False):
                image, marked = bad[name][index]
                verdict = reference.check(image)
                inside = marked.flat[verdict.heatmap.argmax()]
                results[name].append((not verdict.passed, verdict.reason == reason, inside))
    print(f"\nSurfaces {'that move in a plain frame' if framed else 'that fill the frame'}")
    error = np.std(rejected) / np.sqrt(references)
    show("False rejects", f"{np.mean(rejected):.3f} ± {error:.3f}", "0.03 to 0.06")
    for name, outcomes in results.items():
        caught, reason, inside = np.mean(outcomes, axis=0)
        peak = f", peak inside {inside:.1%}" if "patch" in name else ""
        show(name, f"caught {caught:.1%}, right reason {reason:.1%}{peak}")


def tiles(folder):
    with (folder / "split.csv").open(newline="") as file:
        rows = list(csv.DictReader(file))
    learned = [row for row in rows if row["use"] == "learn"]
    defective = sorted({row["tile"] for row in rows if not row["file"].startswith("good")})
    # The filters were chosen on every second defective tile, and on no good tile of these.
    sets = {"all": defective, "tuning": defective[::2], "held-out": defective[1::2]}
    for groups in (None, [row["tile"] for row in learned]):
        reference = tg.learn([folder / row["file"] for row in learned], groups=groups)
        print(f"\nMagnetic tiles, {'with' if groups else 'without'} groups\n{reference}")
        checked = [
            (r, reference.check(folder / r["file"]).score) for r in rows if r["use"] == "check"
        ]
        good = [score for row, score in checked if row["tile"] not in defective]
        for name, chosen in sets.items():
            kinds = {}
            for row, score in checked:
                if row["tile"] in chosen:
                    kinds.setdefault(row["file"].split("/")[1], []).append(score)
            for line in evaluate(good, kinds, reference.threshold)[name != "all" :]:
                area = f", AUROC {line['auroc']:.3f}" if line["auroc"] else ""
                show(
                    f"{name}, {line['samples']} ({line['images']})",
                    f"{line['rate']:.1%} fail{area}",
                )


def run(seed=1):
    for framed in (False, True):
        synthetic(seed, framed)
    if (DATA / "magnetic-tile").is_dir():
        tiles(DATA / "magnetic-tile")


if __name__ == "__main__":
    run(*map(int, sys.argv[1:]))
