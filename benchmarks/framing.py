"""Reproduce the figures for framing: ``python -m benchmarks.framing``.

They need the public test images; see ``TEXGAUGE_DATA`` in the page for contributors.
"""

import numpy as np

import texgauge as tg
from benchmarks.surfaces import files, touches, true_mask
from benchmarks.timing import show


def shifted_boards():
    learned, good, _ = files("wood")
    reference = tg.learn(learned)
    padded = [np.pad(tg.read_image(path), ((0, 0), (4, 4), (0, 0)), "edge") for path in good]
    for start in (0, 4, 8):
        failed = sum(not reference.check(image[:, start:][:, :256]) for image in padded)
        show(f"Good boards that fail, {4 - start:+} pixels aside", f"{failed} of {len(good)}")


def uncropped_tire():
    learned, _, defective = files("tire")
    reference = tg.learn(learned)
    verdicts = [(reference.check(path), path) for path in defective]
    hits = [touches(verdict, true_mask(path)) for verdict, path in verdicts if not verdict]
    show("Caught tires whose first box is on the defect", f"{sum(hits)} of {len(hits)}", "60 %")


if __name__ == "__main__":
    shifted_boards()
    uncropped_tire()
