"""From the arguments of `learn` to the good images, each with its mask and its part."""

import os
from collections.abc import Hashable, Iterable, Sequence
from typing import Any

import numpy as np

from texgauge.core.arrays import as_array
from texgauge.core.types import PathName
from texgauge.inspection.learning.samples import GoodImage
from texgauge.io.finding import Entry, Found
from texgauge.io.inputs import check_masks, find_inputs
from texgauge.io.source import Source, is_path
from texgauge.io.tables.listing import folded, read_listing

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
