"""The good images that `learn` is given: how they are listed and read, and which show one part.

Images show one part if they have the same group label, if one is a copy of another, even a
flipped or turned one, or if `repeats` finds that they share their detail.
"""

import hashlib
import os
from collections.abc import Hashable, Iterable, Iterator, Sequence
from contextlib import closing
from typing import Any, NamedTuple, TypeVar

import numpy as np

from texgauge.core.errors import BadMaskError
from texgauge.core.types import Array, PathName, Source, is_path
from texgauge.core.validation import as_array
from texgauge.inspection import parameters as params
from texgauge.inspection.framing import Framing, is_16_bit
from texgauge.inspection.photos import Photo
from texgauge.inspection.repeats import repeated_pairs
from texgauge.io.discovery import Entry, Inputs, check_masks, find_inputs
from texgauge.io.files import ImageFile, close_files, open_cached, stamp
from texgauge.io.loader import Page, pages_of, select_pages
from texgauge.io.tables import folded, read_listing

Item = TypeVar("Item")

#: A table of groups may call its column ``group`` by any of these names.
_GROUP_SYNONYMS = dict.fromkeys(
    ("part", "part_id", "part_no", "serial", "tile", "sample", "groups"), "group"
)
_BIT_DEPTHS = (8, 10, 12, 14, 16)
_THUMBNAIL_SIDE = 16
#: Copies are sought among this many neighbors, twice the eight turned and flipped views of a part.
_NEIGHBORS = 16
#: The usual distance between samples is estimated from this many.
_MAX_COMPARED = 64


class GoodImage(NamedTuple):
    """One array or file to learn from, or one page of it."""

    name: str
    image: Source
    mask: Source | None = None
    #: Images with the same label show one part.
    group: Hashable | None = None
    #: Why it has no mask, although the others have theirs.
    mask_problem: str | None = None
    #: Its place among the file's pages of the chosen channel.
    page: int = 0

    def photo(self, framing: Framing) -> Photo:
        """Read its page. A file with several pages stays open for the next."""
        if not is_path(self.image):
            return Photo.read(self.image, framing, self.mask)
        file = open_cached(self.image, ImageFile)
        numbers = file.cached(framing.loading, lambda: select_pages(file, framing.loading))
        page = Page.read(file, numbers[self.page])
        if file.pages == 1:
            close_files(ImageFile)
        return Photo.of_page(page, framing, self.mask)

    def photos(self, framing: Framing) -> Iterator[Photo]:
        """Read all the pages of its file that have the framing's channel."""
        if self.mask_problem:
            raise BadMaskError(self.mask_problem)
        for page in pages_of(self.image, framing.loading):
            yield Photo.of_page(page, framing, self.mask)

    def preview(self, framing: Framing, mask: Source | None = None) -> Photo:
        """Read the first of those pages, with this `mask` in place of its own."""
        with closing(pages_of(self.image, framing.loading)) as pages:
            return Photo.of_page(next(pages), framing, mask)

    def bit_depth(self, framing: Framing) -> int:
        """Return how many bits its 16-bit pixels fill; 16 for other types, and 0 if unreadable.

        Cameras save 10 to 14 bits in 16-bit files without saying so, which looks nearly black.
        """
        largest = 0
        try:
            for page in pages_of(self.image, framing.loading):
                if page.picture.white:
                    return 16
                pixels = as_array(page.picture.image)
                if not is_16_bit(pixels):
                    return 16
                largest = max(largest, int(np.ma.filled(pixels, 0).max(initial=0)))
        except (OSError, ValueError):
            return 0
        return next(bits for bits in _BIT_DEPTHS if largest < 2**bits)

    @property
    def is_file(self) -> bool:
        return is_path(self.image)

    @property
    def identity(self) -> str | None:
        """A text that changes when its files do; None if the image or the mask is an array."""
        sources = [self.image] if self.mask is None else [self.image, self.mask]
        paths = [os.fspath(source) for source in sources if is_path(source)]
        if len(paths) < len(sources):
            return None
        return ascii([self.page, self.mask_problem, *((path, stamp(path)) for path in paths)])


