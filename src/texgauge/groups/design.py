"""The design of a study: which subject and group each file belongs to.

It comes from the folders, or from a table. `Subject` then averages a subject's rows to one value.
"""

import os
import re
from collections import defaultdict
from collections.abc import Callable, Collection, Iterable
from typing import NamedTuple

from texgauge.core.text import first_few
from texgauge.core.types import PathName, Row
from texgauge.io.tables import folded, path_parts, read_listing

#: Reads one quantity from a row, or returns `None` if the row lacks it.
RowValue = Callable[[Row], float | None]

#: Other headings that a design table may use.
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
    #: The group and subject of each file.
    members: dict[str, Member]
    notes: list[str]


def from_folders(files: Collection[str]) -> Design:
    """Take the first folder in which paths differ as the group, and the next name as the subject.

    A folder that all files of all groups are in, such as ``images``, is skipped. But if it has a
    number in its name and holds the images themselves, it is the only subject of each group.
    """
    paths = {file: path_parts(file) for file in files}
    group_depth = len(os.path.commonprefix([parts[:-1] for parts in paths.values()]))
    for file, parts in paths.items():
        if len(parts) < group_depth + 2:
            raise ValueError(
                f"{file} is not in a group's folder; put each group in a folder, or give a design"
            )
    shared = os.path.commonprefix([parts[group_depth + 1 : -1] for parts in paths.values()])
    subject_depth = group_depth + 1 + len(shared)
    holds_the_images = all(len(parts) == subject_depth + 1 for parts in paths.values())
    if shared and re.search(r"\d", shared[-1]) and holds_the_images:
        subject_depth -= 1
    members = {
        file: Member(parts[group_depth], parts[subject_depth]) for file, parts in paths.items()
    }
    note = "Each file or subfolder of a group counts as a subject; if that is wrong, give a design."
    return Design(members, [note])


def from_table(path: PathName, files: Collection[str], encoding: str | None = None) -> Design:
    """Match a table of file, subject and group to the measured `files`.

    Without a subject column each file is a subject. Spellings that differ in case are one name.
    """
    members: dict[str, Member] = {}
    # These hold the first spelling of each name.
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
            name = row.filled("subject")
            subject = subjects.setdefault(folded(name), name)
        member = Member(groups.setdefault(folded(group), group), subject)
        if members.setdefault(row.file, member) != member:
            raise ValueError(f"{row.where} is listed before with another subject or group")
    if not members:
        raise ValueError(
            f"no file in {path} is in the table of values, which has {min(files)}; if its names "
            "are not in Latin letters, try --encoding"
        )
    unlisted = [file for file in files if file not in members]
    notes = []
    for names, problem in (
        (unmatched, "in the design have no values"),
        (unlisted, "are not in the design, and were left out"),
    ):
        if names:
            notes.append(f"{len(names)} file(s) {problem}: {first_few(names, 3)}")
    if "subject" not in columns:
        if others := [name for name in columns if name not in ("file", "group", "mask", "")]:
            raise ValueError(
                f"{path} has no column named subject, but has {first_few(others, 3)}; rename the "
                "one that holds subjects, or keep only file and group if each file is a subject"
            )
        notes.append("The design names no subjects, so each file is one.")
    return Design(members, notes)


class Subject:
    """The rows of one subject, and the mean of one `column` over them.

    Its files, times and regions count equally. The slices of a region are weighted by their
    numbers of templates. An empty slice is no part of a region, and so is no missing value.
    """

    __slots__ = ("column", "present", "regions", "undefined", "value")

    def __init__(self, rows: Iterable[Row], column: str) -> None:
        self.column = column
        regions: dict[object, list[Row]] = defaultdict(list)
        for row in rows:
            if row.get("status") != "empty_region":
                key = tuple(map(row.get, ("file", "mask", "series", "time", "region")))
                regions[key].append(row)
        #: For each region, the rows of its slices.
        self.regions = list(regions.values())
        self.value = self.mean(lambda row: row[column])
        undefined = self.mean(self._undefined_share)
        #: The share of the subject that has no value.
        self.undefined = 1.0 if undefined is None else undefined
        #: Whether any of its regions holds a template.
        self.present = self.value is not None or any(map(_template_count, self.rows))

    @property
    def rows(self) -> list[Row]:
        return [row for slices in self.regions for row in slices]

    def mean(self, of: RowValue) -> float | None:
        """Return the mean of a quantity over the rows that have it."""
        means = []
        for slices in self.regions:
            known = [(x, _template_count(row)) for row in slices if (x := of(row)) is not None]
            if not known:
                continue
            if total := sum(weight for _, weight in known):
                means.append(sum(x * (weight / total) for x, weight in known))
            else:
                means.append(sum(x for x, _ in known) / len(known))
        return sum(means) / len(means) if means else None

    def _undefined_share(self, row: Row) -> float:
        if row[self.column] is None:
            return 1.0
        return float((row.get("undefined_patches") or 0) / (row.get("patches") or 1))


def _template_count(row: Row) -> float:
    return float((row.get("windows") or 0) * (row.get("patches") or 1))
