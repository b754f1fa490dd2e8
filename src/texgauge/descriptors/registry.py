"""Look descriptors up by name, wrap plain functions as descriptors, and call them safely.

The table of names serves the library and the command line. `signature_of` is the one place that
calls a descriptor, which may be a user's code.
"""

import inspect
import pkgutil
import traceback
from collections.abc import Callable
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path
from typing import Any

import numpy as np
import scipy
from numpy.typing import ArrayLike

from texgauge.core.color import ColorImage
from texgauge.core.types import Array
from texgauge.core.validation import mask_pixels
from texgauge.descriptors.protocol import BuiltIn, Descriptor

Metric = str | Callable[[Array, Array], float]

_IN_EACH_SPACE = {
    "c2o": ("c2o:C2O", {}),
    "rc2o": ("c2o:RC2O", {}),
    "cma": ("lbp:ColorLBP", {}),
    "ccma": ("lbp:ColorLBP", {"cross": True}),
}

#: For each name, its ``module:class`` in this package and the arguments of that class.
BUILT_IN: dict[str, tuple[str, dict[str, Any]]] = {
    "multiscale": ("multiscale:Multiscale", {}),
    "multiscale-invariant": ("multiscale:Multiscale", {"rotation_invariant": True}),
    **{
        name + suffix: (target, {**options, "space": space})
        for name, (target, options) in _IN_EACH_SPACE.items()
        for suffix, space in (("", "lab"), ("-ciergb", "ciergb"), ("-sensor", "sensor"))
    },
    "material": ("material:Material", {}),
    "network": ("material:Material", {"network": True}),
    "cooccurrence": ("cooccurrence:Cooccurrence", {}),
    "six-numbers": ("baseline:SixNumbers", {}),
}
_ALIASES = {
    "glcm": "cooccurrence",
    "co-occurrence": "cooccurrence",
    "haralick": "cooccurrence",
    "lbp": "cma",
    "colorlbp": "cma",
    "color-lbp": "cma",
    "baseline": "six-numbers",
}

#: One of each kind, and the baseline.
USUAL = ("multiscale", "c2o", "rc2o", "cma", "ccma-ciergb", "six-numbers")
#: The nine pairs of descriptor and space in the calibration paper.
PUBLISHED = (
    *("c2o", "c2o-ciergb", "c2o-sensor"),
    *("cma", "cma-sensor", "ccma-ciergb"),
    *("rc2o", "rc2o-ciergb", "rc2o-sensor"),
)


@dataclass(frozen=True)
class FunctionDescriptor:
    """A function from an image to a vector, with a metric that compares the vectors.

    `metric` is a name that SciPy's `cdist` knows, or a function of two vectors. With `standardize`,
    calibration first scales each feature to mean 0 and deviation 1 over the images it compares.
    """

    function: Callable[[Array], ArrayLike]
    metric: Metric = "euclidean"
    standardize: bool = False

    def __post_init__(self) -> None:
        if callable(self.metric):
            return
        if self.metric in ("seuclidean", "se", "s", "mahalanobis", "mahal", "mah"):
            raise ValueError(
                f"metric={self.metric!r} would be fitted anew to each block of images; "
                "use standardize=True"
            )
        try:
            scipy.spatial.distance.cdist(np.eye(2), np.eye(2), self.metric)
        except (TypeError, ValueError) as error:
            raise ValueError(
                f"metric={self.metric!r} is unknown; choose one of SciPy's, such as euclidean, "
                "cityblock, cosine or jensenshannon"
            ) from error

    @property
    def name(self) -> str:
        return str(getattr(self.function, "__name__", type(self.function).__name__))

    def describe(self, image: Array) -> Any:
        return self.function(image)

    def divergence(self, a: Array, b: Array) -> Array:
        return np.asarray(
            scipy.spatial.distance.cdist(np.atleast_2d(a), np.atleast_2d(b), self.metric)
        )


def as_descriptor(
    given: Any, *, metric: Metric | None = None, standardize: bool = False
) -> Descriptor:
    """Make a descriptor from a name, ``module:attribute``, a class, an object or a function.

    `metric` and `standardize` apply to a function; any other descriptor has its own divergence.
    """
    if isinstance(given, str):
        given = _import_descriptor(given) if ":" in given else _built_in(given)
    if inspect.isclass(given):
        given = given()
    if isinstance(given, Descriptor):
        return given
    if callable(given):
        return FunctionDescriptor(given, "euclidean" if metric is None else metric, standardize)
    raise TypeError(
        f"{given!r} is not a descriptor; pass an object with describe and divergence methods, a "
        "function from an image to a vector, or a built-in name"
    )