def spread(items: Sequence[Item], count: int) -> list[Item]:
    """Return at most `count` of the items, evenly spaced."""
    count = min(count, len(items))
    return [items[step * len(items) // count] for step in range(count)]


def good_images(
    images: Any,
    mask: Any,
    masks: PathName | None,
    groups: Iterable[Hashable] | PathName | None,
    by_folder: bool,
    encoding: str | None,
) -> tuple[list[GoodImage], Inputs]:
    """From the arguments of `learn`, return the images in their order, and the files among them."""
    if groups is not None and by_folder:
        raise ValueError("groups and by_folder both say what shows one part; choose one")
    check_masks(mask, masks)
    own_masks, given = mask_list(mask), _as_list(images)

    # Paths are expanded together, so that no file occurs twice. But lists of masks or of labels
    # are matched to the images by position, and then each path is expanded alone.
    by_position = own_masks is not None or not (groups is None or is_path(groups))
    together = bool(given) and all(map(is_path, given)) and not by_position
    sources: list[Any] = []
    passed_over = 0
    for source in [given] if together else given:
        if together or is_path(source):
            inputs = find_inputs(source, mask=mask if is_path(mask) else None, masks=masks)
            sources += inputs.entries
            passed_over += inputs.passed_over
        else:
            sources.append(source)
    entries = [source for source in sources if isinstance(source, Entry)]
    if len(entries) < len(sources) and (masks or by_folder or is_path(groups)):
        raise ValueError("masks, by_folder and a table of groups go by file names; pass files")

    labels: Sequence[Hashable | None] = [None] * len(sources)
    if by_folder:
        labels = [os.path.dirname(entry.path) for entry in entries]
    elif isinstance(groups, str | os.PathLike):
        labels = parts_from_table(groups, entries, encoding)
    elif groups is not None:
        labels = list(groups)
    image_masks: Sequence[Source | None] = own_masks or [None] * len(sources)
    if masks:
        image_masks = [entry.mask for entry in entries]
    for name, values in (("mask", image_masks), ("groups", labels)):
        if len(values) != len(sources):
            raise ValueError(
                f"{name} has {len(values)} entries for {len(sources)} images; give one for each"
            )

    items = []
    for n, source in enumerate(sources):
        if isinstance(source, Entry):
            name, path, problem = source.relative, source.path, source.mask_problem
            items.append(GoodImage(name, path, image_masks[n], labels[n], problem))
        else:
            items.append(GoodImage(f"image {n}", source, image_masks[n], labels[n]))
    mask_files = tuple(filter(is_path, [mask, *(own_masks or ())]))
    return items, Inputs(entries, passed_over, mask_files)


def known_defective(
    defective: Any, good: list[GoodImage], mask: Any, masks: PathName | None
) -> tuple[list[GoodImage], list[GoodImage], list[PathName]]:
    """Return the known defective samples, the `good` ones that are not among them, and files."""
    if defective is None:
        return [], good, []
    if mask_list(mask):
        raise ValueError("a list of masks has none for the defective samples; use masks=FOLDER")
    known, inputs = good_images(defective, mask, masks, None, False, None)
    if not known:
        raise ValueError("defective holds no image; name a folder of known bad parts")
    paths = {os.path.realpath(entry.path) for entry in inputs.entries}
    good = [i for i in good if not (is_path(i.image) and os.path.realpath(i.image) in paths)]
    return known, good, list(filter(None, inputs.files()))


def mask_list(mask: Any) -> list[Source] | None:
    """Return the masks if `mask` is a list or a stack of them, and None if it is one mask."""
    if not isinstance(mask, list | tuple | np.ndarray) or not len(mask):
        return None
    if isinstance(mask, np.ndarray) and mask.shape[2:] == (3,):
        return None
    return list(mask) if is_path(mask[0]) or np.ndim(mask[0]) >= 2 else None


def _as_list(images: Any) -> list[Any]:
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
    """Return the part that each image shows, from a table with the columns ``file`` and ``group``.

    A file may be named by any end of its path that is unambiguous. Other files may be listed too.
    """
    parts: dict[str, str] = {}
    for row in read_listing(path, (entry.path for entry in entries), _GROUP_SYNONYMS, encoding):
        if row.file:
            part = folded(row.filled("group"))
            if parts.setdefault(row.file, part) != part:
                raise ValueError(f"{row.where} is listed before with another group; keep one")
    if missing := [entry.name for entry in entries if entry.path not in parts]:
        raise ValueError(
            f"{len(missing):,} image(s) are not in {path}, such as {missing[0]}; add a row for each"
        )
    return [parts[entry.path] for entry in entries]


def thumbnail(lightness: Array) -> Array:
    """Return a small square of a plane's means, which turns and flips exactly as the plane does."""
    from PIL import Image

    filled = np.nan_to_num(lightness - np.nanmean(lightness, dtype=float).astype(np.float32))
    size = _THUMBNAIL_SIDE, _THUMBNAIL_SIDE
    return np.asarray(Image.fromarray(filled).resize(size, Image.Resampling.BILINEAR))


def content_keys(features: Array) -> list[bytes]:
    """Return a key for each row of features, which is equal for exact copies.

    Sorting by these orders the samples by what they show, and not by how they were listed.
    """
    return [hashlib.sha256(row.round(6).tobytes()).digest() for row in features]


def number_parts(
    labels: Sequence[Hashable | None],
    keys: list[bytes],
    thumbnails: Array,
    details: Array,
) -> Array:
    """Return the part of each sample. Parts are numbered from 0, in the order of their `keys`.

    Without any labels, `repeats` looks for the photographs of one part by their `details`.
    """
    from scipy.sparse import coo_array
    from scipy.sparse.csgraph import connected_components

    if not keys:
        return np.zeros(0, int)
    order = np.array(sorted(range(len(keys)), key=keys.__getitem__))
    links = _turned_copies(thumbnails[order])
    if all(label is None for label in labels):
        links += repeated_pairs(details[order], thumbnails[order])
    first_with_key: dict[bytes, int] = {}
    first_with_label: dict[Hashable, int] = {}
    for rank, index in enumerate(order):
        links.append((rank, first_with_key.setdefault(keys[index], rank)))
        if labels[index] is not None:
            links.append((rank, first_with_label.setdefault(labels[index], rank)))
    graph = coo_array((np.ones(len(links)), np.transpose(links)), shape=(len(keys),) * 2)
    return np.asarray(connected_components(graph, directed=False)[1][np.argsort(order)])


def _turned_copies(thumbnails: Array) -> list[tuple[int, int]]:
    """Return the pairs of samples of which one is a turned or flipped copy of the other."""
    from scipy.spatial import KDTree

    count = len(thumbnails)
    if count < 2:
        return []
    turns = [np.rot90(thumbnails, k, (1, 2)) for k in range(4)]
    views = np.array([*turns, *(turn[:, ::-1] for turn in turns)]).reshape(8, count, -1)

    def distances(i: Array, j: Array) -> Array:
        """Return the distances from each view of the samples `i` to the samples `j` as they are."""
        return np.asarray([np.linalg.norm(view[i] - views[0, j], axis=1) for view in views])

    usual = np.median(distances(*np.triu_indices(min(count, _MAX_COMPARED), 1)).min(axis=0))
    limit = params.COPY_DISTANCE * usual
    if not limit:
        return []
    # The mean of all views is the same for copies, and no farther apart than any pair of views.
    invariants = views.mean(axis=0)
    _, neighbors = KDTree(invariants).query(invariants, _NEIGHBORS, distance_upper_bound=limit)
    i, j = np.nonzero(neighbors < count)[0], neighbors[neighbors < count]
    by_view = distances(i, j)
    copies = by_view[1:].min(axis=0) < np.minimum(limit, params.COPY_DISTANCE * by_view[0])
    return list(zip(i[copies].tolist(), j[copies].tolist(), strict=True))
