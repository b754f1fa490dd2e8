"""What the station's workers do. Only they decode images, so no file can crash the server."""

import io
import math
import os
import tempfile
import warnings
from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path
from typing import NamedTuple

import imagecodecs
import numpy as np
import tifffile

from texgauge.batch.engine import Runner
from texgauge.core import parallel, validation
from texgauge.core.errors import SettingError, UnreadableError
from texgauge.core.types import PathName, Row
from texgauge.inspection import storage
from texgauge.inspection.detectors.overall import Change
from texgauge.inspection.job import defect_rows, mask_as_png
from texgauge.inspection.learn import learn_again
from texgauge.inspection.photos import Photo
from texgauge.inspection.reference import Reference, load_reference
from texgauge.inspection.samples import GoodImage, good_images
from texgauge.inspection.update import update_reference
from texgauge.inspection.verdict import Tolerances
from texgauge.io.files import ImageFile
from texgauge.io.loader import Page, select_pages
from texgauge.io.readers.formats import reader_name
from texgauge.station.log import stored_reference

#: The readers whose files cannot point to other files of the server.
_SELF_CONTAINED = ("photo", "tiff", "npy")
_FORMATS = "PNG, JPEG, TIFF, BMP or another picture format"


@dataclass(frozen=True)
class Setup:
    """All that decides a verdict. The reference is the one of that hash in the log."""

    log: Path
    #: The station's own temporary folder.
    scratch: Path
    sha256: str
    tolerances: Tolerances
    false_reject: float | None
    weights: PathName | None
    max_pixels: int


class Lesson(NamedTuple):
    """What to teach: the files of overruled parts, and the samples that the reference is from."""

    good: Sequence[bytes]
    defective: Sequence[bytes]
    samples: Path | None


class Judged(NamedTuple):
    """The cells of a verdict, with what the log and the drift charts need besides."""

    cells: Row
    #: This is `None` for a file that could not be decoded. It is empty without a defect.
    mask_png: bytes | None = None
    change: Change | None = None

    @classmethod
    def refused(cls, reason: str, message: str) -> "Judged":
        return cls({"verdict": "not_inspected", "reason": reason, "message": message})


def check(setup: Setup, image: bytes, threads: int = 1) -> Judged:
    """Give a file's bytes the verdict of ``texgauge check``."""
    reference = _ready(setup)
    with parallel.limited(threads):
        try:
            photo = _photo(image, setup)
        except (UnreadableError, SettingError) as error:
            return Judged.refused("unusable", str(error))
        verdict = reference.check_photo(photo, setup.tolerances)
    if verdict.reason == "unusable":
        return Judged.refused("unusable", verdict.message)._replace(mask_png=b"")
    cells = {
        "verdict": "pass" if verdict.passed else "fail",
        "reason": verdict.reason,
        "message": verdict.message or None,
        "score": verdict.score,
        "threshold": verdict.threshold,
        "defects": defect_rows(verdict),
    }
    return Judged(cells, mask_as_png(verdict) if verdict.defects else b"", verdict.change)


def warm_up(setup: Setup) -> None:
    """Load the reference, the decoders and the kernels, so that the first part does not wait."""
    for image in _ready(setup).warm_up():
        tifffile.imwrite(tiff := io.BytesIO(), image)
        for file in (
            imagecodecs.png_encode(image),
            imagecodecs.jpeg8_encode(image),
            tiff.getvalue(),
        ):
            check(setup, bytes(file))


def draw(setup: Setup, image: bytes, mask: bytes) -> bytes:
    """Return a part as a JPEG with its defects outlined."""
    from texgauge.report.verdict_pictures import outlined

    with parallel.limited(1):
        pixels = _photo(image, setup).pixels
    marked = imagecodecs.png_decode(mask) > 0 if mask else np.zeros(np.shape(pixels)[:2], bool)
    outlined(pixels, marked, side=720).save(stream := io.BytesIO(), "JPEG", quality=88)
    return stream.getvalue()


def teach(setup: Setup, lesson: Lesson) -> bytes:
    """Return the file of a reference that has learned from the overruled parts."""
    reference, runner = _reference(setup), Runner(threads=1)
    with tempfile.TemporaryDirectory() as folder, parallel.limited(1):

        def items(name: str, images: Sequence[bytes]) -> list[GoodImage]:
            paths = [Path(folder, f"{name} part {number}") for number in range(1, len(images) + 1)]
            for path, image in zip(paths, images, strict=True):
                path.write_bytes(image)
            return good_images(paths, None, None, None, False, None)[0]

        try:
            if lesson.defective:
                samples = good_images(lesson.samples, None, None, None, False, None)[0]
                reference = learn_again(reference, samples, items("bad", lesson.defective), runner)
            if lesson.good:
                reference = update_reference(
                    reference, items("good", lesson.good), runner, strict=True
                )
        except ValueError as error:
            raise ValueError(str(error).replace(f"{folder}/", "")) from None
    return storage.file_bytes(reference)


def _reference(setup: Setup) -> Reference:
    with tempfile.TemporaryDirectory() as folder, warnings.catch_warnings(action="ignore"):
        (path := Path(folder, "stored.ref")).write_bytes(stored_reference(setup.log, setup.sha256))
        return with_any_weights(load_reference(path), setup.weights)


def with_any_weights(reference: Reference, weights: PathName | None) -> Reference:
    """The weights serve those of a station's products that have the network."""
    return reference.with_weights(weights) if reference.network_weights else reference


@lru_cache(maxsize=64)
def _ready(setup: Setup) -> Reference:
    return _reference(setup).at_rate(setup.false_reject)


def _photo(image: bytes, setup: Setup) -> Photo:
    validation.MAX_PIXELS = setup.max_pixels  # This process does nothing but the station's work.
    path, framing = _as_file(image, setup), _ready(setup).framing
    if reader_name(path) not in _SELF_CONTAINED or b"BinaryOnly" in image:
        raise UnreadableError(f"it is no whole image file; send {_FORMATS}")
    too_large = f"it has over {setup.max_pixels / 1e6:g} megapixels; see --max-megapixels"
    try:
        with ImageFile(path) as file:
            first, *others = select_pages(file, framing.loading)
            if others:
                raise UnreadableError(f"it has {len(others) + 1:,} pages; send one a part")
            if math.prod((page := Page.read(file, first)).shape) > setup.max_pixels:
                raise UnreadableError(too_large)
            return Photo.of_page(page, framing, None)
    except UnreadableError as error:
        message = str(error).replace(str(path), "the image")
        raise UnreadableError(too_large if "is past the limit" in message else message) from None


def _as_file(image: bytes, setup: Setup) -> Path:
    """Decoders need a file. This process has one, which each image overwrites."""
    path = setup.scratch / f"image-{os.getpid()}"
    try:
        file = os.open(path, os.O_WRONLY | os.O_CREAT | getattr(os, "O_BINARY", 0), 0o600)
    except FileNotFoundError:  # A cleaner of temporary files has been by.
        setup.scratch.mkdir(0o700, exist_ok=True)
        return _as_file(image, setup)
    with open(file, "wb") as stream:
        stream.write(image)
        stream.truncate()
    return path
