"""Whether two groups are alike in what changes an entropy without being texture."""

import math
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from texgauge.core.types import Array, Row
from texgauge.groups.statistics import permutation_p

#: A group is a list of subjects, and a subject is a list of rows.
Group = Sequence[Sequence[Row]]


class Cause(NamedTuple):
    what: str
    remedy: str


class _Property(NamedTuple):
    name: str
    of: Callable[[Row], float | None]
    #: Ratios of the groups' means: one that counts if it is no accident, and one that always does.
    limits: tuple[float, float]
    #: Given the property in all rows.
    remedy: Callable[[list[float]], str]


def _steps(row: Row) -> float | None:
    """The range in gray steps. Past a thousand, their size no longer shows in an entropy."""
    if row.get("range_high") is None:
        return None
    steps = (
        (row["range_high"] - row["range_low"]) / row["gray_step"] if row.get("gray_step") else 1e3
    )
    return float(min(steps, 1e3))


def _fewer_levels(levels: list[float]) -> str:
    return f"--levels {2 ** max(int(math.log2(min(levels))) - 2, 2)}"


def _equal_patches(windows: list[float]) -> str:
    return f"--patch {max(int(0.7 * math.sqrt(min(windows))), 8)}"


def _coarsest(spacings: list[float]) -> str:
    return f"--spacing {max(spacings):g}"


_PROPERTIES = (
    _Property("region size (templates)", lambda row: row.get("windows"), (1.05, 2), _equal_patches),
    _Property("gray levels across the range", _steps, (1.1, 1.5), _fewer_levels),
    # Irregular images use more levels by their nature, so this one is lenient.
    _Property(
        "gray levels in use",
        lambda row: min(row.get("levels_used") or 0, 256),
        (1.5, 2),
        _fewer_levels,
    ),
    _Property(
        "pixel spacing of rows (mm)", lambda row: row.get("row_spacing"), (1.01, 1.25), _coarsest
    ),
    _Property(
        "pixel spacing of columns (mm)", lambda row: row.get("col_spacing"), (1.01, 1.25), _coarsest
    ),
)


def causes(
    first: Group, second: Group, column: str, difference: float, paired: bool
) -> list[Cause]:
    """The ways in which the groups are unlike; `difference` is that of their mean `column`."""
    found: dict[str, Cause] = {}
    valued = [[[r for r in rows if r[column] is not None] for rows in g] for g in (first, second)]
    for prop in _PROPERTIES:
        a, b = (_log_means(group, prop.of) for group in valued)
        # A smaller region also spans fewer levels, which is no cause of its own.
        explained = "--patch" in found and prop.remedy is _fewer_levels
        limits = np.log(prop.limits) if not explained else np.log([prop.limits[1]] * 2)
        if len(a) and len(b) and _unlike(a, b, limits, paired):
            every = [v for group in valued for rows in group for r in rows if (v := prop.of(r))]
            what = f"{prop.name}: {math.exp(a.mean()):.4g} against {math.exp(b.mean()):.4g}"
            remedy = prop.remedy(every)
            found.setdefault(remedy.split()[0], Cause(what, remedy))

    # A tolerance can only be met in whole gray steps, and each matched pixel feels the rounding.
    a, b = (_log_means(group, _rounding) for group in valued)
    if len(a) and len(b) and _unlike(a, b, (max(abs(difference) / 3, 0.01), math.inf), paired):
        what = "gray levels: they round the tolerance differently, enough to explain the result"
        found.setdefault("--levels", Cause(what, "--measure fuzzy, which has no hard tolerance"))

    a, b = (np.array([_undefined(rows, column) for rows in group]) for group in (first, second))
    if _unlike(a, b, (0.02, 0.1), paired):
        what = f"share of undefined values: {a.mean():.0%} against {b.mean():.0%}"
        found["undefined"] = Cause(
            what, _more_defined([r for g in (first, second) for s in g for r in s])
        )
    return list(found.values())


def _unlike(a: Array, b: Array, limits: Sequence[float] | Array, paired: bool) -> bool:
    gap = abs(a.mean() - b.mean())
    if gap <= limits[0] or gap > limits[1] or min(len(a), len(b)) < 4:
        return bool(gap > limits[0])
    return permutation_p(a, b, paired and len(a) == len(b), 999) <= 0.05


def _log_means(group: Group, of: Callable[[Row], float | None]) -> Array:
    logs = ([math.log(value) for row in rows if (value := of(row))] for rows in group)
    return np.array([np.mean(own) for own in logs if own])


def _rounding(row: Row) -> float | None:
    """By what factor rounding the tolerance changes the odds of a match, roughly."""
    if not (row.get("tolerance") and row.get("gray_step") and row.get("m")):
        return None
    steps, (rows, cols) = row["tolerance"] / row["gray_step"], map(int, row["m"].split("x"))
    pixels = (
        rows + cols + 1 if row["measure"] == "sample" else rows * cols * (row.get("share") or 1)
    )
    return float(((math.floor(steps + 1e-6) + 0.5) / steps) ** min(pixels, 20))


def _undefined(rows: Sequence[Row], column: str) -> float:
    shares = [
        1
        if row[column] is None
        else (row.get("undefined_patches") or 0) / (row.get("patches") or 1)
        for row in rows
    ]
    return float(np.mean(shares))


def _more_defined(rows: list[Row]) -> str:
    if any(row["status"] in ("too_small", "empty_region") for row in rows):
        return "a smaller --patch, --erode or --m"
    if rows[0]["measure"] == "distribution":
        return "--levels 4"
    return "a smaller --m, or a larger --r or --tolerance"
