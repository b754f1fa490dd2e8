"""Transformers for scikit-learn, which take images where others take a table."""

from __future__ import annotations

import inspect
from collections.abc import Callable
from typing import Any, Self

import numpy as np

from texgauge import glossary
from texgauge.core import parallel
from texgauge.core.gray import channel_of, to_gray
from texgauge.core.text import needs_extra
from texgauge.core.types import Array, PathName, is_path
from texgauge.core.validation import MAX_SCALES, as_array, as_int
from texgauge.descriptors.multiscale import Multiscale
from texgauge.descriptors.registry import load_descriptor
from texgauge.entropy.multiscale import multiscale_entropy
from texgauge.entropy.registry import all_options, configured_all
from texgauge.io.channels import EACH, JOINT, as_channel
from texgauge.io.loader import LoadOptions
from texgauge.io.reading import read_image, read_volume
from texgauge.io.stacks import stacked
from texgauge.search.comparison import Texture

try:
    from sklearn.base import BaseEstimator, TransformerMixin
    from sklearn.utils.parallel import Parallel, delayed
    from sklearn.utils.validation import check_is_fitted
except ModuleNotFoundError as error:
    raise ModuleNotFoundError(
        needs_extra("texgauge.sklearn needs", "sklearn"),
        name=error.name,
    ) from error

__all__ = ["DescriptorTransformer", "DivergenceTransformer", "EntropyTransformer"]


class _ImageTransformer(TransformerMixin, BaseEstimator):  # type: ignore[misc]
    """What the transformers share: their input is a set of images."""

    n_jobs: int | None

    @glossary.documented()
    def get_feature_names_out(self, input_features: object = None) -> Array:
        """The name of each column.

        Parameters
        ----------
        input_features : object
            Ignored.

        Returns
        -------
        numpy.ndarray
            Of strings.
        """
        check_is_fitted(self)
        return np.array(self.names_, dtype=object)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.two_d_array, tags.input_tags.three_d_array = False, True
        tags.input_tags.string = tags.input_tags.allow_nan = True
        return tags

    def _map_images(self, work: Callable[[Any, str], Array], X: Any) -> Array:
        """Return a row for each image, from ``work(image, label)`` on `n_jobs` threads."""

        def row(image: Any, number: int) -> Array:
            with parallel.limited(None if self.n_jobs in (None, 1) else 1):
                return work(image, f"image {number}")

        jobs = (delayed(row)(image, number) for number, image in enumerate(_images(X)))
        return np.array(Parallel(self.n_jobs, prefer="threads")(jobs))


class _SignatureTransformer(_ImageTransformer):
    """What the transformers with a descriptor share."""

    def __init__(self, descriptor: Any = "multiscale", *, n_jobs: int | None = None) -> None:
        self.descriptor = descriptor
        self.n_jobs = n_jobs

    def _signatures(self, X: Any) -> Array:
        descriptor = load_descriptor(self.descriptor)
        return self._map_images(
            lambda image, name: Texture.load(image, name, LoadOptions()).signature(descriptor), X
        )


@glossary.documented(glossary.IN_COLOR, glossary.TRANSFORMING)
class DescriptorTransformer(_SignatureTransformer):
    """Each image's signature, as a row.

    The columns have different units, so scale them before a model that measures distances. The
    multiscale signature's ``noise`` is left out, since it tells only the size of the image.

    Methods
    -------
    fit(X, y=None)
        Prepare the columns.
    transform(X)
        A row for each image.
    get_feature_names_out(input_features=None)
        The name of each column.

    Examples
    --------
    >>> import texgauge as tg
    >>> from texgauge.sklearn import DescriptorTransformer
    >>> images = [0.5 + tg.fbm(32, hurst, rng=0) / 100 for hurst in (0.2, 0.5, 0.8)]
    >>> DescriptorTransformer("c2o").fit_transform(images).shape
    (3, 9)
    """

    @glossary.documented(glossary.TRANSFORMING)
    def fit(self, X: Any, y: object = None) -> Self:
        """Name the columns; nothing is learned.

        Returns
        -------
        DescriptorTransformer
            Itself.

        Raises
        ------
        ValueError
            If `X` is no set of images, or a setting is wrong.
        """
        descriptor = load_descriptor(self.descriptor)
        length = self._signatures(_images(X)[:1]).shape[1]
        groups = {"feature": slice(0, length)}
        if isinstance(descriptor, Multiscale):
            groups = {name: part for name, part in descriptor.layout.items() if name != "noise"}
        self.columns_ = np.r_[*groups.values()]
        self.names_ = [
            name if columns.stop - columns.start == 1 else f"{name}_{number}"
            for name, columns in groups.items()
            for number in range(columns.stop - columns.start)
        ]
        return self

    @glossary.documented(glossary.TRANSFORMING)
    def transform(self, X: Any) -> Array:
        """A row for each image.

        Returns
        -------
        numpy.ndarray
            ``(images, features)``.

        Raises
        ------
        ValueError
            If an image cannot be read or measured.
        """
        check_is_fitted(self)
        return self._signatures(X)[:, self.columns_]


