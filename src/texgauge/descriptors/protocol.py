"""The `Descriptor` protocol, and the base classes of the built-in descriptors."""

from __future__ import annotations

import dataclasses
from abc import ABC, abstractmethod
from collections.abc import Callable
from functools import cache
from typing import Protocol, runtime_checkable

import numpy as np
from numpy.typing import ArrayLike

from texgauge import glossary
from texgauge.core.color import ColorImage, mixing_matrix
from texgauge.core.types import Array


@runtime_checkable
class Descriptor(Protocol):
    """What can be calibrated and searched by: any object with these two methods.

    Methods
    -------
    describe(image)
        The signature of an image.
    divergence(a, b)
        How far signatures are apart.

    Examples
    --------
    >>> import texgauge as tg
    >>> class MeanColor:
    ...     def describe(self, image):
    ...         return image.mean(axis=(0, 1))
    ...
    ...     def divergence(self, a, b):
    ...         return abs(a[:, None] - b).sum(axis=2)
    >>> isinstance(MeanColor(), tg.Descriptor)
    True
    """

    def describe(self, image: Array, /) -> Array:
        """The signature of an image.

        Parameters
        ----------
        image : numpy.ndarray
            ``(rows, cols, 3)`` sRGB floats from 0 to 1, unless ``input=`` asks for another form.

        Returns
        -------
        numpy.ndarray
            Finite numbers, as many for every image.
        """

    def divergence(self, a: Array, b: Array, /) -> Array:
        """How far signatures are apart.

        Parameters
        ----------
        a, b : numpy.ndarray
            Stacks of n and of k signatures.

        Returns
        -------
        numpy.ndarray
            ``(n, k)``; lower is more alike.
        """


class BuiltIn(ABC):
    """A descriptor that reads a `ColorImage`, so that several share its conversions.

    Subclasses are frozen dataclasses: their ``repr`` states every setting.
    """

    @property
    def name(self) -> str:
        """The label in tables."""
        return type(self).__name__

    @glossary.documented(glossary.IN_COLOR)
    def describe(self, image: ArrayLike, mask: ArrayLike | None = None) -> Array:
        """The signature of an image.

        Returns
        -------
        numpy.ndarray
            A row of floats, as many for every image.

        Raises
        ------
        ValueError
            If the image is not gray or sRGB, or its region holds nothing to measure.
        """
        return self.signature(ColorImage(image, mask))

    @abstractmethod
    def signature(self, image: ColorImage) -> Array:
        """Return the signature of an image that is already validated."""

    @abstractmethod
    def divergence(self, a: ArrayLike, b: ArrayLike) -> Array:
        """Compare stacks of n and k signatures, as ``(n, k)``. One signature is a stack of 1."""

    def fitted(self, collection: Array) -> Callable[[Array, Array], Array]:
        """Return the divergence to use within a collection of signatures. Most need no fit."""
        return self.divergence


@dataclasses.dataclass(frozen=True)
class InSpace(BuiltIn):
    """A descriptor that works in ``lab``, ``ciergb`` or ``sensor``."""

    space: str = "lab"
    #: The matrix from XYZ to the camera's linear RGB, for ``sensor``.
    matrix: ArrayLike | None = dataclasses.field(default=None, kw_only=True)

    def __post_init__(self) -> None:
        mixing_matrix(self.space, self.matrix)
        if self.matrix is not None:
            rows = np.asarray(self.matrix, dtype=np.float64).tolist()
            object.__setattr__(self, "matrix", tuple(map(tuple, rows)))

    @property
    def name(self) -> str:
        return f"{type(self).__name__} {self.space}"


def as_stack(signatures: ArrayLike, length: int) -> Array:
    """Check signatures of `length` numbers, and return them as contiguous rows."""
    stack = np.ascontiguousarray(np.atleast_2d(signatures), dtype=np.float64)
    if stack.ndim != 2 or stack.shape[1] != length:
        raise ValueError(
            f"signatures of shape {np.shape(signatures)} are not this descriptor's; pass rows of "
            f"{length} numbers from its describe"
        )
    if not np.isfinite(stack).all():
        raise ValueError("a signature holds NaN or infinity; pass the results of describe")
    return stack


def too_small(image: ColorImage, name: str, needed: str) -> ValueError:
    """Return the error for a region that holds nothing to measure."""
    rows, cols = image.pixels.shape[:2]
    count = rows * cols if image.inside is None else np.count_nonzero(image.inside)
    return ValueError(
        f"a region of {count} pixels in a {rows} × {cols} image is too small for {name}; "
        f"use one that holds {needed}"
    )


@cache
def probe_image() -> Array:
    """Return a fixed color texture with detail at every scale, made in whole numbers."""
    row, col, channel = np.ogrid[:128, :128, 1:4]
    scrambled = (row * row * 31 + col * col * channel * 17 + row * col * 7) % 251
    return np.asarray((scrambled // 2 + (row ^ col * channel) % 128).astype(np.uint8))
