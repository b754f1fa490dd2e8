"""Whether two groups are alike in what changes an entropy without being texture."""

import math
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from texgauge.core.types import Array, Row
from texgauge.entropy.templates import extent
from texgauge.groups.design import Subject
from texgauge.groups.statistics import p_value, standard_error

SIZE, LEVELS, SPACING, STRAYS = "region size", "gray levels", "pixel spacing", "stray pixels"
SLICES = "slice spacing"
UNDEFINED, OUTLIERS = "the share of undefined values", "outliers that set the range"
#: These go by neither the range nor the deviation, which outliers stretch.
_ORDINAL = ("permutation",)


class Cause(NamedTuple):
    kind: str
    what: str


class Property(NamedTuple):
    kind: str
    name: str
    of: Callable[[Row], float | None]
    #: Ratios of the groups' means: one that counts if it is no accident, and one that always does.
    limits: tuple[float, float]


def gray_steps(row: Row) -> float | None:
    """The range in gray steps. Past a thousand, their size no longer shows in an entropy."""
    if row.get("source_levels"):
        return float(min(1e3 if row.get("gray_steps") is None else row["gray_steps"], 1e3))
    if row.get("range_high") is None or row.get("levels"):  # a table of 0.1.0 has only these
        return None
    span = row["range_high"] - row["range_low"]
    return float(min(span / row["gray_step"], 1e3)) if row.get("gray_step") else 1e3


def levels_in_use(row: Row) -> float | None:
    used = row.get("source_levels") or (None if row.get("levels") else row.get("levels_used"))
    return used and min(used, 256)


def sides_of(row: Row) -> tuple[int, ...]:
    """Its `m`."""
    return tuple(map(int, (row.get("m") or "2x2").split("x")))


def grown_size(row: Row) -> int:
    """The values of an enlarged template."""
    return math.prod(extent(sides_of(row), 1, True))


def is_volume(row: Row) -> bool:
    return len(sides_of(row)) == 3


def _slice_spacing(row: Row) -> float | None:
    return row.get("slice_spacing") if is_volume(row) else None


def _stretch(row: Row) -> float | None:
    bulk = row.get("bulk_share")
    return None if bulk is None else 1.0 if row.get("value_range") else 1 / max(bulk, 0.01)


TEMPLATES = Property(SIZE, "region size (templates)", lambda row: row.get("windows"), (1.05, 2))
PROPERTIES = (
    TEMPLATES,
    Property(LEVELS, "gray levels across the range", gray_steps, (1.1, 1.5)),
    # Irregular images use more levels by their nature, so this one is lenient.
    Property(LEVELS, "gray levels in use", levels_in_use, (1.5, 2)),
    Property(SPACING, "pixel spacing of rows (mm)", lambda r: r.get("row_spacing"), (1.01, 1.25)),
    Property(
        SPACING, "pixel spacing of columns (mm)", lambda r: r.get("col_spacing"), (1.01, 1.25)
    ),
    Property(SLICES, "slice spacing (mm)", _slice_spacing, (1.01, 1.25)),
    Property(OUTLIERS, "the range over that of the bulk", _stretch, (2, 4)),
)


