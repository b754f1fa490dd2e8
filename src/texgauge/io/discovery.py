"""Find the images of a run, and the mask of each, from files, folders, globs or a manifest."""

import glob
import importlib.util
import os
import re
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from texgauge.core.errors import BadMaskError
from texgauge.core.text import as_read_back
from texgauge.core.types import PathName, Paths, is_path
from texgauge.io.masks.outlines import DRAWING_SUFFIXES
from texgauge.io.readers.formats import (
    SUFFIXES,
    dicom_files,
    foreign_format,
    is_dicom,
    reader_name,
    stem,
    zarr_metadata,
)
from texgauge.io.tables import FILE_SYNONYMS, is_blank, read_sheet

_CLUTTER = ("thumbs.db", "dicomdir")
_DIGITS = re.compile(r"([0-9]+)")
_SUFFIX = re.compile(r"\.[A-Za-z]\w+$")
_MASK_WORDS = (
    "mask|masks|cp_masks|label|labels|seg|segmentation|roi|rois|RoiSet|lesion|gt"
    "|Simple Segmentation|Object Identities"
)
_MASK_ENDING = re.compile(rf"(?:^|[_-])(?:{_MASK_WORDS})$", re.I)
#: The endings of the other pictures that Cellpose and ilastik save beside an image.
_BYPRODUCT_ENDING = re.compile(r"_(?:cp_output|outlines|flows|dP|Probabilities|Uncertainty)$")
#: What a mask's ending may replace: the word image, or one of the sequences of BraTS.
_IMAGE_ENDING = re.compile(r"(?:^|[_-])(?:image|t1|t1ce|t1gd|t2|flair|t1n|t1c|t2w|t2f)$", re.I)
#: nnU-Net numbers the channels of a case from 0000, and names its labels without a number.
_CHANNEL_ENDING = re.compile(r"_00\d\d$")
#: A file that ends in .json is more often a scan's metadata than a drawing.
_DRAWINGS = tuple(suffix for suffix in DRAWING_SUFFIXES if suffix != ".json")
_MANIFEST_SYNONYMS = FILE_SYNONYMS | dict.fromkeys(
    ("masks", "mask_file", "mask_path", "mask_name", "segmentation"), "mask"
)


class Entry(NamedTuple):
    """One file to work on."""

    #: The path as the user would write it, which tables show.
    name: str
    #: The absolute path, which means the same to a worker in another folder.
    path: str
    #: The path below the folder or the fixed part of the glob that it came from.
    relative: str
    #: The absolute path of its mask, or why it has none although masks were asked for.
    mask: str | None = None
    mask_problem: str | None = None
    #: The file, folder or glob that it was found by.
    source: str | None = None
    #: The further cells of its row in a manifest, by their column.
    cells: tuple[tuple[str, str], ...] = ()

    @property
    def table_name(self) -> str:
        """The name as it reads back from a table, also if it is not valid Unicode."""
        return as_read_back(self.name)


class Inputs(NamedTuple):
    """The inputs of a run."""

    entries: list[Entry]
    #: The number of files in its folders that are hidden or not images.
    passed_over: int
    #: Other files that the run reads, and so must not replace.
    others: tuple[PathName | None, ...] = ()

    def files(self) -> Iterator[PathName | None]:
        """Yield the path of every input."""
        yield from self.others
        for entry in self.entries:
            yield from (entry.path, entry.mask)


def natural(name: str) -> list[str | int]:
    """Return a key that sorts ``2.png`` before ``10.png``, ignoring case."""
    parts: list[Any] = _DIGITS.split(name.casefold())
    parts[1::2] = map(int, parts[1::2])
    return parts


