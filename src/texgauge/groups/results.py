"""What a comparison of groups returns."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Literal, TypedDict

from texgauge.core.types import Row
from texgauge.groups.remedy import why_no_remedy
from texgauge.io.tables import Csv, columns_of

GroupVerdict = Literal["different", "no evidence", "confounded", "too few subjects"]

_MAX_CAUSES_IN_MESSAGES = 20
_DESIGN_ROWS_IN_MESSAGES = 4


class GroupTest(TypedDict):
    """One row of `GroupComparison.tests`: one outcome, compared between two groups.

    The statistics are `None` if a group has fewer than two subjects with a value.

    Attributes
    ----------
    measure, channel, scale, region : str or int
        What was measured; of a feature table, the feature. The region is a structure's name or a
        class of numbered regions, and `None` for all others together.
    column : str
        The column that is compared, such as ``"dequantized"`` or ``"glcm_contrast_DAPI"``.
    group_a, group_b : str
        The two groups.
    subjects_a, subjects_b : int
        How many of their subjects have a value.
    difference : float
        The mean of the second group less that of the first, at equal covariates.
    effect, effect_low, effect_high : float
        Hedges' g, and the ends of its interval.
    p, p_corrected, p_holm : float
        The p-value, that after the correction which decides the verdict, and that after Holm's.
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
    p_holm: float | None
    verdict: GroupVerdict
    cause: str | None
    remedy: str | None


@dataclass(frozen=True, eq=False)
class Outcome:
    """One measure or feature of one channel, scale and region, by group and subject."""

    measure: str
    channel: str
    scale: int
    region: str | None
    column: str
    groups: dict[str, dict[str, float | None]]
    #: The rows that it is from. Outcomes of the same rows share the list.
    rows: Sequence[Row] = field(repr=False)

    def means(self, group: str) -> dict[str, float]:
        """Return the mean of each subject that has a value."""
        return {name: mean for name, mean in self.groups[group].items() if mean is not None}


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
    correction : str
        ``"Holm"`` for an entropy table. For a table of features ``"Benjamini-Hochberg"``, which
        holds the expected share of false findings at the level.
    covariates : list of str
        Those that the differences are adjusted for.
    checked : list of str
        The confounds that the groups were checked for.
    unchecked : list of str
        Those that the table does not tell for every subject.
    command : str or None
        The command line that measures again with the remedy.
    design : list of dict
        The ``file``, ``subject`` and ``group`` of each file, and its ``channel`` if a design gave
        one. If `has_repeats`, the subjects are guesses from the names, to be checked.
    is_screen : bool
        Whether the table was one of features.
    has_repeats : bool
        Whether files that counted as subjects look like repeats of fewer subjects.

    Methods
    -------
    strongest()
        The tests, with the largest findings first.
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
    correction: Literal["Holm", "Benjamini-Hochberg"]
    covariates: list[str]
    checked: list[str]
    unchecked: list[str]
    command: str | None
    design: list[Row] = field(repr=False)
    has_repeats: bool

    @property
    def is_screen(self) -> bool:
        """Whether the table was one of features."""
        return self.correction != "Holm"

    def strongest(self) -> list[GroupTest]:
        """Return the tests by their strength.

        Returns
        -------
        list of GroupTest
            The findings come first and the confounded tests last, each by the size of the effect.
        """
        order = ("different", "no evidence", "too few subjects", "confounded")

        def rank(test: GroupTest) -> tuple[int, float]:
            effect = test["effect"] or 0
            return order.index(test["verdict"]), -abs(effect) if effect == effect else 0

        return sorted(self.tests, key=rank)

    def messages(self) -> list[str]:
        """Return what the command says after its table.

        Returns
        -------
        list of str
            The notes, the confounds that were not checked, those that were found, and the remedy.
        """
        messages = [*self.notes]
        if self.is_screen:
            counts = Counter(test["verdict"] for test in self.tests).most_common()
            messages.append(
                f"{len(self.tests):,} test(s): {', '.join(f'{n:,} {name}' for name, n in counts)}. "
                f"The verdicts hold the false discovery rate at {self.level:g}, by Benjamini and "
                "Hochberg's method. A single finding is surer if its p_holm is as low."
            )
        if self.unchecked:
            messages.append(
                "These possible confounds were not checked, since the table lacks them: "
                f"{', '.join(self.unchecked)}."
            )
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
