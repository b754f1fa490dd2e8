"""Transformers for scikit-learn, which take images where others take a table.

``X`` is a list of arrays or file names, of any sizes, or one array of images with shape
``(n, rows, cols)`` or ``(n, rows, cols, 3)``. `n_jobs` is the number of threads, as in
scikit-learn; it does not change the result.
"""

import os
from collections.abc import Callable
from typing import Any, Self

import numpy as np

from texgauge.core import threads
from texgauge.core.checks import as_int
from texgauge.core.gray import to_gray
from texgauge.core.limits import MAX_SCALES
from texgauge.core.types import Array
from texgauge.descriptors.multiscale import Multiscale
from texgauge.entropy.multiscale import multiscale_entropy
from texgauge.entropy.registry import all_options, configured_all
from texgauge.io.images import read_image
from texgauge.search.textures import load, resolved

try:
    from sklearn.base import BaseEstimator, TransformerMixin
    from sklearn.utils.parallel import Parallel, delayed
    from sklearn.utils.validation import check_is_fitted
except ModuleNotFoundError as error:
    raise ModuleNotFoundError(
        "texgauge.sklearn needs the sklearn extra: pip install 'texgauge[sklearn]', "
        "or pip install '.[sklearn]' in a clone",
        name=error.name,
    ) from error

__all__ = ["DescriptorTransformer", "DivergenceTransformer", "EntropyTransformer"]


class _ImageTransformer(TransformerMixin, BaseEstimator):  # type: ignore[misc]
    n_jobs: int | None

    def get_feature_names_out(self, input_features: object = None) -> Array:
        """The name of each column."""
        check_is_fitted(self)
        return np.array(self.names_, dtype=object)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.two_d_array, tags.input_tags.three_d_array = False, True
        tags.input_tags.string = tags.input_tags.allow_nan = True
        return tags

    def _each(self, work: Callable[[Any, str], Array], X: Any) -> Array:
        def one(image: Any, number: int) -> Array:
            with threads.limited(None if self.n_jobs in (None, 1) else 1):
                return work(image, f"image {number}")

        jobs = (delayed(one)(image, number) for number, image in enumerate(_images(X)))
        return np.array(Parallel(self.n_jobs, prefer="threads")(jobs))


class _Describing(_ImageTransformer):
    def __init__(self, descriptor: Any = "multiscale", *, n_jobs: int | None = None) -> None:
        self.descriptor = descriptor
        self.n_jobs = n_jobs

    def _signatures(self, X: Any) -> Array:
        descriptor = resolved(self.descriptor)
        return self._each(lambda image, name: load(image, name).signature(descriptor), X)


class DescriptorTransformer(_Describing):
    """Each image's signature, as a row. `descriptor` is given as to `calibrate`.

    The columns have different units, so scale them before a model that measures distances.
    """

    def fit(self, X: Any, y: object = None) -> Self:
        """Name the columns; nothing is learned."""
        descriptor = resolved(self.descriptor)
        length = self._signatures(_images(X)[:1]).shape[1]
        groups = {"feature": slice(0, length)}
        self.names_ = [
            name if at.stop - at.start == 1 else f"{name}_{number}"
            for name, at in (
                descriptor.layout if isinstance(descriptor, Multiscale) else groups
            ).items()
            for number in range(at.stop - at.start)
        ]
        return self

    def transform(self, X: Any) -> Array:
        """``(images, signature length)``."""
        check_is_fitted(self)
        return self._signatures(X)


