"""Confounds: differences between two groups that change an entropy without being texture.

Region size, gray levels, pixel spacing, interpolation, and stray or far-off pixels all move an
entropy. Each is read from the columns of the table. If a subject lacks the column, the confound is
reported as not checked.
"""

import math
from collections.abc import Sequence
from functools import lru_cache
from typing import Final, Literal, NamedTuple

import numpy as np

from texgauge.core.types import Array, Row
from texgauge.entropy.templates import extent
from texgauge.groups.design import RowValue, Subject
from texgauge.groups.statistics import estimate, p_value

Confound = Literal[
    "region size",
    "gray levels",
    "pixel spacing",
    "slice spacing",
    "interpolation",
    "stray pixels",
    "far-off pixels",
    "outliers that set the range",
    "the share of undefined values",
    "repeats of one subject",
    "a covariate",
]
SIZE: Final = "region size"
LEVELS: Final = "gray levels"
SPACING: Final = "pixel spacing"
SLICES: Final = "slice spacing"
INTERPOLATION: Final = "interpolation"
STRAYS: Final = "stray pixels"
FAR_OFF: Final = "far-off pixels"
OUTLIERS: Final = "outliers that set the range"
UNDEFINED: Final = "the share of undefined values"
REPEATS: Final = "repeats of one subject"
COINCIDING: Final = "a covariate"

#: A share of undefined values up to this is ignored.
NEGLIGIBLE_UNDEFINED = 0.02
#: These measures use neither the range nor the deviation, so outliers do not move them.
_ORDINAL_MEASURES = ("permutation",)
#: Beyond this many gray steps across the range, their size no longer shows in an entropy.
_MAX_GRAY_STEPS = 1e3


class Limits(NamedTuple):
    """Limits on how far apart the means of two groups may be."""

    #: A larger gap is a confound if it is significant, or if the groups are too small to tell.
    if_significant: float
    #: A larger gap is always a confound.
    always: float


SIZES, SPOILED, MISSING = Limits(1.05, 2), Limits(0.05, 0.25), Limits(NEGLIGIBLE_UNDEFINED, 0.1)
FAR_OFF_CAUSE = "far-off pixels: in {:.0%} of the regions against {:.0%}"
UNDEFINED_CAUSE = "share of undefined values: {:.0%} against {:.0%}"


class Covariate(NamedTuple):
    """A positive quantity in which the groups should be alike. Its limits are ratios."""

    confound: Confound
    name: str
    of: RowValue
    limits: Limits


def template_sides(row: Row) -> tuple[int, ...]:
    """Return the row's setting `m`."""
    return tuple(map(int, (row.get("m") or "2x2").split("x")))


def enlarged_size(row: Row) -> int:
    """Return the number of pixels in a template of size m + 1."""
    return math.prod(extent(template_sides(row), 1, True))


def is_volume(row: Row) -> bool:
    return len(template_sides(row)) == 3


def gray_steps(row: Row) -> float | None:
    """Return the range in gray steps. Continuous data counts as having the most."""
    if not row.get("source_levels"):
        return None
    steps = row.get("gray_steps")
    return _MAX_GRAY_STEPS if steps is None else float(min(steps, _MAX_GRAY_STEPS))


def levels_in_use(row: Row) -> float | None:
    levels = row.get("source_levels")
    return min(levels, 256) if levels else None


def _spacing(column: str) -> RowValue:
    """Read a spacing. One that misses the setting only by rounding to whole pixels meets it."""

    def spacing(row: Row) -> float | None:
        size, asked = row.get(column), row.get("spacing")
        return asked if size and asked and abs(size / asked - 1) < 0.1 else size

    return spacing


def _range_over_bulk(row: Row) -> float | None:
    """Return the factor by which outliers stretch the range, unless the user has fixed that."""
    if row.get("bulk_share") is None:
        return None
    return 1.0 if row.get("value_range") else 1 / max(float(row["bulk_share"]), 0.01)


def _stray_factor(row: Row) -> float | None:
    """Return the exponential of how far stray pixels move the value that is compared."""
    if row.get("strays") is None or row["value"] is None:
        return None
    if row.get("dequantized") is not None and not row.get("levels"):
        return 1.0  # Stray pixels do not move the dequantized value.
    # Without the stray pixels there may be no value at all, which is as large a move as any.
    return math.exp(1 if row.get("stray_shift") is None else row["stray_shift"])


