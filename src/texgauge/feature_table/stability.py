"""How well each feature survives a mask that is drawn a little differently.

The measure is the intraclass correlation ICC(1) of Shrout and Fleiss (1979): the share of the
variance that lies between regions, and not between the versions of one region's mask.
"""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from typing import TypedDict

import numpy as np
from scipy import ndimage

from texgauge.core.types import Array, Row
from texgauge.io.masks.regions import Region

#: A mask is eroded, dilated and shifted by this many pixels.
_REACH = 2
#: There are this many versions of a mask, with the one that was drawn.
VERSIONS = 7
#: Koo and Li (2016) call a lower correlation less than good.
FRAGILE = 0.75


class StabilityRow(TypedDict):
    column: str
    icc: float | None
    regions: int


def perturbed(region: Region, shape: Sequence[int]) -> Iterator[Region]:
    """Yield a region eroded, dilated, and shifted each way within the slices of an image."""
    assert region.inside is not None
    margins = [0] * (len(shape) - 2) + [_REACH] * 2
    inside = np.pad(region.inside, [(margin, margin) for margin in margins])
    rows, cols = np.indices((2 * _REACH + 1,) * 2) - _REACH
    disk = (np.hypot(rows, cols) <= _REACH).reshape(*[1] * (len(shape) - 2), *rows.shape)
    versions = [ndimage.binary_erosion(inside, disk), ndimage.binary_dilation(inside, disk)]
    versions += [np.roll(inside, step, axis) for axis in (-2, -1) for step in (-_REACH, _REACH)]

    box, kept = [], []
    for span, margin, side, length in zip(region.box, margins, inside.shape, shape, strict=True):
        start = (span.start or 0) - margin
        box.append(slice(max(start, 0), min(start + side, length)))
        kept.append(slice(box[-1].start - start, box[-1].stop - start))
    for version in versions:
        yield region._replace(box=tuple(box), inside=version[*kept])


def sums_of(columns: Sequence[str], values: Array) -> list[Row]:
    """Return what `correlations` needs of ``(regions, VERSIONS, columns)`` values."""
    rows = []
    for column, own in zip(columns, values.transpose(2, 0, 1), strict=True):
        if len(own := own[~np.isnan(own).any(axis=1)]):
            means = own.mean(axis=1)
            rows.append(
                {"column": column, "regions": len(own), "mean": means.mean()}
                | {"between": means.var() * len(own), "within": own.var(axis=1, ddof=1).sum()}
            )
    return rows


def correlations(columns: Iterable[str], sums: Iterable[Row]) -> list[StabilityRow]:
    """Return each column's correlation. It has none if it has one region, or never varies."""
    by_column = defaultdict(list)
    for row in sums:
        by_column[row["column"]].append([row[k] for k in ("regions", "mean", "between", "within")])
    rows = []
    for column in columns:
        counts, means, between, within = np.reshape(sorted(by_column[column]), (-1, 4)).T
        regions, icc = int(counts.sum()), None
        if regions > 1:
            squares = between.sum() + counts @ (means - np.average(means, weights=counts)) ** 2
            among, inner = VERSIONS * squares / (regions - 1), within.sum() / regions
            if among + inner > 1e-24 * np.square(means).max():
                icc = float((among - inner) / (among + (VERSIONS - 1) * inner))
        rows.append(StabilityRow(column=column, icc=icc, regions=regions))
    return rows
