"""Compare the groups in an entropy table."""

from __future__ import annotations

import math
import os
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import combinations, count
from pathlib import Path

import numpy as np

from texgauge.core import progress
from texgauge.core.errors import FAILURES
from texgauge.core.types import PathName, Row
from texgauge.core.validation import as_real
from texgauge.entropy.registry import all_options
from texgauge.entropy.subsample import CONTROLS
from texgauge.groups import statistics
from texgauge.groups.design import Member, Subject, from_folders, from_table
from texgauge.groups.fairness import Cause, Fairness
from texgauge.groups.remedy import remedy_for
from texgauge.io.discovery import natural
from texgauge.io.loader import is_path
from texgauge.io.tables import read_sheet

_NUMBERS = (
    *("scale", "value", "dequantized", "windows", "levels_used", "levels", "tolerance", "share"),
    *("range_low", "range_high", "gray_step", "row_spacing", "col_spacing"),
    *("gray_steps", "source_levels", "bulk_share", "strays", "stray_shift", "largest_square"),
    *("patches", "undefined_patches", "patch", "erode", "delay", "bins", "r"),
    *("shuffled", "shuffled_dequantized", "slice_spacing", "templates", "slice", "first_page"),
)
_MOST_TESTS = 2000


def kind_of(column: str) -> str:
    """What is compared, in words that follow the measure's name."""
    return ", dequantized" * column.startswith("dequantized") + ", less shuffled" * (
        " - " in column
    )


@dataclass(frozen=True)
class Outcome:
    """One measure of one channel at one scale (and in one region), by group and subject."""

    measure: str
    channel: str
    scale: int
    region: str | None
    #: ``dequantized`` where there is one, since the published value also counts gray levels.
    #: With a shuffled control there is a second outcome, such as ``value - shuffled``.
    column: str
    groups: dict[str, dict[str, Subject]]

    def means(self, group: str) -> dict[str, float]:
        """The mean of each subject that has a value."""
        return {name: s.value for name, s in self.groups[group].items() if s.value is not None}


@dataclass(frozen=True)
class GroupComparison:
    """The result of `compare_groups`.

    Attributes
    ----------
    tests : list of dict
        A row for each outcome and pair of groups, as the command prints it: the ``difference``
        (second less first), the ``effect`` (Hedges' g) with its interval, ``p_corrected``, the
        ``verdict``, and for a confounded one its ``cause`` and ``remedy``.
    notes : list of str
        What was assumed or left out.
    level : float
        As given.
    paired : bool
        As given.
    checked : list of str
        The confounds that the groups were checked for.
    unchecked : list of str
        Those that the table does not tell for every subject.
    command : str or None
        The command line that measures again with the remedy.

    Examples
    --------
    >>> import texgauge as tg
    >>> rows = [
    ...     {"file": f"{group}/{n}.png", "measure": "sample", "value": mean + n / 100}
    ...     for group, mean in {"control": 1.0, "treated": 1.5}.items()
    ...     for n in range(6)
    ... ]
    >>> found = tg.compare_groups(rows)
    >>> round(found.tests[0]["difference"], 2), "pixel spacing" in found.unchecked
    (0.5, True)
    """

    tests: list[Row]
    outcomes: list[Outcome]
    notes: list[str]
    level: float
    paired: bool
    checked: list[str]
    unchecked: list[str]
    command: str | None


def compare_table(
    table: PathName | Iterable[Row],
    design: PathName | None,
    level: float,
    paired: bool,
    per_region: bool,
    encoding: str | None,
) -> GroupComparison:
    """See `compare_groups`."""
    level = as_real(level, "level", 0, 1, strict=True)
    if isinstance(table, str | os.PathLike):
        rows = _read(table, None if design else encoding)
    else:
        rows = [dict(row) for row in table]
    if not rows:
        raise ValueError("the table has no rows")
    files = dict.fromkeys(row["file"] for row in rows)
    members, notes = from_folders(files) if design is None else from_table(design, files, encoding)
    if design is not None and not paired:
        _refuse_shared_subjects(members.values())
    usable = [row for row in rows if row.get("status") not in FAILURES]
    if len(usable) < len(rows):
        notes.append(
            f"{len(rows) - len(usable)} row(s) were unreadable, or had a bad mask or setting."
        )
    outcomes = _outcomes([row for row in usable if row["file"] in members], members, per_region)
    pairs = [(outcome, *pair) for outcome in outcomes for pair in combinations(outcome.groups, 2)]
    if alone := dict.fromkeys(o.channel for o in outcomes if len(o.groups) < 2 and not o.region):
        notes.append(f"Only one group has the channel(s) {', '.join(list(alone)[:9])}.")
    if not pairs:
        raise ValueError(
            " ".join(["there is only one group; put each in a folder, or give a design.", *notes])
        )
    if len(pairs) > _MOST_TESTS:
        raise ValueError(
            f"{len(pairs):,} tests is past the limit of {_MOST_TESTS:,}; "
            "if the folders are subjects and not groups, give a design"
        )
    fairness, tests, causes = Fairness(paired), [], []
    for number, pair in enumerate(pairs):
        with progress.step(number, len(pairs)):
            test, unlike = _test(*pair, paired, level, fairness)
        tests.append(test)
        causes.append([cause.kind for cause in unlike])
    _decide([test for test in tests if test["p"] is not None], paired, level)
    command = None
    if kinds := {kind for own in causes for kind in own}:
        subjects = [[[*group.values()] for group in o.groups.values()] for o in outcomes]
        remedy = remedy_for(subjects, kinds)
        for test, own in zip(tests, causes, strict=True):
            test["remedy"] = remedy.words(own) if own else None
        if any(own and not remedy.hopeless.keys() & own for own in causes):
            command = remedy.command(rows, _next_table(table if is_path(table) else "table.csv"))
    checked, unchecked = (
        [k for k, known in fairness.known.items() if known == wanted] for wanted in (True, False)
    )
    return GroupComparison(tests, outcomes, notes, level, paired, checked, unchecked, command)


