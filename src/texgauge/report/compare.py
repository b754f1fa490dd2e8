"""The figure and the page of a comparison."""

import math

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import LogLocator

from texgauge.descriptors.multiscale import EVIDENCE, Parts
from texgauge.descriptors.pyramid import LEVELS, statistics
from texgauge.report.page import PALETTE, figure_uri, new_figure, render
from texgauge.report.search import draw, thumbnail
from texgauge.search.comparison import Comparison


def figure(comparison: Comparison) -> Figure:
    """Draw both images, the parts of the divergence, and each image's detail by scale."""
    result = new_figure(9, 6.4)
    top, (bars, curves) = result.subplots(2, 2, height_ratios=(1.25, 1))
    for axes, label, texture in zip(top, "AB", comparison.textures, strict=True):
        draw(axes, thumbnail(texture.image, 512), label, texture.name)
    _draw_parts(bars, comparison)
    _draw_scales(curves, comparison)
    return result


def page(comparison: Comparison) -> str:
    """Return a self-contained page."""
    images = [
        {"": label, "file": texture.name}
        | {name: _number(summary[name], ".1f") for name in "Lab"}
        | {"contrast, ΔE": _number(summary["contrast"], ".2f")}
        | {"H": _number(summary["hurst"], ".3f")}
        for label, texture, summary in zip(
            "AB", comparison.textures, comparison.summaries, strict=True
        )
    ]
    parts = [
        {"part": part, "divergence": f"{getattr(comparison, part):.1f}", "from A to B": size}
        for part, size in comparison.in_words().items()
    ]
    return render(
        "compare.html",
        divergence=comparison.divergence,
        evidence=EVIDENCE,
        parts=parts,
        images=images,
        figure=figure_uri(figure(comparison)),
    )


def _number(value: float, form: str) -> str | None:
    return None if math.isnan(value) else format(value, f"z{form}")


def _draw_parts(axes: Axes, comparison: Comparison) -> None:
    values = [getattr(comparison, part) for part in Parts._fields]
    labels = [f"{part}\n{size}" for part, size in comparison.in_words().items()]
    axes.bar_label(axes.barh(labels, values, 0.6, color=PALETTE[6]), fmt="%.1f", padding=3)
    axes.invert_yaxis()
    axes.set(xlim=(0, 1.15 * max(*values, EVIDENCE)), xlabel="part of the divergence")
    axes.set_title(f"Divergence {comparison.divergence:.1f}", fontsize=10)
    axes.spines[["top", "right"]].set_visible(False)


def _draw_scales(axes: Axes, comparison: Comparison) -> None:
    for label, texture, color, marker in zip(
        "AB", comparison.textures, PALETTE, "os", strict=False
    ):
        moments = statistics(texture.image).moments
        detail = np.sqrt(moments[:, 0].trace(axis1=1, axis2=2))
        levels = np.flatnonzero(detail > 1e-6)
        if not len(levels):
            label += " is flat"
        axes.plot(levels, detail[levels], color=color, marker=marker, label=label)
    if any(len(np.asarray(line.get_xdata())) for line in axes.lines):
        axes.set_yscale("log")
        low, high = axes.get_ylim()
        axes.set_ylim(low / 1.5, high * 1.5)
        axes.yaxis.set_major_locator(LogLocator(subs=(1, 2, 5) if high < 100 * low else (1,)))
        axes.yaxis.set_major_formatter("{x:g}")
        axes.minorticks_off()
    axes.set_xticks(range(LEVELS), [str(1 << level) for level in range(LEVELS)])
    axes.set(xlim=(-0.3, LEVELS - 0.7), xlabel="scale, pixels", ylabel="second difference, RMS ΔE")
    axes.set_title("Higher has more contrast; steeper is smoother", fontsize=10)
    axes.legend(frameon=False)
    axes.spines[["top", "right"]].set_visible(False)
