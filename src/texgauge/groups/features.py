"""The outcomes of a feature table, and what makes the comparison of each column unfair."""

import math
import re
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

import numpy as np
from scipy import sparse

from texgauge.core.types import Array, PathName, Row
from texgauge.feature_table.catalog import Sensitivity, feature_named
from texgauge.groups import confounds as kinds
from texgauge.groups.confounds import Confound, differ
from texgauge.groups.design import Member
from texgauge.groups.reading import Table
from texgauge.groups.remedy import ALWAYS_UNFIXABLE, no_remedy
from texgauge.groups.results import GroupTest, Outcome
from texgauge.groups.structures import Part
from texgauge.io.tables import column_name

#: Another program's features are known by their names.
_SIZES = re.compile(r"(^|_)(area|volume|voxelvolume|meshvolume|pixelsurface)(_mm\d)?$")
_SHAPES = re.compile(r"(^|_)(areashape|shape(2d)?|area|perimeter)(_|$)")
_TEXTURES = re.compile(
    r"texture|granularity|entropy|glcm|glrlm|glszm|gldm|ngtdm|haralick|energy|integrated"
    r"|uniformity|range|(min|max)(imum|intensity|_|$)"
)
_QUANTITIES = (
    kinds.Covariate(kinds.SIZE, "region size (pixels)", lambda row: row.get("pixels"), kinds.SIZES),
    *(c for c in kinds.COVARIATES if c.confound in (kinds.SPACING, kinds.SLICES)),
    *(c for c in kinds.COVARIATES if c.confound == kinds.INTERPOLATION),
)
_UNFIXABLE = ALWAYS_UNFIXABLE | {
    kinds.SIZE: "adjust for size with --covariates size, or read the columns that it does not move",
    kinds.UNDEFINED: "too many regions of one group are too small for it; leave the column out",
}


class _Subjects(NamedTuple):
    """What is known of the subjects of one outcome, in the order of `places`."""

    places: dict[Member, int]
    #: The mean logarithm of each of `_QUANTITIES`.
    quantities: Array
    #: The share of regions whose scale far-off pixels set, and of those without a value.
    far_off: Array
    undefined: Array


class FeatureOutcomes:
    """One outcome for each column, in each named structure and each channel that has own rows."""

    MAX_TESTS = 50_000

    def __init__(
        self, table: Table, parts: Sequence[Part], paired: bool, by_size: bool, notes: list[str]
    ) -> None:
        assert table.features is not None
        self._paired = paired
        self.checked: dict[Confound, bool] = {}
        self._subjects: dict[Outcome, _Subjects] = {}
        for part in parts:
            _refuse_mixed_settings(part.rows)
            self._subjects.update(_outcomes_of(table, part))
        varying = {outcome.column for outcome in self._subjects}
        if dull := [title for title in table.features if title not in varying]:
            notes.append(
                f"{len(dull):,} column(s) are empty or never vary, such as {dull[0]}, and were "
                "left out."
            )
        if not varying:
            raise ValueError(
                "no column of the table varies, so there is nothing to compare; choose others "
                "with columns"
            )
        self.outcomes = [
            outcome
            for outcome in self._subjects
            if not (by_size and _SIZES.search(column_name(outcome.column)))
        ]

    def confounds(
        self, outcome: Outcome, groups: Sequence[Sequence[Member]], values: tuple[Array, Array]
    ) -> dict[Confound, str]:
        subjects, sensitive = self._subjects[outcome], _sensitivities(outcome.column)
        places = [[subjects.places[member] for member in group] for group in groups]
        causes: dict[Confound, str] = {}

        def gap(confound: Confound, quantity: Array, limits: kinds.Limits) -> list[float]:
            a, b = (own[~np.isnan(own)] for own in (quantity[group] for group in places))
            is_complete = len(a) + len(b) == sum(map(len, places))
            self.checked[confound] = is_complete and self.checked.get(confound, True)
            unlike = len(a) and len(b) and differ(a, b, limits, self._paired)
            return [a.mean(), b.mean()] if unlike else []

        # Flat templates within the slices of a volume do not feel the distance of the slices.
        settings = outcome.rows[0].get("settings")
        spans_slices = not settings or re.search(r"-m[ =]([2-9]|\d\d)[,x]\d+[,x]", settings)
        for (confound, name, _, limits), logs in zip(
            _QUANTITIES, subjects.quantities.T, strict=True
        ):
            if ("size" if confound == kinds.SIZE else "spacing") not in sensitive:
                continue
            if confound == kinds.SLICES and (not spans_slices or np.isnan(logs).all()):
                continue
            if means := gap(confound, logs, kinds.Limits(*np.log(limits))):
                a, b = map(math.exp, means)
                causes.setdefault(confound, f"{name}: {a:.4g} against {b:.4g}")
        if "outliers" in sensitive and (s := gap(kinds.FAR_OFF, subjects.far_off, kinds.SPOILED)):
            causes[kinds.FAR_OFF] = kinds.FAR_OFF_CAUSE.format(*s)
        if shares := gap(kinds.UNDEFINED, subjects.undefined, kinds.MISSING):
            causes[kinds.UNDEFINED] = kinds.UNDEFINED_CAUSE.format(*shares)
        return causes

    def advise(
        self,
        confounded: Sequence[tuple[GroupTest, Mapping[Confound, str]]],
        rows: Sequence[Row],
        table: PathName,
    ) -> str | None:
        """Write each test's remedy into it. The table does not record a whole command."""
        coarsest = max(
            row.get(axis) or 0 for row in rows for axis in ("row_spacing", "col_spacing")
        )
        flags = {
            kinds.SPACING: f"--spacing {coarsest:.4g}",
            kinds.SLICES: "templates within slices (--volume -m 2)",
            kinds.INTERPOLATION: "the --spacing of the coarsest file",
            kinds.FAR_OFF: "--keep-values around the ordinary pixels",
        }
        for test, confounds in confounded:
            reasons = [_UNFIXABLE[confound] for confound in confounds if confound in _UNFIXABLE]
            test["remedy"] = no_remedy(reasons) or " and ".join(flags[c] for c in confounds)
        return None


