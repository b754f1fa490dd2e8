"""Linear discriminant analysis with shrinkage. Only fitting it needs scikit-learn."""

import importlib.util
import warnings
from typing import NamedTuple, Self

import numpy as np
from scipy import special

from texgauge.core.text import needs_extra
from texgauge.core.types import Array
from texgauge.descriptors.material import standardizing, unit_rows

#: The covariance is moved this far toward a sphere: for images, and for their many windows.
OF_IMAGES, OF_WINDOWS = 0.15, 0.02


def require_sklearn() -> None:
    if not importlib.util.find_spec("sklearn"):
        raise ValueError(needs_extra("training and clustering need", "sklearn"))


class Discriminant(NamedTuple):
    """A space in which each class is about a unit Gaussian. All classes are equally likely."""

    mean: Array
    matrix: Array
    centers: Array
    #: The root mean square distance of each class's examples from its center.
    radii: Array

    @classmethod
    def fit(cls, signatures: Array, labels: Array, shrinkage: float) -> Self:
        """It has a class for each distinct label, in their order."""
        from sklearn.discriminant_analysis import LinearDiscriminantAnalysis

        mean, scales = standardizing(signatures)
        if not (used := scales > 0).any():
            raise ValueError("all examples have the same signature; check that they are not blank")
        standard = ((signatures - mean) * scales)[:, used]
        classes, labels = np.unique(labels, return_inverse=True)
        priors = np.full(len(classes), 1 / len(classes))
        # It warns of a class with a single example, which then adds nothing to the covariance.
        with warnings.catch_warnings(action="ignore", category=UserWarning):
            fit = LinearDiscriminantAnalysis("lsqr", shrinkage, priors).fit(standard, labels)
        variances, axes = np.linalg.eigh(fit.covariance_)
        whitening = axes / np.sqrt(variances + 1e-6)
        matrix, centers = np.diag(scales)[:, used] @ whitening, fit.means_ @ whitening
        squares = np.square(standard @ whitening - centers[labels]).sum(axis=1)
        radii = np.sqrt(np.bincount(labels, squares) / np.bincount(labels))
        return cls(mean, matrix, centers, np.maximum(radii, max(radii.mean() / 2, 1e-3)))

    def project(self, signatures: Array) -> Array:
        return np.asarray((signatures - self.mean) @ self.matrix)

    def squares(self, points: Array) -> Array:
        """Return the squared distance of projected points from each center."""
        lengths = np.einsum("...i,...i", points, points)[..., None]
        own = np.square(self.centers).sum(axis=1)
        return np.asarray(np.maximum(lengths - 2 * points @ self.centers.T + own, 0))

    def remoteness(self, squares: Array) -> Array:
        """Return the distance from the nearest center, in the radius of that class."""
        return np.asarray(np.sqrt(squares.min(axis=-1)) / self.radii[squares.argmin(axis=-1)])

    def directions(self, signatures: Array) -> Array:
        return unit_rows(self.project(signatures) - self.centers.mean(axis=0))

    def strangeness(self, signatures: Array, examples: Array) -> Array:
        """Return how unlike any class signatures are, given the `directions` of some `examples`.

        An unknown texture is remote from every class, or lies between two, where no example points
        its way. So this is a product of its remoteness, its angle to the nearest example, and the
        ratio of its distances from the two nearest classes.
        """
        cosines = (self.directions(signatures) @ examples.T).max(axis=1)
        squares = self.squares(self.project(signatures))
        first, second = np.sort(squares, axis=1)[:, :2].T
        return np.asarray(self.remoteness(squares) ** 2 * (1 - cosines) * first / (second + 1e-300))


def probabilities(squares: Array, temperature: float) -> Array:
    """They fall as a power of the distance, as Student's t does, so only its ratios matter."""
    return np.asarray(special.softmax(np.log(squares + 1e-12) / -temperature, axis=-1))
