"""Compare the groups in an entropy table."""

import math
import os
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import combinations

import numpy as np

from texgauge.batch.pages import FAILURES
from texgauge.core.checks import as_real
from texgauge.core.types import PathName, Row
from texgauge.entropy.registry import all_options
from texgauge.groups import statistics
from texgauge.groups.design import Member, from_folders, from_table
from texgauge.groups.fairness import causes
from texgauge.io.finding import natural
from texgauge.io.tables.sheets import read_sheet

_NUMBERS = (
    *("scale", "value", "dequantized", "windows", "levels_used", "levels", "tolerance", "share"),
    *("range_low", "range_high", "gray_step", "row_spacing", "col_spacing"),
    *("patches", "undefined_patches"),
)
_MOST_TESTS = 2000


@dataclass(frozen=True)
class Outcome:
    """One measure at one scale (and in one region): the rows of each subject of each group."""

    measure: str
    channel: str
    scale: int
    region: str | None
    #: ``dequantized`` where there is one, since the published value also counts gray levels.
    column: str
    groups: dict[str, dict[str, list[Row]]]

    def means(self, group: str) -> dict[str, float]:
        """The mean of each subject that has a value."""
        values = {
            subject: [row[self.column] for row in rows if row[self.column] is not None]
            for subject, rows in self.groups[group].items()
        }
        return {subject: float(np.mean(own)) for subject, own in values.items() if own}


@dataclass(frozen=True)
class GroupComparison:
    """`tests` has a row for each outcome and pair of groups, with its ``verdict``."""

    tests: list[Row]
    outcomes: list[Outcome]
    notes: list[str]
    level: float
    paired: bool


def compare_groups(
    table: PathName | Iterable[Row],
    design: PathName | None = None,
    *,
    level: float = 0.05,
    paired: bool = False,
    per_region: bool = False,
) -> GroupComparison:
    """Do the groups in an entropy table differ, and is the comparison fair?

    `table` is a file from ``texgauge entropy`` or the rows of `measure_files`. Groups are its
    folders, unless `design` names a table of file, subject and group. Values are averaged within
    subjects. `level` is the chance of calling anything different when nothing is. `paired` says
    that every subject is in each group, and `per_region` tests each label on its own.
    """
    level = as_real(level, "level", 0, 1, strict=True)
    rows = _read(table) if isinstance(table, str | os.PathLike) else list(table)
    if not rows:
        raise ValueError("the table has no rows")
    files = dict.fromkeys(row["file"] for row in rows)
    members, notes = from_folders(files) if design is None else from_table(design, files)
    if design is not None and not paired:
        _refuse_shared_subjects(members.values())
    usable = [row for row in rows if row.get("status") not in FAILURES]
    if len(usable) < len(rows):
        notes.append(f"{len(rows) - len(usable)} row(s) were unreadable or had a bad mask.")
    outcomes = _outcomes([row for row in usable if row["file"] in members], members, per_region)
    pairs = [(outcome, *pair) for outcome in outcomes for pair in combinations(outcome.groups, 2)]
    if not pairs:
        raise ValueError("there is only one group; put each in a folder, or give a design")
    if len(pairs) > _MOST_TESTS:
        raise ValueError(
            f"{len(pairs):,} tests is past the limit of {_MOST_TESTS:,}; "
            "if the folders are subjects and not groups, give a design"
        )
    resamples = min(max(math.ceil(10 * len(pairs) / level), 9999), 500_000)
    tests = [_test(*pair, paired, level, resamples) for pair in pairs]
    done = [test for test in tests if test["p"] is not None]
    for test, p in zip(done, statistics.holm([test["p"] for test in done]), strict=True):
        test["p_corrected"] = p
        floor = statistics.smallest_p(test["subjects_a"], test["subjects_b"], paired)
        if test["verdict"] != "confounded" and floor <= level:
            test["verdict"] = "different" if p <= level else "no evidence"
    return GroupComparison(tests, outcomes, notes, level, paired)


