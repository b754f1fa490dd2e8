"""The reference: what was learned from good samples, the check against it, and its summary."""

from __future__ import annotations

import hashlib
import math
import warnings
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple, Self

import numpy as np

from texgauge import glossary
from texgauge.core.errors import UnreadableError
from texgauge.core.parallel import limited
from texgauge.core.text import printable
from texgauge.core.types import Array, PathName, Source
from texgauge.core.validation import as_real
from texgauge.descriptors.network import NetworkWeights
from texgauge.inspection import capture, conformal, mosaic, storage
from texgauge.inspection.detectors.network import Network
from texgauge.inspection.detectors.overall import is_colored
from texgauge.inspection.evaluation import Rate
from texgauge.inspection.faults import CAUGHT
from texgauge.inspection.flaws import with_flaws
from texgauge.inspection.framing import Framing, MisfitError, UnusableError
from texgauge.inspection.judge import Judge
from texgauge.inspection.photos import Photo, frame_facts, measure
from texgauge.inspection.verdict import Tolerances, Verdict, unjudged
from texgauge.io.files import content_hash

#: A summary names at most this many samples of each kind.
_MAX_LISTED = 10
_VERSION_1_WARNING = (
    "{path} was learned by texgauge 0.1.0, which misread some kinds of file: ImageJ, OME or LSM "
    "with a lookup table or MinIsWhite; several channels, or four deep planes tagged RGBA; DICOM "
    "padding, GDAL no-data and an electron microscope's information bar; slides and Micro-Manager "
    "sets; NIfTI that is coarse along its first or second axis; BMP or OpenEXR with a channel that "
    "is not declared as alpha; PNG gamma and chromaticities, EXIF's Adobe RGB mark and OpenEXR's "
    "colors; masks with an inverted table, a white palette background, scaled labels, a position "
    "in space or soft edges; masked Dask arrays and Pillow palette images. If its samples were "
    "such, learn it again"
)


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
class Reference(storage.ReferenceData):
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
    sha256 : str
        Of the file that it was loaded from, or else of the one that `save` writes.
    sensitivity : tuple of Fault
        The smallest faults that are caught.
    odd : tuple of Remark
        The samples that look unlike the rest, worst first.
    set_aside : tuple of Remark
        Those of them that were taken for bad parts. They have no part in the threshold.
    known_scores : tuple of float
        The score of each known defective sample, by a model that never saw it.
    left_out : tuple of Remark
        The samples that could not be used.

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

    odd: tuple[Remark, ...] = field(repr=False)
    set_aside: tuple[Remark, ...] = field(default=(), repr=False)
    left_out: tuple[Remark, ...] = field(repr=False)
    #: That of the file it was loaded from, which another release wrote with other bytes. A changed
    #: copy does not inherit it.
    _file_sha256: str = field(default="", init=False, repr=False)

    @property
    def pixel_size(self) -> float | None:
        """The side of a pixel in millimeters; the geometric mean, if pixels are not square."""
        return math.sqrt(math.prod(self.spacing)) if self.spacing else None

    @property
    def unit(self) -> str:
        """The unit of ``max_size``."""
        return "mm" if self.spacing else "pixels"

    @property
    def sha256(self) -> str:
        """The SHA-256 of the file that it was loaded from, or else of the one `save` writes."""
        return self._file_sha256 or hashlib.sha256(storage.file_bytes(self)).hexdigest()

    @property
    def rate_words(self) -> str:
        """The false-reject rates, as a sentence."""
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
        reference = self.at_rate(false_reject)
        tolerances = Tolerances(max_delta_e, max_contrast, max_delta_h, max_defects, max_size)
        self.require_mask(mask is not None)
        with limited(threads):
            try:
                photo = Photo.read(image, self.framing, mask, page)
            except (OSError, UnreadableError) as error:
                return unjudged(reference.threshold, "unusable", str(error), (0, 0))
            return reference.check_photo(photo, tolerances)

    def check_photo(self, photo: Photo, tolerances: Tolerances) -> Verdict:
        """Do what `check` does, for an image that is already read."""
        shape = np.shape(photo.pixels)[:2]
        try:
            measured = measure(photo, self.framing)
        except UnusableError as error:
            camera = capture.changes(frame_facts(photo, self.framing), self.ranges)
            if isinstance(error, MisfitError) and camera:
                return unjudged(self.threshold, "capture", "; ".join(camera), shape)
            message = "; also, ".join([str(error), *camera])
            return unjudged(self.threshold, "unusable", message, shape)
        facts = measured.sample.facts
        camera = capture.changes(facts, self.ranges)
        if is_colored(self.features) and mosaic.is_bayer([mosaic.middle(photo.pixels)]):
            camera.insert(0, f"it is a raw Bayer mosaic; {mosaic.REMEDY}")
        judge = Judge(self.model, self.threshold, tolerances, self.spacing)
        verdict = judge.verdict(
            measured, shape, camera, capture.harmless_changes(facts, self.ranges)
        )
        verdict = with_flaws(verdict, measured.flaws, self.spacing or capture.spacing(facts))
        remarks = filter(None, [verdict.message, self.framing.past_bits(photo.pixels)])
        return replace(verdict, message="; also, ".join(remarks))

    def at_rate(self, false_reject: float | None) -> Self:
        """Return a copy with the threshold that learning would have set for another rate.

        The smallest faults were found for one threshold, so a copy with another lists none.
        """
        if false_reject is None or false_reject == self.false_reject:
            return self
        false_reject = as_real(false_reject, "false_reject", 0, 1, strict=True)
        if self.held_out is None:
            raise ValueError(
                "false_reject needs the scores of the samples, which a reference of format 1 does "
                "not hold; learn it again"
            )
        parts = min(self.parts, int(self.held_out.parts.max()) + 1)  # Taught ones have no score.
        if (needed := conformal.parts_needed(false_reject)) > parts:
            raise ValueError(
                f"false_reject={false_reject:g} needs at least {needed:,} parts, and the reference "
                f"has {parts:,}; use {conformal.lowest_rate(parts):g} or more, or learn again from "
                "more parts"
            )
        threshold, rate, interval = self.held_out.cutoff(false_reject)
        return replace(
            self,
            false_reject=false_reject,
            threshold=threshold,
            expected_rate=rate,
            interval=interval,
            sensitivity=self.sensitivity if threshold == self.threshold else (),
        )

    def with_weights(self, source: PathName | None) -> Self:
        """Return a copy that takes the same weights of the network from another folder or name."""
        if source is None:
            return self
        *others, last = self.model.local
        if not isinstance(last.detector, Network):
            raise ValueError(
                "weights are for a reference with the network; learn it again with that"
            )
        weights = NetworkWeights.of(source)._replace(sha256=last.detector.weights.sha256)
        weights.verified()
        last = replace(last, detector=replace(last.detector, weights=weights))
        return replace(self, model=replace(self.model, local=(*others, last)))

    @property
    def network_weights(self) -> NetworkWeights | None:
        return next((own.weights for own in self.model.detectors if isinstance(own, Network)), None)

    def warm_up(self) -> list[Array]:
        """Load all that a check needs, so that the first part does not wait for it.

        Return the images that it has checked, one in color and one in gray.
        """
        image = np.random.default_rng(0).integers(100, 140, (128, 128, 3), dtype=np.uint8)
        image[20:28, 20:28] = image[60, 30:110] = 0
        for pixels in (images := [image, image[..., 0].copy()]):
            replace(self, framing=Framing()).check(pixels)
        return images

    def require_weights(self) -> None:
        """Raise if the reference has the network and cannot run it here."""
        if weights := self.network_weights:
            weights.verified()

    def require_mask(self, given: bool) -> None:
        """Raise if each sample had its own mask, and the image to check has none."""
        if self.framing.part == "masks" and not given:
            raise ValueError(
                "this reference was learned with a mask for each image; give this one's too "
                "(mask=, or --masks)"
            )

    def outside(self, tolerances: Tolerances) -> int:
        """Return how many of the good samples exceed these tolerances."""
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
        storage.write(self, path, overwrite=overwrite)

    def __str__(self) -> str:
        parts = f" of {self.parts:,} parts" if self.parts != self.images else ""
        lines = [f"Learned from {self.images:,} images{parts}. Inspected: {self.framing}."]
        if self.inspected is not None:
            line = f"That is {self.inspected:.0%} of the frame"
            if self.spacing:
                sides = dict.fromkeys(f"{side:.4g}" for side in reversed(self.spacing))
                line += f", at {' × '.join(sides)} mm a pixel"
            if self.network_weights:
                line += ", also by the network"
            lines.append(f"{line}.")
        if (colors := len(self.model.overall.means)) > 1:
            lines.append(f"The samples come in {colors} colors; those between them fail.")
        lines += _remark_lines(self.left_out, "could not be used, and were left out")
        lines += _remark_lines(
            self.set_aside, "look bad, and were set aside; if they are good, teach them (--update)"
        )
        lines += _remark_lines(
            tuple(remark for remark in self.odd if remark not in self.set_aside),
            "look unlike the rest; if they are not good, remove them and learn again",
        )
        lines.append(self.rate_words)
        if self.set_aside:
            lines.append("Samples that were set aside count among them, since they may be good.")
        if self.left_out and self.version > 1:
            lines.append("Samples that could not be used count among them.")
        lines += self._lesson_lines()
        if self.sensitivity:
            where = "good parts, in the worst direction" if self.version > 1 else "its own samples"
            lines.append(f"The smallest faults caught on {CAUGHT:.0%} of {where}:")
            lines += ["  {:<30}{}".format(*fault.words) for fault in self.sensitivity]
        return "\n".join(map(printable, lines))

    def _lesson_lines(self) -> list[str]:
        lines, lessons = [], self.model.lessons
        if total := len(self.known_scores):
            escaped = sum(score <= self.threshold for score in self.known_scores)
            low, high = Rate(escaped, total).interval
            lines.append(
                f"Escapes: {escaped:,} of {total:,} known defective images passed a model that "
                f"never saw them; the true rate is {low:.0%} to {high:.0%}."
            )
        if kinds := sorted(set(lessons.kinds)):
            lines.append(f"Defects are named {', '.join(kinds)}, where they are like those.")
        if len(lessons.marks) or len(lessons.surfaces):
            lines.append(
                f"It was taught {len(lessons.marks):,} mark(s) and {len(lessons.surfaces):,} whole "
                "surface(s). What is like them passes, even if it is among the faults below."
            )
        return lines


