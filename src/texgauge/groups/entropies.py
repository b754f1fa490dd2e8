"""The outcomes of an entropy table, their confounds, and the command that removes those."""

import os
from collections import defaultdict
from collections.abc import Mapping, Sequence
from itertools import count
from pathlib import Path

from texgauge.core.types import Array, PathName, Row
from texgauge.entropy.registry import all_options
from texgauge.entropy.subsample import CONTROLS
from texgauge.groups.confounds import Confound, ConfoundChecker
from texgauge.groups.design import Member, Subject
from texgauge.groups.remedy import Remedy
from texgauge.groups.results import GroupTest, Outcome
from texgauge.groups.structures import Part


class EntropyOutcomes:
    """One outcome for each measure, channel, scale and region, and one more for a control."""

    MAX_TESTS = 2000

    def __init__(self, parts: Sequence[Part], paired: bool) -> None:
        self._checker = ConfoundChecker(paired)
        self.checked = self._checker.checked
        self._subjects: dict[Outcome, dict[str, dict[str, Subject]]] = {}
        for key, rows, by_member in parts:
            _refuse_mixed_settings(rows)
            for column in _prepare_columns(rows):
                groups: dict[str, dict[str, Subject]] = defaultdict(dict)
                for member, own in by_member.items():
                    groups[member.group][member.subject] = Subject(own, column)
                values = {
                    group: {name: subject.value for name, subject in subjects.items()}
                    for group, subjects in groups.items()
                }
                self._subjects[Outcome(*key, column, values, rows)] = groups
        self.outcomes = list(self._subjects)

    def confounds(
        self, outcome: Outcome, groups: Sequence[Sequence[Member]], values: tuple[Array, Array]
    ) -> dict[Confound, str]:
        subjects = self._subjects[outcome]
        return self._checker.check([[subjects[g][s] for g, s in own] for own in groups], values)

    def advise(
        self,
        confounded: Sequence[tuple[GroupTest, Mapping[Confound, str]]],
        rows: Sequence[Row],
        table: PathName,
    ) -> str | None:
        """Write each test's remedy into it, and return the command that measures again."""
        remedy = Remedy(
            [[[*group.values()] for group in own.values()] for own in self._subjects.values()],
            {confound for _, confounds in confounded for confound in confounds},
        )
        for test, confounds in confounded:
            test["remedy"] = remedy.text(confounds)
        if any(remedy.removes(confounds) for _, confounds in confounded):
            return remedy.command(rows, _next_table(table))
        return None


def _prepare_columns(rows: Sequence[Row]) -> list[str]:
    """Return the columns to compare. Rows with a shuffled control get a column for the excess.

    The dequantized value is preferred, since the published one also counts gray levels.
    """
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