def name_of(descriptor: Descriptor) -> str:
    """Return a descriptor's label in tables: its `name`, or else the name of its class."""
    name = getattr(descriptor, "name", None)
    return name if isinstance(name, str) else type(descriptor).__name__


def _built_in(name: str) -> Any:
    key = "-".join(name.lower().replace("_", " ").split()).removesuffix("-lab")
    key = _ALIASES.get(key, key)
    if key not in BUILT_IN:
        raise ValueError(
            f"the descriptor {name!r} is unknown; choose from {', '.join(BUILT_IN)}, or name "
            "your own as module:attribute"
        )
    target, options = BUILT_IN[key]
    return pkgutil.resolve_name(f"{__package__}.{target}")(**options)


def _import_descriptor(name: str) -> Any:
    try:
        return pkgutil.resolve_name(name)
    except Exception as error:  # importing runs the user's code
        raise ValueError(
            f"the descriptor {name!r} could not be loaded ({type(error).__name__}: {error}); "
            "write module:attribute, such as mine:describe for a function in mine.py"
        ) from error


@lru_cache(maxsize=32)
def _by_name(name: str) -> Descriptor:
    return as_descriptor(name)


class DescriptorError(ValueError):
    """A descriptor raised, or returned something that cannot be ranked."""


def load_descriptor(descriptor: Any) -> Descriptor:
    """Call `as_descriptor`, but load each name only once in a process."""
    return _by_name(descriptor) if isinstance(descriptor, str) else as_descriptor(descriptor)


def is_built_in(descriptor: object, method: str) -> bool:
    """Return whether a method is the package's own, and not a subclass's override."""
    owner = getattr(getattr(descriptor, method), "__module__", None) or ""
    return isinstance(descriptor, BuiltIn) and owner.startswith("texgauge.")


def divergence_within(descriptor: Descriptor, collection: Array) -> Callable[[Array, Array], Array]:
    """Return a descriptor's divergence, fitted to a collection if it is one that needs that."""
    if isinstance(descriptor, BuiltIn) and is_built_in(descriptor, "divergence"):
        return descriptor.fitted(collection)
    return descriptor.divergence


def signature_of(
    name: str, descriptor: Any, image: ColorImage, label: str, form: str = "float"
) -> Array:
    """Return a checked signature. Errors call the descriptor `name` and the image `label`.

    Users' code gets ``(rows, cols, 3)`` in `form`: sRGB floats from 0 to 1, ``uint8`` or ``lab``.
    """
    try:
        if is_built_in(descriptor, "describe"):
            returned = descriptor.signature(image)
        else:
            returned = descriptor.describe(_as_user_input(image, form))
        numbers = np.asarray(returned)
    except Exception as error:
        # A built-in descriptor raises ValueError on purpose, to refuse an image.
        if isinstance(error, ValueError) and is_built_in(descriptor, "describe"):
            raise DescriptorError(f"{label}: {error}") from error
        raise descriptor_error(name, label, error) from error
    if numbers.dtype.kind not in "buif" or numbers.size == 0:
        raise DescriptorError(f"{name} returned {returned!r:.60} for {label}; return real numbers")
    signature = np.array(numbers, np.float64, ndmin=1)
    if np.ma.is_masked(returned) or not np.isfinite(signature).all():
        raise DescriptorError(f"{name} returned NaN or infinity for {label}; return finite numbers")
    return signature.ravel() if isinstance(descriptor, FunctionDescriptor) else signature


def _as_user_input(image: ColorImage, form: str) -> Array:
    """Return a copy that a user's descriptor may change, masked outside the image's region."""
    if form == "uint8":
        pixels = np.array(image.pixels, order="C")
    else:
        pixels = image.converted("lab") if form == "lab" else image.srgb().clip(0, 1)
    if image.inside is None:
        return pixels
    pixels[~image.inside] = 0
    return mask_pixels(pixels, ~image.inside)


def descriptor_error(who: str, label: str, error: Exception) -> DescriptorError:
    """Wrap an exception from a descriptor, naming the first line of code outside this package."""
    package = Path(__file__).parents[1]
    frames = traceback.extract_tb(error.__traceback__)
    places = [
        f" ({frame.filename}, line {frame.lineno})"
        for frame in frames
        if package not in Path(frame.filename).parents
    ]
    cause = f"{type(error).__name__}: {error}{''.join(places[:1])}"
    return DescriptorError(f"{who} failed on the image {label}: {cause}")


def check_shape(name: str, label: str, shape: tuple[int, ...], usual: tuple[int, ...]) -> None:
    """Refuse a signature that cannot be stacked with the others."""
    if shape != usual:
        raise DescriptorError(
            f"{name} returned a signature of shape {shape} for {label}, and of {usual} for other "
            "images; return the same length for all"
        )
