"""Search by material: a metric that a collection teaches, without any labels.

Images that are each other's nearest mostly show one material at another angle, zoom or light. The
directions in which such pairs differ are therefore shrunk, and what is left tells materials apart.
"""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np
from numpy.typing import ArrayLike

from texgauge import glossary
from texgauge.core.color import ColorImage
from texgauge.core.types import Array, PathName
from texgauge.core.validation import as_flag
from texgauge.descriptors.dinov2 import TOKEN
from texgauge.descriptors.features import features, layout, pattern_classes
from texgauge.descriptors.multiscale import Multiscale
from texgauge.descriptors.network import DEFAULT, NetworkWeights, mean_token, width
from texgauge.descriptors.protocol import BuiltIn, as_stack, too_small
from texgauge.descriptors.pyramid import window_statistics

#: A signature begins with this many numbers: the rotation-invariant ones of `Multiscale`, without
#: the last, which only tells the region's size.
OWN = layout(True)["noise"].start

#: A pair's images are among each other's this many nearest, and among the nearest eighth of all.
_NEIGHBORS = 8
#: They are also at most this many times as far apart as one is from its very nearest. That keeps
#: other materials out where each has only two or three images.
_REACH = 1.4
_RIDGE, _ROUNDS = 0.0007, 3
#: The metric is fitted to at most this many images.
_SAMPLE = 1000
#: A feature that varies by less is rounding noise, as those of color are in gray images.
_CONSTANT = 1e-6


@glossary.documented()
@dataclass(frozen=True)
class Material(BuiltIn):
    """The same material at any angle, zoom and light: the descriptors ``material`` and ``network``.

    Its divergence is fitted to the collection that is searched, so it ranks, and is no fixed scale.
    To tell surfaces under one camera apart, `Multiscale` is far finer.

    Parameters
    ----------
    network : bool
        Add the features of DINOv2, which needs the ``network`` extra.
    weights : path or str
        The network's: a folder, or a name at Hugging Face.

    Methods
    -------
    describe(image, mask=None)
        The signature of an image.
    divergence(a, b)
        How far signatures are apart.

    Examples
    --------
    >>> import texgauge as tg
    >>> tg.Material().describe(0.5 + tg.fbm(32, 0.5, rng=0) / 100).shape
    (106,)
    """

    network: bool = False
    #: Where the weights lie changes no signature, so it is no part of an index's identity.
    weights: PathName | None = field(default=None, repr=False)

    def __post_init__(self) -> None:
        if not as_flag(self.network, "network") and self.weights is not None:
            raise ValueError("weights are those of the network; add network, or leave them out")

    @property
    def name(self) -> str:
        return "Network" if self.network else "Material"

    @cached_property
    def located(self) -> NetworkWeights | None:
        return NetworkWeights.of(self.weights or DEFAULT) if self.network else None

    def signature(self, image: ColorImage) -> Array:
        own = Multiscale(rotation_invariant=True).signature(image)[:OWN]
        if self.located is None:
            return own
        if min(image.pixels.shape[:2]) < TOKEN:
            raise too_small(image, self.name, f"{TOKEN} × {TOKEN} pixels")
        return np.append(own, mean_token(self.located, image.srgb().clip(0, 1), image.inside))

    @glossary.documented(glossary.IN_COLOR)
    def divergence(self, a: ArrayLike, b: ArrayLike) -> Array:
        """One less the cosine, in a metric that is fitted to the collection `b`.

        Returns
        -------
        numpy.ndarray
            ``(n, k)``, from 0 to 2.
        """
        length = OWN + (width(self.located) if self.located else 0)
        collection = as_stack(b, length)
        return self.fitted(collection)(as_stack(a, length), collection)

    def fitted(self, collection: Array) -> Callable[[Array, Array], Array]:
        sample = collection[:: len(collection) // _SAMPLE + 1]
        mean, scales = standardizing(sample)
        if len(sample) < 3:  # So few have no spread to speak of.
            mean, scales = np.zeros_like(mean), np.ones_like(scales)
        matrix = scales[:, None] * _whitening((sample - mean) * scales)

        def embedded(signatures: Array) -> Array:
            return unit_rows(signatures @ matrix - mean @ matrix)

        known = embedded(collection)
        return lambda a, b: np.maximum(
            1 - embedded(a) @ (known if b is collection else embedded(b)).T, 0
        )


def window_signatures(planes: Array, window: int, step: int) -> Array:
    """Return ``(rows, cols, OWN)``: the signature of each window of CIELAB planes."""
    return features(window_statistics(planes, window, step, pattern_classes(True)), True)[..., :OWN]


def standardizing(signatures: Array) -> tuple[Array, Array]:
    """Return the mean and the factor of each feature. A network's count twice as much as ours."""
    deviations = signatures.std(axis=0)
    varies = deviations > _CONSTANT
    scales = varies / np.maximum(deviations, _CONSTANT)
    if varies[OWN:].any() and varies[:OWN].any():
        scales[:OWN] *= np.sqrt(varies[OWN:].sum() / varies[:OWN].sum()) / 2
    return signatures.mean(axis=0), scales


def _whitening(signatures: Array) -> Array:
    """Return the matrix that gives the differences of near pairs the same spread every way."""
    signatures = np.unique(signatures, axis=0)
    count, matrix = len(signatures), np.eye(signatures.shape[1])
    for _ in range(_ROUNDS if count > 3 else 0):
        directions = unit_rows(signatures @ matrix)
        distances = 1 - directions @ directions.T
        distances[distances < 1e-9] = np.inf  # An image and its copies tell nothing.
        neighbors = min(_NEIGHBORS, max(count // 8, 1))
        limits = np.partition(distances, neighbors - 1, axis=1)[:, neighbors - 1]
        reach = np.minimum(limits, _REACH * distances.min(axis=1)).clip(max=2)
        first, second = np.nonzero((distances <= reach[:, None]) & (distances <= limits + 1e-12))
        differences = unit_rows(signatures[first] - signatures[second])
        variances, axes = np.linalg.eigh(differences.T @ differences)
        matrix = axes / np.sqrt(variances.clip(0) + _RIDGE * variances.sum() + 1e-12)
    return matrix


def unit_rows(vectors: Array) -> Array:
    return np.asarray(
        vectors / (np.sqrt(np.einsum("ij,ij->i", vectors, vectors)) + 1e-300)[:, None]
    )