class DivergenceTransformer(_Describing):
    """Each image's divergence from every training image, for models with
    ``metric="precomputed"``. `descriptor` is given as to `calibrate`."""

    def fit(self, X: Any, y: object = None) -> Self:
        """Keep the signatures of the training images, as ``signatures_``."""
        self.signatures_ = self._signatures(X)
        self.names_ = [f"divergence_{number}" for number in range(len(self.signatures_))]
        return self

    def transform(self, X: Any) -> Array:
        """``(images, training images)``."""
        check_is_fitted(self)
        return self._divergences(self._signatures(X))

    def fit_transform(self, X: Any, y: object = None) -> Array:
        """`fit` and `transform`, describing each image once."""
        return self._divergences(self.fit(X).signatures_)

    def _divergences(self, signatures: Array) -> Array:
        return np.asarray(resolved(self.descriptor).divergence(signatures, self.signatures_))


class EntropyTransformer(_ImageTransformer):
    """Entropies of each image's gray version: a column for each measure and scale.

    `measure` is a name, or several in a list or separated by commas. `scales` and `refined` are
    those of `multiscale_entropy`. Each other option goes to the measures that have it, and `None`
    leaves their default. An entropy that has no value is NaN, with a warning.
    """

    def __init__(
        self,
        measure: Any = "distribution",
        *,
        scales: int = 1,
        refined: bool = False,
        m: Any = None,
        delay: int | None = None,
        base: float | None = None,
        levels: int | None = None,
        value_range: tuple[float, float] | None = None,
        bins: int | None = None,
        binning: str | None = None,
        error: float | None = None,
        normalize: bool | None = None,
        r: float | None = None,
        tolerance: float | None = None,
        n: float | None = None,
        classes: int | None = None,
        ties: str | None = None,
        share: float | None = None,
        n_jobs: int | None = None,
    ) -> None:
        self.measure, self.scales, self.refined, self.n_jobs = measure, scales, refined, n_jobs
        self.m, self.delay, self.base, self.levels = m, delay, base, levels
        self.value_range, self.bins, self.binning, self.error = value_range, bins, binning, error
        self.normalize, self.r, self.tolerance, self.n = normalize, r, tolerance, n
        self.classes, self.ties, self.share = classes, ties, share

    def fit(self, X: Any, y: object = None) -> Self:
        """Check the options and name the columns; nothing is learned."""
        _images(X)
        scales = range(1, as_int(self.scales, "scales", 1, MAX_SCALES) + 1)
        self.names_ = [
            f"{name}_scale_{scale}" if len(scales) > 1 else name
            for name in self._options()
            for scale in scales
        ]
        return self

    def transform(self, X: Any) -> Array:
        """``(images, measures × scales)``."""
        check_is_fitted(self)
        chosen = self._options()

        def entropies(image: Any, _: str) -> Array:
            gray = to_gray(read_image(image) if isinstance(image, str | os.PathLike) else image)
            shared: dict[str, Any] = {"scales": self.scales, "refined": self.refined}
            return np.concatenate(
                [multiscale_entropy(gray, name, **shared, **own) for name, own in chosen.items()]
            )

        return self._each(entropies, X)

    def _options(self) -> dict[str, dict[str, Any]]:
        """The checked options that were given, for each measure."""
        owners = all_options()
        given = {name: value for name in owners if (value := getattr(self, name)) is not None}
        return {
            measure: {name: value for name, value in given.items() if measure in owners[name]}
            for measure in configured_all(self.measure, given)
        }


def _images(X: Any) -> list[Any]:
    """The images in `X`, which may also be a table with one column of them."""
    if isinstance(X, str | os.PathLike):
        raise TypeError(f"X={X!r} is one name; pass a list of files or arrays")
    if hasattr(X, "__array__"):
        X = np.asanyarray(X)
        if X.dtype.kind in "OU" and X.shape[1:] in ((), (1,)):
            X = X.ravel()
        elif X.ndim < 3 or (X.ndim == 3 and X.shape[2] == 3):
            raise ValueError(
                f"X of shape {X.shape} is not a set of images; pass a list of them, or an array "
                "of shape (n, rows, cols) or (n, rows, cols, 3)"
            )
    if not (images := list(X)):
        raise ValueError("X holds no images; pass at least one")
    return images