def _remark_lines(remarks: tuple[Remark, ...], heading: str) -> list[str]:
    if not remarks:
        return []
    lines = [f"{len(remarks):,} sample(s) {heading}:"]
    lines += [f"  {name}: {message}" for name, message in remarks[:_MAX_LISTED]]
    if len(remarks) > _MAX_LISTED:
        lines.append(f"  and {len(remarks) - _MAX_LISTED:,} more")
    return lines


@glossary.documented(glossary.CHECKING)
def load_reference(path: PathName, *, weights: PathName | None = None) -> Reference:
    """Read a reference file, of this version or any earlier one.

    Parameters
    ----------
    path : path
        A file that `learn`, `Reference.save` or ``texgauge learn`` wrote.

    Returns
    -------
    Reference
        For the same pixels, it gives the scores that it gave when it was saved.

    Raises
    ------
    ValueError
        If the file is damaged, from a newer version, or would now give other scores.
    OSError
        If it cannot be opened.

    Warns
    -----
    UserWarning
        If 0.1.0 learned it. That release misread some kinds of file, which the warning lists.

    Examples
    --------
    >>> import texgauge as tg
    >>> good = [0.5 + tg.fbm(48, 0.5, rng=seed) / 100 for seed in range(19)]
    >>> reference = tg.learn(good)
    >>> reference.save("product.ref")
    >>> tg.load_reference("product.ref").threshold == reference.threshold
    True
    """
    data = storage.read(path)
    if data.version == 1:
        warnings.warn(_VERSION_1_WARNING.format(path=path), UserWarning, stacklevel=2)
    fields: dict[str, Any] = vars(data) | {
        "odd": tuple(map(Remark._make, data.odd)),
        "set_aside": tuple(map(Remark._make, data.set_aside)),
        "left_out": tuple(map(Remark._make, data.left_out)),
    }
    reference = Reference(**fields).with_weights(weights)
    object.__setattr__(reference, "_file_sha256", content_hash(path))
    return reference
