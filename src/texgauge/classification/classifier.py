"""A trained classifier, and its file.

The file also holds a *probe*: the signature of one fixed image. If the code that reads the file
gets another one, the file is refused, since its answers would silently change.
"""

from __future__ import annotations

import hashlib
import math
from collections.abc import Iterable, Mapping
from dataclasses import asdict, dataclass, field, replace
from functools import cached_property, partial
from typing import Any, NamedTuple

import numpy as np

from texgauge import __version__, glossary
from texgauge.classification.discriminant import Discriminant, probabilities
from texgauge.classification.reading import Reading
from texgauge.classification.segmenting import Segmenter
from texgauge.core import parallel
from texgauge.core.color import ColorImage
from texgauge.core.types import Array, PathName, Source, is_path
from texgauge.core.validation import as_flag, as_range, as_real, check_pixels
from texgauge.descriptors.material import OWN, Material
from texgauge.descriptors.protocol import probe_image
from texgauge.io import archive
from texgauge.io.loader import LoadOptions, Page, regions_on_grid
from texgauge.io.masks.regions import EVERYTHING, close_masks
from texgauge.io.output import atomic

UNKNOWN = "unknown"
VERSION = 1


class Answer(NamedTuple):
    #: A class, or `UNKNOWN`.
    name: Any
    nearest: Any
    probabilities: Array


