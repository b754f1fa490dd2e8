"""What a trial on known good and defective parts says about a reference.

There are three studies: the errors of both kinds at each threshold, the chance of detecting a spot
of a given size and contrast, and how well repeated photographs of one part agree. A part counts
once in every rate, however often it was photographed.
"""

import math
from bisect import bisect_left
from collections import defaultdict
from collections.abc import Hashable, Sequence
from contextlib import suppress
from functools import partial
from typing import NamedTuple

import numpy as np

from texgauge.core.color import ColorImage, from_lab, to_lab
from texgauge.core.types import Array, Row
from texgauge.inspection import capture
from texgauge.inspection import parameters as params
from texgauge.inspection.evaluation import Rate
from texgauge.inspection.job import CheckJob
from texgauge.inspection.observe import UsablePage, parts_of
from texgauge.inspection.photos import Photo, measure
from texgauge.inspection.samples import content_keys, spread
from texgauge.io.discovery import Entry


class Shot(NamedTuple):
    """One checked page of a trial."""

    entry: Entry
    row: Row
    is_defective: bool
    #: Shots with one label show one part.
    part: Hashable | None
    #: Whether the reference was learned from this very image.
    is_sample: bool = False
    #: Whether a change of the camera fails it at any threshold.
    is_refused: bool = False


def identify_parts(job: CheckJob, shots: Sequence[Shot]) -> list[Shot]:
    """Give each shot its part, as `learn` would: by the labels, and by what the images show.

    A good image never shows the same part as a defective one, however alike they are.
    """
    learned = set(content_keys(job.reference.features))
    identified = list(shots)
    for is_defective in (False, True):
        indices = [n for n, shot in enumerate(shots) if shot.is_defective == is_defective]
        pages = {}
        for n in indices:
            with suppress(OSError, ValueError):  # Its row names the cause.
                photo = _photo(job, shots[n])
                pages[n] = UsablePage.of(measure(photo, job.reference.framing), photo)
                is_refused = bool(capture.changes(pages[n].sample.facts, job.reference.ranges))
                identified[n] = shots[n]._replace(is_refused=is_refused)
        labels = [shots[n].part for n in pages]
        parts, keys = parts_of(labels, list(pages.values()))
        numbers = parts.tolist()
        for n, number, key in zip(pages, numbers, keys, strict=True):
            part: Hashable = is_defective, number
            identified[n] = identified[n]._replace(part=part, is_sample=key in learned)
        # An image that could not be measured belongs to the part that has its label, if any.
        number_of_label = dict(zip(labels, numbers, strict=True))
        for n in set(indices) - pages.keys():
            label = shots[n].part
            part = f"image {n}" if label is None else number_of_label.get(label, label)
            identified[n] = shots[n]._replace(part=(is_defective, part))
    return identified


def by_part(shots: Sequence[Shot]) -> list[list[Shot]]:
    """Return the shots of each part."""
    parts = defaultdict(list)
    for shot in shots:
        parts[shot.part].append(shot)
    return list(parts.values())


class OperatingPoint(NamedTuple):
    threshold: float
    false_rejects: Rate
    escapes: Rate


def operating_points(shots: Sequence[Shot], thresholds: Sequence[float]) -> list[OperatingPoint]:
    """Return both rates of error at each threshold. The shots of a part share one vote."""
    passing = []
    for is_defective in (False, True):
        parts = by_part([shot for shot in shots if shot.is_defective == is_defective])
        votes = sorted(
            (math.inf if shot.is_refused else shot.row["score"], 1 / len(part))
            for part in parts
            for shot in part
        )
        scores, weights = np.transpose(votes)
        passed = np.append(0, weights.cumsum())[np.searchsorted(scores, thresholds, "right")]
        passing.append([Rate(count, len(parts)) for count in passed.round(9).tolist()])
    return [
        OperatingPoint(threshold, Rate(good.trials - good.events, good.trials), escapes)
        for threshold, good, escapes in zip(thresholds, *passing, strict=True)
    ]


