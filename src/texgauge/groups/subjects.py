"""From a subject's rows to one number."""

from collections import defaultdict
from collections.abc import Callable, Iterable

from texgauge.core.types import Row


def templates(row: Row) -> float:
    """How many a row stands for."""
    return float((row.get("windows") or 0) * (row.get("patches") or 1))


class Subject:
    """Its files, times and regions count equally, and the slices of one by their templates.

    An empty slice is no part of a region, and so no missing value.
    """

    __slots__ = ("column", "present", "regions", "undefined", "value")

    def __init__(self, rows: Iterable[Row], column: str) -> None:
        self.column = column
        regions: dict[object, list[Row]] = defaultdict(list)
        for row in rows:
            if row.get("status") != "empty_region":
                place = (row.get(name) for name in ("file", "mask", "series", "time", "region"))
                regions[tuple(place)].append(row)
        #: The slices of each region.
        self.regions = list(regions.values())
        self.value = self.mean(lambda row: row[column])
        #: The share of it that has no value.
        self.undefined = self._undefined()
        #: Whether any of it holds a template.
        self.present = self.value is not None or any(map(templates, self.rows))

    @property
    def rows(self) -> list[Row]:
        return [row for slices in self.regions for row in slices]

    def _undefined(self) -> float:
        def share(row: Row) -> float:
            if row[self.column] is None:
                return 1.0
            return float((row.get("undefined_patches") or 0) / (row.get("patches") or 1))

        found = self.mean(share, valued=False)
        return 1.0 if found is None else found

    def mean(self, of: Callable[[Row], float | None], *, valued: bool = True) -> float | None:
        """Over the rows where `of` knows it; by default, only those that have a value."""
        means = []
        for slices in self.regions:
            counted = (row for row in slices if not valued or row[self.column] is not None)
            known = [(x, templates(row)) for row in counted if (x := of(row)) is not None]
            if total := sum(weight for _, weight in known):
                means.append(sum(x * (weight / total) for x, weight in known))
            elif known:
                means.append(sum(x for x, _ in known) / len(known))
        return sum(means) / len(means) if means else None
