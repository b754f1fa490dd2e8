"""Compare the groups in an entropy table.

The rows are split into outcomes and averaged within subjects. Each pair of groups is then tested
and checked for confounds, and the p-values are corrected together.
"""

from __future__ import annotations

import math
import os
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from itertools import combinations, count
from pathlib import Path
from typing import Literal, TypedDict

import numpy as np

from texgauge.core import progress
from texgauge.core.text import first_few
from texgauge.core.types import Array, PathName, Row, is_path
from texgauge.core.validation import as_real
from texgauge.entropy.registry import all_options
from texgauge.entropy.subsample import CONTROLS
from texgauge.groups import statistics
from texgauge.groups.confounds import REPEATS, Confound, ConfoundChecker
from texgauge.groups.design import Member, Study, Subject, apply_design
from texgauge.groups.remedy import Remedy, why_no_remedy
from texgauge.groups.repeats import Repeats, find_repeats
from texgauge.groups.structures import check_pages, structures_of
from texgauge.io.discovery import natural
from texgauge.io.tables import Csv, columns_of, read_sheet

GroupVerdict = Literal["different", "no evidence", "confounded", "too few subjects"]

_NUMERIC_COLUMNS = (
    *("scale", "value", "dequantized", "windows", "levels_used", "levels", "tolerance", "share"),
    *("range_low", "range_high", "gray_step", "row_spacing", "col_spacing"),
    *("gray_steps", "source_levels", "bulk_share", "strays", "stray_shift", "largest_square"),
    *("patches", "undefined_patches", "patch", "erode", "delay", "bins", "r"),
    *("shuffled", "shuffled_dequantized", "slice_spacing", "templates", "slice", "first_page"),
    *("outlier_share", "inlier_low", "inlier_high", "enlargement", "spacing"),
)
_MAX_TESTS = 2000
_MAX_CAUSES_IN_MESSAGES = 20
_DESIGN_ROWS_IN_MESSAGES = 4


class GroupTest(TypedDict):
    """One row of `GroupComparison.tests`: one outcome, compared between two groups.

    The statistics are `None` if a group has fewer than two subjects with a value.

    Attributes
    ----------
    measure, channel, scale, region : str or int
        What was measured. The region is a structure's name or a class of numbered regions, and
        `None` for all others together.
    column : str
        The column that is compared, such as ``"dequantized"`` or ``"value - shuffled"``.
    group_a, group_b : str
        The two groups.
    subjects_a, subjects_b : int
        How many of their subjects have a value.
    difference : float
        The mean of the second group less that of the first.
    effect, effect_low, effect_high : float
        Hedges' g, and the ends of its interval.
    p, p_corrected : float
        The p-value, before and after Holm's correction.
    verdict : str
        ``"different"``, ``"no evidence"``, ``"confounded"`` or ``"too few subjects"``.
    cause, remedy : str or None
        For a confounded test, what makes it unfair, and the flags that remove that.

    Examples
    --------
    >>> import texgauge as tg
    >>> rows = [{"file": f"{g}/{n}", "measure": "sample", "value": n} for g in "ab" for n in (1, 2)]
    >>> tg.compare_groups(rows).tests[0]["verdict"]
    'too few subjects'
    """

    measure: str
    channel: str
    scale: int
    region: str | None
    column: str
    group_a: str
    group_b: str
    subjects_a: int
    subjects_b: int
    difference: float | None
    effect: float | None
    effect_low: float | None
    effect_high: float | None
    p: float | None
    p_corrected: float | None
    verdict: GroupVerdict
    cause: str | None
    remedy: str | None


@dataclass(frozen=True)
class Outcome:
    """One measure of one channel at one scale (and in one region), by group and subject."""

    measure: str
    channel: str
    scale: int
    region: str | None
    #: This is ``dequantized`` if there is one, since the published value also counts gray levels.
    #: With a shuffled control there is a second outcome, such as ``value - shuffled``.
    column: str
    groups: dict[str, dict[str, Subject]]

    def means(self, group: str) -> dict[str, float]:
        """Return the mean of each subject that has a value."""
        subjects = self.groups[group].items()
        return {name: subject.value for name, subject in subjects if subject.value is not None}


