"""Calibration: how well a descriptor finds each reference's own class (Chatoux et al. 2021)."""

import dataclasses
from collections.abc import Iterable, Mapping, Sequence
from concurrent.futures import Executor
from typing import Any

import numpy as np

from texgauge.batch.checkpoint import Checkpoint
from texgauge.calibration.degradations import DEGRADATIONS
from texgauge.calibration.describing import Describer
from texgauge.calibration.folders import folder_collection
from texgauge.calibration.results import Calibration
from texgauge.calibration.retrieval import Retrieval, retrieve
from texgauge.calibration.samples import ORDER, Collection, as_seed
from texgauge.calibration.scales import Scale, as_scale
from texgauge.core import progress
from texgauge.core.checks import as_int
from texgauge.core.types import Array, PathName, Seed
from texgauge.descriptors.baseline import SixNumbers
from texgauge.descriptors.c2o import C2O
from texgauge.descriptors.function import Metric
from texgauge.descriptors.protocol import Descriptor

MAX_REPEATS = 1000
_BASELINE = "the six-number baseline"


def calibrate(
    descriptor: Any, scale: Scale | PathName | None = None, *, rng: Seed = 0, **options: Any
) -> Calibration:
    """Score one descriptor on a scale, ``"paper"`` by default; `options` are `calibrate_all`'s.

    `descriptor` is any object with ``describe`` and ``divergence``, a function from an image to a
    vector, or a name such as ``"c2o"`` or ``"module:attribute"``.

    >>> calibrate(lambda image: image.mean(axis=(0, 1)), "fine").score("mean").precision
    1.0
    """
    (calibration,) = calibrate_all([descriptor], scale, rng=rng, **options).values()
    return calibration


def calibrate_all(
    descriptors: Iterable[Any] | Mapping[str, Any],
    scale: Scale | PathName | None = None,
    *,
    folder: PathName | None = None,
    rng: Seed = 0,
    repeats: int = 1,
    input: str = "float",
    metric: Metric | None = None,
    standardize: bool = False,
    by_offset: bool = False,
    robustness: bool = False,
    executor: Executor | None = None,
    checkpoint: Checkpoint | None = None,
) -> dict[str, Calibration]:
    """Score several descriptors on the same images, each made once; returns them by name.

    - `scale`: ``"paper"`` (the default), ``"clean"``, ``"fine"``, a `Scale` or its file.
    - `folder`: photographs in place of a scale, one subfolder per class.
    - `repeats`: how often to draw the scale; see `Calibration.difference`.
    - `input`: what your own code receives, always ``(rows, cols, 3)``: sRGB ``"float"`` clipped to
      0..1, ``"uint8"``, or ``"lab"``.
    - `metric`, `standardize`: how a plain function's vectors are compared; by default, unscaled
      Euclidean distance.
    - `by_offset`: also score C2O and RC2O at each distance and angle.
    - `robustness`: also score queries after noise, blur, JPEG, exposure and rotation.
    - `executor`: where images are made and described. It does not change the result.
    - `checkpoint`: keeps finished work for a later call.
    """
    describer = Describer(
        descriptors,
        metric=metric,
        standardize=standardize,
        input=input,
        executor=executor,
        checkpoint=checkpoint,
    )
    named = dict(describer.descriptors)
    seed, repeats = as_seed(rng), as_int(repeats, "repeats", 1, MAX_REPEATS)
    if folder is not None and (scale is not None or repeats > 1):
        raise ValueError(
            "a folder takes the place of a scale, and cannot be repeated; pass it alone"
        )
    grid = as_scale("paper" if scale is None else scale)
    first = grid.collection(seed) if folder is None else folder_collection(folder)

    offsets = {name: _single_offsets(d) if by_offset else {} for name, d in named.items()}
    describer.descriptors[_BASELINE] = SixNumbers()
    for name, parts in offsets.items():
        describer.descriptors |= {_part_name(name, key): part for key, part in parts.items()}
    degradations = list(DEGRADATIONS) if robustness else []

    results: dict[str, list[dict[str, Retrieval]]] = {name: [] for name in describer.descriptors}
    degraded: dict[str, dict[str, list[dict[str, Retrieval]]]] = {name: {} for name in named}
    for repeat in range(repeats):
        with progress.step(repeat, repeats):
            images = _shuffled(grid.collection(seed, repeat) if repeat else first, seed, repeat)
            changes = () if repeat else degradations
            stacks = describer.signatures(images.samples, degradations=changes, seed=seed)
        with progress.listening(None):
            for name, (clean, *changed) in stacks.items():
                results[name].append(_score(describer, name, clean, clean, images, name in named))
                for change, queries in zip(changes if name in named else (), changed, strict=False):
                    degraded[name][change] = [_score(describer, name, queries, clean, images)]

    def all_tied(rows: slice) -> Array:
        return np.zeros((rows.stop - rows.start, len(first.labels)))

    chance = [retrieve(all_tied, first.labels, first.groups)]
    return {
        name: Calibration(
            name,
            first,
            seed,
            results[name],
            results[_BASELINE],
            chance,
            {key: results[_part_name(name, key)] for key in offsets[name]},
            degraded[name],
        )
        for name in named
    }


def _shuffled(images: Collection, seed: int, repeat: int) -> Collection:
    """Neither the order of the calls nor a place in a stack may give away an image's class."""
    order = np.random.default_rng((seed, ORDER, repeat, 0)).permutation(len(images.labels))
    samples = [images.samples[index] for index in order]
    return dataclasses.replace(images, samples=samples, labels=images.labels[order])


def _score(
    describer: Describer,
    name: str,
    queries: Array,
    stack: Array,
    images: Collection,
    confusion: bool = False,
) -> dict[str, Retrieval]:
    def divergences(rows: slice) -> Array:
        return describer.divergences(
            name, queries[rows], stack, images.samples[rows], images.samples
        )

    return retrieve(divergences, images.labels, images.groups, confusion=confusion)


def _single_offsets(descriptor: Descriptor) -> dict[tuple[str, float], Descriptor]:
    if not isinstance(descriptor, C2O):
        return {}
    distances = {d: dataclasses.replace(descriptor, distances=[d]) for d in descriptor.distances}
    angles = {a: dataclasses.replace(descriptor, angles=[a]) for a in descriptor.angles}
    return {
        **{("distance", value): part for value, part in distances.items()},
        **{("angle", value): part for value, part in angles.items()},
    }


def _part_name(name: str, key: Sequence[object]) -> str:
    return f"{name} at {key[0]} {key[1]}"
