"""Which subject and group each file belongs to: from its folders, or from a design table."""

import os
import re
import unicodedata
from collections import defaultdict
from collections.abc import Collection
from typing import NamedTuple

from texgauge.core.types import PathName
from texgauge.io.formats import stem
from texgauge.io.sheets import read_sheet

_SYNONYMS = {
    **dict.fromkeys(("filename", "file_name", "files", "image", "image_name", "path"), "file"),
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
    """The first folder in which paths differ is the group, and the next name is the subject."""
    groups: dict[str, dict[str, list[str]]] = defaultdict(dict)
    for file, parts in _distinct({file: _parts(file) for file in files}).items():
        if len(parts) < 2:
            raise ValueError(
                f"{file} is not in a group's folder; put each group in a folder, or give a design"
            )
        groups[parts[0]][file] = parts[1:]
    members = {
        file: Member(group, parts[0])
        for group, own in groups.items()
        for file, parts in _distinct(own).items()
    }
    note = "Each file or subfolder of a group counts as a subject; if that is wrong, give a design."
    return Design(members, [note])


def from_table(path: PathName, files: Collection[str]) -> Design:
    """Match a table of file, subject and group to the measured `files`.

    A file may be named by any end of its path that is unambiguous, with or without its ending.
    Without a subject column each file is a subject. Spellings that differ in case are one name.
    """
    by_stem = defaultdict(list)
    for file in files:
        by_stem[_folded(stem(_parts(file)[-1]))].append(file)
    members: dict[str, Member] = {}
    spellings: dict[tuple[str, str], str] = {}
    unmatched, rows = [], read_sheet(path, ("file", "group"), _SYNONYMS)
    for line, row in rows:
        where = f"{path}, line {line}"
        found = _matches(row["file"], by_stem)
        if len(found) > 1:
            raise ValueError(
                f"{where}: {row['file']!r} could be {found[0]} or {found[1]}; give more of its path"
            )
        if not found:
            unmatched.append(row["file"] or f"line {line}")
            continue
        names = []
        for column, name in (("group", row["group"]), ("subject", row.get("subject", found[0]))):
            if _folded(name) in ("", "na", "n/a", "#n/a", "nan", "null", "-", "?"):
                raise ValueError(
                    f"{where}: {row['file']} has no {column}; fill it in, or drop the row"
                )
            names.append(spellings.setdefault((column, _folded(name)), name))
        if members.setdefault(found[0], Member(*names)) != Member(*names):
            raise ValueError(
                f"{where}: {row['file']} is listed before with another subject or group"
            )
    if not members:
        raise ValueError(f"no file in {path} is in the table of values, which has {min(files)}")
    lists = {
        "in the design have no values": unmatched,
        "are not in the design, and were left out": [f for f in files if f not in members],
    }
    notes = [f"{len(some)} file(s) {fate}: {_some(some)}" for fate, some in lists.items() if some]
    if "subject" not in rows[0][1]:
        if others := [name for name in rows[0][1] if name not in ("file", "group", "")]:
            raise ValueError(
                f"{path} has no column named subject, but has {_some(others)}; rename the one "
                "that holds subjects, or keep only file and group if each file is a subject"
            )
        notes.append("The design names no subjects, so each file is one.")
    return Design(members, notes)


def _matches(name: str, by_stem: dict[str, list[str]]) -> list[str]:
    """The files that share the longest end with `name`: a folder at least, if both have one."""
    *folders, base = (_folded(part) for part in _parts(name) or [""])
    scores = {}
    for file in by_stem.get(stem(base), []):
        *own, own_base = (_folded(part) for part in _parts(file))
        shared = len(os.path.commonprefix([folders[::-1], own[::-1]]))
        if base in (own_base, stem(own_base)) and (shared or not (folders and own)):
            scores[file] = shared, file.endswith(name)
    return [file for file, score in scores.items() if score == max(scores.values())]


def _parts(path: str) -> list[str]:
    return [part for part in re.split(r"[\\/]", path) if part not in ("", ".")]


def _distinct(paths: dict[str, list[str]]) -> dict[str, list[str]]:
    """The paths without the folders that all of them share."""
    shared = len(os.path.commonprefix([parts[:-1] for parts in paths.values()]))
    return {file: parts[shared:] for file, parts in paths.items()}


def _folded(text: str) -> str:
    return " ".join(unicodedata.normalize("NFKC", text).casefold().split())


def _some(names: list[str]) -> str:
    return ", ".join(names[:3]) + (", …" if len(names) > 3 else "")