@dataclass(frozen=True)
class GroupComparison:
    """The result of `compare_groups`.

    Attributes
    ----------
    tests : list of GroupTest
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
    design : list of dict
        The ``file``, ``subject`` and ``group`` of each file, and its ``channel`` if a design gave
        one. If `has_repeats`, the subjects are guesses from the names, to be checked.
    has_repeats : bool
        Whether files that counted as subjects look like repeats of fewer subjects.

    Methods
    -------
    messages()
        What the command says after its table.

    Examples
    --------
    >>> import texgauge as tg
    >>> rows = [
    ...     {"file": f"{group}/{n}.png", "measure": "sample", "value": mean + n / 100}
    ...     for group, mean in {"control": 1.0, "treated": 1.5}.items()
    ...     for n in range(6)
    ... ]
    >>> result = tg.compare_groups(rows)
    >>> round(result.tests[0]["difference"], 2), "pixel spacing" in result.unchecked
    (0.5, True)
    """

    tests: list[GroupTest]
    outcomes: list[Outcome]
    notes: list[str]
    level: float
    paired: bool
    checked: list[str]
    unchecked: list[str]
    command: str | None
    design: list[Row] = field(repr=False)
    has_repeats: bool

    def messages(self) -> list[str]:
        """Return what the command says after its table.

        Returns
        -------
        list of str
            The notes, the confounds that were not checked, those that were found, and the remedy.
        """
        messages = [*self.notes]
        if self.unchecked:
            messages.append(f"The table does not tell: {', '.join(self.unchecked)}. Not checked.")
        causes = dict.fromkeys(
            f"{test['group_a']} against {test['group_b']} is confounded by {test['cause']}."
            for test in self.tests
            if test["cause"]
        )
        messages += list(causes)[:_MAX_CAUSES_IN_MESSAGES]
        if len(causes) > _MAX_CAUSES_IN_MESSAGES:
            messages.append("The table has more.")
        for remedy in dict.fromkeys(test["remedy"] for test in self.tests if test["remedy"]):
            if reason := why_no_remedy(remedy):
                messages.append(f"No setting removes that: {reason}.")
            else:
                messages.append(f"Measure again with {remedy}.")
        if self.command:
            messages.append(f"  {self.command}")
        if self.has_repeats:
            table = Csv(columns_of(self.design))
            start = table.header + table.encode(self.design[:_DESIGN_ROWS_IN_MESSAGES])
            messages.append(
                "--write-design design.csv (write_design= in Python) saves a design to fill in, "
                "with subjects that are guessed from the names. It begins:"
            )
            messages += [f"  {line}" for line in start.decode().splitlines()]
        return messages


def compare_table(
    table: PathName | Iterable[Row],
    design: PathName | None,
    level: float,
    paired: bool,
    per_region: bool | None,
    encoding: str | None,
) -> GroupComparison:
    """Do the work of `compare_groups`, which describes the parameters."""
    level = as_real(level, "level", 0, 1, strict=True)
    if isinstance(table, str | os.PathLike):
        rows = _read_table(table, None if design else encoding)
    else:
        rows = [dict(row) for row in table]
    if not rows:
        raise ValueError("the table has no rows")
    study = apply_design(rows, design, paired, encoding)
    notes = study.notes
    check_pages(study.rows, notes)
    outcomes = _split_into_outcomes(study.rows, structures_of(study.rows, per_region, notes))
    pairs = _pairs_to_test(outcomes, notes)
    repeats = None if study.has_subjects else _find_repeats(outcomes)

    checker, tests, confounded = ConfoundChecker(paired), [], []
    for number, (outcome, pair) in enumerate(pairs):
        with progress.step(number, len(pairs)):
            test, confounds = _test_pair(outcome, pair, paired, level, checker)
        if repeats and test["p"] is not None:
            test["verdict"] = "confounded"
            test["cause"] = "; ".join(filter(None, [repeats.cause, test["cause"]]))
            confounds.append(REPEATS)
        tests.append(test)
        if confounds:
            confounded.append((test, confounds))
    _give_verdicts(tests, paired, level)

    command = None
    if confounded:
        remedy = Remedy(
            [[list(group.values()) for group in outcome.groups.values()] for outcome in outcomes],
            {confound for _, confounds in confounded for confound in confounds},
        )
        for test, confounds in confounded:
            test["remedy"] = remedy.text(confounds)
        if any(remedy.removes(confounds) for _, confounds in confounded):
            command = remedy.command(rows, _next_table(table if is_path(table) else "table.csv"))
    checked: list[str] = [name for name, done in checker.checked.items() if done]
    unchecked: list[str] = [name for name, done in checker.checked.items() if not done]
    draft = _draft_design(study, repeats, paired)
    return GroupComparison(
        tests, outcomes, notes, level, paired, checked, unchecked, command, draft, bool(repeats)
    )


