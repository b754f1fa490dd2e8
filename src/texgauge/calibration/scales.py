"""Scales: grids of reference textures over mean color, covariance and Hurst value.

The idea and the ``paper`` scale are from Chatoux et al. (2021).
"""

from __future__ import annotations

import dataclasses
import difflib
import itertools
import json
import math
import os
import tomllib
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from texgauge import glossary
from texgauge.calibration.samples import (
    SCATTER,
    TEXTURE,
    Collection,
    Fractal,
    as_seed,
    as_tuples,
    check_size,
)
from texgauge.core.types import Array, PathName, Seed, Shape
from texgauge.core.validation import as_finite, as_int, as_real, as_shape, check_pixels, one_of
from texgauge.synthesis.color import SPREADS, as_covariance, as_mean, covariance_from
from texgauge.synthesis.fractal import METHODS

PARAMETERS = ("mean", "covariance", "hurst")


@glossary.documented(glossary.FRACTAL)
@dataclasses.dataclass(frozen=True)
class Scale:
    """A grid of reference textures. Every combination of a mean, a covariance and an H is a class.

    Parameters
    ----------
    means : array_like
        CIELAB colors, as ``(n, 3)``.
    covariances : array_like
        3 × 3 matrices in CIELAB, or one such list for each mean.
    hurst : array_like
        Hurst values, between 0 and 1.
    per_class : int
        Images in a class, at least 2.
    scatter : array_like
        Draw each image's mean around its class's, with these deviations of L, a and b, or one
        triple for each mean.
    bits : int
        8 clips and rounds the images as a file would.
    name : str
        For tables and pages.

    Raises
    ------
    ValueError
        If a value is out of range or repeated, or there are over 20,000 images or 4,000 classes.

    Attributes
    ----------
    classes : list of str
        Their names, such as ``mean2-cov1-H0.3``.

    Methods
    -------
    load(path)
        Read a scale from a file.
    images(rng=0)
        Make its images.

    References
    ----------
    H. Chatoux, N. Richard, H. Jebali, F. Lecellier and C. Fernandez-Maloigne, "A way to calibrate a
    colour texture feature", 2021, hal-03124426.

    Examples
    --------
    >>> import numpy as np
    >>> import texgauge as tg
    >>> scale = tg.Scale([(50, 5, 10), (55, 5, 10)], [np.diag([16, 4, 4])], [0.3, 0.7], size=32)
    >>> len(scale), scale.classes[0]
    (20, 'mean1-cov1-H0.3')
    """

    means: ArrayLike
    covariances: ArrayLike
    hurst: ArrayLike
    _: dataclasses.KW_ONLY
    size: Shape = 256
    per_class: int = 5
    method: str = "exact"
    spread: str = "ensemble"
    scatter: ArrayLike | None = None
    bits: int | None = None
    name: str = "custom"

    def __post_init__(self) -> None:
        means = _as_list(self.means, "means", (3,), "a list of [L, a, b]")
        covariances = _as_list(
            self.covariances, "covariances", (3, 3), "3 × 3 matrices", len(means)
        )
        hurst = _as_list(self.hurst, "hurst", (), "a list of values between 0 and 1")
        for mean in means:
            as_mean(mean)
        for covariance in covariances.reshape(-1, 3, 3):
            as_covariance(covariance)
        for value in hurst:
            as_real(value, "hurst", 0, 1, strict=True)
        checked = {
            "means": as_tuples(means),
            "covariances": as_tuples(covariances),
            "hurst": as_tuples(hurst),
            "size": as_shape(self.size, "size"),
            "per_class": as_int(self.per_class, "per_class", 2),
            "method": one_of(self.method, "method", METHODS),
            "spread": one_of(self.spread, "spread", SPREADS),
            "scatter": None
            if self.scatter is None
            else as_tuples(_as_scatter(self.scatter, len(means))),
        }
        for key, value in checked.items():
            object.__setattr__(self, key, value)
        check_pixels(*checked["size"])
        if self.bits not in (None, 8):
            raise ValueError(f"bits={self.bits!r} is not supported; use 8, or leave it out")
        if not (isinstance(self.name, str) and self.name):
            raise ValueError(f"name={self.name!r} is unusable; give a word or two")
        check_size(f"the scale {self.name!r}", len(self), math.prod(self.grid))

    @property
    def grid(self) -> tuple[int, int, int]:
        """The numbers of means, covariances and Hurst values."""
        return np.shape(self.means)[0], np.shape(self.covariances)[-3], np.size(self.hurst)

    def __len__(self) -> int:
        return math.prod(self.grid) * self.per_class

    @property
    def classes(self) -> list[str]:
        """The class names, such as ``mean2-cov1-H0.3``."""
        hurst = np.ravel(self.hurst).tolist()
        return [f"mean{m + 1}-cov{c + 1}-H{hurst[h]:.12g}" for m, c, h in np.ndindex(self.grid)]

    def references(self, rng: Seed = 0, repeat: int = 0) -> list[Fractal]:
        """Return every image as a sample that is not yet made, class by class."""
        seed, classes = as_seed(rng), self.classes
        means, hurst = np.asarray(self.means), np.ravel(self.hurst).tolist()
        covariances = np.broadcast_to(self.covariances, (*self.grid[:2], 3, 3))
        scatter = np.broadcast_to(0 if self.scatter is None else self.scatter, means.shape)
        shifts = np.random.default_rng((seed, SCATTER, repeat, 0)).standard_normal((len(self), 3))
        cells = itertools.product(np.ndindex(self.grid), range(self.per_class))
        return [
            Fractal(
                f"{self.name}/{classes[index // self.per_class]}/{number + 1}",
                as_shape(self.size, "size"),
                hurst[h],
                as_tuples(means[m] + scatter[m] * shifts[index]),
                as_tuples(covariances[m, c]),
                self.method,
                self.spread,
                (seed, TEXTURE, repeat, index),
                self.bits,
            )
            for index, ((m, c, h), number) in enumerate(cells)
        ]

    @glossary.documented()
    def images(self, rng: Seed = 0) -> Iterator[tuple[str, Array]]:
        """Make its images, as `calibrate` sees them.

        Yields
        ------
        name : str
            Of the image's class.
        image : numpy.ndarray
            sRGB floats, clipped to 0..1.
        """
        classes = self.classes
        for index, reference in enumerate(self.references(rng)):
            pixels = reference.load()
            yield (
                classes[index // self.per_class],
                np.clip(pixels / (255 if self.bits else 1), 0, 1),
            )

    def collection(self, rng: Seed = 0, repeat: int = 0) -> Collection:
        """Return the images with their classes. A parameter with one value has no experiment."""
        cells = np.indices(self.grid).reshape(3, -1)
        if cells.shape[1] < 2:
            raise ValueError(
                f"the scale {self.name!r} has one class, so there is nothing to tell apart; "
                "give a second mean, covariance or hurst"
            )
        # In the experiment on one parameter, classes compete if they agree in the other two.
        groups = {
            parameter: np.unique(np.delete(cells, axis, 0), axis=1, return_inverse=True)[1].ravel()
            for axis, parameter in enumerate(PARAMETERS)
            if self.grid[axis] > 1
        }
        return Collection(
            self.name,
            list(self.references(rng, repeat)),
            np.arange(len(self)) // self.per_class,
            self.classes,
            {**groups, "all": np.zeros_like(cells[0])},
            np.ravel(self.hurst)[cells[2]],
        )

    @classmethod
    def load(cls, path: PathName) -> Scale:
        """Read a scale from a file.

        Parameters
        ----------
        path : path
            TOML, or JSON if it ends in ``.json``. The keys are the arguments of `Scale`. In place
            of ``covariances`` it may list ``deviations`` of L, a and b, with optional
            ``correlations`` of La, Lb and ab.

        Returns
        -------
        Scale
            Named after the file, unless it has a ``name``.

        Raises
        ------
        ValueError
            If the file is no valid scale.
        """
        path = Path(path)
        try:
            text = path.read_text(encoding="utf-8-sig")
            is_json = path.suffix.lower() == ".json"
            settings = (
                json.loads(text, object_pairs_hook=_refuse_repeated_keys)
                if is_json
                else tomllib.loads(text)
            )
            return cls(**{"name": path.stem, **_arguments_from_file(settings)})
        except UnicodeDecodeError as error:
            raise ValueError(f"{path} is not UTF-8 text; save it as UTF-8") from error
        except (TypeError, ValueError) as error:
            raise ValueError(f"{path} is not a valid scale: {error}") from error


def as_scale(scale: Scale | PathName) -> Scale:
    """Return the scale that is given as an object, a built-in name or a file."""
    if isinstance(scale, Scale):
        return scale
    if not isinstance(scale, str | os.PathLike):
        raise TypeError(f"scale={scale!r} is not a scale; pass a Scale, a name or a file")
    if isinstance(scale, str) and scale in SCALES:
        return SCALES[scale]
    if not Path(scale).is_file():
        raise ValueError(
            f"scale={str(scale)!r} is unknown; choose from {', '.join(SCALES)}, or name a TOML or "
            "JSON file that exists"
        )
    return Scale.load(scale)


def _as_list(value: Any, name: str, item: tuple[int, ...], wanted: str, means: int = 0) -> Array:
    """Check a list of distinct items that have the shape `item`.

    A lone item counts as a list of one. Given the number of `means`, each may have its own list.
    """
    depth, inner = 0, value
    while (
        isinstance(inner, list | tuple | range | np.ndarray) and np.iterable(inner) and len(inner)
    ):
        depth, inner = depth + 1, inner[0]
    if depth == len(item):
        numbers = as_finite(value, name, item, wanted)[None]
    else:
        # A length of -1 allows any, and -2 matches none.
        lists = (means or -2, -1) if depth == len(item) + 2 else (-1,)
        numbers = as_finite(value, name, (*lists, *item), wanted)
    for listing in numbers.reshape(-1, *numbers.shape[-1 - len(item) :]):
        if len(np.unique(listing, axis=0)) < len(listing):
            raise ValueError(f"{name}={listing.tolist()} repeats a value; list each once")
    return numbers


def _as_scatter(value: Any, means: int) -> Array:
    shape = (means, 3) if np.ndim(value) == 2 else (3,)
    scatter = as_finite(value, "scatter", shape, "deviations of L, a and b, or those of each mean")
    if (scatter < 0).any():
        raise ValueError(f"scatter={scatter.tolist()} has a negative value; use 0 or more")
    return scatter


def _refuse_repeated_keys(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    keys = [key for key, _ in pairs]
    if repeated := [key for key in keys if keys.count(key) > 1]:
        raise ValueError(f"the key {repeated[0]!r} appears twice; keep one")
    return dict(pairs)


def _arguments_from_file(settings: Any) -> dict[str, Any]:
    """Return the arguments of `Scale`, from the keys of a file."""
    known = [field.name for field in dataclasses.fields(Scale)] + ["deviations", "correlations"]
    if not isinstance(settings, dict):
        raise ValueError(f"it holds no keys; use {', '.join(known)}")
    for key in settings:
        if key not in known:
            hint = ", ".join(difflib.get_close_matches(key.lower(), known, 1) or known)
            raise ValueError(f"the key {key!r} is unknown; use {hint}")
    if "covariances" in settings and settings.keys() & {"deviations", "correlations"}:
        raise ValueError("it gives covariances and also deviations or correlations; keep one form")
    if "deviations" in settings:
        wanted = "a list of triples"
        deviations = _as_list(settings.pop("deviations"), "deviations", (3,), wanted)
        correlations = settings.pop("correlations", (0, 0, 0))
        shape = (len(deviations), 3) if np.ndim(correlations) == 2 else (3,)
        correlations = as_finite(correlations, "correlations", shape, "one triple, or one each")
        settings["covariances"] = [
            covariance_from(*pair).tolist()
            for pair in zip(*np.broadcast_arrays(deviations, correlations), strict=True)
        ]
    for key in ("means", "covariances", "hurst"):
        if key not in settings:
            raise ValueError(f"it has no {key}; give means, hurst, and covariances or deviations")
    return settings


# The built-in scales follow. They come last because making one calls the functions above.


def _two_covariances(deviations: Array) -> list[Array]:
    return [
        covariance_from(deviations, (0.5, 0.3, 0.2)),
        covariance_from(deviations * (1, 1.3, 1.3), (0, 0.3, -0.2)),
    ]


# Chatoux et al. (2021) give these means, their scatter and the Hurst values; the rest is ours.
_MEANS = ((52.2, 5.6, -8.6), (35.1, 63.4, -9.4), (48.3, 0.2, 40.5), (31.4, 11.3, -13.0))
_SCATTER = np.array([(1.8, 2.1, 0.7), (2.7, 2.2, 0.8), (6.4, 1.3, 3.0), (3.3, 3.7, 4.4)])
_HURST = (0.01, 0.1, 0.2, 0.3, 0.4, 0.5, 0.6, 0.7, 0.8, 0.9)
_COVARIANCES = _two_covariances(np.array([6, 3, 3]))

#: The center of the ``fine`` scale, where resolution is measured too.
PLAIN_MEAN, PLAIN_COVARIANCE = as_tuples(np.array([50.0, 5, 10])), as_tuples(_COVARIANCES[0])

SCALES = {
    "paper": Scale(
        _MEANS,
        [_two_covariances(3 * scatter) for scatter in _SCATTER],
        _HURST,
        method="spectral",
        spread="image",
        scatter=_SCATTER,
        bits=8,
        name="paper",
    ),
    "clean": Scale((_MEANS[0], (50, 35, -9.4), *_MEANS[2:]), _COVARIANCES, _HURST, name="clean"),
    "fine": Scale(
        PLAIN_MEAN + 1.5 * np.eye(4, 3, -1),
        [_COVARIANCES[0], 1.21 * _COVARIANCES[0]],
        np.arange(400, 626, 25) / 1000,
        size=64,
        name="fine",
    ),
}