def _test(
    outcome: Outcome, one: str, other: str, paired: bool, level: float, resamples: int
) -> Row:
    subjects = [list(outcome.groups[group]) for group in (one, other)]
    if paired:
        subjects = [[subject for subject in subjects[0] if subject in outcome.groups[other]]] * 2
        if not subjects[0]:
            raise ValueError(
                f"paired needs subjects that are in both {one} and {other}; give a design"
            )
    means = [outcome.means(one), outcome.means(other)]
    a, b = (
        np.array([own[s] for s in names if s in own and not (paired and s not in theirs)])
        for names, own, theirs in zip(subjects, means, means[::-1], strict=True)
    )
    difference = effect = low = high = p = None
    if min(len(a), len(b)) > 1:
        difference = float(b.mean() - a.mean())
        effect, low, high = statistics.effect_size(a, b, paired, level)
        p = statistics.permutation_p(a, b, paired, resamples)
    first, second = (
        [outcome.groups[group][subject] for subject in names]
        for group, names in zip((one, other), subjects, strict=True)
    )
    unlike = causes(first, second, outcome.column, difference or 0.0, paired)
    return {
        "measure": outcome.measure,
        "channel": outcome.channel,
        "scale": outcome.scale,
        "region": outcome.region,
        "column": outcome.column,
        "group_a": one,
        "group_b": other,
        "subjects_a": len(a),
        "subjects_b": len(b),
        "difference": difference,
        "effect": effect,
        "effect_low": low,
        "effect_high": high,
        "p": p,
        "p_corrected": None,
        "verdict": "confounded" if unlike else "too few subjects",
        "cause": "; ".join(cause.what for cause in unlike) or None,
        "remedy": "; ".join(cause.remedy for cause in unlike) or None,
    }


def _outcomes(rows: Sequence[Row], members: dict[str, Member], per_region: bool) -> list[Outcome]:
    parts: dict[tuple[str, str, int, str | None], list[Row]] = defaultdict(list)
    for row in rows:
        region = row.get("region") if per_region else None
        parts[
            row["measure"], row.get("channel") or "gray", int(row.get("scale") or 1), region
        ].append(row)
    outcomes = []
    for key, own in parts.items():
        for setting in (*all_options().keys() - {"tolerance", "error"}, "refined"):
            if len(seen := {str(row.get(setting)).lower() for row in own}) > 1:
                raise ValueError(
                    f"the table mixes {key[0]} entropies with {setting} = {sorted(seen)}; "
                    "measure all groups with the same settings"
                )
        # With `levels` set, all images have the same levels already.
        dequantized = any(r.get("dequantized") is not None for r in own) and not own[0].get(
            "levels"
        )
        groups: dict[str, dict[str, list[Row]]] = defaultdict(lambda: defaultdict(list))
        for row in sorted(own, key=lambda row: [natural(name) for name in members[row["file"]]]):
            groups[members[row["file"]].group][members[row["file"]].subject].append(row)
        outcomes.append(Outcome(*key, "dequantized" if dequantized else "value", dict(groups)))
    return outcomes


def _refuse_shared_subjects(members: Iterable[Member]) -> None:
    homes: dict[str, str] = {}
    for group, subject in members:
        if homes.setdefault(subject, group) != group:
            raise ValueError(
                f"subject {subject!r} is in both {homes[subject]} and {group}; pass --paired if it "
                "is one subject, or give different subjects different names"
            )


def _read(path: PathName) -> list[Row]:
    rows = []
    for line, cells in read_sheet(path, ("file", "measure", "value")):
        row: Row = {name: cell or None for name, cell in cells.items()}
        for name in row.keys() & _NUMBERS:
            try:  # no value here has thousands separators, so a comma is a decimal one
                number = float(cells[name].replace(",", ".").replace("NA", "") or "nan")
            except ValueError:
                raise ValueError(
                    f"{path}, line {line}: {name} is {cells[name]!r}, not a number"
                ) from None
            row[name] = number if math.isfinite(number) else None
        if row["file"] and row["measure"]:
            rows.append(row)
    return rows
