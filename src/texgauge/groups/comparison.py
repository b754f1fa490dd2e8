"""Compare the groups in a table of entropies or of features.

The rows are split into outcomes and averaged within subjects. Each pair of groups is then tested
and checked for confounds, and the p-values are corrected together.
"""

from collections.abc import Iterable, Sequence
from itertools import combinations

import numpy as np

from texgauge.core import progress
from texgauge.core.text import first_few
from texgauge.core.types import PathName, Row, is_path
from texgauge.core.validation import as_real
from texgauge.groups import statistics
from texgauge.groups.confounds import COINCIDING, REPEATS, SIZE, Confound
from texgauge.groups.covariates import Covariates
from texgauge.groups.design import Member, Study, apply_design
from texgauge.groups.entropies import EntropyOutcomes
from texgauge.groups.features import FeatureOutcomes
from texgauge.groups.reading import read_table
from texgauge.groups.repeats import Repeats, find_repeats
from texgauge.groups.results import GroupComparison, GroupTest, Outcome
from texgauge.groups.structures import check_pages, split, structures_of
from texgauge.io.tables import column_name

#: Repeats of a subject are sought in at most about this many outcomes.
_OUTCOMES_FOR_REPEATS = 200


def compare_table(
    table: PathName | Iterable[Row],
    design: PathName | None,
    columns: Sequence[str],
    covariates: Sequence[str],
    level: float,
    paired: bool,
    per_region: bool | None,
    encoding: str | None,
) -> GroupComparison:
    """Do the work of `compare_groups`, which describes the parameters."""
    level = as_real(level, "level", 0, 1, strict=True)
    covariates = [column_name(name) for name in covariates]
    read = read_table(table, columns, covariates, None if design else encoding)
    study = apply_design(read.rows, design, paired, encoding, covariates)
    notes, is_screen = study.notes, read.features is not None
    check_pages(study.rows, notes)
    parts = split(study.rows, structures_of(study.rows, per_region, notes))
    adjusting = Covariates(covariates, study, "pixels" if is_screen else "windows")
    notes += [adjusting.describe()] * bool(covariates)
    kind = (
        FeatureOutcomes(read, parts, paired, bool(adjusting.sizes), notes)
        if is_screen
        else EntropyOutcomes(parts, paired)
    )
    pairs = _pairs_to_test(kind.outcomes, kind.MAX_TESTS, notes)
    repeats = None if study.has_subjects else _find_repeats(kind.outcomes)

    tests, confounded = [], []
    for number, (outcome, pair) in enumerate(pairs):
        with progress.step(number, len(pairs)):
            test, causes = _test_pair(outcome, pair, paired, level, kind, adjusting)
        if repeats and test["p"] is not None:
            causes = {REPEATS: repeats.cause, **causes}
        tests.append(test)
        if causes:
            test["verdict"], test["cause"] = "confounded", "; ".join(causes.values())
            confounded.append((test, causes))
    _give_verdicts(tests, paired, level, is_screen)
    path = table if is_path(table) else "table.csv"
    return GroupComparison(
        tests=tests,
        outcomes=kind.outcomes,
        notes=notes,
        level=level,
        paired=paired,
        correction="Benjamini-Hochberg" if is_screen else "Holm",
        covariates=covariates,
        checked=[name for name, done in kind.checked.items() if done],
        unchecked=[name for name, done in kind.checked.items() if not done],
        command=kind.advise(confounded, read.rows, path) if confounded else None,
        design=_draft_design(study, repeats, paired),
        has_repeats=bool(repeats),
    )


def _pairs_to_test(
    outcomes: Sequence[Outcome], limit: int, notes: list[str]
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
    if len(pairs) > limit:
        raise ValueError(
            f"{len(pairs):,} tests is past the limit of {limit:,}; if the folders are "
            "subjects and not groups, give a design, and if the regions are cells, pass "
            "--no-per-region; --columns chooses fewer features"
        )
    return pairs


def _find_repeats(outcomes: Sequence[Outcome]) -> Repeats | None:
    values = [
        {Member(group, name): x for group in one.groups for name, x in one.means(group).items()}
        for one in outcomes[:: len(outcomes) // _OUTCOMES_FOR_REPEATS + 1]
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
    outcome: Outcome,
    pair: tuple[str, str],
    paired: bool,
    level: float,
    kind: EntropyOutcomes | FeatureOutcomes,
    covariates: Covariates,
) -> tuple[GroupTest, dict[Confound, str]]:
    """Return the test of two groups, still without its final verdict, and their confounds."""
    groups, valued = _members(outcome, pair, paired)
    a, b = (np.array([outcome.groups[group][name] for group, name in own]) for own in valued)
    # No way of measuring would make up for a group of one.
    causes = kind.confounds(outcome, groups, (a, b)) if min(map(len, groups)) > 1 else {}
    if covariates.sizes:
        causes.pop(SIZE, None)

    estimate = effect = low = high = p = None
    if min(len(a), len(b)) > 1 and covariates.names:
        estimate, cause = covariates.adjust(outcome.rows, valued, a, b, paired)
        if cause:
            causes[COINCIDING] = cause
        elif estimate:
            p = max(estimate.p, statistics.smallest_p(len(a), len(b), paired))
    elif min(len(a), len(b)) > 1:
        estimate, p = statistics.estimate(a, b, paired), statistics.p_value(a, b, paired)
    if estimate:
        effect, low, high = statistics.effect_size(a, b, paired, level, estimate)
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
        difference=estimate.difference if estimate else None,
        effect=effect,
        effect_low=low,
        effect_high=high,
        p=p,
        p_corrected=None,
        p_holm=None,
        verdict="too few subjects",
        cause=None,
        remedy=None,
    )
    return test, causes


def _members(
    outcome: Outcome, pair: tuple[str, str], paired: bool
) -> tuple[list[list[Member]], list[list[Member]]]:
    """Return the subjects of two groups, and those with a value. If paired, both are in step."""
    names = [list(outcome.groups[group]) for group in pair]
    valued = [list(outcome.means(group)) for group in pair]
    if paired:
        a, b = (outcome.groups[group] for group in pair)
        names = [[name for name in a if name in b]] * 2
        if not names[0] and not outcome.region:
            raise ValueError(
                f"paired needs subjects that are in both {pair[0]} and {pair[1]}; give a design"
            )
        valued = [[name for name in names[0] if None not in (a[name], b[name])]] * 2

    def members(lists: list[list[str]]) -> list[list[Member]]:
        return [[Member(g, name) for name in own] for g, own in zip(pair, lists, strict=True)]

    return members(names), members(valued)


def _give_verdicts(tests: list[GroupTest], paired: bool, level: float, is_screen: bool) -> None:
    """Correct the p-values, and decide the tests that are not confounded.

    A test has too few subjects if it would not pass even if every test came out at its best.
    """
    p = np.array([test["p"] for test in tests if test["p"] is not None])
    tests = [test for test in tests if test["p"] is not None]
    best = np.array(
        [statistics.smallest_p(t["subjects_a"], t["subjects_b"], paired) for t in tests]
    )
    fair = np.array([test["verdict"] != "confounded" for test in tests], bool)
    holm = statistics.holm(p)
    if is_screen:
        corrected, best_case = (statistics.benjamini_hochberg(x, fair) for x in (p, best))
    else:
        corrected, best_case = holm, statistics.holm(best)
    for test, own, own_holm, best_p in zip(tests, corrected, holm, best_case, strict=True):
        test["p_corrected"], test["p_holm"] = own, own_holm
        if test["verdict"] != "confounded" and best_p <= level:
            test["verdict"] = "different" if own <= level else "no evidence"
