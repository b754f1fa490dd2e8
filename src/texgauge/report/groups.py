"""The page and the figure of a group comparison."""

import math
import textwrap

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from scipy import special

from texgauge.groups.remedy import why_no_remedy
from texgauge.groups.results import GroupComparison, GroupTest, Outcome
from texgauge.report.page import PALETTE, figure_uri, literal, new_figure, render

#: The figure has at most this many panels, and the page of a feature table this many plots.
_MAX_PANELS = 12
#: The page lists at most this many tests of features.
_MAX_ROWS = 500


def groups_page(comparison: GroupComparison) -> str:
    """Return a page with the verdicts, and a plot of every subject for each outcome."""
    shown = list(_strongest(comparison)) if comparison.is_screen else comparison.outcomes
    plots, subjects = [], []
    for outcome in shown:
        title = _title(outcome, comparison.is_screen)
        figure = new_figure(max(3.1, min(0.9 * len(outcome.groups), 11)), 3.3)
        _strip_plot(figure.subplots(), outcome, comparison)
        plots.append((title, figure_uri(figure)))
        subjects += [
            {"outcome": title, "group": group, "subject": subject, "mean": mean}
            for group in outcome.groups
            for subject, mean in outcome.means(group).items()
        ]
    return render(
        "groups.html",
        comparison=comparison,
        tests=comparison.strongest()[:_MAX_ROWS] if comparison.is_screen else comparison.tests,
        column_suffix=_column_suffix,
        why_no_remedy=why_no_remedy,
        plots=plots,
        subjects=subjects,
    )


def groups_figure(comparison: GroupComparison) -> Figure:
    """Return a panel for each of the strongest outcomes, at most as wide as a journal's page."""
    shown = _strongest(comparison)
    groups = max(len(outcome.groups) for outcome in shown)
    cols = min(len(shown), max(1, min(4, 12 // groups)))
    rows = math.ceil(len(shown) / cols)
    figure = new_figure(min(7.2, max(3.5, cols * 0.9 * groups)), 2.4 * rows + 0.6, dpi=200)
    for number, (outcome, test) in enumerate(shown.items(), 1):
        axes = figure.add_subplot(rows, cols, number)
        _strip_plot(axes, outcome, comparison)
        lines = [f"{test['group_a'][:20]} against {test['group_b'][:20]}:"] * (groups > 2)
        lines.append(test["verdict"])
        if test["p_corrected"] is not None and test["verdict"] != "confounded":
            lines.append(f"g = {test['effect']:.2f}, p = {test['p_corrected']:.2g}")
        axes.set_title(literal("\n".join(lines)), fontsize=7.5)
        name = textwrap.fill(_title(outcome, comparison.is_screen).replace("_", " "), 28)
        axes.set_ylabel(literal(name), fontsize=7.5)
        axes.tick_params(labelsize=7)
        axes.yaxis.get_offset_text().set_fontsize(7)
    tests = f"{len(comparison.tests):,} test{'s' * (len(comparison.tests) > 1)}"
    caption = [
        f"These are the {len(shown)} strongest of {len(comparison.outcomes):,} outcomes."
        * (len(shown) < len(comparison.outcomes)),
        f"Points are subjects, and bars means with their {1 - comparison.level:.0%} intervals.",
        f"g is Hedges' effect size, and p is corrected for {tests} ({comparison.correction}).",
        f"Both are adjusted for {', '.join(comparison.covariates)}." * bool(comparison.covariates),
    ]
    width = int(17 * figure.get_figwidth())
    figure.supxlabel(literal(textwrap.fill(" ".join(caption).strip(), width)), fontsize=7)
    return figure


def _strongest(comparison: GroupComparison) -> dict[Outcome, GroupTest]:
    """Return the outcomes that have the strongest tests, each with that test."""
    by_key = {(o.measure, o.channel, o.scale, o.region, o.column): o for o in comparison.outcomes}
    shown: dict[Outcome, GroupTest] = {}
    for test in comparison.strongest():
        key = test["measure"], test["channel"], test["scale"], test["region"], test["column"]
        if len(shown) < _MAX_PANELS:
            shown.setdefault(by_key[key], test)
    return shown


def _column_suffix(column: str) -> str:
    """Return the words that follow a measure's name to say which column is compared."""
    dequantized = ", dequantized" if column.startswith("dequantized") else ""
    return dequantized + _control_suffix(column)


def _control_suffix(column: str) -> str:
    return ", less shuffled" if " - " in column else ""


def _title(outcome: Outcome, is_feature: bool) -> str:
    channel = "" if outcome.channel == "gray" else f", channel {outcome.channel}"
    region = f", region {outcome.region}" if outcome.region else ""
    if is_feature:
        return f"{outcome.measure}{channel}{region}"
    name = outcome.measure + _column_suffix(outcome.column)
    return f"{name}{channel}, scale {outcome.scale}{region}"


def _strip_plot(axes: Axes, outcome: Outcome, comparison: GroupComparison) -> None:
    """Draw a dot for each subject, and each group's mean and interval. Lines join paired dots."""
    rng = np.random.default_rng(0)
    dots_by_subject: dict[str, list[tuple[float, float]]] = {}
    for index, group in enumerate(outcome.groups):
        means = outcome.means(group)
        if not means:
            continue
        xs, ys = index + rng.uniform(-0.22, 0.22, len(means)), list(means.values())
        size = 20 if len(ys) < 15 else 10
        axes.scatter(xs, ys, size, PALETTE[index % len(PALETTE)], alpha=0.7, lw=0)
        axes.hlines(np.mean(ys), index - 0.32, index + 0.32, color="black", lw=1.2)
        if len(ys) > 2:
            t = -special.stdtrit(len(ys) - 1, comparison.level / 2)
            reach = t * np.std(ys, ddof=1) / math.sqrt(len(ys))
            axes.errorbar(index, np.mean(ys), reach, color="black", lw=0.9, capsize=3)
        for subject, x, y in zip(means, xs, ys, strict=True):
            dots_by_subject.setdefault(subject, []).append((x, y))
    if comparison.paired:
        for dots in dots_by_subject.values():
            axes.plot(*zip(*dots, strict=True), color="#bbbbbb", lw=0.7, zorder=0)
    names = [f"{group[:20]}\nn = {len(outcome.means(group))}" for group in outcome.groups]
    is_crowded = len(names) > 2 and sum(len(group[:20]) + 2 for group in outcome.groups) > 32
    axes.set_xticks(range(len(names)), map(literal, names), rotation=90 * is_crowded)
    entropy = f"{outcome.measure} entropy{_control_suffix(outcome.column)}"
    axes.set(xlim=(-0.6, len(names) - 0.4), ylabel="" if comparison.is_screen else entropy)
    axes.spines[["top", "right"]].set_visible(False)
