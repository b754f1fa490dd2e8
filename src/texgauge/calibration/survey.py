"""Several calibrations of the same descriptors, and their tables."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from texgauge.calibration.resolution import Resolution
from texgauge.calibration.results import Calibration
from texgauge.core.types import Row

TABLES = ("scores", "differences", "breakdown", "confusions", "robustness", "resolution")


@dataclass(frozen=True)
class Survey:
    """Several calibrations of the same descriptors, from `calibration_report`.

    Attributes
    ----------
    runs : list of dict
        For each scale or folder, each descriptor's `Calibration`.
    resolutions : list of Resolution
        For each descriptor and spread.

    Methods
    -------
    tables()
        The rows of its CSV files.

    Examples
    --------
    >>> import numpy as np
    >>> import texgauge as tg
    >>> scale = tg.Scale([(50, 5, 10), (55, 5, 10)], [np.diag([16, 4, 4])], [0.3, 0.7], size=32)
    >>> survey = tg.calibration_report(["c2o"], "results", scale=scale, robustness=False)
    >>> survey.tables()["scores"][0]["experiment"]
    'mean'
    """

    runs: Sequence[Mapping[str, Calibration]]
    resolutions: Sequence[Resolution] = ()

    def tables(self) -> dict[str, list[Row]]:
        """Return the rows of its CSV files.

        Returns
        -------
        dict
            Lists of rows, by the names of the files. Precisions are from 0 to 1.
        """
        calibrations = [calibration for run in self.runs for calibration in run.values()]
        rows = (
            [row for calibration in calibrations for row in calibration.rows()],
            [row for run in self.runs for row in differences(run)],
            [row for calibration in calibrations for row in _breakdown(calibration)],
            [row for calibration in calibrations for row in _confusions(calibration)],
            [row for calibration in calibrations for row in _robustness(calibration)],
            [row for resolution in self.resolutions for row in resolution.rows()],
        )
        return dict(zip(TABLES, rows, strict=True))


def differences(run: Mapping[str, Calibration]) -> Iterator[Row]:
    """Yield a row for every pair of descriptors in every experiment, the higher score first."""
    for experiment in next(iter(run.values())).experiments:
        ranked = sorted(run.values(), key=lambda c: -c.precision(experiment))
        for higher, lower in itertools.combinations(ranked, 2):
            gap = higher.difference(lower, experiment)
            yield {
                **_key_cells(higher, experiment),
                "other": lower.descriptor,
                "difference": gap.value,
                "low": gap.interval[0],
                "high": gap.interval[1],
                "significant": gap.significant,
                "repeats": len(higher.results),
            }


def _key_cells(calibration: Calibration, experiment: str) -> Row:
    return {
        "descriptor": calibration.descriptor,
        "scale": calibration.scale,
        "experiment": experiment,
    }


def _breakdown(calibration: Calibration) -> Iterator[Row]:
    splits: dict[str, Callable[[str], Mapping[Any, float]]] = {"class": calibration.by_class}
    if calibration.collection.hurst is not None:
        splits["hurst"] = calibration.by_hurst
    if calibration.offsets:
        splits |= {"distance": calibration.by_distance, "angle": calibration.by_angle}
    for experiment, (by, split) in itertools.product(calibration.experiments, splits.items()):
        cells = _key_cells(calibration, experiment)
        for value, precision in split(experiment).items():
            yield {**cells, "by": by, "at": value, "precision": precision}


def _confusions(calibration: Calibration) -> Iterator[Row]:
    for query, mistaken_for, share in calibration.confused(count=5 * len(calibration.classes)):
        yield {
            **_key_cells(calibration, "all"),
            "class": query,
            "mistaken_for": mistaken_for,
            "share": share,
        }


def _robustness(calibration: Calibration) -> Iterator[Row]:
    if not calibration.degraded:
        return
    for experiment in calibration.experiments:
        for degradation, gap in calibration.robustness(experiment).items():
            yield {
                **_key_cells(calibration, experiment),
                "degradation": degradation,
                "change": gap.value,
                "low": gap.interval[0],
                "high": gap.interval[1],
            }
