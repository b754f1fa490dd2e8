"""Calibration: how well a descriptor finds each reference's own class (Chatoux et al. 2021)."""

from __future__ import annotations

import copy
import dataclasses
from collections.abc import Iterable, Mapping
from concurrent.futures import Executor
from typing import Any

import numpy as np

from texgauge import glossary
from texgauge.calibration.degradations import DEGRADATIONS
from texgauge.calibration.job import Describer
from texgauge.calibration.results import Calibration
from texgauge.calibration.retrieval import Retrieval, retrieve
from texgauge.calibration.samples import ORDER, Collection, as_seed, folder_collection
from texgauge.calibration.scales import Scale, as_scale
from texgauge.core import progress
from texgauge.core.types import Array, PathName, Seed
from texgauge.core.validation import as_int
from texgauge.descriptors.baseline import SixNumbers
from texgauge.descriptors.c2o import C2O
from texgauge.descriptors.protocol import Descriptor
from texgauge.descriptors.registry import Metric
from texgauge.io.loader import LoadOptions

MAX_REPEATS = 1000
_BASELINE = "the six-number baseline"


@glossary.documented(glossary.IN_COLOR, glossary.FRACTAL, glossary.CALIBRATING)
def calibrate(
    descriptor: Any,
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
) -> Calibration:
    """Score what a descriptor can tell apart: color, contrast and roughness.

    Each image of a scale is a query, and the others are ranked by their divergence from it [1]_.

    Returns
    -------
    Calibration
        Its scores, beside chance and the baseline.

    Raises
    ------
    ValueError
        If a setting is wrong, or a descriptor raises or returns what cannot be ranked; it names the
        image.
    OSError
        If a photograph in `folder` cannot be read.

    See Also
    --------
    calibrate_all : Several descriptors on the same images.

    References
    ----------
    .. [1] H. Chatoux, N. Richard, H. Jebali, F. Lecellier and C. Fernandez-Maloigne, "A way to
       calibrate a colour texture feature", 2021, hal-03124426.

    Examples
    --------
    >>> import numpy as np
    >>> import texgauge as tg
    >>> scale = tg.Scale([(50, 5, 10), (55, 5, 10)], [np.diag([16, 4, 4])], [0.3, 0.7], size=32)
    >>> result = tg.calibrate(lambda image: image.mean(axis=(0, 1)), scale)
    >>> result.precision("mean")
    1.0
    """
    (calibration,) = calibrate_all(
        [descriptor],
        scale,
        folder=folder,
        rng=rng,
        repeats=repeats,
        input=input,
        metric=metric,
        standardize=standardize,
        by_offset=by_offset,
        robustness=robustness,
        executor=executor,
    ).values()
    return calibration


@glossary.documented(glossary.IN_COLOR, glossary.FRACTAL, glossary.CALIBRATING)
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
) -> dict[str, Calibration]:
    """Score several descriptors on the same images [1]_, each of which is made once.

    Parameters
    ----------
    descriptors : list or dict
        Each as for `calibrate`. The keys of a dict are their names.

    Returns
    -------
    dict of Calibration
        By name.

    Raises
    ------
    ValueError
        If a setting is wrong, or a descriptor raises or returns what cannot be ranked; it names the
        image.
    OSError
        If a photograph in `folder` cannot be read.

    References
    ----------
    .. [1] H. Chatoux, N. Richard, H. Jebali, F. Lecellier and C. Fernandez-Maloigne, "A way to
       calibrate a colour texture feature", 2021, hal-03124426.

    Examples
    --------
    >>> import numpy as np
    >>> import texgauge as tg
    >>> scale = tg.Scale([(50, 5, 10), (55, 5, 10)], [np.diag([16, 4, 4])], [0.3, 0.7], size=32)
    >>> list(tg.calibrate_all(["c2o", "six-numbers"], scale))
    ['C2O lab', 'Six numbers']
    """
    describer = Describer(
        descriptors, metric=metric, standardize=standardize, input=input, executor=executor
    )
    return calibrations(
        describer,
        scale,
        folder,
        rng=rng,
        repeats=repeats,
        by_offset=by_offset,
        robustness=robustness,
    )