def _pairs_to_test(
    outcomes: Sequence[Outcome], notes: list[str]
) -> list[tuple[Outcome, tuple[str, str]]]:
    """Return each outcome with each pair of its groups, and note the outcomes that have none."""
    lone = [outcome for outcome in outcomes if len(outcome.groups) < 2]
    if channels := [*dict.fromkeys(outcome.channel for outcome in lone if not outcome.region)]:
        notes.append(f"Only one group has the channel(s) {first_few(channels, 9)}.")
    if regions := [*dict.fromkeys(outcome.region for outcome in lone if outcome.region)]:
        notes.append(
            f"Only one group has the region(s) {first_few(regions, 9)}. If other names mean the "
            "same structure, measure it alone with --region, and pass --no-per-region here."
        )
    pairs = [(outcome, pair) for outcome in outcomes for pair in combinations(outcome.groups, 2)]
    if not pairs:
        problem = "there is only one group; put each in a folder, or give a design."
        if len({group for outcome in outcomes for group in outcome.groups}) > 1:
            problem = "the groups have nothing in common to compare."
        raise ValueError(" ".join([problem, *notes]))
    if len(pairs) > _MAX_TESTS:
        raise ValueError(
            f"{len(pairs):,} tests is past the limit of {_MAX_TESTS:,}; if the folders are "
            "subjects and not groups, give a design, and if the regions are cells, pass "
            "--no-per-region"
        )
    return pairs


def _find_repeats(outcomes: Sequence[Outcome]) -> Repeats | None:
    values = [
        {Member(group, name): x for group in one.groups for name, x in one.means(group).items()}
        for one in outcomes
    ]
    members = list(dict.fromkeys(member for outcome in values for member in outcome))
    return find_repeats(members, values) if members else None


def _draft_design(study: Study, repeats: Repeats | None, paired: bool) -> list[Row]:
    """Return a design of the study's files, with the subjects that `repeats` suggests."""
    design = []
    listed = dict.fromkeys((row["file"], row["group"], row["subject"]) for row in study.rows)
    for file, group, subject in listed:
        name = repeats.subjects.get(Member(group, subject), subject) if repeats else subject
        if not (study.has_subjects or paired):  # Two folders may hold files of the same names.
            name = f"{group}/{name}"
        row = {"file": file, "subject": name, "group": group}
        design.append(row | {"channel": study.channels.get(file, "")} if study.channels else row)
    return design


def _test_pair(
    outcome: Outcome, pair: tuple[str, str], paired: bool, level: float, checker: ConfoundChecker
) -> tuple[GroupTest, list[Confound]]:
    """Return the test of two groups, still without its final verdict, and their confounds."""
    groups, (a, b) = _subjects_and_values(outcome, pair, paired)
    difference = effect = low = high = p = None
    if min(len(a), len(b)) > 1:
        difference = float(b.mean() - a.mean())
        effect, low, high = statistics.effect_size(a, b, paired, level)
        p = statistics.p_value(a, b, paired)
    # No way of measuring would make up for a group of one.
    causes = checker.check(groups, (a, b)) if min(map(len, groups)) > 1 else {}
    test = GroupTest(
        measure=outcome.measure,
        channel=outcome.channel,
        scale=outcome.scale,
        region=outcome.region,
        column=outcome.column,
        group_a=pair[0],
        group_b=pair[1],
        subjects_a=len(a),
        subjects_b=len(b),
        difference=difference,
        effect=effect,
        effect_low=low,
        effect_high=high,
        p=p,
        p_corrected=None,
        verdict="confounded" if causes else "too few subjects",
        cause="; ".join(causes.values()) or None,
        remedy=None,
    )
    return test, list(causes)


def _subjects_and_values(
    outcome: Outcome, pair: tuple[str, str], paired: bool
) -> tuple[list[list[Subject]], list[Array]]:
    """Return the subjects of two groups, and their values. If paired, both are in step."""
    groups = [outcome.groups[name] for name in pair]
    means = [outcome.means(name) for name in pair]
    if paired:
        in_both = [name for name in groups[0] if name in groups[1]]
        if not in_both and not outcome.region:
            raise ValueError(
                f"paired needs subjects that are in both {pair[0]} and {pair[1]}; give a design"
            )
        complete = [name for name in in_both if name in means[0] and name in means[1]]
        groups = [{name: group[name] for name in in_both} for group in groups]
        means = [{name: group[name] for name in complete} for group in means]
    return [[*group.values()] for group in groups], [np.array([*m.values()]) for m in means]