def _rounding_factor(row: Row) -> float | None:
    """Return roughly the factor by which rounding the tolerance changes the odds of a match.

    A tolerance can only be met in whole gray steps, and this affects each pixel that is matched.
    """
    if row.get("levels") or not (row.get("tolerance") and row.get("gray_step") and row.get("m")):
        return None
    steps, size = row["tolerance"] / row["gray_step"], math.prod(template_sides(row))
    if row["measure"] == "sample":
        matched = enlarged_size(row) - size
    else:
        matched = size * (row.get("share") or 1)
    return float(((math.floor(steps + 1e-6) + 0.5) / steps) ** min(matched, 20))


def _outlier_share(row: Row) -> float | None:
    return row.get("outlier_share")


def _has_outliers(row: Row) -> float | None:
    return None if row.get("outlier_share") is None else float(row["outlier_share"] > 0)


def _column(name: str) -> RowValue:
    return lambda row: row.get(name)


COVARIATES = (
    Covariate(SIZE, "region size (templates)", _column("windows"), SIZES),
    Covariate(LEVELS, "gray levels across the range", gray_steps, Limits(1.1, 1.5)),
    # Irregular images use more levels by their nature, so these limits are lenient.
    Covariate(LEVELS, "gray levels in use", levels_in_use, Limits(1.5, 2)),
    Covariate(SPACING, "pixel spacing of rows (mm)", _spacing("row_spacing"), Limits(1.01, 1.25)),
    Covariate(
        SPACING, "pixel spacing of columns (mm)", _spacing("col_spacing"), Limits(1.01, 1.25)
    ),
    Covariate(SLICES, "slice spacing (mm)", _spacing("slice_spacing"), Limits(1.01, 1.25)),
    Covariate(INTERPOLATION, "interpolation (factor)", _column("enlargement"), Limits(1.01, 1.1)),
    Covariate(OUTLIERS, "the range over that of the bulk", _range_over_bulk, Limits(2, 4)),
)