def calibrations(
    describer: Describer,
    scale: Scale | PathName | None = None,
    folder: PathName | None = None,
    *,
    rng: Seed,
    repeats: int = 1,
    by_offset: bool,
    robustness: bool,
    loading: LoadOptions | None = None,
) -> dict[str, Calibration]:
    """Do the work of `calibrate_all`, for descriptors that are already checked."""
    seed, repeats = as_seed(rng), as_int(repeats, "repeats", 1, MAX_REPEATS)
    if folder is not None and (scale is not None or repeats > 1):
        raise ValueError(
            "a folder takes the place of a scale, and cannot be repeated; pass it alone"
        )
    scale = as_scale("paper" if scale is None else scale)
    if folder is None:
        collection = scale.collection(seed)
    else:
        collection = folder_collection(folder, loading or LoadOptions())

    # The baseline, and C2O at each single offset, are described along with the user's descriptors.
    asked = describer.descriptors
    offsets = {name: _single_offsets(asked[name]) if by_offset else {} for name in asked}
    describer = copy.copy(describer)
    describer.descriptors = {**asked, _BASELINE: SixNumbers()}
    for name, parts in offsets.items():
        describer.descriptors |= {_offset_name(name, key): part for key, part in parts.items()}

    results: dict[str, list[dict[str, Retrieval]]] = {name: [] for name in describer.descriptors}
    degraded: dict[str, dict[str, list[dict[str, Retrieval]]]] = {name: {} for name in asked}
    for repeat in range(repeats):
        degradations = list(DEGRADATIONS) if robustness and repeat == 0 else []
        with progress.step(repeat, repeats):
            images = scale.collection(seed, repeat) if repeat else collection
            images = _shuffled(images, seed, repeat)
            stacks = describer.signatures(images.samples, degradations=degradations, seed=seed)
        with progress.listening(None):
            for name, (clean, *changed) in stacks.items():
                scores = _score(describer, name, clean, clean, images, confusion=name in asked)
                results[name].append(scores)
                if name in asked:
                    for degradation, queries in zip(degradations, changed, strict=True):
                        scores = _score(describer, name, queries, clean, images)
                        degraded[name][degradation] = [scores]

    def all_tied(rows: slice) -> Array:
        return np.zeros((rows.stop - rows.start, len(collection.labels)))

    chance = [retrieve(all_tied, collection.labels, collection.groups)]
    return {
        name: Calibration(
            name,
            collection,
            seed,
            results[name],
            results[_BASELINE],
            chance,
            {key: results[_offset_name(name, key)] for key in offsets[name]},
            degraded[name],
        )
        for name in asked
    }


def _shuffled(images: Collection, seed: int, repeat: int) -> Collection:
    """Shuffle, so that neither the order of calls nor a place in a stack gives away a class."""
    order = np.random.default_rng((seed, ORDER, repeat, 0)).permutation(len(images.labels))
    samples = [images.samples[index] for index in order]
    return dataclasses.replace(images, samples=samples, labels=images.labels[order])


def _score(
    describer: Describer,
    name: str,
    queries: Array,
    stack: Array,
    images: Collection,
    *,
    confusion: bool = False,
) -> dict[str, Retrieval]:
    """Rank the signatures in `stack` for each of the `queries`, in every experiment."""

    def divergences(rows: slice) -> Array:
        return describer.divergences(
            name, queries[rows], stack, images.samples[rows], images.samples
        )

    return retrieve(divergences, images.labels, images.groups, confusion=confusion)


def _single_offsets(descriptor: Descriptor) -> dict[tuple[str, float], Descriptor]:
    """Return a copy of a C2O for each single distance and angle. Other descriptors have none."""
    parts: dict[tuple[str, float], Descriptor] = {}
    if isinstance(descriptor, C2O):
        for distance in descriptor.distances:
            parts["distance", distance] = dataclasses.replace(descriptor, distances=[distance])
        for angle in descriptor.angles:
            parts["angle", angle] = dataclasses.replace(descriptor, angles=[angle])
    return parts


def _offset_name(name: str, offset: tuple[str, float]) -> str:
    return f"{name} at {offset[0]} {offset[1]}"
