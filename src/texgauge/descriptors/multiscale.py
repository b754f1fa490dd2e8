"""The multiscale descriptor: one setting for reference textures and for photographs."""

from collections.abc import Mapping
from dataclasses import dataclass
from types import MappingProxyType
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike
from scipy.spatial.distance import cdist

from texgauge.core import threads
from texgauge.core.color import ColorImage
from texgauge.core.types import Array
from texgauge.descriptors.features import features, layout
from texgauge.descriptors.protocol import BuiltIn, as_stack, too_small
from texgauge.descriptors.pyramid import statistics


class Parts(NamedTuple):
    """The three parts of a divergence, which add up to it."""

    color: Array
    contrast: Array
    roughness: Array


class Term(NamedTuple):
    """A group of features at distance d adds ``weight · ln(1 + (d / knee)²)`` to a part."""

    part: str
    weight: float
    knee: float


TERMS = {
    "lightness": Term("color", 0.5, 10),
    "chroma": Term("color", 2, 10),
    "variances": Term("contrast", 0.5, 0.1),
    "balance": Term("contrast", 1, 0.1),
    "correlations": Term("contrast", 0.5, 0.1),
    "detail_color": Term("contrast", 0.5, 0.1),
    "grain": Term("contrast", 0.5, 0.3),
    "profile": Term("roughness", 1, 0.03),
    "orientation": Term("roughness", 1.5, 0.1),
    "peakedness": Term("roughness", 0.5, 0.03),
    "skew": Term("roughness", 1, 0.1),
    "fine_patterns": Term("roughness", 2, 0.03),
    "coarse_patterns": Term("roughness", 1, 0.03),
    "chroma_patterns": Term("roughness", 1, 0.03),
}
#: The most that the evidence of a difference adds.
EVIDENCE = 50.0
#: What counts as a clear difference: in ΔE, and in standard errors.
_CLEAR_COLOR, _CLEAR_ERRORS = 0.5, 5.0
#: The sampling variances of two features on fractional Brownian motion, times the pixel count.
_VARIANCE = {"grain": 1.0, "slope": 1 / 3}
_PAIRS = 1 << 15  # compared at once


@dataclass(frozen=True)
class Multiscale(BuiltIn):
    """Color, contrast and roughness over four octaves of scale, with no trained weights.

    It takes gray and color images of any size from 3 × 3; from 24 × 24 all four levels exist.
    With `rotation_invariant`, the signature does not depend on how the texture is turned: exactly
    for quarter turns and mirrors if both sides are multiples of 8, and otherwise nearly.

    >>> from texgauge import fbm
    >>> d = Multiscale()
    >>> a, b = (d.describe(0.5 + fbm(128, h, rng=0) / 20) for h in (0.3, 0.6))
    >>> round(d.difference(a, b)["delta_h"], 1)
    0.3
    """

    rotation_invariant: bool = False

    def __post_init__(self) -> None:
        if not isinstance(self.rotation_invariant, bool | np.bool_):
            raise TypeError(
                f"rotation_invariant={self.rotation_invariant!r} is not a truth value; "
                "pass True or False"
            )
        object.__setattr__(self, "rotation_invariant", bool(self.rotation_invariant))

    @property
    def name(self) -> str:
        return "Multiscale invariant" if self.rotation_invariant else "Multiscale"

    @property
    def layout(self) -> Mapping[str, slice]:
        """Where each group of features is in a signature."""
        return MappingProxyType(layout(self.rotation_invariant))

    def signature(self, image: ColorImage) -> Array:
        found = statistics(image)
        if not found.squares[0]:
            raise too_small(image, self.name, "a 3 × 3 square")
        return features(found, self.rotation_invariant)

    def divergence(self, a: ArrayLike, b: ArrayLike) -> Array:
        """The sum of the `parts`, ``(n, k)``: symmetric, and 0 for equal signatures."""
        return np.asarray(sum(self.parts(a, b)))

    def parts(self, a: ArrayLike, b: ArrayLike) -> Parts:
        """What color, contrast and roughness add to the divergence; each is ``(n, k)``."""
        first, second = self._stack(a), self._stack(b)
        result = np.empty((3, len(first), len(second)))

        def fill(block: tuple[slice, slice]) -> None:
            result[:, *block] = self._parts(first[block[0]], second[block[1]])

        width = min(max(len(second), 1), 1024)
        blocks = [
            (slice(*rows), slice(*cols))
            for rows in threads.spans(len(first), _PAIRS // width)
            for cols in threads.spans(len(second), width)
        ]
        threads.map_blocks(fill, blocks)
        return Parts(*result)

    def summary(self, signature: ArrayLike) -> dict[str, float]:
        """One signature in known units.

        ``L``, ``a`` and ``b`` are the mean color. ``contrast`` is the root mean square ΔE of the
        pixels from it. ``hurst`` is H: 0 for white noise, and above 1 for a blurred image.
        """
        stack, at = self._stack(signature), self.layout
        if len(stack) != 1:
            raise ValueError(f"got {len(stack)} signatures; pass one")
        values = stack[0]
        color = [*values[at["lightness"]].tolist(), *values[at["chroma"]].tolist()]
        return {
            **dict(zip("Lab", color, strict=True)),
            "contrast": np.exp(values[at["deviation"]]).item(),
            "hurst": values[at["hurst"]].item(),
        }

    def difference(self, a: ArrayLike, b: ArrayLike) -> dict[str, float]:
        """How signature `b` differs from signature `a`.

        After the ``divergence`` and its three parts come ``delta_e`` (CIE 1976) between the mean
        colors, ``contrast_ratio`` (above 1 if `b` has more) and ``delta_h`` (above 0 if `b` is
        smoother).
        """
        first, second = self.summary(a), self.summary(b)
        parts = {name: part.item() for name, part in self.parts(a, b)._asdict().items()}
        return {
            "divergence": sum(parts.values()),
            **parts,
            "delta_e": float(np.linalg.norm([second[axis] - first[axis] for axis in "Lab"])),
            "contrast_ratio": second["contrast"] / first["contrast"],
            "delta_h": second["hurst"] - first["hurst"],
        }

    def _stack(self, signatures: ArrayLike) -> Array:
        stack = as_stack(signatures, self.layout["noise"].stop)
        if (stack[:, -1] <= 0).any():
            raise ValueError("a signature was altered; pass the results of describe")
        return stack

    def _parts(self, a: Array, b: Array) -> Array:
        at = self.layout
        squared = {
            name: cdist(a[:, at[name]], b[:, at[name]], "sqeuclidean") for name in (*TERMS, "slope")
        }
        noise = (a[:, -1:] + b[:, -1]) * _CLEAR_ERRORS**2
        parts = _evidence(
            (squared["lightness"] + squared["chroma"]) / _CLEAR_COLOR**2,
            *(squared[name] / (noise * variance) for name, variance in _VARIANCE.items()),
        )
        for name, (part, weight, knee) in TERMS.items():
            parts[Parts._fields.index(part)] += weight * np.log1p(squared[name] / knee**2)
        return parts


def _evidence(color: Array, grain: Array, slope: Array) -> Array:
    """From squared differences, each in units of a clear one, to the three parts' evidence.

    Exposure and clipping move the color and the grain of one surface, so their tails are heavy.
    """
    doubts = np.array([color / (1 + color), grain / (1 + grain), -np.expm1(-slope)])
    total = EVIDENCE * (1 - (1 - doubts).prod(axis=0))
    return np.asarray(doubts * (total / np.maximum(doubts.sum(axis=0), np.finfo(float).tiny)))
