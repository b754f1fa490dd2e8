"""A reference: what was learned from good samples, and the check against it."""

from __future__ import annotations

import math
from dataclasses import dataclass, field, replace
from typing import NamedTuple, Self

import numpy as np

from texgauge import glossary
from texgauge.core.errors import UnreadableError
from texgauge.core.parallel import limited
from texgauge.core.text import printable
from texgauge.core.types import Array, PathName, Spacing
from texgauge.core.validation import as_real
from texgauge.descriptors.network import NetworkWeights
from texgauge.inspection import capture, conformal
from texgauge.inspection.detectors.network import Network
from texgauge.inspection.faults import CAUGHT, Fault
from texgauge.inspection.framing import Framing, MisfitError, UnusableError
from texgauge.inspection.judge import judge
from texgauge.inspection.model import Model
from texgauge.inspection.photos import Photo, frame_facts, measure
from texgauge.inspection.verdict import Tolerances, Verdict, unjudged
from texgauge.io.loader import Page, Source

_LISTED = 10


class Remark(NamedTuple):
    """A sample of a `Reference`, and what is the matter with it.

    Attributes
    ----------
    name : str
        Its file name, or its place in the list.
    message : str
        In words.

    Examples
    --------
    >>> import texgauge as tg
    >>> name, message = tg.Remark("17.png", "it is blank")
    >>> message
    'it is blank'
    """

    name: str
    message: str


