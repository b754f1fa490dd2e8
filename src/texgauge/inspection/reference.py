"""A reference: what was learned from good samples, and the check against it."""

from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from texgauge.core.errors import UnreadableError
from texgauge.core.text import printable
from texgauge.core.threads import limited
from texgauge.core.types import Array, PathName
from texgauge.inspection import capture
from texgauge.inspection.conformal import CONFIDENCE
from texgauge.inspection.framing.surface import Framing, MisfitError, UnusableError
from texgauge.inspection.judging import judge
from texgauge.inspection.model import Model
from texgauge.inspection.photos import Photo, frame_facts, measure
from texgauge.inspection.sensitivity import CAUGHT, Fault
from texgauge.inspection.verdict import Tolerances, Verdict, unjudged
from texgauge.io.source import Page, Source

_LISTED = 10


class Remark(NamedTuple):
    """A sample, by its file name or its index, and what is the matter with it."""

    name: str
    message: str


@dataclass(frozen=True, eq=False, kw_only=True)
class Reference:
    """Made by `learn` or `load_reference`. Printing it gives a summary."""

    #: The rate that was asked for, the rate to expect, and a 90 % interval for the true one.
    false_reject: float
    expected_rate: float
    interval: tuple[float, float]
    threshold: float
    #: How many images were learned from, and of how many parts.
    images: int
    parts: int
    framing: Framing = field(repr=False)
    #: The smallest faults that are caught.
    sensitivity: tuple[Fault, ...] = field(repr=False)
    #: The samples that look unlike the rest, worst first, and those that could not be used.
    odd: tuple[Remark, ...] = field(repr=False)
    left_out: tuple[Remark, ...] = field(repr=False)
    model: Model = field(repr=False)
    ranges: capture.Ranges = field(repr=False)
    #: The global features of every sample.
    features: Array = field(repr=False)
    #: Stored in format 1, which was learned on files as a plain viewer shows them, and reads so.
    as_shown: bool = field(default=False, repr=False)

    def check(
        self,
        image: Source,
        mask: Source | None = None,
        *,
        page: int | None = None,
        threads: int | None = None,
        **tolerances: float | None,
    ) -> Verdict:
        """Pass or fail a gray or sRGB array, or a file; a stack needs `page`.

        `mask`, an array or a file, takes the place of the reference's mask or of its search for
        the part. `tolerances` are ``max_delta_e``, ``max_contrast`` (a factor) and
        ``max_delta_h``; each replaces the learned limit of its test. An image that is blank,
        saturated or unreadable fails with the reason ``unusable``.
        """
        limits = Tolerances(**tolerances)
        self.require_mask(mask is not None)
        with limited(threads):
            try:
                photo = Photo.of_page(Page.of(image, page, as_shown=self.as_shown), mask)
            except (OSError, UnreadableError) as error:
                return unjudged(self.threshold, "unusable", str(error), (0, 0))
            return self.check_photo(photo, limits)

    def check_photo(self, photo: Photo, tolerances: Tolerances) -> Verdict:
        """`check`, for an image that is already read."""
        shape = np.shape(photo.pixels)[:2]
        try:
            measured = measure(photo, self.framing)
        except UnusableError as error:
            camera = capture.changes(frame_facts(photo, self.framing), self.ranges)
            if isinstance(error, MisfitError) and camera:
                return unjudged(self.threshold, "capture", "; ".join(camera), shape)
            return unjudged(
                self.threshold, "unusable", "; also, ".join([str(error), *camera]), shape
            )
        camera = capture.changes(measured.sample.facts, self.ranges)
        return judge(measured, shape, self.model, self.threshold, tolerances, camera)

    def require_mask(self, given: bool) -> None:
        """Refuse to check whole frames against samples that were masked one by one."""
        if self.framing.part == "masks" and not given:
            raise ValueError(
                "this reference was learned with a mask for each image; give this one's too "
                "(mask=, or --masks)"
            )

    def outside(self, tolerances: Tolerances) -> int:
        """How many of the good samples are past these tolerances."""
        changes = map(self.model.overall.change, self.features)
        return sum(max(tolerances.shares(change).values(), default=0) > 1 for change in changes)

    def save(self, path: PathName, *, overwrite: bool = False) -> None:
        """Write one file, whole or not at all, that `load_reference` reads."""
        from texgauge.inspection.storage import save_reference

        save_reference(self, path, overwrite=overwrite)

    def __str__(self) -> str:
        parts = f" of {self.parts:,} parts" if self.parts != self.images else ""
        lines = [f"Learned from {self.images:,} images{parts}. Inspected: {self.framing}."]
        headings = (
            "could not be used, and were left out",
            "look unlike the rest; if they are not good, remove them and learn again",
        )
        for remarks, heading in zip((self.left_out, self.odd), headings, strict=True):
            if remarks:
                lines.append(f"{len(remarks):,} sample(s) {heading}:")
                lines += [f"  {name}: {message}" for name, message in remarks[:_LISTED]]
                lines += [f"  and {len(remarks) - _LISTED:,} more"] * (len(remarks) > _LISTED)
        low, high = self.interval
        lines.append(
            f"False rejects: {self.false_reject:.1%} asked, {self.expected_rate:.1%} expected; "
            f"this reference's true rate is {low:.1%} to {high:.1%} ({CONFIDENCE:.0%} interval)."
        )
        lines.append(f"The smallest faults caught on {CAUGHT:.0%} of its own samples:")
        lines += ["  {:<30}{}".format(*fault.words) for fault in self.sensitivity]
        return "\n".join(map(printable, lines))
