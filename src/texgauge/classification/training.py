"""Train a classifier: settle how to read, describe the examples, name them, and validate."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from texgauge.batch.engine import Runner
from texgauge.classification import subjects as likeness
from texgauge.classification import validation
from texgauge.classification.classifier import UNKNOWN, Classifier
from texgauge.classification.discriminant import OF_WINDOWS, Discriminant
from texgauge.classification.examples import Describe, Example, Source, Survey
from texgauge.classification.labeling import Labeling, Named
from texgauge.classification.reading import Reading
from texgauge.classification.segmenting import MAX_CLASSES, WINDOWS
from texgauge.core.parallel import one_blas_thread
from texgauge.core.text import first_few
from texgauge.core.types import Array
from texgauge.descriptors.material import Material, standardizing
from texgauge.groups.design import Member
from texgauge.groups.repeats import find_repeats
from texgauge.io.canvas import NEAR
from texgauge.io.discovery import natural
from texgauge.io.loader import LoadOptions

#: Segmenting is learned from this many images a class, and from this many of their windows.
_SOURCES_WITH_WINDOWS, _WINDOWS_A_CLASS = 40, 4000


@dataclass(frozen=True)
class Training:
    """A classifier, with what its page shows."""

    classifier: Classifier
    #: The name, the small picture, the signatures and the held-out unit of each example.
    names: list[str]
    pictures: list[Array]
    signatures: Array
    units: Array
    held_out: validation.HeldOut

    def learning_curve(self) -> dict[int, float]:
        """Return the accuracy from each of some numbers of subjects a class."""
        labels = self.held_out.labels
        fewest = validation.fewest_subjects(labels, self.units)
        most = fewest - -(-fewest // validation.FOLDS)
        counts = sorted({n for n in (1, 2, 3, 5, 10, 20, 50, 100, most) if n <= most})
        with one_blas_thread():
            return {
                n: validation.cross_validate(self.signatures, labels, self.units, n).accuracy
                for n in counts
            }


def train(
    sources: Sequence[Source],
    labeling: Labeling,
    loading: LoadOptions,
    descriptor: Material,
    runner: Runner,
) -> Training:
    notes: list[str] = []
    reading = _settle_reading(sources, loading, runner, notes)
    seen: Counter[object] = Counter()
    marked = list(sources)
    for at in np.random.default_rng(0).permutation(len(sources)):
        seen[kind := labeling.kind_of(at, sources[at].entry)] += 1
        is_wanted = seen[kind] <= _SOURCES_WITH_WINDOWS or bool(sources[at].entry.mask)
        marked[at] = sources[at]._replace(with_windows=is_wanted)
    described = runner.map(Describe(reading, loading, descriptor), marked)
    found = [(at, example) for at, own in enumerate(described) for example in own]
    names = [_name(sources[at], example, len(described[at]) > 1) for at, example in found]
    if faults := [f"{n}: {e.problem}" for n, (_, e) in zip(names, found, strict=True) if e.problem]:
        notes.append(f"{len(faults):,} were left out. {first_few(faults, 3)}")
        if len(faults) == len(found):
            raise ValueError(f"no example can be used. {first_few(faults, 3)}")

    usable = [n for n, (_, example) in enumerate(found) if not example.problem]
    named = labeling.of([found[n] for n in usable], [source.entry for source in sources], notes)
    kept = [usable[n] for n in named.kept]
    examples = [found[n][1] for n in kept]
    classes, labels = _numbered(named.classes, notes)
    signatures = np.array([example.signatures for example in examples])
    with one_blas_thread():
        units, is_honest = _units(
            examples, signatures, labels, named, [names[n] for n in kept], notes
        )
        if validation.fewest_subjects(labels, units) > 1:
            held_out = validation.cross_validate(signatures, labels, units)
        else:  # Only the corners are left to hold out, and they are far more alike than images.
            corners = signatures[:, 1:].reshape(-1, 1, signatures.shape[2])
            held_out = validation.cross_validate(corners, labels.repeat(4), np.arange(len(corners)))
            held_out = held_out._replace(strangeness=10 * held_out.strangeness)
        model, exemplars = validation.fit(signatures, labels)
        of_windows = _window_models(examples, labels)
    counts = np.bincount(labels)
    glass = np.bincount(labels, [example.glass for example in examples]) / counts
    if knows_glass := bool(glass.max() > 0.8):
        notes.append(f"{classes[glass.argmax()]} looks like glass, so segment leaves no glass out.")
    classifier = Classifier(
        classes=classes,
        accuracy=held_out.accuracy if is_honest else None,
        confusion=held_out.confusion if is_honest else None,
        examples=counts.tolist(),
        notes=notes,
        reading=reading,
        descriptor=descriptor,
        model=model,
        exemplars=exemplars.astype(np.float32),
        temperature=held_out.temperature,
        limit=held_out.limit,
        of_windows=of_windows,
        knows_glass=knows_glass,
    )
    pictures = [example.picture for example in examples]
    return Training(classifier, [names[n] for n in kept], pictures, signatures, units, held_out)


def _settle_reading(
    sources: Sequence[Source], loading: LoadOptions, runner: Runner, notes: list[str]
) -> Reading:
    """Choose one pixel size, and for measured values one black and one white."""
    reading = Reading(loading.channel, loading.spacing)
    rows = np.concatenate([own for (own,) in runner.map(Survey(reading, loading), sources)])
    sizes = rows[:, 0]
    stated = sizes[np.isfinite(sizes)]
    if loading.spacing and len(stated) < len(sizes):
        raise ValueError("spacing needs the pixel size, and some images state none; leave it out")
    spacing = loading.spacing or (float(stated.max()) if len(stated) == len(sizes) > 0 else None)
    if not loading.spacing and len(stated) and stated.max() > NEAR * stated.min():
        if not spacing:
            raise ValueError(
                f"the images have pixels of {stated.min():g} to {stated.max():g} mm, and some "
                "state none; save them all at one size"
            )
        notes.append(f"The pixel sizes differ, so all were resampled to {spacing:g} mm.")
    reading = replace(reading, spacing=spacing).for_extents(rows[:, 1:])
    if reading.value_range:
        notes.append(
            "The values are measured; {:g} to {:g} is black to white.".format(*reading.value_range)
        )
    return reading


def _name(source: Source, example: Example, is_one_of_several: bool) -> str:
    page = f", page {example.page}" * (
        is_one_of_several and (example.page > 0 or not example.region)
    )
    return source.entry.name + page + f", region {example.region}" * bool(example.region)


def _numbered(names: Sequence[Any], notes: Sequence[str]) -> tuple[list[Any], Array]:
    classes = sorted(set(names), key=lambda name: (natural(str(name)), str(name)))
    if not 2 <= len(classes) <= MAX_CLASSES:
        problem = f"there must be 2 to {MAX_CLASSES} classes, not {len(classes):,}"
        raise ValueError(" ".join([f"{problem} ({first_few(classes, 3)}).", *notes]))
    if UNKNOWN in classes:
        raise ValueError(f"{UNKNOWN!r} is the answer for what is like no class; rename that class")
    numbers = {name: number for number, name in enumerate(classes)}
    return classes, np.array([numbers[name] for name in names])


def _units(
    examples: Sequence[Example],
    signatures: Array,
    labels: Array,
    named: Named,
    names: Sequence[str],
    notes: list[str],
) -> tuple[Array, bool]:
    """Return the units to hold out, and whether an accuracy over them says anything."""
    mean, scales = standardizing(signatures[:, 0])
    standard = (signatures[:, 0] - mean) * scales
    components = standard @ np.linalg.eigh(standard.T @ standard)[1][:, :-9:-1]
    order, subjects = np.argsort(components[:, 0], kind="stable"), named.subjects
    same = [*likeness.copies(np.array([e.thumbnail for e in examples]), labels, order)]
    links = list(same)
    if not named.has_subjects:
        links += likeness.neighbors(np.array([e.edges for e in examples]), labels, order)
        members = [
            Member(str(label), str(own)) for label, own in zip(labels, subjects, strict=True)
        ]
        values = [dict(zip(members, own, strict=True)) for own in components.T]
        if not named.is_drawn and (repeats := find_repeats(list(values[0]), values)):
            subjects = [repeats.subjects[member] for member in members]
            notes.append(f"Files were held out together as {repeats.cause}.")
    units = likeness.joined(subjects, links)
    if (merged := len(set(subjects)) - units.max() - 1) > 0:
        notes.append(
            f"{merged:,} seem to be copies or tiles of others, and were held out with those."
        )
    if validation.fewest_subjects(labels, units) > 1:
        notes.append(
            f"The accuracy is that on held-out subjects, of which there are {units.max() + 1:,}."
        )
        return units, True
    units = likeness.joined(names, same)
    if named.is_drawn and validation.fewest_subjects(labels, units) > 1:
        notes.append(
            "Some class is drawn on only one image, so whole regions were held out. On other "
            "images, expect less than this accuracy."
        )
        return units, True
    lone = "region" if named.is_drawn else "subject, or only tiles of one image"
    notes.append(
        f"There is no accuracy, since some class has only one {lone}; add another of each. Until "
        "then the probabilities are rough."
    )
    return units, False


def _window_models(examples: Sequence[Example], labels: Array) -> dict[int, Discriminant]:
    models, rng = {}, np.random.default_rng(0)
    by_class = [
        np.concatenate([examples[at].windows for at in np.flatnonzero(labels == label).tolist()])
        for label in np.unique(labels)
    ]
    for size in WINDOWS:
        own = [
            rng.permutation(rows[rows[:, 0] == size, 1:])[:_WINDOWS_A_CLASS] for rows in by_class
        ]
        if min(counts := [*map(len, own)]) >= 5:
            signatures = np.concatenate(own).astype(np.float64)
            # Few windows say little about the covariance.
            shrinkage = min(OF_WINDOWS + 10 / len(signatures), 0.3)
            models[size] = Discriminant.fit(
                signatures, np.arange(len(own)).repeat(counts), shrinkage
            )
    return models
