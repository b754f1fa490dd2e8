"""The page of an entropy run. Its size does not grow with the number of rows that have a value."""

import os
from collections import Counter, defaultdict
from collections.abc import Callable, Sequence
from contextlib import suppress
from itertools import chain
from pathlib import Path
from typing import Any

import numpy as np
from matplotlib.colors import to_rgb
from scipy import ndimage

from texgauge.core.errors import FAILURES
from texgauge.core.regions import area_means, bounding_box
from texgauge.core.types import Array, Row
from texgauge.entropy.job import EntropyJob
from texgauge.entropy.subsample import CONTROLS
from texgauge.io.discovery import Entry
from texgauge.io.loader import Page, load_pieces, opened
from texgauge.io.masks.regions import Region
from texgauge.report.page import PALETTE, figure_uri, image_uri, literal, new_figure, render

_SIDE = 160


def region_uri(pixels: Array, region: Region) -> str:
    """The region and a margin around it, stretched to the region's range, with its outline."""
    if pixels.ndim > len(region.box):  # joined channels
        pixels = pixels.mean(axis=0)
    if pixels.ndim == 3:  # the slice that has the most of it
        pixels, inside = pixels[region.box[0]], region.inside
        at = len(pixels) // 2 if inside is None else inside.sum(axis=(1, 2)).argmax()
        return region_uri(
            pixels[at], Region(None, region.box[1:], None if inside is None else inside[at])
        )
    if region.inside is None:
        return image_uri(pixels, _SIDE)
    inside = np.zeros(pixels.shape, bool)
    inside[region.box] = region.inside
    rows, cols = bounding_box(inside)
    margin = max(rows.stop - rows.start, cols.stop - cols.start) // 10 + 1
    box = tuple(slice(max(part.start - margin, 0), part.stop + margin) for part in (rows, cols))
    low, high = (float(end(pixels[box][inside[box]])) for end in (np.min, np.max))
    skip = max(max(inside[box].shape) // (4 * _SIDE), 1)
    values, inside = pixels[box][::skip, ::skip].astype(np.float64), inside[box][::skip, ::skip]
    gray = np.nan_to_num((values - low) / (high - low or 1)).clip(0, 1)
    shape = [max(round(side * _SIDE / max(gray.shape)), 1) for side in gray.shape]
    gray, inside = area_means(gray, shape), area_means(inside, shape) >= 0.5
    picture = np.repeat(gray[..., None], 3, axis=2)
    picture[ndimage.binary_dilation(inside) & ~ndimage.binary_erosion(inside)] = to_rgb(PALETTE[4])
    return image_uri(picture, _SIDE)


_FOLDERS_PLOTTED = 30
_POINTS_PER_FOLDER = 400
#: A longer curve has no markers.
_MARKED_POINTS = 40
#: The height of an entry in a legend, in inches.
_LEGEND_LINE = 0.23
_EXTREMES = 4
_LISTED = 500


def entropy_page(job: EntropyJob, measured: Sequence[tuple[Entry, Row]]) -> str:
    """For each measure and channel: values by folder, time and scale, and the extremes."""
    rows, entries = [row for _, row in measured], {id(row): entry for entry, row in measured}
    outcomes: dict[tuple[str, str], list[Row]] = defaultdict(list)
    for row in rows:
        if row["status"] not in FAILURES:
            outcomes[row["measure"], row["channel"]].append(row)
    drawn: dict[object, str | None] = {}

    def thumbnail(row: Row) -> str | None:
        key = entries[id(row)], _first_page(row), row["channel"], row["region"]
        if key not in drawn:
            drawn[key] = _thumbnail(job, key[0], row)
        return drawn[key]

    missing = [row for row in rows if row["value"] is None]
    listed = ("file", "page", "channel", "region", "measure", "scale", "status", "message")
    return render(
        "entropy.html",
        files=len({row["file"] for row in rows}),
        statuses=Counter(row["status"] for row in rows),
        sections=[_section(*names, members, thumbnail) for names, members in outcomes.items()],
        missing=[{name: row[name] for name in listed} for row in missing[:_LISTED]],
        more_missing=[
            "\t".join(str(row[name]) for name in listed if row[name] is not None)
            for row in missing[_LISTED:]
        ],
    )


def _section(
    measure: str, channel: str, rows: list[Row], thumbnail: Callable[[Row], str | None]
) -> dict[str, Any]:
    # The published value also counts gray levels, so folders are compared on the dequantized one.
    key = "dequantized" if any(row["dequantized"] is not None for row in rows) else "value"
    label = f"{measure} entropy" + (", dequantized" if key == "dequantized" else "")
    named = _folders(rows)
    table = []
    for name, members in named.items():
        values, first = _values(members, key, 1), [row for row in members if row["scale"] == 1]
        published = _values(members, "value", 1)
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
    over_time = _time_series(plotted)
    return {
        "heading": label.capitalize() + f", channel {channel}" * (channel != "gray"),
        "table": table,
        "unplotted": len(named) - len(plotted),
        "by_folder": _by_folder(plotted, key, label) if ranked else None,
        "controls": _controls(plotted, key, label),
        "by_time": _curves(over_time, "time", key, label) if ranked else None,
        "by_scale": _curves(plotted, "scale", key, label) if ranked else None,
        "extremes": {
            heading: [
                {"uri": thumbnail(row), "value": row[key], "place": _place(row)}
                for row in some[:count]
            ]
            for heading, some in (("Most regular", ranked), ("Most irregular", ranked[::-1]))
        },
    }


def _folders(rows: list[Row]) -> dict[str, list[Row]]:
    """By the end of their paths. Folders of one value each are subjects, so their parents count."""
    first = Counter(os.path.dirname(row["file"]) for row in rows if row["scale"] == 1)
    subjects = len(first) > 2 and max(first.values()) == 1
    folders: dict[str, list[Row]] = defaultdict(list)
    for row in rows:
        folder = os.path.dirname(row["file"])
        folders[os.path.dirname(folder) if subjects else folder].append(row)
    common = len(os.path.commonprefix([Path(folder).parts for folder in folders]))
    return {
        os.path.join(*Path(folder).parts[common:] or [os.path.basename(folder) or "."]): members
        for folder, members in folders.items()
    }


def _time_series(folders: dict[str, list[Row]]) -> dict[str, list[Row]]:
    """Return the rows that have a time: by series and region if those are few, else by folder."""
    by_folder: dict[str, list[Row]] = defaultdict(list)
    by_series: dict[str, list[Row]] = defaultdict(list)
    for name, rows in folders.items():
        for row in rows:
            if row["scale"] == 1 and row["time"] is not None:
                parts = (f"{part} {row[part]}" for part in ("series", "region") if row[part])
                by_series[", ".join([row["file"], *parts])].append(row)
                by_folder[name].append(row)
    if len(by_series) > len(PALETTE):
        return by_folder
    common = os.path.dirname(os.path.commonprefix([rows[0]["file"] for rows in by_series.values()]))
    return {name.removeprefix(os.path.join(common, "")): rows for name, rows in by_series.items()}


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
    axes.set_yticks(range(len(folders)), [*map(_shortened, folders)])
    axes.set(xlabel=label, ylim=(len(folders) - 0.5, -0.5))
    return figure_uri(figure)


def _controls(folders: dict[str, list[Row]], key: str, label: str) -> str | None:
    """Each value against that of the same pixels shuffled."""
    control, drawn = CONTROLS[key == "dequantized"], {}
    figure = new_figure(8, max(4.5, _LEGEND_LINE * len(folders)))
    axes = figure.subplots()
    for place, (name, rows) in enumerate(folders.items()):
        pairs = [(r[control], r[key]) for r in rows if r["scale"] == 1]
        if pairs := [pair for pair in pairs if None not in pair]:
            x, y = zip(*pairs[:: len(pairs) // _POINTS_PER_FOLDER + 1], strict=True)
            drawn[name] = axes.scatter(x, y, 14, PALETTE[place % len(PALETTE)], alpha=0.7, lw=0)
    if not drawn:
        return None
    ends = min(axes.get_xlim()[0], axes.get_ylim()[0]), max(axes.get_xlim()[1], axes.get_ylim()[1])
    axes.plot(ends, ends, color="black", linewidth=0.8)
    # With a fixed aspect, the layout would push the title of the y axis off the figure.
    axes.set(xlabel="the same, shuffled", ylabel=label, xlim=ends, ylim=ends)
    figure.legend(drawn.values(), [*map(_shortened, drawn)], loc="outside right upper")
    return figure_uri(figure)


def _curves(groups: dict[str, list[Row]], along: str, key: str, label: str) -> str | None:
    """Draw each group's median and quartiles `along` a column, unless it has only one value."""
    if len({row[along] for rows in groups.values() for row in rows}) < 2:
        return None
    figure = new_figure(8, max(3.5, _LEGEND_LINE * len(groups)))
    axes, lines = figure.subplots(), []
    for place, rows in enumerate(groups.values()):
        values: dict[int, list[float]] = {row[along]: [] for row in rows}
        for row in rows:
            if row[key] is not None:
                values[row[along]].append(row[key])
        steps = sorted(values)
        low, middle, high = np.transpose(
            [np.percentile(values[step] or [np.nan], [25, 50, 75]) for step in steps]
        )
        color = PALETTE[place % len(PALETTE)]
        style = ("-", "--", ":", "-.", "-")[place // len(PALETTE)]
        marker = "o" if len(steps) <= _MARKED_POINTS else ""
        lines += axes.plot(steps, middle, marker=marker, color=color, linestyle=style)
        axes.fill_between(steps, low, high, color=color, alpha=0.15, lw=0)
    axes.set(xlabel="time point" if along == "time" else along, ylabel=label)
    axes.locator_params("x", integer=True)
    figure.legend(lines, [*map(_shortened, groups)], loc="outside right upper")
    return figure_uri(figure)


def _shortened(name: str) -> str:
    """Return the end of a name as a label, with an ellipsis for what is left out."""
    return literal(name if len(name) <= 40 else f"…{name[-39:]}")


def _first_page(row: Row) -> int:
    return int(row["first_page"] if row["page"] is None else row["page"])


def _thumbnail(job: EntropyJob, entry: Entry, row: Row) -> str | None:
    # The file may have gone since it was measured.
    with suppress(OSError, ValueError), opened(entry.path) as file:
        page = Page.read(file, _first_page(row))
        if page.header.annotated:
            return None
        for image in chain.from_iterable(load_pieces(page, entry.mask, job.loading)):
            for region in image.prepared_regions()[1] if image.channel == row["channel"] else ():
                if region.name == row["region"]:
                    return region_uri(image.pixels, region)
    return None


def _place(row: Row) -> str:
    named = [name for name in ("series", "time", "slice") if row[name] is not None]
    paged = ["page"] * (row["pages"] > 1 and not named)
    parts = (f"{name} {row[name]}" for name in (*named, *paged, "region") if row[name] is not None)
    return ", ".join([row["file"], *parts])
