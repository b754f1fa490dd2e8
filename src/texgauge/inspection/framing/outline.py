"""The shape that good parts have, and what a part lacks of it, wherever and however it lies."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple, Self

import numpy as np
from scipy import ndimage
from scipy.spatial import KDTree

from texgauge.core.regions import bounding_box
from texgauge.core.types import Array

POINTS = 256
_STARTS, _ROUNDS = 4, 8  # ways in which the shape may lie, and steps to refine each
_FINEST = 1.5  # pixels: no outline is trusted to repeat better
_LOOSEST = 0.1  # of the radius: parts that differ by more have no one shape


class Outline(NamedTuple):
    """In the pixels that the finder works on."""

    #: ``POINTS`` pairs of x and y, at equal steps along the outline.
    points: tuple[tuple[float, float], ...]
    #: The outlines of good parts stay this close to it.
    tolerance: float

    @classmethod
    def shared_by(cls, parts: Sequence[Array]) -> Self | None:
        """The outline that three quarters of these masks have, if there is one."""
        traced = sorted((_trace(piece) for part in parts for piece in _pieces(part)), key=_length)
        if len(traced) < 3:
            return None
        shape = traced.pop(len(traced) // 2)
        shape -= shape.mean()
        usual = np.quantile([_placed(shape, each, _FINEST)[1] for each in traced], 0.75)
        if usual > max(_LOOSEST * np.abs(shape).mean(), _FINEST):
            return None
        points = np.c_[shape.real, shape.imag].round(2).tolist()
        return cls(tuple(map(tuple, points)), round(max(1.5 * float(usual), _FINEST), 2))

    def lacking(self, part: Array) -> Array:
        """What has to be added to each piece of a mask to give it this outline."""
        from skimage.draw import polygon2mask

        shape, lacking = np.array(self.points) @ [1, 1j], np.zeros_like(part)
        for piece in _pieces(part):
            placed, misfit = _placed(shape, _trace(piece), self.tolerance)
            if misfit > self.tolerance:
                gaps = polygon2mask(part.shape, np.c_[placed.imag, placed.real]) & ~part
                deep = gaps & (ndimage.distance_transform_edt(~part) > self.tolerance + 0.5)
                lacking |= ndimage.binary_dilation(deep, iterations=int(self.tolerance) + 2) & gaps
        return lacking


def _pieces(part: Array) -> Iterator[Array]:
    labels, count = ndimage.label(part)
    return (labels == number for number in range(1, count + 1))


def _trace(piece: Array) -> Array:
    """Points along the outline, as x + iy."""
    from skimage.measure import find_contours

    rows, cols = bounding_box(piece)
    line = max(find_contours(np.pad(piece[rows, cols], 1), 0.5), key=len) @ [1j, 1]
    along = np.append(0, np.abs(np.diff(line)).cumsum())
    points = np.interp(np.arange(POINTS) * along[-1] / POINTS, along, line)
    return np.asarray(points + complex(cols.start - 1, rows.start - 1))


def _length(points: Array) -> float:
    return float(np.abs(np.diff(points)).sum())


def _placed(shape: Array, points: Array, enough: float) -> tuple[Array, float]:
    """`shape` moved, turned, scaled and maybe mirrored onto `points`; and the largest gap left.

    The first way that leaves less than `enough` is taken.
    """
    # Points midway too, so that the nearest one is also about the nearest place on the line.
    dense = np.interp(np.arange(4 * POINTS) / 4, np.arange(POINTS), points, period=POINTS)
    tree, tries = KDTree(np.c_[dense.real, dense.imag]), []
    across = np.roll(dense, -6) - np.roll(dense, 6)
    across = across * 1j / np.maximum(np.abs(across), 1e-9)
    for placed in _starts(shape, points):
        for _ in range(_ROUNDS):
            gaps, nearest = tree.query(np.c_[placed.real, placed.imag])
            if gaps.max() < enough:
                return placed, float(gaps.max())
            placed = _refined(placed, dense[nearest], across[nearest])
        gaps = tree.query(np.c_[placed.real, placed.imag])[0]
        tries.append((np.sqrt(gaps).mean(), float(gaps.max()), placed))
    _, misfit, placed = min(tries, key=lambda each: each[0])
    return placed, misfit


def _starts(shape: Array, points: Array) -> list[Array]:
    """The best fits of point to point, over all places where the two outlines may begin."""
    center, found = points.mean(), []
    for form in (shape, shape[::-1].conj()):
        factors = np.fft.ifft(np.fft.fft(points - center) * np.fft.fft(form).conj())
        sizes = np.abs(factors)
        for at in np.flatnonzero((sizes >= np.roll(sizes, 1)) & (sizes >= np.roll(sizes, -1))):
            found.append((sizes[at], center + form * factors[at] / np.vdot(form, form)))
    return [placed for _, placed in sorted(found, key=lambda each: -each[0])[:_STARTS]]


def _refined(placed: Array, nearest: Array, across: Array) -> Array:
    """One least-squares step toward the other outline, in which a gap of pixels counts little."""
    arms = placed - placed.mean()
    moves = np.array([np.ones_like(arms), np.full_like(arms, 1j), arms, 1j * arms])
    weights = 1 / (1 + np.square(np.abs(nearest - placed)))
    effects, wanted = (moves * across.conj()).real, ((nearest - placed) * across.conj()).real
    amounts = np.linalg.lstsq((effects * weights).T, wanted * weights, rcond=1e-4)[0]
    return np.asarray(placed + amounts @ moves)
