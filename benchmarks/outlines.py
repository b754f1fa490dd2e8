"""How well defects are outlined on wood: ``python -m benchmarks.outlines``.

It needs the public test images. Constants were chosen on every second defective board, so the
others are shown as held out.
"""

import numpy as np
from scipy import ndimage

import texgauge as tg
from benchmarks.surfaces import files, true_mask
from benchmarks.timing import show

SHIFTS = (2, 0), (-2, 0), (0, 2), (0, -2)


def longest(verdict):
    return max((defect.length for defect in verdict.defects), default=0)


def board(reference, path):
    """Return its marked defects, those outlined, whether it has any, and whether they repeat."""
    image, (labels, marked) = tg.read_image(path), ndimage.label(true_mask(path))
    verdict = reference.check(image, threads=1)
    touched, length = np.count_nonzero(np.unique(labels[verdict.mask])), longest(verdict)
    moved = (ndimage.shift(image, (*shift, 0), order=0, mode="nearest") for shift in SHIFTS)
    repeats = length > 0 and all(
        abs(longest(reference.check(part, threads=1)) / length - 1) <= 0.15 for part in moved
    )
    return marked, touched, length > 0, repeats


def run():
    learned, _, defective = files("wood")
    reference = tg.learn(learned)
    counts = np.array([board(reference, path) for path in defective], int)
    for name, rows in (("all", counts), ("held out", counts[1::2])):
        marked, touched, outlined, repeats = rows.sum(axis=0)
        show(f"Marked defects touched, {name}", f"{touched} of {marked}", "at least 70 %")
        show(f"Lengths that repeat within 15 %, {name}", f"{repeats} of {outlined}", "9 in 10")


if __name__ == "__main__":
    run()