@glossary.documented(glossary.IN_COLOR, glossary.TRANSFORMING)
class DivergenceTransformer(_SignatureTransformer):
    """Each image's divergence from every training image, for ``metric="precomputed"``.

    Methods
    -------
    fit(X, y=None)
        Prepare the columns.
    transform(X)
        A row for each image.
    get_feature_names_out(input_features=None)
        The name of each column.

    Examples
    --------
    >>> import texgauge as tg
    >>> from texgauge.sklearn import DivergenceTransformer
    >>> images = [0.5 + tg.fbm(32, hurst, rng=0) / 100 for hurst in (0.2, 0.5, 0.8)]
    >>> DivergenceTransformer().fit(images[:2]).transform(images).shape
    (3, 2)
    """

    @glossary.documented(glossary.TRANSFORMING)
    def fit(self, X: Any, y: object = None) -> Self:
        """Keep the signatures of the training images, as ``signatures_``.

        Returns
        -------
        DivergenceTransformer
            Itself.

        Raises
        ------
        ValueError
            If `X` is no set of images, or a setting is wrong.
        """
        self.signatures_ = self._signatures(X)
        self.names_ = [f"divergence_{number}" for number in range(len(self.signatures_))]
        return self

    @glossary.documented(glossary.TRANSFORMING)
    def transform(self, X: Any) -> Array:
        """A row for each image.

        Returns
        -------
        numpy.ndarray
            ``(images, training images)``.

        Raises
        ------
        ValueError
            If an image cannot be read or measured.
        """
        check_is_fitted(self)
        return self._divergences(self._signatures(X))

    def fit_transform(self, X: Any, y: object = None) -> Array:
        """`fit` and `transform`, describing each image once."""
        return self._divergences(self.fit(X).signatures_)

    def _divergences(self, signatures: Array) -> Array:
        return np.asarray(load_descriptor(self.descriptor).divergence(signatures, self.signatures_))


def _with_option_signature(init: Callable[..., None]) -> Callable[..., None]:
    """Show each option of the measures in place of ``**options``, as scikit-learn expects."""
    signature = inspect.signature(init)
    *named, var_keyword = signature.parameters.values()
    options = [
        var_keyword.replace(name=name, kind=inspect.Parameter.KEYWORD_ONLY, default=None)
        for name in all_options()
    ]
    init.__signature__ = signature.replace(parameters=[*named, *options])  # type: ignore[attr-defined]
    return init


