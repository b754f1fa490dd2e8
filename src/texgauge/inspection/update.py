"""Teach a reference good parts that it has failed, without its old photographs.

The detectors, the scales and the threshold stay as they are, so nothing else that was caught goes
free. The reference only gains `Lessons`: the marks of these parts, and for a part that fails as a
whole its global features.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from texgauge.batch.engine import CRASHED, Job, Runner
from texgauge.core.types import Array
from texgauge.inspection import parameters as params
from texgauge.inspection.judge import Judge
from texgauge.inspection.lessons import stacked_rows
from texgauge.inspection.marks import without_marks
from texgauge.inspection.model import statistics_of
from texgauge.inspection.observe import measure_samples
from texgauge.inspection.photos import measure
from texgauge.inspection.reference import Reference, Remark
from texgauge.inspection.samples import GoodImage
from texgauge.inspection.storage import VERSION
from texgauge.inspection.verdict import Tolerances


def update_reference(
    old: Reference, items: Sequence[GoodImage], runner: Runner, *, strict: bool
) -> Reference:
    """Return a reference that passes these parts too."""
    if old.version < VERSION:
        raise ValueError(
            f"a reference of format {old.version} cannot be updated; learn it again from its "
            "samples, and update that"
        )
    old.require_weights()
    old.require_mask(all(item.mask is not None or item.mask_problem for item in items))
    usable, unusable = measure_samples(items, old.framing, runner, strict)
    if not usable:
        why = f"; {unusable[0][0].name}: {unusable[0][1]}" if unusable else ""
        raise ValueError(f"there is no usable image to teach{why}")

    marks, surfaces = [*old.model.lessons.marks], [*old.model.lessons.surfaces]
    ranges, images = dict(old.ranges), [image for image, _ in usable]
    for (image, page), lesson in zip(usable, runner.map(_LessonJob(old), images), strict=True):
        if isinstance(lesson, str):
            raise ValueError(f"cannot teach {image.name}: {lesson}")
        marks += lesson.marks
        surfaces += lesson.surfaces
        for name in ranges.keys() & page.sample.facts.keys():
            ends = (*ranges[name], page.sample.facts[name])
            ranges[name] = [min(ends), max(ends)]

    lessons = replace(old.model.lessons, marks=_distinct(marks), surfaces=_distinct(surfaces))
    groups = {
        number if image.group is None else (image.group,) for number, image in enumerate(images)
    }
    return replace(
        old,
        model=replace(old.model, lessons=lessons),
        ranges=ranges,
        images=old.images + len(usable),
        parts=old.parts + len(groups),
        features=np.vstack([old.features, *(page.sample.features for _, page in usable)]),
        left_out=tuple(Remark(image.name, message) for image, message in unusable),
    )


def _distinct(rows: list[Array]) -> Array:
    return np.unique(stacked_rows(rows), axis=0)


class _Lesson(NamedTuple):
    marks: list[Array]
    surfaces: list[Array]


@dataclass(frozen=True)
class _LessonJob(Job[GoodImage, _Lesson | str]):
    """Find what a good part needs in order to pass, or say why it cannot."""

    reference: Reference

    def __call__(self, item: GoodImage) -> _Lesson | str:
        model, threshold = self.reference.model, self.reference.threshold
        framing = self.reference.framing
        measured = measure(photo := item.photo(framing), framing)
        # With this margin, another photograph of the part passes too.
        target = threshold / params.TEACHING_MARGIN
        unmarked = without_marks(measured.scene, model, target, lambda mark: True)
        if model.local_score(statistics_of(unmarked.detections)) > threshold:
            return (
                f"it is unusual in more than {params.MAX_ACCEPTED_MARKS} places; learn a reference "
                "of its own, or learn again with many parts like it"
            )
        taught = replace(model, lessons=replace(model.lessons, marks=np.array(unmarked.marks)))
        judge = Judge(taught, threshold, Tolerances(), None)
        passes = judge.verdict(measured, np.shape(photo.pixels)[:2], [], []).passed
        return _Lesson(unmarked.marks, [] if passes else [measured.sample.features])

    def crashed(self, item: GoodImage) -> str:
        return CRASHED
