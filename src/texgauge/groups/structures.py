"""Which rows of a subject may be averaged: numbered cells and slices, but no two structures."""

import re
from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple

from texgauge.core.text import first_few
from texgauge.core.types import Row
from texgauge.groups.design import Member
from texgauge.groups.names import words
from texgauge.io.discovery import natural
from texgauge.io.model import without_position
from texgauge.io.readers.formats import stem
from texgauge.io.tables import folded, path_parts

_COLOR = re.compile(r"#[0-9a-f]{6}", re.I)
_NUMBERED_CELL = re.compile(r"(cell|nucleus)[\W_]*\d+", re.I)


class Part(NamedTuple):
    """The rows of one measure, channel, scale and structure."""

    key: tuple[str, str, int, str | None]
    rows: list[Row]
    by_member: dict[Member, list[Row]]


def structures_of(
    rows: Sequence[Row], per_region: bool | None, notes: list[str]
) -> list[str | None]:
    """Return for each row the region under which it is tested, or `None` for the unnamed rest."""
    if per_region is not None:
        return [row.get("region") if per_region else None for row in rows]
    by_mask = _names_of_masks(rows)
    own = {region: structure_in(region) for region in {row.get("region") for row in rows}}
    names = [
        own[row.get("region")] or row.get("region_class") or by_mask.get(row.get("mask") or "")
        for row in rows
    ]

    # Whoever drew one patient's `Tumor` and another's `tumor` meant one structure, unless some
    # file has both.
    files: dict[str, dict[str, set[str]]] = defaultdict(lambda: defaultdict(set))
    for name, row in zip(names, rows, strict=True):
        if name:
            files[folded(name)][name].add(row["file"])
    meant: dict[str | None, str] = {}
    for spellings in files.values():
        usual, *others = spellings
        if sum(map(len, spellings.values())) == len(set().union(*spellings.values())):
            meant |= dict.fromkeys(others, usual)
    if meant:
        merged = [f"{name!r} as {usual!r}" for name, usual in meant.items()]
        notes.append(f"Regions that differ only in case were read: {first_few(merged, 5)}.")
    return [meant.get(name, name) for name in names]


def split(rows: Sequence[Row], regions: Sequence[str | None]) -> list[Part]:
    """Return the parts of a table that are tested apart, given the `structures_of` its rows."""
    by_key: dict[tuple[str, str, int, str | None], list[Row]] = defaultdict(list)
    for row, region in zip(rows, regions, strict=True):
        channel, scale = row.get("channel") or "gray", int(row.get("scale") or 1)
        by_key[row.get("measure", ""), channel, scale, region].append(row)
    names = dict.fromkeys(row[column] for row in rows for column in Member._fields)
    rank = {name: index for index, name in enumerate(sorted(names, key=natural))}

    parts = []
    for key, own in by_key.items():
        if len(by_key) > 1 and all(row.get("status") == "empty_region" for row in own):
            continue  # These are the empty slices of a stack of labels.
        by_member: dict[Member, list[Row]] = defaultdict(list)
        for row in own:
            by_member[Member(row["group"], row["subject"])].append(row)
        in_order = sorted(by_member, key=lambda member: (rank[member.group], rank[member.subject]))
        parts.append(Part(key, own, {member: by_member[member] for member in in_order}))
    return parts


def structure_in(region: object) -> str | None:
    """Return the structure that a region's name states, or `None` if it is only numbered."""
    name = without_position(str(region or ""))
    is_numbered = not words(name) or _COLOR.fullmatch(name) or _NUMBERED_CELL.fullmatch(name)
    return None if is_numbered else name


def _names_of_masks(rows: Sequence[Row]) -> dict[str, str]:
    """Return a name for each mask, if some image has several that differ in more than a number.

    A manifest may list a scan once with ``p1_tumor.nii`` and once with ``p1_liver.nii``.
    """
    masks: dict[object, set[str]] = defaultdict(set)
    for row in rows:
        if row.get("mask"):
            masks[row["file"], row["group"], row["subject"]].add(row["mask"])
    names, has_kinds = {}, False
    for of_image in masks.values():
        named = {mask: words(stem(mask)) for mask in of_image}
        shared = set.intersection(*map(set, named.values()))
        if len({*map(tuple, named.values())}) > 1:
            has_kinds = True
            for mask, parts in named.items():
                own = [word for word in parts if word not in shared]
                names[mask] = " ".join(own or parts[-1:])
    if has_kinds:  # An image that has only one of the masks is known by the words in its name.
        kinds = sorted(set(names.values()), key=lambda kind: (-len(kind), kind))
        for mask in set().union(*masks.values()) - names.keys():
            fitting = (kind for kind in kinds if set(kind.split()) <= set(words(mask)))
            names[mask] = next(fitting, stem(path_parts(mask)[-1]))
    return names


def place_of(row: Row) -> tuple[object, ...]:
    """Return where a row's region lies, on all the axes that its file names."""
    return tuple(map(row.get, ("file", "mask", "series", "time", "slice", "channel", "region")))


def check_pages(rows: Sequence[Row], notes: list[str]) -> None:
    """Raise if pages would be averaged whose file does not say that they are slices or times."""
    pages: dict[tuple[object, ...], object] = {}
    for row in rows:
        page = row.get("first_page") if row.get("page") is None else row["page"]
        if page is None or row.get("status") == "empty_region":
            continue
        if pages.setdefault(place_of(row), page) == page:
            continue
        remedy = "measure again with --channel each for markers, or with --volume for slices"
        if "slice" not in row:  # The first release did not record what the file states.
            notes.append(f"The pages of {row['file']} were averaged. To be sure, {remedy}.")
            return
        if any(row.get(axis) is not None for axis in ("first_page", "slice", "time")):
            remedy = "save it with named axes, as OME-TIFF has, or as a file for each"
        raise ValueError(
            f"{row['file']} does not state whether its pages are markers or slices, so they "
            f"cannot be averaged; {remedy}"
        )