@dataclass(frozen=True, eq=False, kw_only=True)
class Reference:
    """What good surfaces look like, from `learn` or `load_reference`. Printing it gives a summary.

    Attributes
    ----------
    false_reject : float
        The rate that was asked for.
    expected_rate : float
        The rate to expect.
    interval : tuple of float
        It holds this reference's true rate, at 90 %.
    threshold : float
        A surface fails if its score is higher.
    images : int
        How many were learned from.
    parts : int
        Of how many different parts.
    inspected : float or None
        The share of the frame that is inspected, on the samples. A file of 0.1.0 does not tell.
    pixel_size : float or None
        In millimeters; the geometric mean, if pixels are not square.
    unit : str
        That of ``max_size``: ``"mm"`` or ``"pixels"``.
    sensitivity : tuple of Fault
        The smallest faults that are caught.
    odd : tuple of Remark
        The samples that look unlike the rest, worst first.
    left_out : tuple of Remark
        Those that could not be used.

    Methods
    -------
    check(image, mask=None, ...)
        Pass or fail one image.
    save(path, *, overwrite=False)
        Write it to a file.

    Examples
    --------
    >>> import texgauge as tg
    >>> good = [0.5 + tg.fbm(48, 0.5, rng=seed) / 100 for seed in range(19)]
    >>> reference = tg.learn(good)
    >>> reference.images, reference.expected_rate
    (19, 0.05)
    """

    false_reject: float
    expected_rate: float
    interval: tuple[float, float]
    threshold: float
    images: int
    parts: int
    framing: Framing = field(repr=False)
    inspected: float | None = field(repr=False)
    #: The size of a pixel, if it was given or the samples' files agree on it.
    spacing: Spacing | None = field(repr=False)
    sensitivity: tuple[Fault, ...] = field(repr=False)
    odd: tuple[Remark, ...] = field(repr=False)
    left_out: tuple[Remark, ...] = field(repr=False)
    model: Model = field(repr=False)
    ranges: capture.Ranges = field(repr=False)
    #: The global features of every sample.
    features: Array = field(repr=False)
    #: The samples' scores; format 1 has none.
    held_out: conformal.HeldOut | None = field(repr=False)
    #: Stored in format 1, which was learned on files as a plain viewer shows them, and reads so.
    as_shown: bool = field(default=False, repr=False)

    @property
    def pixel_size(self) -> float | None:
        """In millimeters; the geometric mean, if pixels are not square."""
        return math.sqrt(math.prod(self.spacing)) if self.spacing else None

    @property
    def unit(self) -> str:
        """That of ``max_size``."""
        return "mm" if self.spacing else "pixels"

    @property
    def rate_words(self) -> str:
        low, high = self.interval
        return (
            f"False rejects: {self.false_reject:.1%} asked, {self.expected_rate:.1%} expected; "
            f"this reference's true rate is {low:.1%} to {high:.1%} "
            f"({conformal.CONFIDENCE:.0%} interval)."
        )

    @glossary.documented(glossary.CHECKING)
    def check(
        self,
        image: Source,
        mask: Source | None = None,
        *,
        page: int | None = None,
        threads: int | None = None,
        false_reject: float | None = None,
        max_delta_e: float | None = None,
        max_contrast: float | None = None,
        max_delta_h: float | None = None,
        max_defects: int | None = None,
        max_size: float | None = None,
    ) -> Verdict:
        """Pass or fail one image.

        Parameters
        ----------
        image : path or array_like
            A file, or a gray or sRGB array.
        mask : path or array_like
            In place of the reference's mask, or of its search for the part.

        Returns
        -------
        Verdict
            An image that is blank, saturated or unreadable fails as ``"unusable"``.

        Raises
        ------
        ValueError
            If an array is no image, the mask does not fit, or a setting is out of range.
        """
        moved = self.at_rate(false_reject)
        limits = Tolerances(max_delta_e, max_contrast, max_delta_h, max_defects, max_size)
        self.require_mask(mask is not None)
        with limited(threads):
            try:
                photo = Photo.of_page(Page.of(image, page), mask)
            except (OSError, UnreadableError) as error:
                return unjudged(moved.threshold, "unusable", str(error), (0, 0))
            return moved.check_photo(photo, limits)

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
        return judge(measured, shape, self.model, self.threshold, tolerances, camera, self.spacing)

    def at_rate(self, false_reject: float | None) -> Self:
        """With the threshold that learning would have set for another rate.

        The smallest faults caught hold only for the first threshold, so it lists none.
        """
        if false_reject is None or false_reject == self.false_reject:
            return self
        false_reject = as_real(false_reject, "false_reject", 0, 1, strict=True)
        if self.held_out is None:
            raise ValueError(
                "false_reject needs the scores of the samples, which a reference of format 1 does "
                "not hold; learn it again"
            )
        if (needed := conformal.parts_needed(false_reject)) > self.parts:
            raise ValueError(
                f"false_reject={false_reject:g} needs at least {needed:,} parts, and the reference "
                f"has {self.parts:,}; use {conformal.lowest_rate(self.parts):g} or more, or learn "
                "again from more parts"
            )
        threshold, rate, interval = conformal.cutoff(*self.held_out, false_reject)
        return replace(
            self,
            false_reject=false_reject,
            threshold=threshold,
            expected_rate=rate,
            interval=interval,
            sensitivity=self.sensitivity if threshold == self.threshold else (),
        )

    def with_weights(self, source: PathName | None) -> Self:
        """Taking the network's weights from another folder or name; they must be the same."""
        if source is None:
            return self
        *others, last = self.model.local
        if not isinstance(network := last.detector, Network):
            raise ValueError(
                "weights are for a reference with the network; learn it again with that"
            )
        network = replace(
            network, weights=NetworkWeights.of(source)._replace(sha256=network.weights.sha256)
        )
        network.weights.verified()
        local = (*others, replace(last, detector=network))
        return replace(self, model=replace(self.model, local=local))

    def require_weights(self) -> None:
        """Refuse, before any work, if a detector cannot run here."""
        for detector in self.model.detectors:
            if isinstance(detector, Network):
                detector.weights.verified()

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

    @glossary.documented()
    def save(self, path: PathName, *, overwrite: bool = False) -> None:
        """Write it to one file, whole or not at all, for `load_reference`.

        Parameters
        ----------
        path : path
            Of the file.

        Raises
        ------
        FileExistsError
            If it exists, and `overwrite` is not set.
        """
        from texgauge.inspection.storage import save_reference

        save_reference(self, path, overwrite=overwrite)

    def __str__(self) -> str:
        parts = f" of {self.parts:,} parts" if self.parts != self.images else ""
        lines = [f"Learned from {self.images:,} images{parts}. Inspected: {self.framing}."]
        if self.inspected is not None:
            lines.append(f"That is {self.inspected:.0%} of the frame{self._scale_words()}.")
        if len(colors := self.model.overall.means) > 1:
            lines.append(f"The samples come in {len(colors)} colors; those between them fail.")
        headings = (
            "could not be used, and were left out",
            "look unlike the rest; if they are not good, remove them and learn again",
        )
        for remarks, heading in zip((self.left_out, self.odd), headings, strict=True):
            if remarks:
                lines.append(f"{len(remarks):,} sample(s) {heading}:")
                lines += [f"  {name}: {message}" for name, message in remarks[:_LISTED]]
                lines += [f"  and {len(remarks) - _LISTED:,} more"] * (len(remarks) > _LISTED)
        lines.append(self.rate_words)
        if self.left_out and self.held_out:
            lines.append("Samples that could not be used count among them.")
        if self.sensitivity:
            where = "good parts, in the worst direction" if self.held_out else "its own samples"
            lines.append(f"The smallest faults caught on {CAUGHT:.0%} of {where}:")
            lines += ["  {:<30}{}".format(*fault.words) for fault in self.sensitivity]
        return "\n".join(map(printable, lines))

    def _scale_words(self) -> str:
        sides = " × ".join(dict.fromkeys(f"{side:.4g}" for side in (self.spacing or ())[::-1]))
        network = any(isinstance(each, Network) for each in self.model.detectors)
        return f", at {sides} mm a pixel" * bool(sides) + ", also by the network" * network
