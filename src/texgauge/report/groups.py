"""The page of a group comparison."""

import numpy as np

from texgauge.groups.comparison import GroupComparison, Outcome, kind_of
from texgauge.groups.remedy import why_hopeless
from texgauge.report.page import PALETTE, figure_uri, literal, new_figure, render


def groups_page(comparison: GroupComparison) -> str:
    """The verdicts, and a plot of every subject for each outcome."""
    plots = [(_title(o), _subjects(o, comparison.paired)) for o in comparison.outcomes]
    subjects = [
        {"outcome": _title(outcome), "group": group, "subject": subject, "mean": mean}
        for outcome in comparison.outcomes
        for group in outcome.groups
        for subject, mean in outcome.means(group).items()
    ]
    return render(
        "groups.html",
        comparison=comparison,
        kind_of=kind_of,
        why_hopeless=why_hopeless,
        plots=plots,
        subjects=subjects,
    )


def _title(outcome: Outcome) -> str:
    kind = kind_of(outcome.column)
    region = f", region {outcome.region}" if outcome.region else ""
    kind += f", channel {outcome.channel}" * (outcome.channel != "gray")
    return f"{outcome.measure}{kind}, scale {outcome.scale}{region}"


def _subjects(outcome: Outcome, paired: bool) -> str:
    figure = new_figure(max(3.1, min(0.9 * len(outcome.groups), 11)), 3.3)
    axes, rng = figure.subplots(), np.random.default_rng(0)
    tracks: dict[str, list[tuple[float, float]]] = {}
    for place, group in enumerate(outcome.groups):
        if means := outcome.means(group):
            across = place + rng.uniform(-0.18, 0.18, len(means))
            axes.scatter(
                across, [*means.values()], 22, PALETTE[place % len(PALETTE)], alpha=0.75, lw=0
            )
            axes.hlines(np.mean([*means.values()]), place - 0.3, place + 0.3, color="black")
            for x, (subject, mean) in zip(across, means.items(), strict=True):
                tracks.setdefault(subject, []).append((x, mean))
    for points in tracks.values() if paired else ():
        axes.plot(*zip(*points, strict=True), color="#bbbbbb", lw=0.7, zorder=0)
    axes.set_xticks(range(len(outcome.groups)), [literal(group[:20]) for group in outcome.groups])
    label = f"{outcome.measure} entropy" + ", less shuffled" * (" - " in outcome.column)
    axes.set(xlim=(-0.6, len(outcome.groups) - 0.4), ylabel=label)
    axes.tick_params("x", labelrotation=90 * (len(outcome.groups) > 12))
    return figure_uri(figure)
