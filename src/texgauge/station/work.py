"""What the station's workers do. Only they decode images, so no file can crash the server."""

import io
import math
import tempfile
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path
from typing import NamedTuple

import imagecodecs
import numpy as np

from texgauge.batch.engine import Runner
from texgauge.batch.tables import PageRows
from texgauge.core import parallel, validation
from texgauge.core.errors import SettingError, UnreadableError
from texgauge.core.types import PathName
from texgauge.inspection import storage
from texgauge.inspection.job import CheckJob
from texgauge.inspection.learn import learn_again
from texgauge.inspection.reference import Reference, load_reference
from texgauge.inspection.samples import GoodImage, good_images
from texgauge.inspection.update import update_reference
from texgauge.inspection.verdict import Tolerances
from texgauge.io.discovery import Entry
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


def check(setup: Setup, image: bytes, threads: int = 1) -> PageRows:
    """Return the row of ``texgauge check`` for a file's bytes.

    A file that cannot be decoded has no attachment.
    """
    job = _job(setup)
    with _as_file(image, setup) as entry, parallel.limited(threads):
        try:
            if reader_name(Path(entry.path)) not in _SELF_CONTAINED or b"BinaryOnly" in image:
                raise UnreadableError(f"it is no whole image file; send {_FORMATS}")
            with ImageFile(entry.path) as file:
                first, *others = select_pages(file, job.loading)
                if others:
                    raise UnreadableError(f"it has {len(others) + 1:,} pages; send one a part")
                page = Page.read(file, first)
                if math.prod(page.shape) > setup.max_pixels:
                    raise UnreadableError("it is past the limit of pixels")
                return job.process(entry, page)
        except (UnreadableError, SettingError) as error:
            message = str(error).replace(entry.path, entry.name)
    if "is past the limit" in message:
        message = f"it has over {setup.max_pixels / 1e6:g} megapixels; see --max-megapixels"
    return job.not_judged("unusable", message)._replace(attachment=None)


def warm_up(setup: Setup) -> None:
    """Load the reference, the decoders and the kernels, so that the first part does not wait."""
    for image in _job(setup).reference.warm_up():
        for encode in (imagecodecs.png_encode, imagecodecs.jpeg8_encode, imagecodecs.tiff_encode):
            check(setup, bytes(encode(image)))


def draw(setup: Setup, image: bytes, mask: bytes) -> bytes | None:
    """Return a part as a JPEG with its defects outlined, or `None` if it cannot be read."""
    from texgauge.report.verdict_pictures import outlined

    with _as_file(image, setup) as entry, parallel.limited(1):
        try:
            pixels = _job(setup).photo(entry, 0).pixels
        except ValueError:
            return None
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
def _job(setup: Setup) -> CheckJob:
    return CheckJob(
        reference=_reference(setup).at_rate(setup.false_reject),
        reference_sha256=setup.sha256,
        tolerances=setup.tolerances,
        saves_masks=True,
        hashes_images=False,
    )


@contextmanager
def _as_file(image: bytes, setup: Setup) -> Iterator[Entry]:
    validation.MAX_PIXELS = setup.max_pixels  # This process does nothing but the station's work.
    with tempfile.TemporaryDirectory() as folder:
        (path := Path(folder, "image")).write_bytes(image)
        yield Entry("the image", str(path), path.name)
