"""The good images, and the passes over them, which run on the batch engine and can be resumed.

From the arguments of `learn` to the good images, each with its mask and its part.

Which samples show one part: by their labels, or because one is a copy of another.
"""

import hashlib
import os
from collections.abc import Hashable, Iterable, Iterator, Sequence
from typing import Any, NamedTuple, TypeVar

import numpy as np

from texgauge.core.types import Array, PathName
from texgauge.core.validation import as_array
from texgauge.inspection.photos import Photo
from texgauge.io.discovery import Entry, Found, check_masks, find_inputs
from texgauge.io.files import ImageFile, close_files, open_cached, stamp
from texgauge.io.loader import Page, Source, is_path
from texgauge.io.tables import folded, read_listing

Item = TypeVar("Item")


class GoodImage(NamedTuple):
    """One array or file to learn from, or one page of it."""

    name: str
    image: Source
    mask: Source | None = None
    #: Images with the same label show one part.
    group: Hashable | None = None
    #: Why it has no mask, although the others have theirs.
    mask_problem: str | None = None
    page: int = 0

    def photo(self) -> Photo:
        if not is_path(self.image):
            return Photo.of_page(Page.of(self.image), self.mask)
        file = open_cached(self.image, ImageFile)
        page = Page(file.read(self.page), file, self.page)
        if file.pages == 1:
            close_files(ImageFile)
        return Photo.of_page(page, self.mask)

    @property
    def identity(self) -> str | None:
        """Changes when its files do; None if it is not all in files."""
        if not all(is_path(each) for each in (self.image, self.mask) if each is not None):
            return None
        paths = map(os.fspath, filter(is_path, (self.image, self.mask)))
        return ascii([self.page, self.mask_problem, *((path, stamp(path)) for path in paths)])


