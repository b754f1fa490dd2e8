"""The design of a study: which subject and group each file belongs to.

It comes from a table, from the columns that a manifest gave the rows, or from the folders.
`Subject` then averages a subject's rows to one value.
"""

import os
import re
import unicodedata
from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from types import MappingProxyType
from typing import Any, NamedTuple

from texgauge.core.errors import FAILURES
from texgauge.core.text import first_few
from texgauge.core.types import PathName, Row
from texgauge.groups.names import merge_slips
from texgauge.io.tables import path_parts, read_listing

#: Reads one quantity from a row, or returns `None` if the row lacks it.
RowValue = Callable[[Row], float | None]

#: Other headings that a design table may use.
_SYNONYMS = {
    **dict.fromkeys(("subject_id", "subjectid", "subjects", "patient", "patient_id"), "subject"),
    **dict.fromkeys(
        ("participant", "animal", "animal_id", "mouse", "specimen", "donor"), "subject"
    ),
    **dict.fromkeys(("groups", "group_name", "condition", "treatment", "class"), "group"),
    **dict.fromkeys(("channels", "channel_name"), "channel"),
}
DESIGN_COLUMNS = ("subject", "group", *(n for n, role in _SYNONYMS.items() if role != "channel"))
#: A cell with one of these names nothing. The second is what a spreadsheet's failed lookup leaves.
_UNFILLED = ("", "#N/A", "?")
_NO_SUBJECTS = "The design names no subjects, so each file is one."


class Member(NamedTuple):
    group: str
    subject: str


class Design(NamedTuple):
    #: The group and subject of each file.
    members: dict[str, Member]
    notes: list[str]
    #: The channel of each file that the design gives one.
    channels: dict[str, str]
    #: Whether the subjects were stated. Otherwise some may be repeats of others.
    has_subjects: bool
    #: All cells of each file's row in a table.
    cells: Mapping[str, Mapping[str, str]] = MappingProxyType({})


class Study(NamedTuple):
    """The rows that can be compared, each with its group, subject and channel."""

    rows: list[Row]
    notes: list[str]
    channels: dict[str, str]
    has_subjects: bool
    cells: Mapping[str, Mapping[str, str]]


def apply_design(
    rows: Sequence[Row],
    path: PathName | None,
    paired: bool,
    encoding: str | None,
    covariates: Collection[str] = (),
) -> Study:
    """Write into the rows the design at `path`, or else that of their own columns or folders."""
    files = dict.fromkeys(row["file"] for row in rows)
    columns = {} if path else _design_columns(rows, covariates)
    if path:
        design = from_table(path, files, encoding, covariates)
    elif "group" in columns:
        design = Design({file: Member("", file) for file in files}, [_NO_SUBJECTS], {}, False)
    else:
        design = from_folders(files)
    notes = [] if "subject" in columns else design.notes
    if columns:
        notes.append(f"The design is taken from the column(s) {' and '.join(columns.values())}.")
    usable = [row for row in rows if row.get("status") not in FAILURES]
    if failures := len(rows) - len(usable):
        notes.append(f"{failures} row(s) were unreadable, or had a bad mask or setting.")

    assigned = [row for row in usable if row["file"] in design.members]
    for row in assigned:
        stated = {role: _name(row.get(name), row["file"], name) for role, name in columns.items()}
        row["group"], row["subject"] = design.members[row["file"]]
        row |= stated
    has_subjects = design.has_subjects or "subject" in columns
    if path or "group" in columns:
        _merge_spellings(assigned, "group", "subject", notes)
    if has_subjects:
        _merge_subjects(assigned, paired, notes)
        if not paired:
            _refuse_shared_subjects(assigned)
    channels = design.channels or {
        row["file"]: row["manifest_channel"] for row in assigned if row.get("manifest_channel")
    }
    _name_channels(assigned, channels, notes)
    return Study(assigned, notes, channels, has_subjects, design.cells)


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
    return Design(members, [note], {}, False)