def spot_detection(job: CheckJob, shots: Sequence[Shot]) -> dict[int, list[Rate]]:
    """Return by diameter how often a drawn spot fails a part, at each ΔE of `TRIAL_DELTA_ES`.

    Spots are drawn into the good parts that passed, and of those only into the ones that were not
    learned from. A spot that is caught is taken to be caught at any higher contrast too.
    """
    passed = [s for s in shots if s.row["passed"] and not (s.is_defective or s.is_sample)]
    candidates = [part[0] for part in by_part(passed)]
    first_caught: dict[int, list[int]] = defaultdict(list)
    pixels_seen, steps = 0, range(len(params.TRIAL_DELTA_ES))
    for number, shot in enumerate(spread(candidates, params.TRIAL_PARTS)):
        if pixels_seen > params.TRIAL_PIXELS and number >= params.MIN_TRIAL_PARTS:
            break
        with suppress(OSError, ValueError):  # The file has gone or changed since its check.
            photo, framing = _photo(job, shot), job.reference.framing
            region = framing.surface(photo.pixels, photo.mask).region(np.shape(photo.pixels)[:2])
            photo = photo._replace(pixels=ColorImage(framing.stretch_bits(photo.pixels)).srgb())
            pixels_seen += region.size
            smallest = min(first_caught, default=max(round(math.sqrt(region.sum()) / 100), 2))
            rng = np.random.default_rng(number)
            for diameter in (smallest * factor for factor in params.TRIAL_SIZES):
                if (spot := _spot_within(region, diameter, rng)) is not None:
                    is_caught = partial(_is_caught, job, photo, spot, 1 if number % 2 else -1)
                    first_caught[diameter].append(bisect_left(steps, True, key=is_caught))
    return {
        diameter: [Rate(sum(first <= step for first in firsts), len(firsts)) for step in steps]
        for diameter, firsts in sorted(first_caught.items())
    }


def _spot_within(region: Array, diameter: int, rng: np.random.Generator) -> Array | None:
    """Return the rows and columns of a disk at a random place in the region, if one fits."""
    offsets = np.arange(diameter) - (diameter - 1) / 2
    disk = np.argwhere(np.hypot.outer(offsets, offsets) <= diameter / 2) - diameter // 2
    for center in rng.choice(np.flatnonzero(region), 100):
        spot = disk + np.unravel_index(center, region.shape)
        if ((spot >= 0) & (spot < region.shape)).all() and region[*spot.T].all():
            return np.asarray(spot.T)
    return None


def _is_caught(job: CheckJob, photo: Photo, spot: Array, sign: int, step: int) -> bool:
    """Return whether a photo fails once the spot is darker or lighter, as `sign` says."""
    pixels = np.array(photo.pixels)
    lab, shift = to_lab(pixels[*spot][None])[0], sign * params.TRIAL_DELTA_ES[step]
    lab[:, 0] += shift if 0 < lab[:, 0].mean() + shift < 100 else -shift
    is_gray = not lab[:, 1:].any()
    colors = from_lab(lab).clip(0, 1)
    pixels[*spot] = colors[:, 1:2] if is_gray else colors
    return not job.reference.check_photo(photo._replace(pixels=pixels), job.tolerances).passed


class Repeats(NamedTuple):
    """The different photographs of one part."""

    shots: list[Shot]
    #: The length of the longest defect in each that has any, in the reference's unit.
    lengths: list[float]

    @property
    def failed(self) -> int:
        return sum(not shot.row["passed"] for shot in self.shots)

    @property
    def agrees(self) -> bool:
        return self.failed in (0, len(self.shots))


def repeats(job: CheckJob, shots: Sequence[Shot]) -> list[Repeats]:
    """Return the parts that were photographed more than once. A copy of a file is no repeat."""
    repeated = []
    for part in by_part(shots):
        distinct = {(s.row["image_sha256"] or s.entry.path, s.row["page"]): s for s in part}
        if len(distinct) < 2:
            continue
        lengths = []
        for shot in (shot for shot in distinct.values() if shot.row["defects"]):
            with suppress(OSError, ValueError):  # The file has gone or changed since its check.
                defects = job.reference.check_photo(_photo(job, shot), job.tolerances).defects
                in_mm = job.reference.spacing is not None
                lengths.append(max((d.length_mm or 0) if in_mm else d.length for d in defects))
        repeated.append(Repeats(list(distinct.values()), lengths))
    return repeated


def pooled_variation(groups: Sequence[Sequence[float]]) -> float | None:
    """Return the coefficient of variation within groups, pooled by their degrees of freedom."""
    repeated = [np.divide(group, np.mean(group)) for group in groups if len(group) > 1]
    if not repeated:
        return None
    squares = sum(np.sum((group - 1) ** 2) for group in repeated)
    return math.sqrt(squares / sum(len(group) - 1 for group in repeated))


def _photo(job: CheckJob, shot: Shot) -> Photo:
    return job.photo(shot.entry, shot.row["page"])
