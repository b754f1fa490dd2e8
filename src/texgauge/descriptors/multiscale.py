"""The multiscale descriptor, which compares color, contrast and roughness over four octaves.

`pyramid` takes statistics from the pixels, and `features` turns them into a signature. This module
holds the public class and the divergence between signatures.
"""

from __future__ import annotations

import math
from collections.abc import Mapping
from dataclasses import dataclass
from types import MappingProxyType
from typing import NamedTuple

import numpy as np
import scipy
from numpy.typing import ArrayLike

from texgauge import glossary
from texgauge.core import parallel
from texgauge.core.color import ColorImage
from texgauge.core.types import Array, Box
from texgauge.core.validation import as_flag
from texgauge.descriptors.features import FLAT, features, layout, log_detail
from texgauge.descriptors.protocol import BuiltIn, as_stack, too_small
from texgauge.descriptors.pyramid import statistics


class Term(NamedTuple):
    """A group of features at distance d adds ``weight · ln(1 + (d / knee)²)`` to a part."""

    part: str
    weight: float
    knee: float


TERMS = {
    "lightness": Term("color", 0.5, 20),
    "chroma": Term("color", 2, 10),
    "variances": Term("contrast", 0.5, 0.3),
    "balance": Term("contrast", 1, 0.1),
    "correlations": Term("contrast", 0.5, 0.1),
    "detail_color": Term("contrast", 0.5, 0.1),
    "grain": Term("contrast", 1, 0.5),
    "profile": Term("roughness", 1, 0.03),
    "orientation": Term("roughness", 1, 0.03),
    "peakedness": Term("roughness", 0.5, 0.03),
    "skew": Term("roughness", 1, 0.1),
    "fine_patterns": Term("roughness", 2, 0.03),
    "coarse_patterns": Term("roughness", 1, 0.03),
    "chroma_patterns": Term("roughness", 1, 0.03),
}
#: The most that the evidence of any difference at all can add to a divergence.
EVIDENCE = 100.0
#: A difference is clear from this ΔE in color, or this many standard errors in grain or slope.
_CLEAR_COLOR, _CLEAR_ERRORS = 0.2, 3.0
#: Sampling variances on color fractional Brownian motion, times the pixel count.
_GRAIN_VARIANCE, _SLOPE_VARIANCE = 3 / 4, 1 / 3
#: Changes that count as equally large: ΔE 2, a tenth of the contrast, and 0.05 in H.
_NOTICEABLE = (2.0, 0.2, 0.05)
#: At a fixed overall contrast, a change in H moves the grain about this many times as far.
_LEVERAGE = 10.0
_PAIRS = 1 << 15  # This many pairs of signatures are compared at once.


class Parts(NamedTuple):
    """The three parts of a `Multiscale` divergence, which add up to it.

    Attributes
    ----------
    color : numpy.ndarray
        From the mean color.
    contrast : numpy.ndarray
        From the strength of the texture.
    roughness : numpy.ndarray
        From its detail by scale and direction.

    Examples
    --------
    >>> import texgauge as tg
    >>> d, surface = tg.Multiscale(), tg.fbm(64, 0.5, rng=0) / 100
    >>> parts = d.parts(d.describe(0.4 + surface), d.describe(0.6 + surface))
    >>> parts.color.item() > parts.roughness.item()
    True
    """

    color: Array
    contrast: Array
    roughness: Array


