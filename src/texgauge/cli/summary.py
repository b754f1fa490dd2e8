"""What to tell the user at the end of an entropy run."""

import os
from collections import Counter

from texgauge.cli.printing import Failures
from texgauge.core.types import Row


class Summary:
    """Takes the rows one by one, and keeps only counts."""

    def __init__(self) -> None:
        self.statuses: Counter[str] = Counter()
        self._failures = Failures()
        self._tried: Counter[tuple[str, str]] = Counter()
        self._undefined: Counter[tuple[str, str]] = Counter()
        self._remedies: dict[str, str] = {}
        self._first_too_small = ""
        self._with_outliers = 0
        self._first_with_outliers = ""

    def add(self, row: Row) -> None:
        self.statuses[row["status"]] += 1
        self._failures.add(row)
        if row["status"] == "too_small" and not self._first_too_small:
            self._first_too_small = f"{_place(row)}: {row['message']}"
        if row["outlier_share"]:
            self._with_outliers += 1
            self._first_with_outliers = self._first_with_outliers or (
                f"{_place(row)}, where --keep-values={row['inlier_low']:.15g},"
                f"{row['inlier_high']:.15g} leaves them out."
            )
        if row["status"] in ("ok", "estimated", "undefined"):
            key = row["measure"], os.path.dirname(row["file"]) or "."
            missing = row["undefined_patches"] or int(row["status"] == "undefined")
            self._tried[key] += row["patches"] or 1
            self._undefined[key] += missing
            if missing and row["measure"] not in self._remedies:
                self._remedies[row["measure"]] = _remedy(row)

    @property
    def failed(self) -> bool:
        return bool(self._failures.lines)

    def lines(self) -> list[str]:
        counts = ", ".join(f"{count:,} {status}" for status, count in self.statuses.most_common())
        lines = [
            *self._failures.lines,
            f"{self.statuses.total():,} row(s): {counts or 'none finished'}.",
        ]
        if self._first_too_small:
            lines.append(
                "Dropping the rows that are too small biases a study toward large regions. "
                f"The first is {self._first_too_small}"
            )
        if self._with_outliers:
            lines.append(
                f"In {self._with_outliers:,} row(s) a few far-off pixels, such as air or metal, "
                f"set the scale. The first is {self._first_with_outliers}"
            )
        for measure, remedy in self._remedies.items():
            lines.append(
                f"Some {measure} entropies are undefined. Dropping them biases a study toward "
                f"regular images; try {remedy}. Undefined share by folder:"
            )
            lines += [
                f"  {key[1]}: {self._undefined[key] / tried:.0%} of {tried:,}"
                for key, tried in sorted(self._tried.items())
                if key[0] == measure
            ]
        return lines


def _place(row: Row) -> str:
    return f"{row['file']}, region {row['region']}" if row["region"] else str(row["file"])


def _remedy(row: Row) -> str:
    if row["binning"]:
        return "--binning range"
    sides = [*map(int, row["m"].split("x"))]
    smaller = [max(side - 1, 1) for side in sides]
    typed = ",".join(map(str, smaller)) if len(sides) > 2 else max(smaller)
    flags = [f"--m {typed}"] * (smaller != sides)
    if row["r"]:
        flags.append(f"--r {2 * row['r']:g}")
    else:
        flags.append("a larger --tolerance")
    return " or ".join(flags)
