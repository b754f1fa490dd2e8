"""Which subject and group each file belongs to: from its folders, or from a design table.

From a subject's rows to one number.
"""

import os
import re
from collections import defaultdict
from collections.abc import Callable, Collection, Iterable
from typing import NamedTuple

from texgauge.core.text import first_few
from texgauge.core.types import PathName, Row
from texgauge.io.tables import folded, path_parts, read_listing

_SYNONYMS = {
    **dict.fromkeys(("subject_id", "subjectid", "subjects", "patient", "patient_id"), "subject"),
    **dict.fromkeys(
        ("participant", "animal", "animal_id", "mouse", "specimen", "donor"), "subject"
    ),
    **dict.fromkeys(("groups", "group_name", "condition", "treatment", "class"), "group"),
}


class Member(NamedTuple):
    group: str
    subject: str


class Design(NamedTuple):
    members: dict[str, Member]
    notes: list[str]


def from_folders(files: Collection[str]) -> Design:
    """The first folder in which paths differ is the group, and the next name is the subject.

    A folder that all files of all groups are in, such as ``images``, is passed over. One with a
    number in its name that holds the images themselves is a subject, though the only one.
    """
    parts = {file: path_parts(file) for file in files}
    start = len(os.path.commonprefix([own[:-1] for own in parts.values()]))
    for file, own in parts.items():
        if len(own) < start + 2:
            raise ValueError(
                f"{file} is not in a group's folder; put each group in a folder, or give a design"
            )
    between = os.path.commonprefix([own[start + 1 : -1] for own in parts.values()])
    depth = start + 1 + len(between)
    if (
        between
        and re.search(r"\d", between[-1])
        and all(len(p) == depth + 1 for p in parts.values())
    ):
        depth -= 1
    members = {file: Member(own[start], own[depth]) for file, own in parts.items()}
    note = "Each file or subfolder of a group counts as a subject; if that is wrong, give a design."
    return Design(members, [note])


def from_table(path: PathName, files: Collection[str], encoding: str | None = None) -> Design:
    """Match a table of file, subject and group to the measured `files`.

    Without a subject column each file is a subject. Spellings that differ in case are one name.
    """
    members: dict[str, Member] = {}
    groups: dict[str, str] = {}
    subjects: dict[str, str] = {}
    unmatched, columns = [], list[str]()
    for row in read_listing(path, files, _SYNONYMS, encoding):
        columns = columns or list(row.cells)
        if row.file is None:
            unmatched.append(row.cells["file"] or row.where)
            continue
        group, subject = row.filled("group"), row.file
        if "subject" in columns:
            subject = subjects.setdefault(folded(name := row.filled("subject")), name)
        member = Member(groups.setdefault(folded(group), group), subject)
        if members.setdefault(row.file, member) != member:
            raise ValueError(f"{row.where} is listed before with another subject or group")
    if not members:
        raise ValueError(
            f"no file in {path} is in the table of values, which has {min(files)}; if its names "
            "are not in Latin letters, try --encoding"
        )
    lists = {
        "in the design have no values": unmatched,
        "are not in the design, and were left out": [f for f in files if f not in members],
    }
    notes = [
        f"{len(some)} file(s) {fate}: {first_few(some, 3)}" for fate, some in lists.items() if some
    ]
    if "subject" not in columns:
        if others := [name for name in columns if name not in ("file", "group", "mask", "")]:
            raise ValueError(
                f"{path} has no column named subject, but has {first_few(others, 3)}; rename the "
                "one that holds subjects, or keep only file and group if each file is a subject"
            )
        notes.append("The design names no subjects, so each file is one.")
    return Design(members, notes)


def templates(row: Row) -> float:
    """How many a row stands for."""
    return float((row.get("windows") or 0) * (row.get("patches") or 1))


class Subject:
    """Its files, times and regions count equally, and the slices of one by their templates.

    An empty slice is no part of a region, and so no missing value.
    """

    __slots__ = ("column", "present", "regions", "undefined", "value")

    def __init__(self, rows: Iterable[Row], column: str) -> None:
        self.column = column
        regions: dict[object, list[Row]] = defaultdict(list)
        for row in rows:
            if row.get("status") != "empty_region":
                place = (row.get(name) for name in ("file", "mask", "series", "time", "region"))
                regions[tuple(place)].append(row)
        #: The slices of each region.
        self.regions = list(regions.values())
        self.value = self.mean(lambda row: row[column])
        #: The share of it that has no value.
        self.undefined = self._undefined()
        #: Whether any of it holds a template.
        self.present = self.value is not None or any(map(templates, self.rows))

    @property
    def rows(self) -> list[Row]:
        return [row for slices in self.regions for row in slices]

    def _undefined(self) -> float:
        def share(row: Row) -> float:
            if row[self.column] is None:
                return 1.0
            return float((row.get("undefined_patches") or 0) / (row.get("patches") or 1))

        found = self.mean(share, valued=False)
        return 1.0 if found is None else found

    def mean(self, of: Callable[[Row], float | None], *, valued: bool = True) -> float | None:
        """Over the rows where `of` knows it; by default, only those that have a value."""
        means = []
        for slices in self.regions:
            counted = (row for row in slices if not valued or row[self.column] is not None)
            known = [(x, templates(row)) for row in counted if (x := of(row)) is not None]
            if total := sum(weight for _, weight in known):
                means.append(sum(x * (weight / total) for x, weight in known))
            elif known:
                means.append(sum(x for x, _ in known) / len(known))
        return sum(means) / len(means) if means else None