@glossary.documented(glossary.IN_COLOR)
@dataclass(frozen=True)
class Multiscale(BuiltIn):
    """Color, contrast and roughness over four octaves of scale: the descriptor to pick by default.

    It has no trained weights, and takes gray and color images from 3 × 3 pixels; from 24 × 24 all
    four levels exist. Its local binary patterns are those of [1]_.

    Parameters
    ----------
    rotation_invariant : bool
        Ignore how a texture is turned: exactly for quarter turns and mirrors if both sides are
        multiples of 8, and otherwise nearly.

    Raises
    ------
    TypeError
        If `rotation_invariant` is not a switch.

    Attributes
    ----------
    layout : mapping
        For each group of features, its slice of a signature.

    Methods
    -------
    describe(image, mask=None)
        The signature of an image.
    divergence(a, b)
        How far signatures are apart.
    parts(a, b)
        The divergence by color, contrast and roughness.
    summary(signature)
        One signature in known units.
    difference(a, b)
        How two signatures differ, in known units.

    References
    ----------
    .. [1] T. Ojala, M. Pietikäinen and T. Mäenpää, 2002.

    Examples
    --------
    >>> import texgauge as tg
    >>> d = tg.Multiscale()
    >>> a, b = (d.describe(0.5 + tg.fbm(128, h, rng=0) / 20) for h in (0.3, 0.6))
    >>> round(d.difference(a, b)["delta_h"], 1)
    0.3
    """

    rotation_invariant: bool = False

    def __post_init__(self) -> None:
        invariant = as_flag(self.rotation_invariant, "rotation_invariant")
        object.__setattr__(self, "rotation_invariant", invariant)

    @property
    def name(self) -> str:
        return "Multiscale invariant" if self.rotation_invariant else "Multiscale"

    @property
    def layout(self) -> Mapping[str, slice]:
        """Where each group of features is in a signature."""
        return MappingProxyType(layout(self.rotation_invariant))

    def signature(self, image: ColorImage) -> Array:
        stats = statistics(image)
        if not stats.squares[0]:
            raise too_small(image, self.name, "a 3 × 3 square")
        return features(stats, self.rotation_invariant)

    @glossary.documented(glossary.IN_COLOR)
    def divergence(self, a: ArrayLike, b: ArrayLike) -> Array:
        """The sum of the `parts`.

        Up to 100 points say how sure it is that two images differ at all, and the rest by how much.

        Returns
        -------
        numpy.ndarray
            ``(n, k)``: symmetric, and 0 for equal signatures.

        Raises
        ------
        ValueError
            If the signatures are not this descriptor's.
        """
        return np.asarray(sum(self.parts(a, b)))

    @glossary.documented(glossary.IN_COLOR)
    def parts(self, a: ArrayLike, b: ArrayLike) -> Parts:
        """What color, contrast and roughness add to the divergence.

        Returns
        -------
        Parts
            Each is ``(n, k)``.
        """
        stack_a, stack_b = self._stack(a), self._stack(b)
        result = np.empty((3, len(stack_a), len(stack_b)))

        def fill(block: Box) -> None:
            result[:, *block] = self._parts(stack_a[block[0]], stack_b[block[1]])

        width = min(max(len(stack_b), 1), 1024)
        blocks = [
            (slice(*rows), slice(*cols))
            for rows in parallel.spans(len(stack_a), _PAIRS // width)
            for cols in parallel.spans(len(stack_b), width)
        ]
        parallel.map_blocks(fill, blocks)
        return Parts(*result)

    @glossary.documented()
    def summary(self, signature: ArrayLike) -> dict[str, float]:
        """One signature in known units.

        Parameters
        ----------
        signature : array_like
            From `describe`.

        Returns
        -------
        dict
            ``L``, ``a`` and ``b`` are the mean color. ``contrast`` is the root mean square ΔE of
            the pixels from it. ``hurst`` is H: 0 for white noise, above 1 for a blurred image, and
            NaN for a flat one.
        """
        stack, groups = self._stack(signature), self.layout
        if len(stack) != 1:
            raise ValueError(f"got {len(stack)} signatures; pass one")
        values = stack[0]
        color = [*values[groups["lightness"]].tolist(), *values[groups["chroma"]].tolist()]
        variance, grain = np.exp([2 * values[groups["deviation"]], values[groups["grain"]]]).ravel()
        return {
            **dict(zip("Lab", color, strict=True)),
            "contrast": math.sqrt(variance - FLAT) if variance > 2 * FLAT else 0.0,
            "hurst": values[groups["hurst"]].item() if grain > 2 * FLAT else math.nan,
        }

    @glossary.documented()
    def difference(self, a: ArrayLike, b: ArrayLike) -> dict[str, float]:
        """How the second signature differs from the first.

        Parameters
        ----------
        a, b : array_like
            One signature each, from `describe`.

        Returns
        -------
        dict
            The eight numbers of a `Comparison`, under the same names.
        """
        summary_a, summary_b = self.summary(a), self.summary(b)
        parts = {name: part.item() for name, part in self.parts(a, b)._asdict().items()}
        detail_a, detail_b = (
            log_detail(self._stack(x)[0], self.rotation_invariant) for x in (a, b)
        )
        return {
            "divergence": sum(parts.values()),
            **parts,
            "delta_e": float(np.linalg.norm([summary_b[axis] - summary_a[axis] for axis in "Lab"])),
            "contrast_ratio": summary_b["contrast"] / (summary_a["contrast"] or math.nan),
            "detail_ratio": math.exp(detail_b - detail_a) if summary_a["contrast"] else math.nan,
            "delta_h": summary_b["hurst"] - summary_a["hurst"],
        }

    def _stack(self, signatures: ArrayLike) -> Array:
        stack = as_stack(signatures, self.layout["noise"].stop)
        if (stack[:, -1] <= 0).any():
            raise ValueError("a signature was altered; pass the results of describe")
        return stack

    def _parts(self, a: Array, b: Array) -> Array:
        groups = self.layout
        squared = {
            name: scipy.spatial.distance.cdist(
                a[:, groups[name]], b[:, groups[name]], "sqeuclidean"
            )
            for name in (*TERMS, "slope")
        }
        color = squared["lightness"] + squared["chroma"]
        grain, slope = squared["grain"], squared["slope"]
        parts = _shares(color, grain, slope) * _evidence(color, grain, slope, a[:, -1:] + b[:, -1])
        for name, (part, weight, knee) in TERMS.items():
            parts[Parts._fields.index(part)] += weight * np.log1p(squared[name] / knee**2)
        return parts


def _evidence(color: Array, grain: Array, slope: Array, noise: Array) -> Array:
    """Score, from 0 to `EVIDENCE`, how surely two images are not samples of one process.

    The arguments are three squared differences, and the sum of the images' inverse pixel counts.
    Exposure and clipping move the color and the grain of one surface, so those two get heavy tails.
    """
    clear = noise * _CLEAR_ERRORS**2
    heavy = np.log1p(color / _CLEAR_COLOR**2) + np.log1p(grain / (clear * _GRAIN_VARIANCE))
    return np.asarray(-EVIDENCE * np.expm1(-heavy / 2 - slope / (clear * _SLOPE_VARIANCE)))


def _shares(color: Array, grain: Array, slope: Array) -> Array:
    """Split the evidence among the parts by the size of each change, leaving its total alone."""
    unexplained = np.maximum(np.sqrt(grain) - _LEVERAGE * np.sqrt(slope), 0)
    sizes = np.array([color, unexplained**2, slope]) / np.square(_NOTICEABLE)[:, None, None]
    return np.asarray(sizes / np.maximum(sizes.sum(axis=0), np.finfo(float).tiny))