def spread(items: Sequence[Item], count: int) -> list[Item]:
    """At most `count` of the items, evenly spaced."""
    count = min(count, len(items))
    return [items[step * len(items) // count] for step in range(count)]


_SYNONYMS = dict.fromkeys(
    ("part", "part_id", "part_no", "serial", "tile", "sample", "groups"), "group"
)


def good_images(
    images: Any,
    mask: Any,
    masks: PathName | None,
    groups: Iterable[Hashable] | PathName | None,
    by_folder: bool,
    encoding: str | None,
) -> tuple[list[GoodImage], Found]:
    """The images in the order given, and those of them that are files."""
    if groups is not None and by_folder:
        raise ValueError("groups and by_folder both say what shows one part; choose one")
    check_masks(mask, masks)
    each, given = one_for_each(mask), _listed(images)
    # Lists that go with the images are matched by place, so a file may then occur twice.
    by_place = each is not None or not (groups is None or is_path(groups))
    sources: list[Any] = []
    passed_over = 0
    for part in [given] if given and all(map(is_path, given)) and not by_place else given:
        if part is given or is_path(part):
            found = find_inputs(part, mask=mask if is_path(mask) else None, masks=masks)
            sources += found.entries
            passed_over += found.passed_over
        else:
            sources.append(part)
    entries = [source for source in sources if isinstance(source, Entry)]
    if len(entries) < len(sources) and (masks or by_folder or is_path(groups)):
        raise ValueError("masks, by_folder and a table of groups go by file names; pass files")
    labels: list[Any] = [None] * len(sources)
    if by_folder:
        labels = [os.path.dirname(entry.path) for entry in entries]
    elif groups is not None:
        labels = parts_from_table(groups, entries, encoding) if is_path(groups) else list(groups)  # type: ignore[arg-type]
    own: list[Any] = [e.mask for e in entries] if masks else each or [None] * len(sources)
    for name, values in (("mask", own), ("groups", labels)):
        if len(values) != len(sources):
            raise ValueError(
                f"{name} has {len(values)} entries for {len(sources)} images; give one for each"
            )
    items = [
        GoodImage(source.relative, source.path, inside, label, source.mask_problem)
        if isinstance(source, Entry)
        else GoodImage(f"image {number}", source, inside, label)
        for number, (source, inside, label) in enumerate(zip(sources, own, labels, strict=True))
    ]
    return items, Found(entries, passed_over, tuple(filter(is_path, [mask, *(each or ())])))


def one_for_each(mask: Any) -> list[Source] | None:
    """`mask` if it is a list or a stack of masks, and not one gray or color mask."""
    several = isinstance(mask, list | tuple | np.ndarray) and len(mask)
    if not several or (isinstance(mask, np.ndarray) and mask.shape[2:] == (3,)):
        return None
    return list(mask) if is_path(mask[0]) or np.ndim(mask[0]) >= 2 else None


def _listed(images: Any) -> list[Any]:
    if is_path(images):
        return [images]
    if hasattr(images, "ndim"):
        images = as_array(images)
        if images.dtype.kind not in "OU" and (images.ndim < 3 or images.shape[2:] == (3,)):
            raise ValueError(
                f"an array of shape {images.shape} is one image; pass a list of images"
            )
    return list(images)


def parts_from_table(
    path: PathName, entries: Sequence[Entry], encoding: str | None = None
) -> list[str]:
    """The part that each image shows, from a table with the columns ``file`` and ``group``.

    A file may be named by any end of its path that is unambiguous. Other files may be listed too.
    """
    parts: dict[str, str] = {}
    for row in read_listing(path, (entry.path for entry in entries), _SYNONYMS, encoding):
        if row.file and parts.setdefault(row.file, part := folded(row.filled("group"))) != part:
            raise ValueError(f"{row.where} is listed before with another group; keep one")
    if missing := [entry.name for entry in entries if entry.path not in parts]:
        raise ValueError(
            f"{len(missing):,} image(s) are not in {path}, such as {missing[0]}; add a row for each"
        )
    return [parts[entry.path] for entry in entries]


_SIDE = 16
#: A turned copy, also if it was compressed anew, is this much nearer than other samples are.
_NEARER = 0.15
_NEIGHBORS = 16  # a part has eight turned and flipped views
_COMPARED = 64  # samples that tell how far apart they usually are


def thumbnail(light: Array) -> Array:
    """A small square of a plane's means, which turns and flips exactly as the plane does."""
    from PIL import Image

    filled = np.nan_to_num(light - np.nanmean(light, dtype=float).astype(np.float32))
    means = Image.fromarray(filled).resize((_SIDE, _SIDE), Image.Resampling.BILINEAR)
    return np.asarray(means)


def digests(features: Array) -> list[bytes]:
    """Equal for exact copies. They order samples by what they show, not by how they were listed."""
    return [hashlib.sha256(row.round(6).tobytes()).digest() for row in features]


def number_parts(labels: Sequence[Hashable | None], keys: list[bytes], thumbnails: Array) -> Array:
    """The part of each sample, from 0, in the order of the lowest of its samples' `keys`."""
    from scipy.sparse import coo_array
    from scipy.sparse.csgraph import connected_components

    if not keys:
        return np.zeros(0, int)
    order = np.array(sorted(range(len(keys)), key=keys.__getitem__))
    pairs, firsts = list(_turned_copies(thumbnails[order])), dict[Hashable, int]()
    for rank, index in enumerate(order):
        for tie in [("copy", keys[index]), ("label", labels[index])]:
            if tie[1] is not None:
                pairs.append((rank, firsts.setdefault(tie, rank)))
    ties = coo_array((np.ones(len(pairs)), np.transpose(pairs)), shape=(len(keys),) * 2)
    return np.asarray(connected_components(ties, directed=False)[1][np.argsort(order)])


def _turned_copies(thumbnails: Array) -> Iterator[tuple[int, int]]:
    from scipy.spatial import KDTree

    count = len(thumbnails)
    turns = [np.rot90(thumbnails, k, (1, 2)) for k in range(4)]
    views = np.array([*turns, *(each[:, ::-1] for each in turns)]).reshape(8, count, -1)

    def distances(first: Array, second: Array) -> Array:
        """From each view of the first samples to the second as they are."""
        return np.asarray(
            [np.linalg.norm(view[first] - views[0, second], axis=1) for view in views]
        )

    few = np.triu_indices(min(count, _COMPARED), 1)
    if not len(few[0]) or not (near := _NEARER * np.median(distances(*few).min(axis=0))):
        return
    # The mean of all views is the same for copies, and no farther apart than any pair of views.
    alike = views.mean(axis=0)
    _, found = KDTree(alike).query(alike, _NEIGHBORS, distance_upper_bound=near)
    first, second = np.nonzero(found < count)[0], found[found < count]
    apart = distances(first, second)
    copies = apart[1:].min(axis=0) < np.minimum(near, _NEARER * apart[0])
    yield from zip(first[copies].tolist(), second[copies].tolist(), strict=True)