class ConfoundChecker:
    """Checks pairs of groups for confounds, and records which of them it could check."""

    def __init__(self, paired: bool) -> None:
        self._paired = paired
        self._cache: dict[tuple[RowValue, tuple[Subject, ...]], Array] = {}
        #: For each confound, whether every subject so far had the columns that it needs.
        self.checked: dict[Confound, bool] = dict.fromkeys(
            (SIZE, LEVELS, SPACING, INTERPOLATION, STRAYS, FAR_OFF, OUTLIERS, UNDEFINED), True
        )

    def check(
        self, groups: Sequence[Sequence[Subject]], values: tuple[Array, Array]
    ) -> dict[Confound, str]:
        """Return a description of each confound between two groups, whose `values` are compared."""
        present = [[subject for subject in group if subject.present] for group in groups]
        valued = [[subject for subject in group if subject.value is not None] for group in present]
        far_off = self._check_far_off(valued) if all(valued) else None
        causes = self._check_covariates(present, bool(far_off)) if all(present) else {}
        if far_off:
            causes[FAR_OFF] = far_off

        if all(valued):
            difference = abs(values[1].mean() - values[0].mean()) if all(map(len, values)) else 0
            a, b = (self._log_means(group, _rounding_factor) for group in valued)
            limits = Limits(max(difference / 3, 0.01), math.inf)
            if len(a) and len(b) and not far_off and differ(a, b, limits, self._paired):
                causes.setdefault(
                    LEVELS, "gray levels: their rounding of the tolerance could explain the result"
                )
            if cause := self._check_strays(valued, values, difference):
                causes[STRAYS] = cause

        a, b = (np.array([subject.undefined for subject in group]) for group in groups)
        if differ(a, b, MISSING, self._paired):
            causes[UNDEFINED] = UNDEFINED_CAUSE.format(a.mean(), b.mean())
        return causes

    def _check_covariates(self, groups: list[list[Subject]], far_off: bool) -> dict[Confound, str]:
        causes: dict[Confound, str] = {}
        settings = groups[0][0].rows[0]  # All rows of an outcome have the same settings.
        for confound, name, of, limits in COVARIATES:
            if confound == SLICES and not is_volume(settings):
                continue
            a, b = (self._log_means(group, of) for group in groups)
            is_complete = len(a) + len(b) == sum(map(len, groups))
            self.checked[confound] = is_complete and self.checked.get(confound, True)
            if not (len(a) and len(b)):
                continue
            if confound == OUTLIERS and settings["measure"] in _ORDINAL_MEASURES:
                continue
            if far_off and of in (gray_steps, _range_over_bulk):
                continue  # Far-off pixels stretch the range, which is no separate confound.
            means = math.exp(a.mean()), math.exp(b.mean())
            if confound == LEVELS:
                if settings.get("levels") and settings["levels"] <= min(means) / 3:
                    continue  # All images were cut into so few levels that each can fill them.
                if SIZE in causes:
                    # A smaller region also spans fewer levels, which is no separate confound.
                    limits = Limits(limits.always, limits.always)
            if differ(a, b, Limits(*np.log(limits)), self._paired):
                causes.setdefault(confound, f"{name}: {means[0]:.4g} against {means[1]:.4g}")
        return causes

    def _check_far_off(self, groups: list[list[Subject]]) -> str | None:
        """Report far-off pixels that more regions of one group have, or that they have more of.

        How many regions have any comes first, since the fewest such pixels already set the scale.
        """
        a, b = (self._means(group, _has_outliers) for group in groups)
        if len(a) + len(b) < sum(map(len, groups)):
            self.checked[FAR_OFF] = False
        if not (len(a) and len(b)):
            return None
        if differ(a, b, SPOILED, self._paired):
            return FAR_OFF_CAUSE.format(a.mean(), b.mean())
        if min(a.mean(), b.mean()) >= 0.5:
            a, b = (self._log_means(group, _outlier_share) for group in groups)
            if differ(a, b, Limits(*np.log([1.25, 3])), self._paired):
                shares = math.exp(a.mean()), math.exp(b.mean())
                return f"far-off pixels: {shares[0]:.2%} of a region against {shares[1]:.2%}"
        return None

    def _check_strays(
        self, groups: list[list[Subject]], values: tuple[Array, Array], difference: float
    ) -> str | None:
        """Report stray pixels that move the difference by a tenth, and a quarter of its error."""
        a, b = (self._log_means(group, _stray_factor) for group in groups)
        if len(a) + len(b) < sum(map(len, groups)):
            self.checked[STRAYS] = False
            return None
        error = estimate(*values, self._paired).error if min(map(len, values)) > 1 else 0
        shift = abs(b.mean() - a.mean())
        if shift > max(difference / 10, error / 4):
            return f"stray pixels: they move the difference by {shift:.2g}"
        return None

    def _log_means(self, group: Sequence[Subject], of: RowValue) -> Array:
        """Return the mean logarithm of a quantity for each subject that has it."""
        return self._means(group, _logarithm(of))

    def _means(self, group: Sequence[Subject], of: RowValue) -> Array:
        key = of, tuple(group)
        if key not in self._cache:  # A group is checked against every other one.
            self._cache[key] = np.array(_known_means(group, of))
        return self._cache[key]


def differ(a: Array, b: Array, limits: Limits, paired: bool) -> bool:
    """Return whether two groups are too unlike in a quantity."""
    gap = abs(a.mean() - b.mean())
    if gap <= limits.if_significant:
        return False
    if gap > limits.always or min(len(a), len(b)) < 4:
        return True
    return _p_value(a.tobytes(), b.tobytes(), paired and len(a) == len(b)) <= 0.05


@lru_cache(maxsize=256)
def _p_value(a: bytes, b: bytes, paired: bool) -> float:
    """Every column of a feature table asks the same of the sizes."""
    return p_value(np.frombuffer(a), np.frombuffer(b), paired)


def log_means(group: Sequence[Subject], of: RowValue) -> list[float]:
    """Return the mean logarithm of a quantity for each subject that has it."""
    return _known_means(group, _logarithm(of))


@lru_cache(maxsize=32)
def _logarithm(of: RowValue) -> RowValue:
    return lambda row: math.log(value) if (value := of(row)) else None


def _known_means(group: Sequence[Subject], of: RowValue) -> list[float]:
    means = (subject.mean(of) for subject in group)
    return [mean for mean in means if mean is not None]
