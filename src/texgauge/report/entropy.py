"""The page of an entropy run. Its size does not grow with the number of rows that have a value."""

import os
from collections import Counter, defaultdict
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from texgauge.core.channels import channel_of
from texgauge.core.types import Row
from texgauge.io.finding import natural
from texgauge.io.images import open_image
from texgauge.report.page import PALETTE, figure_uri, image_uri, literal, new_figure, render

_FOLDERS_PLOTTED = 30
_POINTS_PER_FOLDER = 400
_EXTREMES = 4
_LISTED = 500


def entropy_page(rows: Sequence[Row], channel: str = "gray") -> str:
    """Values by folder, multiscale curves, the extremes, and the rows without a value."""
    rows = sorted(rows, key=lambda row: (natural(row["file"]), row["page"]))
    by_measure: dict[str, list[Row]] = defaultdict(list)
    for row in rows:
        by_measure[row["measure"]].append(row)
    missing = [row for row in rows if row["value"] is None]
    listed = ("file", "page", "region", "measure", "scale", "status", "message")
    return render(
        "entropy.html",
        files=len({row["file"] for row in rows}),
        statuses=Counter(row["status"] for row in rows),
        sections=[_section(name, own, channel) for name, own in by_measure.items()],
        missing=[{name: row[name] for name in listed} for row in missing[:_LISTED]],
        more_missing=[
            "\t".join(str(row[name]) for name in listed if row[name] is not None)
            for row in missing[_LISTED:]
        ],
    )


def _section(measure: str, rows: list[Row], channel: str) -> dict[str, Any]:
    # The published value also counts gray levels, so folders are compared on the dequantized one.
    key = "dequantized" if any(row["dequantized"] is not None for row in rows) else "value"
    label = f"{measure} entropy" + (", dequantized" if key == "dequantized" else "")
    folders: dict[str, list[Row]] = defaultdict(list)
    for row in rows:
        folders[os.path.dirname(row["file"])].append(row)
    common = len(os.path.commonprefix([Path(folder).parts for folder in folders]))
    named = {os.path.join(*Path(f).parts[common:] or [f or "."]): own for f, own in folders.items()}
    table = []
    for name, own in named.items():
        values, first = _values(own, key, 1), [row for row in own if row["scale"] == 1]
        published = _values(own, "value", 1)
        table.append(
            {
                "folder": name,
                "rows": len(first),
                "without a value": len(first) - len(values),
                "mean": float(np.mean(values)) if values else None,
                "deviation": float(np.std(values, ddof=1)) if len(values) > 1 else None,
                "lowest": min(values, default=None),
                "highest": max(values, default=None),
            }
            | (
                {"mean as published": float(np.mean(published or [np.nan]))}
                if key != "value"
                else {}
            )
        )
    plotted = dict(list(named.items())[:_FOLDERS_PLOTTED])
    ranked = sorted(
        (r for r in rows if r["scale"] == 1 and r[key] is not None), key=lambda r: r[key]
    )
    count = min(_EXTREMES, len(ranked) // 2)
    scales = max(row["scale"] for row in rows)
    return {
        "label": label,
        "table": table,
        "unplotted": len(named) - len(plotted),
        "by_folder": _by_folder(plotted, key, label) if ranked else None,
        "curves": _curves(plotted, key, label, scales) if ranked and scales > 1 else None,
        "extremes": {
            "Most regular": [_thumbnail(row, key, channel) for row in ranked[:count]],
            "Most irregular": [_thumbnail(row, key, channel) for row in ranked[::-1][:count]],
        },
    }


def _values(rows: list[Row], key: str, scale: int) -> list[float]:
    return [row[key] for row in rows if row["scale"] == scale and row[key] is not None]


def _by_folder(folders: dict[str, list[Row]], key: str, label: str) -> str:
    figure = new_figure(8, 1 + 0.42 * len(folders))
    axes, rng = figure.subplots(), np.random.default_rng(0)
    for place, rows in enumerate(folders.values()):
        if values := _values(rows, key, 1):
            shown = np.sort(values)[
                np.unique(np.linspace(0, len(values) - 1, _POINTS_PER_FOLDER, dtype=int))
            ]
            jitter = rng.uniform(-0.25, 0.25, len(shown))
            axes.scatter(shown, place + jitter, 12, PALETTE[place % len(PALETTE)], alpha=0.6, lw=0)
            axes.vlines(np.median(values), place - 0.35, place + 0.35, color="black")
    axes.set_yticks(range(len(folders)), [literal(name[-40:]) for name in folders])
    axes.set(xlabel=label, ylim=(len(folders) - 0.5, -0.5))
    return figure_uri(figure)


def _curves(folders: dict[str, list[Row]], key: str, label: str, scales: int) -> str:
    figure = new_figure(8, max(3.5, 0.22 * len(folders)))
    axes, steps, lines = figure.subplots(), range(1, scales + 1), []
    for place, rows in enumerate(folders.values()):
        low, middle, high = np.transpose(
            [np.percentile(_values(rows, key, s) or [np.nan], [25, 50, 75]) for s in steps]
        )
        color, style = (
            PALETTE[place % len(PALETTE)],
            ("-", "--", ":", "-.", "-")[place // len(PALETTE)],
        )
        lines += axes.plot(steps, middle, marker="o", color=color, linestyle=style)
        axes.fill_between(steps, low, high, color=color, alpha=0.15, lw=0)
    axes.set(xlabel="scale", ylabel=label)
    axes.locator_params("x", integer=True)
    figure.legend(lines, [literal(name[-40:]) for name in folders], loc="outside right upper")
    return figure_uri(figure)


def _thumbnail(row: Row, key: str, channel: str) -> dict[str, Any]:
    place = [row["file"], f"page {row['page']}" * (row["pages"] > 1)]
    place.append(f"region {row['region']}" * (row["region"] is not None))
    try:
        with open_image(row["file"]) as file:
            picture = file.read(row["page"])
        uri = None if picture.annotated else image_uri(channel_of(picture.image, channel))
    except (OSError, ValueError):  # it has gone since it was measured
        uri = None
    return {"uri": uri, "value": row[key], "place": ", ".join(filter(None, place))}
