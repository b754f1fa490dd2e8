"""The base class of all measures, which leads from an image to a `Result`.

A measure declares its settings with `option`, counts over templates in `Measure.tally`, and turns
the counts into a value in `Measure.evaluate`. Masks, stray pixels, statuses and subsamples are
handled here.
"""

import copy
import math
import warnings
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, fields, replace
from functools import lru_cache, partial
from typing import Any, ClassVar, Self

from numpy.typing import ArrayLike

from texgauge.core.parallel import limited, splitting
from texgauge.core.regions import bounding_box
from texgauge.core.types import Array
from texgauge.core.validation import MAX_LEVELS, as_flag, as_int, as_range, as_real
from texgauge.entropy.image import NARROW_BULK, PreparedImage, as_channels, as_image, prepare
from texgauge.entropy.outliers import Outliers
from texgauge.entropy.result import (
    Result,
    Status,
    Tally,
    Undefined,
    UndefinedEntropyWarning,
    pool_tallies,
)
from texgauge.entropy.subsample import Draws, mean_of_subsamples, shuffle, with_control
from texgauge.entropy.templates import Templates, as_sides, check_size, extent
from texgauge.entropy.windows import Windows

#: These details describe the specimen, so they always leave out stray pixels.
_SPECIMEN_FACTS = ("gray_steps", "source_levels", "bulk_share")
#: The entries of `Result.details` that every measure has.
FACTS = ("range_low", "range_high", "gray_step", *_SPECIMEN_FACTS, "strays", "stray_shift")
_STRAYS_SET_RANGE = "a few stray pixels set the range; drop_strays leaves them out"
_FEW_SET_RANGE = "a few pixels set the range; mask them, or set value_range"
#: Measures whose settings all have these types are cached.
_HASHABLE = frozenset((int, float, str, bool, type(None)))

at_least_zero = partial(as_real, low=0)


def option(default: Any, check: Callable[[Any, str], Any], kind: type, help: str) -> Any:
    """Declare a setting. It becomes a keyword, a flag of type `kind`, and a column."""
    return field(default=default, metadata={"check": check, "kind": kind, "help": help})


def as_base(value: Any, name: str) -> float:
    return as_real(value, name, 1, strict=True)


def error_option(default: float) -> Any:
    text = "Largest error of an estimate, at 99.7 % confidence; 0 is always exact."
    return option(default, at_least_zero, float, text)


def tolerance_option() -> Any:
    return option(None, at_least_zero, float, "Largest difference that matches, in pixel units.")


def normalize_option() -> Any:
    return option(True, as_flag, bool, "Divide by the largest possible entropy.")