def _give_verdicts(tests: list[GroupTest], paired: bool, level: float) -> None:
    """Correct the p-values, and decide the tests that are not confounded.

    A test has too few subjects if it would not pass even if every test came out at its best.
    """
    corrected = statistics.holm([test["p"] for test in tests if test["p"] is not None])
    tests = [test for test in tests if test["p"] is not None]
    best_case = statistics.holm(
        [statistics.smallest_p(test["subjects_a"], test["subjects_b"], paired) for test in tests]
    )
    for test, p, best_p in zip(tests, corrected, best_case, strict=True):
        test["p_corrected"] = p
        if test["verdict"] != "confounded" and best_p <= level:
            test["verdict"] = "different" if p <= level else "no evidence"


def _split_into_outcomes(rows: Sequence[Row], regions: Sequence[str | None]) -> list[Outcome]:
    parts: dict[tuple[str, str, int, str | None], list[Row]] = defaultdict(list)
    for row, region in zip(rows, regions, strict=True):
        channel, scale = row.get("channel") or "gray", int(row.get("scale") or 1)
        parts[row["measure"], channel, scale, region].append(row)
    names = dict.fromkeys(row[column] for row in rows for column in Member._fields)
    rank = {name: index for index, name in enumerate(sorted(names, key=natural))}

    outcomes = []
    for key, part in parts.items():
        if len(parts) > 1 and all(row.get("status") == "empty_region" for row in part):
            continue  # These are the empty slices of a stack of labels.
        _refuse_mixed_settings(part)
        by_member: dict[Member, list[Row]] = defaultdict(list)
        for row in part:
            by_member[Member(row["group"], row["subject"])].append(row)
        in_order = sorted(by_member, key=lambda member: (rank[member.group], rank[member.subject]))
        for column in _prepare_columns(part):
            groups: dict[str, dict[str, Subject]] = defaultdict(dict)
            for member in in_order:
                groups[member.group][member.subject] = Subject(by_member[member], column)
            outcomes.append(Outcome(*key, column, dict(groups)))
    return outcomes


def _prepare_columns(rows: Sequence[Row]) -> list[str]:
    """Return the columns to compare. Rows with a shuffled control get a column for the excess."""
    has_dequantized = any(row.get("dequantized") is not None for row in rows)
    # With `levels` set, all images have the same levels already.
    dequantized = has_dequantized and not rows[0].get("levels")
    column, control = ("dequantized", CONTROLS[1]) if dequantized else ("value", CONTROLS[0])
    if all(row.get(control) is None for row in rows):
        return [column]
    excess = f"{column} - {control}"
    for row in rows:
        is_known = row[column] is not None and row.get(control) is not None
        row[excess] = row[column] - row[control] if is_known else None
    return [column, excess]


def _next_table(table: PathName) -> str:
    """Return a free name beside the table."""
    names = (Path(table).with_name(f"{Path(table).stem}-{number}.csv") for number in count(2))
    return str(next(name for name in names if not os.path.lexists(name)))


def _refuse_mixed_settings(rows: Sequence[Row]) -> None:
    # The columns tolerance and error hold results, which differ from row to row.
    options = sorted(all_options().keys() - {"tolerance", "error"})
    for setting in (*options, "refined", "keep_values"):
        values = {str(row.get(setting)).lower() for row in rows}
        if len(values) > 1:
            raise ValueError(
                f"the table mixes {rows[0]['measure']} entropies with {setting} = "
                f"{sorted(values)}; measure all groups with the same settings"
            )


def _read_table(path: PathName, encoding: str | None) -> list[Row]:
    rows = []
    for line, cells in read_sheet(path, ("file", "measure", "value"), None, encoding):
        row: Row = {name: cell or None for name, cell in cells.items()}
        for name in row.keys() & _NUMERIC_COLUMNS:
            try:
                # No value has thousands separators, so a comma is a decimal one.
                number = float(cells[name].replace(",", ".").replace("NA", "") or "nan")
            except ValueError:
                raise ValueError(
                    f"{path}, line {line}: {name} is {cells[name]!r}, not a number"
                ) from None
            row[name] = number if math.isfinite(number) else None
        if row["file"] and row["measure"]:
            rows.append(row)
    return rows
