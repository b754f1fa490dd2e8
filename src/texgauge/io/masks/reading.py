"""Mask files: which one belongs to an image, and which regions it marks."""

import os
from collections.abc import Iterator
from functools import lru_cache
from pathlib import Path
from typing import NamedTuple

import numpy as np

from texgauge.core.types import Array, Box, PathName
from texgauge.io.picture import Picture
from texgauge.io.readers.formats import SUFFIXES, stem
from texgauge.io.recent import RecentFile, stamp

_EVERYTHING = (slice(None), slice(None))
_recent = RecentFile()


class Region(NamedTuple):
    """Part of an image: `inside` has the shape of ``image[box]``, or is `None` for all of it."""

    name: str | None
    box: Box = _EVERYTHING
    inside: Array | None = None
    note: str = ""


def mask_files(folder: PathName, relative: str) -> list[Path]:
    """The images in `folder` with the stem of `relative`, at the same relative path."""
    wanted = Path(folder, relative)
    names = _by_stem(wanted.parent, stamp(wanted.parent)).get(stem(wanted.name), [])
    return [wanted.with_name(name) for name in ([wanted.name] if wanted.name in names else names)]


def find_mask(folder: PathName, relative: str) -> Path:
    """The one file of `mask_files`, or an error that says what was looked for."""
    found = mask_files(folder, relative)
    if len(found) > 1:
        raise ValueError(f"more than one mask fits: {' and '.join(map(str, found))}; keep one")
    if not found:
        wanted = Path(folder, relative)
        raise ValueError(f"no mask: looked for {wanted.with_name(stem(wanted.name))}.*")
    return found[0]


def read_regions(
    path: PathName, image: Picture, page: int = 0, pages: int = 1, *, labels: bool = False
) -> Iterator[Region]:
    """The regions that a mask file marks on one page of an image.

    Inside is whatever is not zero, black or transparent; with `labels`, each other value or color
    is a region. A mask of one page serves every page of a stack.
    """
    file = _recent.open(path)
    if file.pages not in (1, pages):
        raise ValueError(f"the mask {path} has {file.pages} pages and the image has {pages}")
    mask = file.read(page if file.pages > 1 else 0)
    if file.pages == 1 or page == pages - 1:
        _recent.close()
    _check_fit(path, mask, image, same_slice=file.pages == pages)
    pixels = np.nan_to_num(mask.pixels) if mask.pixels.dtype.kind == "f" else mask.pixels
    strength = pixels.max(axis=2) if pixels.ndim == 3 else pixels
    if mask.alpha is not None:
        strength = strength * (mask.alpha / np.float32(mask.alpha.max() or 1))
    if mask.lossy or _has_soft_edges(strength):
        kind = "a JPEG" if mask.lossy else "soft-edged"
        if labels:
            raise ValueError(
                f"the mask {path} is {kind}, which mixes labels; save hard edges as PNG"
            )
        inside = strength > strength.max() / 2
        return iter(
            [Region(None, inside=inside, note=f"the mask is {kind}: cut at half its maximum")]
        )
    inside = strength != 0
    return (
        _labeled(pixels, inside) if labels and inside.any() else iter([Region(None, inside=inside)])
    )


def _check_fit(path: PathName, mask: Picture, image: Picture, same_slice: bool) -> None:
    (rows, cols), expected = mask.pixels.shape[:2], image.pixels.shape[:2]
    if (rows, cols) != expected:
        raise ValueError(f"the mask {path} has shape {(rows, cols)} and the image {expected}")
    if mask.placement is None or image.placement is None:
        return
    corners = np.array([[0, cols, 0], [0, 0, rows], [same_slice] * 3])
    pixel = np.linalg.norm(image.placement[:, :2], axis=0).min()
    if np.abs((mask.placement - image.placement) @ corners).max() > pixel / 10:
        raise ValueError(
            f"the affine of the mask {path} differs from the image's (orientation, spacing or "
            "position); resample the mask onto the image"
        )


def _has_soft_edges(strength: Array) -> bool:
    """Whether most values between zero and the maximum occur mainly on ramps.

    A label fills an area, whereas the values of a blurred edge lie between their neighbors.
    """
    peak = strength.max()
    between = (strength > 0) & (strength < peak)
    if not between.any() or (peak < 32 and (strength % 1 == 0).all()):  # small codes are labels
        return False
    ramp = np.zeros(strength.shape, bool)
    for values, found in ((strength, ramp), (strength.T, ramp.T)):
        rising, falling = values[1:] > values[:-1], values[1:] < values[:-1]
        found[1:-1] |= (rising[1:] & rising[:-1]) | (falling[1:] & falling[:-1])
    _, which, areas = np.unique(strength[between], return_inverse=True, return_counts=True)
    return bool(np.mean(np.bincount(which, ramp[between]) > areas / 2) > 0.4)


def _labeled(pixels: Array, inside: Array) -> Iterator[Region]:
    from scipy import ndimage

    marked = pixels[inside]
    if pixels.ndim == 3:  # one sortable value per color
        marked = marked.astype(marked.dtype.newbyteorder(">")).view(f"V{3 * marked.itemsize}")[:, 0]
    _, first, which = np.unique(marked, return_index=True, return_inverse=True)
    numbers = np.zeros(inside.shape, np.int32)
    numbers[inside] = which + 1
    boxes = ndimage.find_objects(numbers)
    for number, (value, box) in enumerate(zip(pixels[inside][first], boxes, strict=True), 1):
        yield Region(_label_name(value), box, numbers[box] == number)


def _label_name(value: Array) -> str:
    if value.ndim and value.dtype == np.uint8:
        return "#" + value.tobytes().hex()
    return " ".join(str(int(v) if v == int(v) else v) for v in np.atleast_1d(value))


@lru_cache(maxsize=8)
def _by_stem(folder: Path, changed: object) -> dict[str, list[str]]:
    """A folder's listing, read again when it has `changed`; once per image would be quadratic."""
    names: dict[str, list[str]] = {}
    for name in sorted(os.listdir(folder)) if folder.is_dir() else ():
        if name.lower().endswith(SUFFIXES) or "." not in name:
            names.setdefault(stem(name), []).append(name)
    return names