@dataclass(frozen=True, eq=False, kw_only=True)
class Classifier:
    """Names the class of a texture, from `train` or `load_classifier`.

    Attributes
    ----------
    classes : list of str
        Their names.
    accuracy : float or None
        The mean over the classes of the share that was named rightly, from 0 to 1, on subjects that
        the model had not seen. It is `None` if a class has only one subject.
    confusion : numpy.ndarray or None
        For each true class, the share that was given each class in that test.
    examples : list of int
        How many images or regions of each class it learned from.
    notes : list of str
        How the accuracy was measured, and what was assumed or left out.

    Methods
    -------
    predict(images)
        The class of each image.
    probabilities(images)
        How likely each class is.
    segment(image, window=32, step=8, *, mask=None, keep_glass=False, threads=None)
        The class of each pixel.
    save(path, *, overwrite=False)
        Write its file.

    Examples
    --------
    >>> import texgauge as tg
    >>> images = [0.5 + tg.fbm(64, h, rng=n) / 20 for n, h in enumerate([0.2] * 5 + [0.8] * 5)]
    >>> model = tg.train(images, ["rough"] * 5 + ["smooth"] * 5)
    >>> model.classes, model.accuracy
    (['rough', 'smooth'], 1.0)
    """

    classes: list[Any]
    accuracy: float | None
    confusion: Array | None = field(repr=False)
    examples: list[int] = field(repr=False)
    notes: list[str] = field(repr=False)
    reading: Reading = field(repr=False)
    descriptor: Material = field(repr=False)
    model: Discriminant = field(repr=False)
    exemplars: Array = field(repr=False)
    temperature: float = field(repr=False)
    #: The strangeness above which an image is unknown.
    limit: float = field(repr=False)
    #: A model for each size of window that every class had room for.
    of_windows: Mapping[int, Discriminant] = field(repr=False)
    #: Whether a class looks like bare glass, which is then not left out.
    knows_glass: bool = field(repr=False)

    def __str__(self) -> str:
        count = f"Trained on {sum(self.examples):,} examples of {len(self.classes)} classes."
        if self.accuracy is not None:
            count += (
                f" Balanced accuracy {self.accuracy:.1%}; chance is {1 / len(self.classes):.1%}."
            )
        return "\n".join([count, *self.notes])

    @glossary.documented(glossary.CLASSIFYING)
    def predict(self, images: Source | Iterable[Source]) -> list[Any]:
        """The class of each image.

        Returns
        -------
        list of str
            One of `classes` for each, or ``"unknown"`` for what is like none.

        Raises
        ------
        ValueError
            If an image cannot be read, is too small, or has coarser pixels than the examples.
        """
        return [answer.name for answer in self._answers(images)]

    @glossary.documented(glossary.CLASSIFYING)
    def probabilities(self, images: Source | Iterable[Source]) -> Array:
        """How likely each class is, if the image is of one of them and all are equally common.

        Returns
        -------
        numpy.ndarray
            A row for each image, in the order of `classes`.
        """
        rows = [answer.probabilities for answer in self._answers(images)]
        return np.reshape(rows, (-1, len(self.classes)))

    @glossary.documented(glossary.IN_COLOR, glossary.CLASSIFYING)
    def segment(
        self,
        image: Source,
        window: int = 32,
        step: int = 8,
        *,
        mask: Source | None = None,
        keep_glass: bool = False,
        threads: int | None = None,
    ) -> Array:
        """The class of each pixel. For a slide, see `segment_file`.

        Returns
        -------
        numpy.ndarray
            Integers of the image's size: an index into `classes`, or −1 for glass, for what is
            masked, and for what is like no class.

        Raises
        ------
        ValueError
            If the examples were smaller than a window, or the image is.
        """
        own = self.segmenter(self.reading, window, step, keep_glass)
        page = Page.of(image, None, self.reading.channel)
        check_pixels(*page.shape)
        with self.reading.canvas(page) as canvas:
            (region,) = regions_on_grid(page, mask, LoadOptions(), canvas.shape, union=True)
        close_masks()
        tiles = own.tiles(canvas.shape, region)
        with parallel.limited(threads), parallel.one_blas_thread():
            results = parallel.map_blocks(lambda pair: own.label(page, pair[1]), tiles)
        labels = np.maximum(own.assemble(canvas.shape, tiles, enumerate(results)), -1)
        rows, cols = (
            (2 * np.arange(old) + 1) * new // (2 * old * step)
            for old, new in zip(page.shape, canvas.shape, strict=True)
        )
        return labels.take(rows, 0).take(cols, 1)

    @glossary.documented()
    def save(self, path: PathName, *, overwrite: bool = False) -> None:
        """Write its file, whole or not at all.

        Parameters
        ----------
        path : path
            By habit it ends in ``.classifier``.
        """
        with atomic(path, overwrite=overwrite) as draft:
            draft.write_bytes(archive.zipped(self._members(__version__)))

    def answer(self, image: ColorImage) -> Answer:
        signature = self.descriptor.signature(image)[None]
        chances = probabilities(
            self.model.squares(self.model.project(signature))[0], self.temperature
        )
        nearest = self.classes[chances.argmax()]
        is_known = self.model.strangeness(signature, self._directions)[0] <= self.limit
        return Answer(nearest if is_known else UNKNOWN, nearest, chances)

    def segmenter(self, reading: Reading, window: int, step: int, keep_glass: bool) -> Segmenter:
        keep_glass = as_flag(keep_glass, "keep_glass") or self.knows_glass
        own = Segmenter(reading=reading, window=window, step=step, keep_glass=keep_glass)
        size = min(self.of_windows, key=lambda size: abs(math.log(size / window)), default=0)
        if not size / 2 < window < 2 * size:
            raise ValueError(
                f"some class has no example that holds a window of {window} pixels; draw larger "
                "regions" + f", or use window={size}" * bool(size)
            )
        return replace(own, model=self.of_windows[size])

    @cached_property
    def digest(self) -> str:
        """A text that is equal for classifiers that answer alike."""
        return hashlib.sha256(b"".join(self._members("").values())).hexdigest()

    @cached_property
    def _directions(self) -> Array:
        return self.model.directions(self.exemplars)

    def _answers(self, images: Source | Iterable[Source]) -> list[Answer]:
        answers = []
        for image in listed(images):
            page = Page.of(image, None, self.reading.channel)
            with self.reading.canvas(page) as canvas:
                answers.append(self.answer(self.reading.image(page, canvas, EVERYTHING, None)))
        return answers

    def _members(self, release: str) -> archive.Members:
        located = self.descriptor.located
        header = {
            "format": "texgauge classifier",
            "version": VERSION,
            "written_by": f"texgauge {release}",
            **{name: getattr(self, name) for name in _PLAIN},
            **asdict(self.reading),
            "network": located and located._asdict(),
            "windows": list(self.of_windows),
        }
        arrays = {"exemplars": self.exemplars, "probe": _probe(self.descriptor)}
        if self.confusion is not None:
            arrays["confusion"] = self.confusion
        for folder, model in [("images", self.model), *self.of_windows.items()]:
            arrays |= {f"{folder}/{name}": array for name, array in model._asdict().items()}
        return archive.members_of("classifier", header, arrays)