def from_table(
    path: PathName,
    files: Collection[str],
    encoding: str | None = None,
    covariates: Collection[str] = (),
) -> Design:
    """Match a table of file, group, subject and channel to the measured `files`.

    Without a subject column each file is a subject.
    """
    members: dict[str, Member] = {}
    channels: dict[str, str] = {}
    unmatched, columns, cells = [], list[str](), dict[str, dict[str, str]]()
    synonyms = {name: role for name, role in _SYNONYMS.items() if name not in covariates}
    for row in read_listing(path, files, synonyms | {"imagenumber": "file"}, encoding):
        columns = columns or list(row.cells)
        if row.file is None:
            unmatched.append(row.cells["file"] or row.where)
            continue
        group, subject = _name(row.cells["group"], row.where, "group"), row.file
        if "subject" in columns:
            subject = _name(row.cells["subject"], row.where, "subject")
        member, channel = Member(group, subject), row.cells.get("channel")
        if members.setdefault(row.file, member) != member:
            raise ValueError(
                f"{row.where} is listed before with another subject or group; keep one"
            )
        cells[row.file] = row.cells
        if channel and channels.setdefault(row.file, channel) != channel:
            raise ValueError(f"{row.where} is listed before with another channel; keep one")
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
        known = ("file", "group", "channel", "mask", "", *covariates)
        if others := [name for name in columns if name not in known]:
            raise ValueError(
                f"{path} has no column named subject, but has {first_few(others, 3)}; rename the "
                "one that holds subjects, or keep only file and group if each file is a subject"
            )
        notes.append(_NO_SUBJECTS)
    return Design(members, notes, channels, "subject" in columns, cells)


def _design_columns(rows: Sequence[Row], covariates: Collection[str]) -> dict[str, str]:
    """Return the columns of the rows that hold their subject and their group, if any do."""
    possible = {*DESIGN_COLUMNS} - {*covariates}
    names = {name for name in possible if any(row.get(name) not in (None, "") for row in rows)}
    columns = {}
    for role in ("subject", "group"):
        fitting = [role] if role in names else sorted(n for n in names if _SYNONYMS.get(n) == role)
        if len(fitting) > 1:
            raise ValueError(
                f"the columns {fitting[0]} and {fitting[1]} may each hold the {role}; rename one "
                f"to {role}, or give a design"
            )
        if fitting:
            columns[role] = fitting[0]
    return columns


def _name(cell: object, where: str, column: str) -> str:
    """Return a typed name with single spaces and in one Unicode form. Raise if there is none."""
    name = "" if cell is None or cell != cell else " ".join(str(cell).split())
    if name in _UNFILLED:
        raise ValueError(f"{where} has no {column}; fill it in, or drop the row")
    return unicodedata.normalize("NFC", name)


def _values_by_name(rows: Iterable[Row], column: str, other: str) -> dict[str, set[Any]]:
    """Return for each name in one column what its rows have in the `other`."""
    values = defaultdict(set)
    for row in rows:
        values[row[column]].add(row.get(other))
    return values


def _merge_spellings(
    rows: Sequence[Row],
    column: str,
    counted: str,
    notes: list[str],
    is_slip: Callable[[Sequence[str]], bool] = lambda spellings: False,
) -> None:
    meant = merge_slips(column, _values_by_name(rows, column, counted), notes, is_slip)
    for row in rows:
        row[column] = meant[row[column]]


def _merge_subjects(rows: Sequence[Row], paired: bool, notes: list[str]) -> None:
    groups = _values_by_name(rows, "subject", "group")

    def complete_a_pair(spellings: Sequence[str]) -> bool:
        in_groups = [group for name in spellings for group in groups[name]]
        return paired and len(in_groups) == len(set(in_groups))

    _merge_spellings(rows, "subject", "file", notes, complete_a_pair)


def _refuse_shared_subjects(rows: Iterable[Row]) -> None:
    for subject, groups in _values_by_name(rows, "subject", "group").items():
        if len(groups) > 1:
            first, second, *_ = sorted(groups)
            raise ValueError(
                f"subject {subject!r} is in both {first} and {second}; pass --paired "
                "if it is one subject, or give different subjects different names"
            )


def _name_channels(rows: Sequence[Row], channels: dict[str, str], notes: list[str]) -> None:
    """Give rows the channel of their file. The channels of a file that has several stay apart."""
    rows = [row for row in rows if row["file"] in channels]
    stored = [row.get("channel") for row in rows]
    of_file = _values_by_name(rows, "file", "channel")
    for row in rows:
        row["channel"] = channels[row["file"]]
    _merge_spellings(rows, "channel", "file", notes)
    for row, channel in zip(rows, stored, strict=True):
        if len(of_file[row["file"]] - {"gray"}) > 1:
            row["channel"] += f"/{channel}"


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
