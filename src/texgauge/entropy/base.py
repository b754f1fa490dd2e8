"""How a measure declares a setting, and the settings that several share.

What all measures share: their common settings, and the way from an image to a result.
"""

import copy
import math
import warnings
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, fields, replace
from functools import lru_cache, partial
from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import ArrayLike

from texgauge.core import validation
from texgauge.core.parallel import limited, splitting
from texgauge.core.regions import bounding_box
from texgauge.core.types import Array
from texgauge.core.validation import as_flag, as_int, as_real
from texgauge.entropy import templates
from texgauge.entropy.image import Field, as_channels, as_image, prepare
from texgauge.entropy.result import Result, Tally, Undefined, UndefinedEntropyWarning, pooled
from texgauge.entropy.subsample import mean_of_draws, shuffle, with_control
from texgauge.entropy.templates import Templates
from texgauge.entropy.windows import Windows


def option(default: Any, check: Callable[[Any, str], Any], kind: type, help: str) -> Any:
    """Declare a setting. It becomes a keyword, a flag of type `kind`, and a column."""
    return field(default=default, metadata={"check": check, "kind": kind, "help": help})


def as_range(value: Any, name: str) -> tuple[float, float]:
    if np.shape(value) != (2,):
        raise ValueError(f"{name}={value!r} is not a range; pass (low, high)")
    low, high = (int(v) if isinstance(v, int | np.integer) else as_real(v, name) for v in value)
    if not low < high:
        raise ValueError(f"{name}={value!r} is empty; put the lower end first")
    return low, high


def as_base(value: Any, name: str) -> float:
    return as_real(value, name, 1, strict=True)


at_least_zero = partial(as_real, low=0)


def error_option(default: float) -> Any:
    text = "Largest error of an estimate, at 99.7 % confidence; 0 is always exact."
    return option(default, at_least_zero, float, text)


def tolerance_option() -> Any:
    return option(None, at_least_zero, float, "Largest difference that matches, in pixel units.")


def normalize_option() -> Any:
    return option(True, as_flag, bool, "Divide by the largest possible entropy.")


_PLAIN = frozenset((int, float, str, bool, type(None)))
_OF_THE_SPECIMEN = ("gray_steps", "source_levels", "bulk_share")
#: The entries of `Result.details` that every measure has.
FACTS = ("range_low", "range_high", "gray_step", *_OF_THE_SPECIMEN, "strays", "stray_shift")


