"""The page of a group comparison."""

import numpy as np

from texgauge.groups.comparison import GroupComparison, Outcome
from texgauge.groups.remedy import why_no_remedy
from texgauge.report.page import PALETTE, figure_uri, literal, new_figure, render


def groups_page(comparison: GroupComparison) -> str:
    """Return a page with the verdicts, and a plot of every subject for each outcome."""
    plots = [
        (_title(outcome), _strip_plot(outcome, comparison.paired))
        for outcome in comparison.outcomes
    ]
    subjects = [
        {"outcome": _title(outcome), "group": group, "subject": subject, "mean": mean}
        for outcome in comparison.outcomes
        for group in outcome.groups
        for subject, mean in outcome.means(group).items()
    ]
    return render(
        "groups.html",
        comparison=comparison,
        column_suffix=_column_suffix,
        why_no_remedy=why_no_remedy,
        plots=plots,
        subjects=subjects,
    )


def _column_suffix(column: str) -> str:
    """Return the words that follow a measure's name to say which column is compared."""
    dequantized = ", dequantized" if column.startswith("dequantized") else ""
    return dequantized + _control_suffix(column)


def _control_suffix(column: str) -> str:
    return ", less shuffled" if " - " in column else ""


def _title(outcome: Outcome) -> str:
    channel = "" if outcome.channel == "gray" else f", channel {outcome.channel}"
    region = f", region {outcome.region}" if outcome.region else ""
    name = outcome.measure + _column_suffix(outcome.column)
    return f"{name}{channel}, scale {outcome.scale}{region}"


def _strip_plot(outcome: Outcome, paired: bool) -> str:
    """Draw a dot for each subject and a bar for each group's mean. Lines join paired dots."""
    figure = new_figure(max(3.1, min(0.9 * len(outcome.groups), 11)), 3.3)
    axes, rng = figure.subplots(), np.random.default_rng(0)
    dots_by_subject: dict[str, list[tuple[float, float]]] = {}
    for index, group in enumerate(outcome.groups):
        means = outcome.means(group)
        if not means:
            continue
        xs, ys = index + rng.uniform(-0.18, 0.18, len(means)), list(means.values())
        axes.scatter(xs, ys, 22, PALETTE[index % len(PALETTE)], alpha=0.75, lw=0)
        axes.hlines(np.mean(ys), index - 0.3, index + 0.3, color="black")
        for subject, x, y in zip(means, xs, ys, strict=True):
            dots_by_subject.setdefault(subject, []).append((x, y))
    if paired:
        for dots in dots_by_subject.values():
            axes.plot(*zip(*dots, strict=True), color="#bbbbbb", lw=0.7, zorder=0)
    axes.set_xticks(range(len(outcome.groups)), [literal(group[:20]) for group in outcome.groups])
    label = f"{outcome.measure} entropy{_control_suffix(outcome.column)}"
    axes.set(xlim=(-0.6, len(outcome.groups) - 0.4), ylabel=label)
    axes.tick_params("x", labelrotation=90 if len(outcome.groups) > 12 else 0)
    return figure_uri(figure)