def find_images(
    paths: PathName | Iterable[PathName], *, exclude: Iterable[PathName | None] = ()
) -> Inputs:
    """List the images, each once: arguments in their order, and their contents in natural order.

    In folders and globs, hidden files and files that are no images are passed over, and anything
    in `exclude` is left out. A file named explicitly is always listed, even if it is missing.
    """
    given = [os.fspath(p) for p in ([paths] if isinstance(paths, str | os.PathLike) else paths)]
    visited = {os.path.realpath(path) for path in exclude if path is not None}
    excluded = {os.path.abspath(path) for path in exclude if path is not None}
    entries: dict[str, Entry] = {}
    here, passed_over = os.getcwd(), 0
    for argument in given:
        root, names = _expand(argument, visited)
        above = len(os.path.join(os.path.abspath(root), ""))
        for name in names:
            path = os.path.normpath(os.path.join(here, name))
            if name != argument and path in excluded:
                continue
            if name == argument or is_image(name):
                entry = Entry(
                    os.path.normpath(name), path, path[above:], source=os.path.normpath(argument)
                )
                entries.setdefault(path, entry)
            else:
                passed_over += 1
    if not entries:
        raise ValueError(f"found no images in {', '.join(given) or 'an empty list of paths'}")
    return Inputs(list(entries.values()), passed_over)


def slices_joined(entries: Iterable[Entry], exclude: Iterable[PathName | None] = ()) -> list[Entry]:
    """Return the entries with one for each folder of DICOM slices, in place of its files."""
    entries, folders = list(entries), dict[str, list[str]]()
    for entry in entries:
        if is_dicom(Path(entry.path)):
            folders.setdefault(os.path.dirname(entry.path), []).append(entry.path)
    folders = {folder: paths for folder, paths in folders.items() if len(paths) > 1}
    if not (folders and importlib.util.find_spec("pydicom")):
        return entries
    from texgauge.io.readers.dicom import holds_slices

    joined, excluded = dict[str, str](), {os.path.abspath(path) for path in exclude if path}
    for folder, paths in folders.items():
        if holds_slices(paths):
            if holds_slices({*map(str, dicom_files(Path(folder)))} - {*paths} - excluded):
                raise ValueError(f"only some slices of {folder} are named; name the whole folder")
            joined |= dict.fromkeys(paths, folder)
    by_path: dict[str, Entry] = {}
    for entry in entries:
        if folder := joined.get(entry.path, ""):
            relative = os.path.dirname(entry.relative) or os.path.basename(folder)
            name = os.path.dirname(entry.name) or os.curdir
            entry = entry._replace(name=name, path=folder, relative=relative)
        by_path.setdefault(entry.path, entry)
    return list(by_path.values())


def images_below(folder: str, exclude: Iterable[PathName | None] = ()) -> Iterator[str]:
    """Yield the images in a folder, as `find_images` finds them; there may be none."""
    skipped = {os.path.realpath(path) for path in exclude if path is not None}
    return (name for name in _walk(folder, skipped) if name != folder and is_image(name))


def _expand(argument: str, visited: set[str]) -> tuple[str, Iterable[str]]:
    if os.path.isdir(argument) and not zarr_metadata(Path(argument)):
        return argument, _walk(argument, visited)
    if not os.path.lexists(argument) and (matches := glob.glob(argument, recursive=True)):
        root = argument
        while glob.has_magic(root):
            root = os.path.dirname(root)
        matches.sort(key=lambda match: ([natural(part) for part in Path(match).parts], match))
        return root, (name for match in matches for name in _contents(match, visited))
    return os.path.dirname(argument), [argument]


def _contents(path: str, visited: set[str]) -> Iterable[str]:
    if not os.path.isdir(path):
        return [path]
    return () if os.path.realpath(path) in visited else _walk(path, visited)


def _walk(folder: str, visited: set[str]) -> Iterator[str]:
    visited.add(os.path.realpath(folder))  # Links may form a loop.
    if zarr_metadata(Path(folder)):
        yield folder
        return
    try:
        items = sorted(os.scandir(folder), key=lambda item: (natural(item.name), item.name))
    except OSError:
        yield folder  # Its row will name the cause.
        return
    for item in items:
        if item.is_file(follow_symlinks=False) or not os.path.isdir(item.path):
            yield item.path
        elif not item.name.startswith("."):
            yield from _contents(item.path, visited)


def is_image(path: str) -> bool:
    """Tell an image by its name, or else by its first bytes. A hidden file is none."""
    name = os.path.basename(path).lower()
    if name.startswith(".") or name in _CLUTTER:
        return False
    if name.endswith(SUFFIXES) or os.path.isdir(path):
        return True
    try:
        return os.path.isfile(path) and bool(reader_name(Path(path)) or foreign_format(Path(path)))
    except OSError:
        return True  # Its row will name the cause.