def _decide(tests: list[Row], paired: bool, level: float) -> None:
    """A test has too few subjects if it would not pass even if every test came out at its best."""
    floors = [statistics.smallest_p(t["subjects_a"], t["subjects_b"], paired) for t in tests]
    corrected = statistics.holm([test["p"] for test in tests])
    for test, p, floor in zip(tests, corrected, statistics.holm(floors), strict=True):
        test["p_corrected"] = p
        if test["verdict"] != "confounded" and floor <= level:
            test["verdict"] = "different" if p <= level else "no evidence"


def _test(
    outcome: Outcome, one: str, other: str, paired: bool, level: float, fairness: Fairness
) -> tuple[Row, list[Cause]]:
    first, second = (list(outcome.groups[group].values()) for group in (one, other))
    valued = [[s.value for s in group if s.value is not None] for group in (first, second)]
    if paired:
        names = [name for name in outcome.groups[one] if name in outcome.groups[other]]
        if not names:
            raise ValueError(
                f"paired needs subjects that are in both {one} and {other}; give a design"
            )
        first, second = ([outcome.groups[group][name] for name in names] for group in (one, other))
        means = outcome.means(one), outcome.means(other)
        valued = [[own[n] for n in names if n in means[0] and n in means[1]] for own in means]
    a, b = map(np.array, valued)
    difference = effect = low = high = p = None
    if min(len(a), len(b)) > 1:
        difference = float(b.mean() - a.mean())
        effect, low, high = statistics.effect_size(a, b, paired, level)
        p = statistics.p_value(a, b, paired)
    # No way of measuring would make up for a group of one.
    unlike = fairness.causes(first, second, (a, b)) if min(len(first), len(second)) > 1 else []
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
        "remedy": None,
    }, unlike


def _outcomes(rows: Sequence[Row], members: dict[str, Member], per_region: bool) -> list[Outcome]:
    parts: dict[tuple[str, str, int, str | None], list[Row]] = defaultdict(list)
    for row in rows:
        region = row.get("region") if per_region else None
        parts[
            row["measure"], row.get("channel") or "gray", int(row.get("scale") or 1), region
        ].append(row)
    names = sorted(
        dict.fromkeys(name for member in members.values() for name in member), key=natural
    )
    order = {name: place for place, name in enumerate(names)}
    outcomes = []
    for key, own in parts.items():
        if all(row.get("status") == "empty_region" for row in own) and len(parts) > 1:
            continue  # the empty slices of a stack of labels
        for setting in (*all_options().keys() - {"tolerance", "error"}, "refined"):
            if len(seen := {str(row.get(setting)).lower() for row in own}) > 1:
                raise ValueError(
                    f"the table mixes {key[0]} entropies with {setting} = {sorted(seen)}; "
                    "measure all groups with the same settings"
                )
        # With `levels` set, all images have the same levels already.
        dequantized = not own[0].get("levels") and any(
            r.get("dequantized") is not None for r in own
        )
        column = "dequantized" if dequantized else "value"
        by_member: dict[Member, list[Row]] = defaultdict(list)
        for row in own:
            by_member[members[row["file"]]].append(row)
        listed = sorted(by_member, key=lambda m: order[m.group] * len(order) + order[m.subject])
        for name in filter(None, [column, _add_less_control(own, column)]):
            groups: dict[str, dict[str, Subject]] = defaultdict(dict)
            for member in listed:
                groups[member.group][member.subject] = Subject(by_member[member], name)
            outcomes.append(Outcome(*key, name, dict(groups)))
    return outcomes


def _add_less_control(rows: Sequence[Row], column: str) -> str | None:
    """Give rows a column for the value less its shuffled control, if they have one; its name."""
    control = CONTROLS[column == "dequantized"]
    if all(row.get(control) is None for row in rows):
        return None
    name = f"{column} - {control}"
    for row in rows:
        row[name] = None if None in (row[column], row.get(control)) else row[column] - row[control]
    return name


def _next_table(table: PathName) -> str:
    """A free name beside the table."""
    names = (Path(table).with_name(f"{Path(table).stem}-{number}.csv") for number in count(2))
    return str(next(name for name in names if not os.path.lexists(name)))


def _refuse_shared_subjects(members: Iterable[Member]) -> None:
    homes: dict[str, str] = {}
    for group, subject in members:
        if homes.setdefault(subject, group) != group:
            raise ValueError(
                f"subject {subject!r} is in both {homes[subject]} and {group}; pass --paired if it "
                "is one subject, or give different subjects different names"
            )


def _read(path: PathName, encoding: str | None) -> list[Row]:
    rows = []
    for line, cells in read_sheet(path, ("file", "measure", "value"), None, encoding):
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
