"""From the paths or the manifest of a run to its images, each with its mask file."""

import os

from texgauge.core.errors import BadMaskError
from texgauge.core.types import PathName
from texgauge.io.finding import Entry, Found, find_images, slices_joined
from texgauge.io.masks.finding import MaskFolder
from texgauge.io.source import Paths, is_path
from texgauge.io.tables.manifest import read_manifest


def check_masks(mask: object, masks: PathName | None) -> None:
    """Refuse both at once, and a name of nothing."""
    if mask is not None and masks:
        raise ValueError("mask is one file for all images and masks a folder; choose one")
    _check_exists(mask=mask, masks=masks)


def _check_exists(**options: object) -> None:
    for name, path in options.items():
        if is_path(path) and path and not os.path.exists(path):
            raise ValueError(f"{name}={path} does not exist; check the name")


def find_inputs(
    paths: Paths | None,
    *,
    mask: PathName | None = None,
    masks: PathName | None = None,
    manifest: PathName | None = None,
    encoding: str | None = None,
    exclude: PathName | None = None,
    volume: bool = False,
) -> Found:
    """The images of a run, each with its mask. A mask is no image, nor is what is in `exclude`.

    With `volume`, a folder of DICOM slices is one image.
    """
    check_masks(mask or None, masks)
    _check_exists(manifest=manifest)
    if manifest:
        if paths or mask or masks:
            raise ValueError("a manifest names the images and their masks; leave out the others")
        return Found(read_manifest(manifest, encoding), 0, (manifest,))
    if paths is None:
        raise ValueError("name the images, or give a manifest")
    entries, passed_over, _ = find_images(paths, exclude=[mask, masks, exclude])
    if volume:
        entries = slices_joined(entries, [mask])
    if mask:
        entries = [entry._replace(mask=os.path.abspath(mask)) for entry in entries]
    elif masks:
        folder = MaskFolder(masks)
        entries = [with_mask(entry, folder) for entry in entries]
    else:
        return Found(entries, passed_over)
    own = {os.path.realpath(e.path): e.mask and os.path.realpath(e.mask) for e in entries}
    serving, kept = set(own.values()), []
    for entry in entries:
        path = os.path.realpath(entry.path)
        if masks and own.get(own[path] or "") == path:
            problem = f"it and {entry.mask} could each be the other's mask; name only the images"
            kept.append(entry._replace(mask=None, mask_problem=problem))
        elif path not in serving or len(entries) == 1:
            kept.append(entry)
    return Found(kept, passed_over)


def with_mask(entry: Entry, folder: MaskFolder) -> Entry:
    """The entry with its mask, or with the reason why it has none."""
    try:
        return entry._replace(mask=str(folder.find(entry.relative, entry.path)))
    except (OSError, BadMaskError) as error:
        return entry._replace(mask_problem=str(error))


def mask_of(entry: Entry) -> str | None:
    """An entry's mask file; `BadMaskError` if it should have one and has none."""
    if entry.mask_problem:
        raise BadMaskError(entry.mask_problem)
    return entry.mask