class _MaskKey(NamedTuple):
    """What the name of a mask says about it."""

    #: Its stem, without a usual ending if it has one.
    base: str
    has_ending: bool
    is_drawing: bool = False


class MaskFolder:
    """Masks at the same relative paths as their images. Each subfolder is listed once."""

    def __init__(self, path: PathName) -> None:
        self.path = Path(path).absolute()
        self._listings: dict[Path, dict[_MaskKey, list[str]]] = {}
        self._mirrors: dict[tuple[str, ...], list[Path]] = {}

    def find(self, relative: str, image: PathName) -> Path:
        """Return the file of the same stem, or else the one with a usual name; never `image`."""
        above = Path(image).parts[: -len(Path(relative).parts)]
        candidates = [folder / relative for folder in self._mirrors_of(above)]
        for wanted in candidates:
            if mask := self._find_beside(wanted, Path(image)):
                return mask
        raise BadMaskError(
            f"no mask: looked for {candidates[0].with_name(stem(candidates[0].name))}.*, and for "
            "that name ending in one of "
            + ", ".join(f"_{word}" for word in _MASK_WORDS.split("|"))
            + "; give a mask of another name with --mask FILE"
        )

    def _mirrors_of(self, above: tuple[str, ...]) -> list[Path]:
        """Return the subfolders that repeat the end of a path, the deepest first, then the folder.

        The paths that a shell lists for a pattern do not say where the pattern's fixed part ended.
        """
        if above not in self._mirrors:
            folders = (self.path.joinpath(*above[start:]) for start in range(1, len(above)))
            self._mirrors[above] = [*filter(os.path.isdir, folders), self.path]
        return self._mirrors[above]

    def _find_beside(self, wanted: Path, image: Path) -> Path | None:
        listing = self._listing(wanted.parent)
        for key in _mask_keys(wanted.name, image):
            matches = [wanted.with_name(name) for name in listing.get(key, [])]
            matches = [path for path in matches if not _same(path, image)]
            # Beside its labels, Cellpose saves a pickle of its own.
            matches = [path for path in matches if not path.name.endswith("_seg.npy")] or matches
            if wanted in matches or len(matches) == 1:
                return wanted if wanted in matches else matches[0]
            if matches:
                raise BadMaskError(
                    f"more than one mask fits: {' and '.join(map(str, matches))}; keep one"
                )
        return None

    def _listing(self, folder: Path) -> dict[_MaskKey, list[str]]:
        """Return the names by their stem, and by what is left of it without a usual ending."""
        if folder not in self._listings:
            names = self._listings[folder] = {}
            for name in sorted(os.listdir(folder)) if folder.is_dir() else ():
                drawing = next((end for end in _DRAWINGS if name.lower().endswith(end)), "")
                is_plain_file = "." not in name and (folder / name).is_file()
                if drawing or is_plain_file or name.lower().endswith(SUFFIXES):
                    base = name[: -len(drawing)] if drawing else stem(name)
                    names.setdefault(_MaskKey(base, False, bool(drawing)), []).append(name)
                    if ending := _MASK_ENDING.search(base):
                        key = _MaskKey(base[: ending.start()], True, bool(drawing))
                        names.setdefault(key, []).append(name)
        return self._listings[folder]


def _mask_keys(name: str, image: Path) -> Iterator[_MaskKey]:
    """Yield the names that the mask of an image may have, the most specific first."""
    base = stem(name)
    case = _IMAGE_ENDING.sub("", base)
    yield from (_MaskKey(base, False), _MaskKey(base, True))
    # QuPath and ImageJ name a drawing after the image's title, with or without its ending.
    for title in (base, name, base.removesuffix(".ome")):
        yield from (_MaskKey(title, False, True), _MaskKey(title, True, True))
    yield from (_MaskKey(case, True), _MaskKey(case, True, True))
    if channel := _CHANNEL_ENDING.search(base):
        case = base[: channel.start()]
        if image.with_name(f"{case}_0000{name[len(base) :]}").exists():
            yield _MaskKey(case, False)


def _same(path: Path, other: PathName) -> bool:
    return os.path.realpath(path) == os.path.realpath(other)