@dataclass(frozen=True, kw_only=True)
class Measure(ABC):
    """A measure with its settings, which are checked when it is made."""

    #: Whether it compares templates with enlarged ones.
    enlarged: ClassVar[bool] = False
    #: Whether the image's range decides its value, so that stray pixels deserve a remark.
    uses_range: ClassVar[bool] = False
    #: The entries it adds to `Result.details`, with their types.
    reports: ClassVar[Mapping[str, type]] = {}
    #: The entries of `reports` that a figure of its map shows beside the value.
    mapped: ClassVar[tuple[str, ...]] = ()
    #: The entries of `reports` for which stray pixels are always outside the region.
    robust: ClassVar[tuple[str, ...]] = ()

    m: tuple[int, ...] = option(
        2, templates.as_sides, tuple, "Template size: one number, ROWS,COLS, or SLICES,ROWS,COLS."
    )
    delay: int = option(1, as_int, int, "Spacing of the pixels in a template.")
    base: float = option(math.e, as_base, float, "Base of the logarithm.")
    levels: int | None = option(
        None,
        partial(as_int, low=2, high=validation.MAX_LEVELS),
        int,
        "Reduce to this many gray levels.",
    )
    value_range: tuple[float, float] | None = option(
        None, as_range, tuple, "Clip to LOW,HIGH and take that as the range."
    )
    drop_strays: bool = option(False, as_flag, bool, "Leave out hot and dead pixels.")
    templates: int | None = option(
        None, partial(as_int, low=2), int, "Average over draws of this many templates."
    )

    def __post_init__(self) -> None:
        for setting in fields(self):
            value = getattr(self, setting.name)
            if value is not None or setting.default is not None:
                object.__setattr__(
                    self, setting.name, setting.metadata["check"](value, setting.name)
                )

    @classmethod
    def with_options(cls, **options: Any) -> Self:
        """The measure with these settings; an unknown one is an error that lists the others."""
        plain = all(type(value) in _PLAIN for value in options.values())
        return _kept(cls, **options) if plain else cls._checked(**options)  # type: ignore[return-value]

    @classmethod
    def _checked(cls, **options: Any) -> Self:
        if unknown := options.keys() - (known := [setting.name for setting in fields(cls)]):
            raise TypeError(
                f"{cls.__name__.lower()} entropy has no option {min(unknown)!r}; "
                f"it takes {', '.join(known)}"
            )
        return cls(**options)

    @abstractmethod
    def tally(self, templates: Templates) -> Tally:
        """Count, over at least two templates."""

    @abstractmethod
    def evaluate(self, tally: Tally, field: Field, details: dict[str, Any]) -> float:
        """The value of the counts, or raise `Undefined`. Fills in the entries of `reports`.

        `details` is empty if they are not wanted.
        """

    @property
    def robust_value(self) -> bool:
        """Whether the value itself is one of the `robust` entries."""
        return False

    def shortage(self, windows: int) -> str | None:
        """What to change if there are too few templates."""
        if windows >= 2:
            return None
        return f"only {windows} template(s) fit; use a smaller m or delay, or a larger region"

    def quick_map(self, field: Field, windows: Windows) -> dict[str, Array] | None:
        """A whole map at once, or `None` to have each window measured on its own.

        The result holds ``value``, and the entries of `mapped` if `windows.complete`.
        """
        return None

    def fits(self, shape: tuple[int, ...]) -> bool:
        """Whether a template fits in a field of this shape; if so, `m` has a limit."""
        if any(map(int.__gt__, templates.extent(self.m, self.delay, self.enlarged), shape)):
            return False
        templates.check_size(self.m)
        return True

    def on_volumes(self) -> Self:
        """The measure for volumes, where an `m` of two sides is that of a flat template."""
        return replace(self, m=(1, *self.m)[-3:])

    def joined(self, channels: int) -> Self:
        """The measure for fields of ``(channels, slices, rows, cols)``; see `blocks`."""
        joined = copy.copy(self)
        object.__setattr__(joined, "m", (channels, *(1, *self.m)[-3:]))
        return joined

    def read(
        self, image: ArrayLike, mask: ArrayLike | None, channel_axis: int | None = None
    ) -> tuple[Self, Array, Array | None]:
        """A caller's image as checked pixels and what is inside, and the measure that fits them."""
        if channel_axis is None:
            return self, *as_image(image, mask, len(self.m))
        pixels, inside = as_channels(image, mask, len(self.m), channel_axis)
        return self.joined(len(pixels)), pixels, inside

    def templates_of(self, field: Field) -> Templates:
        field = field.quantized(self.levels) if self.levels else field
        return Templates(field, self.m, self.delay, self.enlarged)

    def field(self, pixels: Array, inside: Array | None, *, complete: bool = True) -> Field | None:
        """The field of a checked image, cropped to the region so that a mask equals a crop.

        Unless it is for a `complete` result, stray pixels are looked for only if they matter.
        """
        if inside is not None and inside.any():
            box = bounding_box(inside)
            pixels, inside = pixels[box], inside[box]
        if complete or self.drop_strays or self.robust_value:
            return self.prepared(pixels, inside)
        return prepare(pixels, inside, self.value_range)

    def prepared(
        self, pixels: Array, inside: Array | None, strays: Array | None = None
    ) -> Field | None:
        """The field of a checked image as it is cut; `strays` are those of a larger region."""
        field = prepare(pixels, inside, self.value_range)
        if field and (strays is None or not strays.any()):
            strays = field.find_strays()
        if field is None or strays is None:
            return field
        clean = prepare(pixels, ~strays if inside is None else inside & ~strays, self.value_range)
        return clean if self.drop_strays else replace(field, clean=clean)

    def of_image(
        self,
        image: ArrayLike,
        mask: ArrayLike | None = None,
        threads: int | None = None,
        executor: Any = None,
        *,
        channel_axis: int | None = None,
        shuffled: bool = False,
        complete: bool = True,
    ) -> Result:
        if threads is not None or executor is not None:
            with limited(threads), splitting(executor):
                return self.of_image(
                    image, mask, channel_axis=channel_axis, shuffled=shuffled, complete=complete
                )
        own, pixels, inside = self.read(image, mask, channel_axis)
        field = own.field(pixels, inside, complete=complete)
        result = own.of_fields([field], complete=complete)
        return with_control(result, own.of_fields([shuffle(field)])) if shuffled else result

    def of_fields(self, given: Sequence[Field | None], *, complete: bool = True) -> Result:
        """The result for one field, or for the pooled counts of several that share a ruler.

        A `complete` one also has what a second count, without the stray pixels, tells.
        """
        if not any(field and field.clean for field in given):
            return self._result(given, complete)
        cleaned = [field and (field.clean or field) for field in given]
        if not complete:
            return self._result(cleaned if self.robust_value else given, complete)
        clean = self._result(cleaned)
        result = clean if self.robust_value else self._result(given)
        field = next(field for field in given if field and field.clean)
        assert field.clean is not None
        details = {
            **result.details,
            **{name: clean.details[name] for name in (*self.robust, *_OF_THE_SPECIMEN)},
            "strays": len(field.region) - len(field.clean.region),
            "stray_shift": result.value - clean.value,
        }
        felt = self.uses_range and not (
            self.robust_value or self.value_range or math.isnan(result.value)
        )
        error = max(result.error, clean.error) if self.robust else result.error
        message = (
            "a few stray pixels set the range; drop_strays leaves them out"
            if felt
            else result.message
        )
        return replace(result, error=error, message=message, details=details)

    def _result(self, given: Sequence[Field | None], complete: bool = True) -> Result:
        details = dict.fromkeys((*FACTS, *self.reports), math.nan) if complete else {}
        found = [field for field in given if field is not None]
        if not found:
            message = "the region is empty; check the mask"
            return Result(math.nan, "empty_region", message=message, details=details)
        sets = [self.templates_of(field) for field in found if self.fits(field.values.shape)]
        windows = max([each.count for each in sets], default=0)
        first, used, remark = sets[0].field if sets else found[0], 0, ""
        if complete:
            used = first.survey.used
            details |= found[0].facts
            details["gray_step"] = float(first.ruler.step) if first.top else math.nan
            if details["bulk_share"] < 0.5 and self.uses_range and self.value_range is None:
                remark = "a few pixels set the range; mask them, or set value_range"
        if self.templates and windows < self.templates:
            few = f"only {windows:,} template(s) fit; use fewer templates, or a larger region"
            return Result(math.nan, "too_small", math.nan, windows, used, few, details)
        if lack := self.shortage(self.templates or windows):
            return Result(math.nan, "too_small", math.nan, windows, used, lack, details)
        if self.templates:
            whole = [
                Templates(f, self.m, self.delay, self.enlarged)
                for f in found
                if self.fits(f.values.shape)
            ]
            return mean_of_draws(self, whole, details, remark)
        for each in sets:
            each.complete = complete
        tally = pooled([self.tally(each) for each in sets if each.count > 1])
        try:
            value = self.evaluate(tally, first, details) + 0.0  # never −0.0
        except Undefined as reason:
            return Result(math.nan, "undefined", math.nan, windows, used, str(reason), details)
        status = "ok" if tally.error is None else "estimated"
        return Result(value, status, tally.error or 0.0, windows, used, remark, details)

    @classmethod
    def value_of(
        cls,
        image: ArrayLike,
        mask: ArrayLike | None,
        channel_axis: int | None,
        threads: int | None,
        **options: Any,
    ) -> float:
        """For the arguments of a measure's own function: the value, or NaN with a warning."""
        result = cls.with_options(**options).of_image(
            image, mask, threads, channel_axis=channel_axis, complete=False
        )
        if math.isnan(result.value):
            warnings.warn(
                f"{result.status}: {result.message}", UndefinedEntropyWarning, stacklevel=3
            )
        return result.value


@lru_cache(maxsize=256, typed=True)
def _kept(kind: type[Measure], /, **options: Any) -> Measure:
    """Checking the settings would take a good part of a call on a small image."""
    return kind._checked(**options)