@dataclass(frozen=True, kw_only=True)
class Measure(ABC):
    """A measure with its settings, which are checked when it is made."""

    #: Whether it compares templates with enlarged ones.
    enlarged: ClassVar[bool] = False
    #: Whether the range of the image decides its value, so that stray pixels deserve a remark.
    uses_range: ClassVar[bool] = False
    #: Whether the standard deviation of the image decides its value.
    uses_deviation: ClassVar[bool] = False
    #: The entries it adds to `Result.details`, with their types.
    reports: ClassVar[Mapping[str, type]] = {}
    #: The entries of `reports` that a figure of its map shows beside the value.
    mapped: ClassVar[tuple[str, ...]] = ()
    #: The entries of `reports` for which stray pixels are always outside the region.
    robust: ClassVar[tuple[str, ...]] = ()

    m: tuple[int, ...] = option(
        2, as_sides, tuple, "Template size: one number, ROWS,COLS, or SLICES,ROWS,COLS."
    )
    delay: int = option(1, as_int, int, "Spacing of the pixels in a template.")
    base: float = option(math.e, as_base, float, "Base of the logarithm.")
    levels: int | None = option(
        None,
        partial(as_int, low=2, high=MAX_LEVELS),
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
        """Return the measure with these settings. The error for an unknown one lists the others."""
        if all(type(value) in _HASHABLE for value in options.values()):
            return _cached_measure(cls, **options)  # type: ignore[return-value]
        return cls._checked(**options)

    @classmethod
    def _checked(cls, **options: Any) -> Self:
        known = [setting.name for setting in fields(cls)]
        if unknown := options.keys() - known:
            raise TypeError(
                f"{cls.__name__.lower()} entropy has no option {min(unknown)!r}; "
                f"it takes {', '.join(known)}"
            )
        return cls(**options)

    @abstractmethod
    def tally(self, templates: Templates) -> Tally:
        """Return the counts that the value is computed from. There are at least two templates."""

    @abstractmethod
    def evaluate(self, tally: Tally, image: PreparedImage, details: dict[str, float]) -> float:
        """Return the value of the counts, or raise `Undefined`.

        The entries of `reports` are written into `details`, which is empty if they are not wanted.
        """

    @property
    def robust_value(self) -> bool:
        """Whether the value itself is one of the `robust` entries."""
        return False

    def shortage(self, windows: int) -> str | None:
        """Return what to change if `windows` templates are too few, and otherwise `None`."""
        if windows >= 2:
            return None
        return f"only {windows} template(s) fit; use a smaller m or delay, or a larger region"

    def quick_map(self, image: PreparedImage, windows: Windows) -> dict[str, Array] | None:
        """Return a whole map at once, or `None` to have each window measured on its own.

        The result holds ``value``, and the entries of `mapped` if `windows.complete`.
        """
        return None

    def quick_regions(self, regions: Sequence[tuple[Array, Array]]) -> list[Result | None]:
        """Return the complete results of many 2-D regions, each given as its pixels and its mask.

        `None` stands for a region that must be measured on its own.
        """
        return [None] * len(regions)

    def quick_draws(self, templates: Templates, size: int, complete: bool) -> Draws | None:
        """Return the values of all draws of `size` templates, or `None` to have each measured."""
        return None

    def fits(self, shape: tuple[int, ...]) -> bool:
        """Return whether a template fits in this shape. Raise if it does, but is past the limit."""
        if any(map(int.__gt__, extent(self.m, self.delay, self.enlarged), shape)):
            return False
        check_size(self.m)
        return True

    def on_volumes(self) -> Self:
        """Return the measure for volumes, where an `m` of two sides means a flat template."""
        return replace(self, m=(1, *self.m)[-3:])

    def joined(self, channels: int) -> Self:
        """Return the measure for images of shape ``(channels, slices, rows, cols)``."""
        joined = copy.copy(self)
        object.__setattr__(joined, "m", (channels, *(1, *self.m)[-3:]))
        return joined

    def read(
        self, image: ArrayLike, mask: ArrayLike | None, channel_axis: int | None = None
    ) -> tuple[Self, Array, Array | None]:
        """Check a caller's image. Return the measure that fits it, its pixels and its region."""
        if channel_axis is None:
            return self, *as_image(image, mask, len(self.m))
        pixels, inside = as_channels(image, mask, len(self.m), channel_axis)
        return self.joined(len(pixels)), pixels, inside

    def templates_of(self, image: PreparedImage) -> Templates:
        """Return the templates of an image, after reducing it to `levels` if that is set."""
        image = image.quantized(self.levels) if self.levels else image
        return Templates(image, self.m, self.delay, self.enlarged)

    def prepare_cropped(
        self, pixels: Array, inside: Array | None, *, complete: bool = True
    ) -> PreparedImage | None:
        """Prepare a checked image, cropped to its region so that a mask equals a crop.

        Unless the result is to be `complete`, stray pixels are looked for only if they matter.
        """
        if inside is not None and inside.any():
            box = bounding_box(inside)
            pixels, inside = pixels[box], inside[box]
        if complete or self.drop_strays or self.robust_value:
            return self.prepare(pixels, inside)
        return prepare(pixels, inside, self.value_range)

    def prepare(
        self, pixels: Array, inside: Array | None, strays: Array | None = None
    ) -> PreparedImage | None:
        """Prepare a checked image and find its stray pixels.

        A patch may be given the `strays` of the region that it was cut from.
        """
        image = prepare(pixels, inside, self.value_range)
        if image and (strays is None or not strays.any()):
            strays = image.find_strays()
        if image is None or strays is None:
            return image
        clean = prepare(pixels, ~strays if inside is None else inside & ~strays, self.value_range)
        return clean if self.drop_strays else replace(image, clean=clean)

    def of_image(
        self,
        image: ArrayLike,
        mask: ArrayLike | None = None,
        threads: int | None = None,
        executor: object = None,
        *,
        channel_axis: int | None = None,
        shuffled: bool = False,
        complete: bool = True,
    ) -> Result:
        """Measure a caller's image. Only a `complete` result has details."""
        if threads is not None or executor is not None:
            with limited(threads), splitting(executor):
                return self.of_image(
                    image, mask, channel_axis=channel_axis, shuffled=shuffled, complete=complete
                )
        measure, pixels, inside = self.read(image, mask, channel_axis)
        prepared = measure.prepare_cropped(pixels, inside, complete=complete)
        result = measure.of_prepared([prepared], complete=complete)
        if shuffled:
            return with_control(result, measure.of_prepared([shuffle(prepared)]))
        return result

    def of_prepared(
        self, images: Sequence[PreparedImage | None], *, complete: bool = True
    ) -> Result:
        """Measure one image, or the pooled counts of several that share a level scale.

        If there are stray pixels, a `complete` result takes a second count without them.
        """
        with_strays = next((image for image in images if image and image.clean), None)
        if with_strays is None or with_strays.clean is None:
            return self._result(images, complete)
        cleaned = [image and (image.clean or image) for image in images]
        if not complete:
            return self._result(cleaned if self.robust_value else images, complete)
        clean = self._result(cleaned)
        result = clean if self.robust_value else self._result(images)
        details = {
            **result.details,
            **{name: clean.details[name] for name in (*self.robust, *_SPECIMEN_FACTS)},
            "strays": len(with_strays.region) - len(with_strays.clean.region),
            "stray_shift": result.value - clean.value,
        }
        error = max(result.error, clean.error) if self.robust else result.error
        message = result.message
        strays_set_range = self.uses_range and not (self.robust_value or self.value_range)
        if strays_set_range and not math.isnan(result.value):
            message = _STRAYS_SET_RANGE
        return replace(result, error=error, message=message, details=details)

    def scaling_outliers(self, image: PreparedImage) -> Outliers | None:
        """Return an image's outliers, if they set a range or a deviation that this measure uses."""
        is_relative = getattr(self, "tolerance", None) is None
        by_range = (self.levels or (self.uses_range and is_relative)) and not self.value_range
        by_deviation = self.uses_deviation and is_relative
        if not (by_range or by_deviation) or (outliers := image.outliers) is None:
            return None
        set_scale = (by_range and outliers.set_range) or (by_deviation and outliers.set_deviation)
        return outliers if set_scale else None

    def with_outliers(self, result: Result, image: PreparedImage) -> Result:
        """Add a remark and details if outliers set the scale of the image behind a result.

        Stray pixels get only the remark, since they have details of their own.
        """
        details = result.details
        if outliers := self.scaling_outliers(image.clean or image):
            remark = outliers.remark
            fences = {"inlier_low": outliers.low, "inlier_high": outliers.high}
            details = {**details, "outlier_share": outliers.share, **fences}
        elif image.clean and not self.robust_value and (strays := self.scaling_outliers(image)):
            remedy = f"drop_strays or {strays.keep_values}"
            remark = f"a few stray pixels set the scale; {remedy} leaves them out"
        else:
            return result
        if result.message not in ("", _STRAYS_SET_RANGE, _FEW_SET_RANGE):
            remark = f"{result.message}; {remark}"
        return replace(result, message=remark, details=details)

    def _result(self, images: Sequence[PreparedImage | None], complete: bool = True) -> Result:
        """Count and evaluate the images as they are, with any stray pixels."""
        details = dict.fromkeys((*FACTS, *self.reports), math.nan) if complete else {}
        nonempty = [image for image in images if image is not None]
        if not nonempty:
            message = "the region is empty; check the mask"
            return Result(math.nan, "empty_region", message=message, details=details)
        fitting = [image for image in nonempty if self.fits(image.values.shape)]
        template_sets = [self.templates_of(image) for image in fitting]
        windows = max([templates.count for templates in template_sets], default=0)
        counted = template_sets[0].image if template_sets else nonempty[0]
        used, remark = 0, ""
        if complete:
            used = counted.summary.used
            details |= nonempty[0].facts
            details["gray_step"] = float(counted.level_scale.step) if counted.top else math.nan
            if details["bulk_share"] < NARROW_BULK and self.uses_range and self.value_range is None:
                remark = _FEW_SET_RANGE

        if self.templates and windows < self.templates:
            message = f"only {windows:,} template(s) fit; use fewer templates, or a larger region"
            return Result(math.nan, "too_small", math.nan, windows, used, message, details)
        if shortage := self.shortage(self.templates or windows):
            return Result(math.nan, "too_small", math.nan, windows, used, shortage, details)
        if self.templates:  # each draw is reduced to `levels` over its own range
            unquantized = [Templates(image, self.m, self.delay, self.enlarged) for image in fitting]
            return mean_of_subsamples(self, unquantized, self.templates, details, remark)

        tallies = []
        for templates in template_sets:
            if templates.count > 1:
                templates.complete = complete
                tallies.append(self.tally(templates))
        tally = pool_tallies(tallies)
        try:
            value = self.evaluate(tally, counted, details) + 0.0  # this turns −0.0 into 0.0
        except Undefined as reason:
            return Result(math.nan, "undefined", math.nan, windows, used, str(reason), details)
        status: Status = "ok" if tally.error is None else "estimated"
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
        """Take the arguments of a measure's public function. Warn if the value is NaN."""
        result = cls.with_options(**options).of_image(
            image, mask, threads, channel_axis=channel_axis, complete=False
        )
        if math.isnan(result.value):
            warnings.warn(
                f"{result.status}: {result.message}", UndefinedEntropyWarning, stacklevel=3
            )
        return result.value


@lru_cache(maxsize=256, typed=True)
def _cached_measure(kind: type[Measure], /, **options: Any) -> Measure:
    """Cache a measure, since checking its settings takes a good part of a call on a small image."""
    return kind._checked(**options)