class EntropyTransformer(_ImageTransformer):
    """Entropies of each image or volume: a column for each channel, measure and scale.

    Distribution entropy is dequantized unless ``binning`` is given, since the published value falls
    when an image is merely darker. A masked array is measured where it is not masked. An entropy
    that has no value is NaN, with a warning.

    Parameters
    ----------
    measure : str or list of str
        One or several of the names that `measure` takes.
    scales : int
        As for `multiscale_entropy`.
    refined : bool
        Likewise.
    channel : str or int
        As for `read_image`, or ``"joint"``; by default a photograph's gray.
    channel_axis : int
        Where arrays have their channels. Without `channel`, they are joined.
    n_jobs : int
        The number of threads, as in scikit-learn. It never changes a result.
    **options : dict
        Any setting of the measures, such as ``m`` or ``r``. Each goes to those that have it, and
        `None` leaves their default. An ``m`` of three numbers declares volumes.

    Methods
    -------
    fit(X, y=None)
        Prepare the columns.
    transform(X)
        A row for each image.
    get_feature_names_out(input_features=None)
        The name of each column.

    Examples
    --------
    >>> import texgauge as tg
    >>> from texgauge.sklearn import EntropyTransformer
    >>> images = [0.5 + tg.fbm(32, hurst, rng=0) / 100 for hurst in (0.2, 0.5, 0.8)]
    >>> EntropyTransformer("dispersion,permutation", scales=2).fit_transform(images).shape
    (3, 4)
    """

    @_with_option_signature
    def __init__(
        self,
        measure: Any = "distribution",
        *,
        scales: int = 1,
        refined: bool = False,
        channel: str | int | None = None,
        channel_axis: int | None = None,
        n_jobs: int | None = None,
        **options: Any,
    ) -> None:
        self.measure, self.scales, self.refined, self.n_jobs = measure, scales, refined, n_jobs
        self.channel, self.channel_axis = channel, channel_axis
        known = all_options()
        if unknown := options.keys() - known.keys():
            raise TypeError(
                f"no measure has the option {min(unknown)!r}; choose from {', '.join(known)}"
            )
        for name in known:
            setattr(self, name, options.get(name))

    def get_params(self, deep: bool = True) -> dict[str, Any]:
        """The arguments of the constructor, also for a measure that was registered later."""
        return {**super().get_params(deep), **{n: getattr(self, n, None) for n in all_options()}}

    @glossary.documented(glossary.TRANSFORMING)
    def fit(self, X: Any, y: object = None) -> Self:
        """Check the options and name the columns; nothing is learned.

        Returns
        -------
        EntropyTransformer
            Itself.

        Raises
        ------
        ValueError
            If `X` is no set of images, or a setting is wrong.
        """
        example = _images(X, self._axes)[0]
        channel_suffixes = [""]
        if as_channel(self.channel) == EACH:
            channel_suffixes = [f"_channel_{n}" for n in range(len(self._channels(example)))]
        scale_suffixes = [""]
        if as_int(self.scales, "scales", 1, MAX_SCALES) > 1:
            scale_suffixes = [f"_scale_{n}" for n in range(1, self.scales + 1)]
        self.names_ = [
            name + channel + scale
            for channel in channel_suffixes
            for name in self._options()
            for scale in scale_suffixes
        ]
        return self

    @glossary.documented(glossary.TRANSFORMING)
    def transform(self, X: Any) -> Array:
        """A row for each image.

        Returns
        -------
        numpy.ndarray
            ``(images, channels × measures × scales)``.

        Raises
        ------
        ValueError
            If an image cannot be read or measured.
        """
        check_is_fitted(self)
        chosen, axis = self._options(), 0 if self._joint else None
        shared: dict[str, Any] = {"scales": self.scales, "refined": self.refined}

        def entropies(image: Any, label: str) -> Array:
            values = np.concatenate([
                multiscale_entropy(plane, name, channel_axis=axis, **shared, **options)
                for plane in self._channels(image)
                for name, options in chosen.items()
            ])  # fmt: skip
            if len(values) != len(self.names_):
                raise ValueError(
                    f"{label} has another number of channels than the one fitted to; choose one "
                    "with channel"
                )
            return values

        return self._map_images(entropies, _images(X, self._axes))

    @property
    def _axes(self) -> int:
        """The number of spatial axes: 2 for images, 3 for volumes."""
        return 3 if np.size(vars(self).get("m", 2)) == 3 else 2

    @property
    def _joint(self) -> bool:
        return self.channel == JOINT or (self.channel is None and self.channel_axis is not None)

    def _channels(self, image: Any) -> list[Array]:
        """Return the arrays to measure: one for each channel, or one with the channels joined."""
        channel = EACH if self._joint else as_channel(self.channel)
        if is_path(image):
            channels = self._of_file(image, channel)
        else:
            channels = self._of_array(as_array(image), channel)
        return [channels] if self._joint else list(channels)

    def _of_file(self, path: PathName, channel: str | None) -> Array:
        """Return the chosen channels of a file, along a first axis."""
        if self._axes == 3:
            channels = read_volume(path, channel=channel)
        else:
            channels = read_image(path, channel=channel)
            channels = channels if channel == EACH else to_gray(channels)
        return channels if channel == EACH else channels[None]

    def _of_array(self, array: Array, channel: str | None) -> Array:
        """Return the chosen channels of an array, along a first axis."""
        if array.ndim == self._axes:
            return array[None]
        axis = -1 if self.channel_axis is None else self.channel_axis
        channels = np.moveaxis(array, axis, 0)
        if channel == EACH:
            return channels
        if channel and channel.isdecimal():
            return channels[[as_int(int(channel), "channel", 0, len(channels) - 1)]]
        colors = np.moveaxis(array, axis, -1)
        if self._axes == 2:
            return channel_of(colors, channel or "gray")[None]
        return stacked([channel_of(plane, channel or "gray") for plane in colors])[None]

    def _options(self) -> dict[str, dict[str, Any]]:
        """Check the options that were given, and return those of each measure."""
        owners = all_options()
        given = {name: getattr(self, name, None) for name in owners}
        given = {name: value for name, value in given.items() if value is not None}
        measures = configured_all(self.measure, given)
        given.setdefault("binning", "dequantized")
        return {
            measure: {name: value for name, value in given.items() if measure in owners[name]}
            for measure in measures
        }


def _images(X: Any, axes: int = 2) -> list[Any]:
    """Return the images in `X`, which may also be a table with one column of them."""
    if is_path(X):
        raise TypeError(f"X={X!r} is one name; pass a list of files or arrays")
    if hasattr(X, "__array__"):
        X = as_array(X)
        if X.dtype.kind in "OU" and X.shape[1:] in ((), (1,)):
            X = X.ravel()
        elif X.ndim <= axes or (X.ndim == 3 and X.shape[2] == 3):
            raise ValueError(
                f"X of shape {X.shape} is not a set of images; pass a list of them, or an array "
                "of shape (n, rows, cols) or (n, rows, cols, 3); "
                "volumes have slices before the rows"
            )
    if not (images := list(X)):
        raise ValueError("X holds no images; pass at least one")
    return images
