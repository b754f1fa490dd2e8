"""The one table of descriptor names, for the library and the command line."""

import inspect
import pkgutil
from typing import Any

from texgauge.descriptors.function import FunctionDescriptor, Metric
from texgauge.descriptors.protocol import Descriptor

_SPACED = {
    "c2o": ("c2o:C2O", {}),
    "rc2o": ("c2o:RC2O", {}),
    "cma": ("lbp:ColorLBP", {}),
    "ccma": ("lbp:ColorLBP", {"cross": True}),
}

#: Name to (``module:class`` in this package, arguments).
BUILT_IN: dict[str, tuple[str, dict[str, Any]]] = {
    "multiscale": ("multiscale:Multiscale", {}),
    "multiscale-invariant": ("multiscale:Multiscale", {"rotation_invariant": True}),
    **{
        name + suffix: (target, {**options, "space": space})
        for name, (target, options) in _SPACED.items()
        for suffix, space in (("", "lab"), ("-ciergb", "ciergb"), ("-sensor", "sensor"))
    },
    "six-numbers": ("baseline:SixNumbers", {}),
}
_ALIASES = {"lbp": "cma", "colorlbp": "cma", "color-lbp": "cma", "baseline": "six-numbers"}

#: One of each kind, and the baseline.
USUAL = ("multiscale", "c2o", "rc2o", "cma", "ccma-ciergb", "six-numbers")
#: The nine pairs of descriptor and space in the calibration paper.
PUBLISHED = (
    *("c2o", "c2o-ciergb", "c2o-sensor"),
    *("cma", "cma-sensor", "ccma-ciergb"),
    *("rc2o", "rc2o-ciergb", "rc2o-sensor"),
)


def as_descriptor(
    given: Any, *, metric: Metric | None = None, standardize: bool = False
) -> Descriptor:
    """A descriptor from a built-in name, ``module:attribute``, a class, an object or a function.

    `metric` and `standardize` apply to a function; any other descriptor has its own divergence.
    """
    if isinstance(given, str):
        given = _imported(given) if ":" in given else _built_in(given)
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
    """The label in tables: a `name` attribute, or else the name of the class."""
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


def _imported(name: str) -> Any:
    try:
        return pkgutil.resolve_name(name)
    except Exception as error:  # importing runs the user's code
        raise ValueError(
            f"the descriptor {name!r} could not be loaded ({type(error).__name__}: {error}); "
            "write module:attribute, such as mine:describe for a function in mine.py"
        ) from error
