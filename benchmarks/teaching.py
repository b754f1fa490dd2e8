"""Reproduce the figures for bad samples and for teaching: ``python -m benchmarks.teaching``.

They need the public test images; see ``TEXGAUGE_DATA`` in the page for contributors.
"""

import sys
from functools import partial

import numpy as np

import texgauge as tg
from benchmarks.surfaces import CROPS, SETS, files
from benchmarks.timing import show

#: The constants were chosen with other draws from the same images.
SEEDS = (10, 11, 12, 13)


def scores(reference, paths):
    return np.array([reference.check(path).score / reference.threshold for path in paths])


def measured(name):
    learned, good, defective = files(name)
    learn = partial(tg.learn, crop=CROPS.get(name))
    reference = learn(learned)
    sound, bad = scores(reference, good), scores(reference, defective)
    kept, escapes = [], []
    for seed in SEEDS:
        rng = np.random.default_rng(seed)
        order, count = rng.permutation(len(defective)), len(learned) // 10
        paths = [defective[index] for index in order]
        spoiled = learn([*rng.permutation(learned)[count:], *paths[:count]])
        kept.append((scores(spoiled, paths[count:]) > 1).sum() / (bad[order[count:]] > 1).sum())

        # Each threshold is put where one good image in twenty fails.
        taught = learn(learned, defective=paths[:5])
        sides = (sound, bad[order[5:]]), (scores(taught, good), scores(taught, paths[5:]))
        escapes.append([(b <= np.quantile(g, 0.95)).sum() for g, b in sides])

    rejected = [path for path, score in zip(good, sound, strict=True) if score > 1]
    rejected += sorted(good[0].parents[1].glob("overruled/*"))
    updated = tg.learn(rejected, update=reference) if rejected else reference
    still = (scores(updated, defective)[bad > 1] > 1).sum()
    print(f"\n{name}: {len(reference.set_aside)} of {len(learned)} clean samples set aside")
    show("Catches kept with a tenth of the samples defective", f"{np.mean(kept):.2f}")
    show(
        "False rejects that pass once taught",
        f"{(scores(updated, rejected) <= 1).sum()} of {len(rejected)}",
    )
    show("Catches kept after that", f"{still} of {(bad > 1).sum()}")
    show("Escapes without and with five known defects", "{} and {}".format(*np.mean(escapes, 0)))
    return np.mean(kept), still, (bad > 1).sum(), *np.mean(escapes, 0)


if __name__ == "__main__":
    names = sys.argv[1:] or SETS
    kept, still, caught, without, taught = np.transpose([*map(measured, names)])
    kept = kept[[name != "tire" for name in names]]
    print()
    show("Catches kept with bad samples, but on the tire", f"{kept.mean():.2f}", "at least 0.8")
    show("Catches kept after an update", f"{still.sum() / caught.sum():.2f}", "at least 0.9")
    show(
        "Escapes with known defects, over without",
        f"{taught.sum() / without.sum():.2f}",
        "at most 0.8",
    )