_PLAIN = ("classes", "accuracy", "examples", "notes", "temperature", "limit", "knows_glass")


@glossary.documented()
def load_classifier(path: PathName, *, weights: PathName | None = None) -> Classifier:
    """Read a classifier's file.

    Parameters
    ----------
    path : path
        From `Classifier.save` or ``texgauge train``.
    weights : path or str
        Where the network's weights are now: a folder, or a name at Hugging Face.

    Returns
    -------
    Classifier
        It gives the answers that it gave when it was saved.

    Raises
    ------
    ValueError
        If the file is damaged or newer, or this version or these weights would answer otherwise.

    Examples
    --------
    >>> import texgauge as tg
    >>> images = [0.5 + tg.fbm(64, h, rng=n) / 20 for n, h in enumerate([0.2] * 5 + [0.8] * 5)]
    >>> tg.train(images, ["rough"] * 5 + ["smooth"] * 5).save("m.classifier")
    >>> tg.load_classifier("m.classifier").classes
    ['rough', 'smooth']
    """
    return archive.read_archive(path, "classifier", VERSION, "train", partial(_parse, weights))


def listed(images: Source | Iterable[Source]) -> list[Any]:
    """Return one image, several, or a stack of them as a list."""
    is_one = isinstance(images, np.ndarray) and (images.ndim == 2 or images.shape[2:] == (3,))
    return [images] if is_path(images) or is_one else list(images)  # type: ignore[arg-type]


def _parse(weights: PathName | None, header: Any, members: archive.Members) -> Classifier:
    network, count = header["network"], len(header["classes"])
    try:
        descriptor = Material(bool(network), weights or (network and network["source"]))
        if descriptor.located and descriptor.located.sha256 != network["sha256"]:
            raise ValueError("it was trained with other weights; name those with weights=")
        probe = _probe(descriptor)
    except ValueError as error:
        raise archive.IncompatibleError(error) from None
    if not np.allclose(archive.stored_array(members, "probe", len(probe)), probe, 1e-3, 1e-3):
        raise archive.IncompatibleError(
            f"it was altered, or {header['written_by']} measured images in another way, so its "
            "answers would change; train it again"
        )

    def model(folder: object, length: int) -> Discriminant:
        width = archive.stored_array(members, f"{folder}/matrix").shape[1]
        shapes = (length,), (length, width), (count, width), (count,)
        named = zip(Discriminant._fields, shapes, strict=True)
        return Discriminant(*(archive.stored_array(members, f"{folder}/{n}", *s) for n, s in named))

    loading, ends = (
        LoadOptions.for_color(header["channel"], header["spacing"]),
        header["value_range"],
    )
    plain = {name: header[name] for name in _PLAIN}
    plain |= {name: as_real(plain[name], name, 0) for name in ("temperature", "limit")}
    has_test = header["accuracy"] is not None
    return Classifier(
        **plain,
        confusion=archive.stored_array(members, "confusion", count, count) if has_test else None,
        reading=Reading(loading.channel, loading.spacing, ends and as_range(ends, "value_range")),
        descriptor=descriptor,
        model=model("images", len(probe)),
        exemplars=archive.stored_array(members, "exemplars").reshape(-1, len(probe)),
        of_windows={int(size): model(size, OWN) for size in header["windows"]},
    )


def _probe(descriptor: Material) -> Array:
    return descriptor.signature(ColorImage(probe_image()))