def _outcomes_of(table: Table, part: Part) -> Iterator[tuple[Outcome, _Subjects]]:
    assert table.features is not None
    places = {member: place for place, member in enumerate(part.by_member)}
    rows = [row for row in part.rows if row.get("status") != "empty_region"]
    if not rows:
        return
    average, values = _Averager(rows, places), table.values[[row["index"] for row in rows]]
    quantities = np.array([[of(row) for _, _, of, _ in _QUANTITIES] for row in rows], float)
    quantities = average(np.log(quantities))
    means, undefined = average(values), np.nan_to_num(average(np.isnan(values)), nan=1)
    far_off = {
        channel: average(np.sign(values[:, [at]]))[:, 0] for channel, at in table.outliers.items()
    }
    _, own_channel, _, region = part.key
    for title, column, missing in zip(table.features, means.T, undefined.T, strict=False):
        known = column[~np.isnan(column)]
        if not len(known) or (np.ptp(known) <= 1e-12 * abs(known[0]) and not np.ptp(missing)):
            continue
        feature, channel = feature_named(title) or (None, "")
        groups: dict[str, dict[str, float | None]] = defaultdict(dict)
        for (group, subject), mean in zip(places, column.tolist(), strict=True):
            groups[group][subject] = mean if mean == mean else None
        name = feature.name if feature else title
        outcome = Outcome(name, channel or own_channel, 1, region, title, dict(groups), part.rows)
        spoiled = far_off.get(channel, np.full(len(places), np.nan))
        yield outcome, _Subjects(places, quantities, spoiled, missing)


class _Averager:
    """Averages rows as `Subject` does, but for all columns at once."""

    def __init__(self, rows: Sequence[Row], places: Mapping[Member, int]) -> None:
        regions: dict[tuple[object, ...], int] = {}
        region_of = []
        for row in rows:
            key = map(row.get, ("file", "mask", "series", "time", "region"))
            own = row["index"] if row.get("slice") is None else None
            member = places[Member(row["group"], row["subject"])]
            region_of.append(regions.setdefault((member, own, *key), len(regions)))
        weights = [row.get("pixels") or 1.0 for row in rows]
        member_of, shape = [key[0] for key in regions], (len(places), len(regions))
        self._steps = (
            sparse.csr_array((weights, (region_of, range(len(rows))))),
            sparse.csr_array(([1.0] * len(regions), (member_of, range(len(regions)))), shape),
        )

    def __call__(self, values: Array) -> Array:
        """Return a row for each subject, with NaN where it has no value."""
        for step in self._steps:
            with np.errstate(invalid="ignore"):
                values = (step @ np.nan_to_num(values)) / (step @ ~np.isnan(values))
        return values


def _sensitivities(title: str) -> tuple[Sensitivity, ...]:
    if known := feature_named(title):
        return known[0].sensitive_to
    if _SHAPES.search(name := column_name(title)):
        return ()
    return ("size", "spacing") if _TEXTURES.search(name) else ("spacing",)


def _refuse_mixed_settings(rows: Sequence[Row]) -> None:
    if len(settings := sorted({str(row.get("settings")) for row in rows})) > 1:
        raise ValueError(
            f"the table mixes the settings {settings[0]!r} and {settings[1]!r}; measure all groups "
            "with the same"
        )
