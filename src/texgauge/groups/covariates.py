"""Adjust a difference for covariates, such as age, batch or size: an analysis of covariance.

The error is the HC3 of MacKinnon and White (1985), which allows for unequal spreads.
"""

import math
import re
from collections import defaultdict
from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np

from texgauge.core.text import first_few
from texgauge.core.types import Array, Row
from texgauge.groups.design import Member, Study
from texgauge.groups.reading import as_number
from texgauge.groups.statistics import Estimate

#: Covariates that explain this share of the membership of the groups coincide with them.
_COINCIDING = 0.9
#: Whole numbers are categories if they take at most this many values, each of them about twice.
_MAX_CODES = 12
_CATEGORY = re.compile(r"(^|_)(batch|site|center|centre|plate|scanner|lot|run|cage|litter|id)(_|$)")
_SIZES = ("size", "pixels", "windows", "shape_area", "shape_volume", "areashape_area")


class Adjusted(NamedTuple):
    #: This is `None` if the covariates leave too few subjects, or coincide with the groups.
    estimate: Estimate | None
    cause: str | None = None


class Covariates:
    """The named columns of a design, or else of the table, as numbers for each subject."""

    def __init__(self, names: Sequence[str], study: Study, size_column: str) -> None:
        self.names, self._study = names, study
        stated = {name for cells in study.cells.values() for name in cells}
        #: The covariates that are the region's size, of which the logarithm is taken.
        self.sizes = [name for name in names if name in _SIZES and name not in stated]
        self._size_column = size_column
        known = stated.union(*study.rows) - {"index", "file", "group", "subject", ""}
        self._levels: dict[str, list[str] | None] = {}
        self._matrices: dict[int, dict[Member, Array]] = {}
        for name in names:
            if (size_column if name in self.sizes else name) not in known:
                raise ValueError(
                    f"neither the design nor the table has a column for the covariate {name!r}"
                    + f"; the design has {first_few(sorted(stated - {''}), 9)}" * bool(stated)
                )
            self._levels[name] = None if name in self.sizes else self._categories(name)

    def describe(self) -> str:
        kinds = (
            f"{name} ({len(levels)} categories)"
            if levels
            else f"{name} ({'its logarithm' if name in self.sizes else 'a number'})"
            for name, levels in self._levels.items()
        )
        return f"The differences are adjusted for {', '.join(kinds)}."

    def adjust(
        self,
        rows: Sequence[Row],
        groups: Sequence[Sequence[Member]],
        a: Array,
        b: Array,
        paired: bool,
    ) -> Adjusted:
        """Return the difference of the values `b` and `a` of two groups, which come from `rows`."""
        if id(rows) not in self._matrices:
            self._matrices[id(rows)] = self._by_subject(rows)
        of_a, of_b = (np.array([self._matrices[id(rows)][m] for m in own]) for own in groups)
        if paired:
            values, second, others = b - a, np.ones(len(a)), of_b - of_a
        else:
            values, second = np.r_[a, b], np.repeat([0.0, 1.0], [len(a), len(b)])
            others = np.vstack([of_a, of_b])
            values, second, others = (x - x.mean(axis=0) for x in (values, second, others))
        others = np.where(np.abs(others) > 1e-12 * np.abs(of_a).max(axis=0), others, 0)
        norms = np.linalg.norm(others, axis=0)
        basis, strengths, _ = np.linalg.svd(others / np.where(norms, norms, 1), full_matrices=False)
        basis = basis[:, strengths > 1e-9]
        # What the covariates do not explain of the membership is all that tells of the groups.
        own = second - basis @ (basis.T @ second)
        df = min(len(values) - basis.shape[1] - 2 + paired, len(a) - 1, len(b) - 1)
        if (share := 1 - own @ own / (second @ second)) >= _COINCIDING:
            named = " and ".join(self.names)
            return Adjusted(None, f"{named}, which explain(s) {share:.0%} of who is in which group")
        if df < 1:
            return Adjusted(None)
        weights = own / (own @ own)
        difference = weights @ values
        residuals = values - basis @ (basis.T @ values) - difference * own
        leverages = np.square(basis).sum(axis=1) + weights * own + (not paired) / len(values)
        # The only subject of a category has no residual, and no weight either.
        inflated = weights * residuals / np.maximum(1 - leverages, 1e-6)
        error = max(float(np.linalg.norm(inflated)), 1e-9 * float(values.std()))
        return Adjusted(Estimate(float(difference), error, df))

    def _cell(self, row: Row, name: str) -> str:
        if name in self.sizes:
            return str(math.log(row.get(self._size_column) or 1))
        cell = self._study.cells.get(row["file"], {}).get(name, row.get(name))
        if (number := as_number(cell)) is None:
            return " ".join(str(cell).casefold().split())
        if not math.isfinite(number):
            raise ValueError(f"{row['file']} has no {name}; fill it in, or drop the row")
        return str(number)

    def _categories(self, name: str) -> list[str] | None:
        rows = list(_measured(self._study.rows))
        levels = sorted({self._cell(row, name) for row in rows})
        numbers = [as_number(level) for level in levels]
        words = [level for level, number in zip(levels, numbers, strict=True) if number is None]
        if _CATEGORY.search(name) or 2 * len(words) >= len(levels):
            return levels
        if words:
            raise ValueError(f"{name} is {words[0]!r} among numbers; correct it")
        subjects = len({(row["group"], row["subject"]) for row in rows})
        are_codes = all(float(level).is_integer() for level in levels)
        return levels if are_codes and len(levels) <= min(_MAX_CODES, subjects / 2) else None

    def _by_subject(self, rows: Sequence[Row]) -> dict[Member, Array]:
        """Return each subject's means. That of a category is the share of its rows in it."""
        coded = defaultdict(list)
        for row in _measured(rows):
            numbers = []
            for name, levels in self._levels.items():
                cell = self._cell(row, name)
                numbers += [float(cell == level) for level in levels] if levels else [float(cell)]
            coded[Member(row["group"], row["subject"])].append(numbers)
        return {member: np.mean(own, axis=0) for member, own in coded.items()}


def _measured(rows: Iterable[Row]) -> Iterable[Row]:
    return (row for row in rows if row.get("status") != "empty_region")