def read_manifest(path: PathName, encoding: str | None = None) -> list[Entry]:
    """Read a table with the column ``file``, and perhaps ``mask``, whose paths start from it.

    An image may be listed with several masks. The other named columns become `Entry.cells`.
    """
    folder = os.path.dirname(path)

    def located(cell: str) -> str:
        typed = os.path.join(folder, cell)
        return os.path.normpath(typed if os.path.lexists(typed) else typed.replace("\\", "/"))

    entries: dict[Entry, dict[str, str]] = {}
    for line, cells in read_sheet(path, ("file",), _MANIFEST_SYNONYMS, encoding):
        file, mask = cells.pop("file"), cells.pop("mask", None)
        if is_blank(file):
            raise ValueError(f"{path}, line {line}: it names no file; fill it in, or drop the row")
        name = located(file)
        entry = Entry(name, os.path.abspath(name), os.path.basename(name))
        if mask is None:
            for column, cell in cells.items():
                if "mask" in column or _SUFFIX.search(cell) or os.path.isfile(located(cell)):
                    raise ValueError(
                        f"{path} has no column mask, and its column {column} may hold masks; "
                        "name that one mask, or drop it"
                    )
        elif is_blank(mask):
            entry = entry._replace(mask_problem=f"{path}, line {line}: it names no mask")
        else:
            entry = entry._replace(mask=os.path.abspath(located(mask)))
        # A design may list one pair for each of its pages. A cell that differs then holds for none.
        earlier = entries.get(entry, cells)
        entries[entry] = {
            column: cell if cell == earlier[column] else ""
            for column, cell in cells.items()
            if column
        }
    if not entries:
        raise ValueError(f"{path} lists no images; add a row for each")
    return [entry._replace(cells=tuple(cells.items())) for entry, cells in entries.items()]


def check_masks(mask: object, masks: PathName | None) -> None:
    """Raise if both are given, or if one names a path that does not exist."""
    if mask is not None and masks:
        raise ValueError("mask is one file for all images and masks a folder; choose one")
    _check_exists(mask=mask, masks=masks)


def require_masks(entries: Sequence[Entry], options: Sequence[str]) -> None:
    """Raise if any of the `options` that work on masks is in use, and no entry was given one."""
    if options and entries and not any(entry.mask or entry.mask_problem for entry in entries):
        raise ValueError(f"{options[0]} needs masks; give mask, masks or a manifest that has them")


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
) -> Inputs:
    """Return the images of a run with their masks. Masks and `exclude` are not among them.

    With `volume`, a folder of DICOM slices is one image.
    """
    check_masks(mask or None, masks)
    _check_exists(manifest=manifest)
    if manifest:
        if paths or mask or masks:
            raise ValueError("a manifest names the images and their masks; leave out the others")
        return Inputs(read_manifest(manifest, encoding), 0, (manifest,))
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
        return Inputs(entries, passed_over)
    mask_by_image = {os.path.realpath(e.path): e.mask and os.path.realpath(e.mask) for e in entries}
    used_as_mask, kept = set(mask_by_image.values()), []
    stems = {stem(entry.path) for entry in entries}
    for entry in entries:
        path = os.path.realpath(entry.path)
        if masks and mask_by_image.get(mask_by_image[path] or "") == path:
            problem = f"it and {entry.mask} could each be the other's mask; name only the images"
            kept.append(entry._replace(mask=None, mask_problem=problem))
        elif entry.mask is None and _is_byproduct(stem(entry.path), stems):
            passed_over += path not in used_as_mask
        elif path not in used_as_mask or len(entries) == 1:
            kept.append(entry)
    return Inputs(kept, passed_over)


def _is_byproduct(base: str, stems: set[str]) -> bool:
    """Return whether a file is named as something that was made from another of the images."""
    ending = _MASK_ENDING.search(base) or _BYPRODUCT_ENDING.search(base)
    return ending is not None and base[: ending.start()] in stems


def with_mask(entry: Entry, folder: MaskFolder) -> Entry:
    """Return the entry with its mask, or with the reason why it has none."""
    try:
        return entry._replace(mask=str(folder.find(entry.relative, entry.path)))
    except (OSError, BadMaskError) as error:
        return entry._replace(mask_problem=str(error))


def mask_of(entry: Entry) -> str | None:
    """Return an entry's mask file. Raise `BadMaskError` if it should have one and has none."""
    if entry.mask_problem:
        raise BadMaskError(entry.mask_problem)
    return entry.mask