class Fairness:
    """Checks pairs of groups, and remembers what it could and could not check."""

    def __init__(self, paired: bool) -> None:
        self._paired = paired
        self._tables: dict[tuple[Subject, ...], Array] = {}
        #: For each kind of cause, whether every subject so far stated it.
        self.known = dict.fromkeys((SIZE, LEVELS, SPACING, STRAYS, OUTLIERS, UNDEFINED), True)

    def causes(
        self, first: Sequence[Subject], second: Sequence[Subject], values: tuple[Array, Array]
    ) -> list[Cause]:
        """The ways in which the groups are unlike; `values` are those that are compared."""
        found: dict[str, str] = {}
        present = [[s for s in group if s.present] for group in (first, second)]
        valued = [[s for s in group if s.value is not None] for group in present]
        for prop in PROPERTIES if all(present) else ():
            if prop.kind == SLICES and not is_volume(present[0][0].rows[0]):
                continue
            self.known.setdefault(prop.kind, True)
            if what := self._unlike_in(prop, present, present[0][0].rows[0], SIZE in found):
                found.setdefault(prop.kind, what)
        if all(valued):
            difference = abs(values[1].mean() - values[0].mean()) if all(map(len, values)) else 0
            # A tolerance can only be met in whole gray steps, and each matched pixel feels that.
            a, b = (self._logs(group, _rounding) for group in valued)
            if len(a) and len(b) and self._unlike(a, b, (max(difference / 3, 0.01), math.inf)):
                what = "gray levels: their rounding of the tolerance could explain the result"
                found.setdefault(LEVELS, what)
            if what := self._strays(valued, values, difference):
                found[STRAYS] = what
        a, b = (np.array([subject.undefined for subject in group]) for group in (first, second))
        if self._unlike(a, b, (0.02, 0.1)):
            found[UNDEFINED] = f"share of undefined values: {a.mean():.0%} against {b.mean():.0%}"
        return [Cause(*item) for item in found.items()]

    def _unlike_in(
        self, prop: Property, groups: list[list[Subject]], row: Row, smaller: bool
    ) -> str | None:
        a, b = (self._logs(group, prop.of) for group in groups)
        if len(a) + len(b) < sum(map(len, groups)):
            self.known[prop.kind] = False
        if not (len(a) and len(b)) or (prop.kind == OUTLIERS and row["measure"] in _ORDINAL):
            return None
        means = math.exp(a.mean()), math.exp(b.mean())
        if prop.kind == LEVELS and row.get("levels") and row["levels"] <= min(means) / 3:
            return None  # all have been brought to levels that each can fill
        # A smaller region also spans fewer levels, which is no cause of its own.
        limits = [prop.limits[1]] * 2 if smaller and prop.kind == LEVELS else prop.limits
        unlike = self._unlike(a, b, np.log(limits))
        return f"{prop.name}: {means[0]:.4g} against {means[1]:.4g}" if unlike else None

    def _strays(
        self, groups: list[list[Subject]], values: tuple[Array, Array], difference: float
    ) -> str | None:
        """They count if they move the difference by a tenth, and by a quarter of its error."""
        a, b = (self._logs(group, _stray_factor) for group in groups)
        if len(a) + len(b) < sum(map(len, groups)):  # a table of 0.1.0 has only a remark
            self.known[STRAYS] = False
            a, b = (self._logs(group, _remarked) for group in groups)
            unlike = abs(a.mean() - b.mean()) > 0.05
            return (
                f"stray pixels: in {a.mean():.0%} against {b.mean():.0%} of the images"
                if unlike
                else None
            )
        error = standard_error(*values, self._paired)[0] if min(map(len, values)) > 1 else 0
        if (shift := abs(b.mean() - a.mean())) > max(difference / 10, error / 4):
            return f"stray pixels: they move the difference by {shift:.2g}"
        return None

    def _logs(self, group: Sequence[Subject], of: Callable[[Row], float | None]) -> Array:
        """The mean logarithm of one of `_TRACKED`, for each subject that has it."""
        # All are taken at once, and kept: a study may have many subjects, and a group many pairs.
        if (key := tuple(group)) not in self._tables:
            means = (log_mean(subject, each) for subject in group for each in _TRACKED)
            flat = np.fromiter((math.nan if mean is None else mean for mean in means), float)
            self._tables[key] = flat.reshape(len(group), -1)
        column = self._tables[key][:, _TRACKED.index(of)]
        return np.asarray(column[~np.isnan(column)])

    def _unlike(self, a: Array, b: Array, limits: Sequence[float] | Array) -> bool:
        gap = abs(a.mean() - b.mean())
        if gap <= limits[0] or gap > limits[1] or min(len(a), len(b)) < 4:
            return bool(gap > limits[0])
        return p_value(a, b, self._paired and len(a) == len(b)) <= 0.05


def log_mean(subject: Subject, of: Callable[[Row], float | None]) -> float | None:
    """The mean logarithm of a property, over the rows that have it."""
    return subject.mean(lambda row: math.log(x) if (x := of(row)) else None, valued=False)


def _stray_factor(row: Row) -> float | None:
    """e to the power of how far stray pixels move the value that is compared."""
    if row.get("strays") is None or row["value"] is None:
        return None
    robust = row.get("dequantized") is not None and not row.get("levels")
    # Without them there may be no value at all, which is as large a move as any.
    shift = 1 if row.get("stray_shift") is None else row["stray_shift"]
    return 1.0 if robust else math.exp(shift)


def _remarked(row: Row) -> float:
    return math.exp("stray pixels" in (row.get("message") or ""))


def _rounding(row: Row) -> float | None:
    """By what factor rounding the tolerance changes the odds of a match, roughly."""
    if row.get("levels") or not (row.get("tolerance") and row.get("gray_step") and row.get("m")):
        return None
    steps, inner = row["tolerance"] / row["gray_step"], math.prod(sides_of(row))
    pixels = (
        grown_size(row) - inner if row["measure"] == "sample" else inner * (row.get("share") or 1)
    )
    return float(((math.floor(steps + 1e-6) + 0.5) / steps) ** min(pixels, 20))


_TRACKED = (*(prop.of for prop in PROPERTIES), _rounding, _stray_factor, _remarked)
