"""Which class and subject each example has: as given, or by a design, a drawing or the folders."""

import os
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from texgauge.classification.examples import Example
from texgauge.core.types import PathName, Row
from texgauge.groups.design import DESIGN_COLUMNS, apply_design
from texgauge.groups.names import merge_slips
from texgauge.groups.structures import structure_in
from texgauge.io.discovery import Entry
from texgauge.io.tables import path_parts


class Named(NamedTuple):
    #: The examples that have a class, and the class and subject of each of those.
    kept: Sequence[int]
    classes: Sequence[Any]
    subjects: Sequence[Any]
    has_subjects: bool = False
    #: Whether the classes are those of regions within images.
    is_drawn: bool = False


@dataclass(frozen=True)
class Labeling:
    """The keywords of `train`. The lists have an entry for each source."""

    names: Sequence[Any] | None
    subjects: Sequence[Any] | None
    design: PathName | None
    encoding: str | None

    def kind_of(self, at: int, entry: Entry) -> object:
        """Return a key that tells sources of unlike classes apart, before any is read."""
        if self.names is not None:
            return self.names[at]
        return at if self.design else os.path.dirname(entry.path)

    def of(
        self, found: Sequence[tuple[int, Example]], entries: Sequence[Entry], notes: list[str]
    ) -> Named:
        """Name the examples, each of which comes with the number of its entry."""
        rows: list[Row] = [
            dict(entries[at].cells) | {"file": entries[at].name, "index": index}
            for index, (at, _) in enumerate(found)
        ]
        files = [entries[at].path or entries[at].name for at, _ in found]
        named = Named(range(len(found)), [], files)
        stated = {name for row in rows for name in row} & {*DESIGN_COLUMNS}
        drawn = [example.category or structure_in(example.region) for _, example in found]
        has_folders = len({os.path.dirname(file) for file in files}) > 1
        if self.names is not None:
            named = named._replace(classes=[self.names[at] for at, _ in found])
        elif not self.design and len({*filter(None, drawn)}) > 1 and stated <= {"subject"}:
            named = _by_drawing(drawn, files, notes)
            if stated:
                named = named._replace(
                    subjects=[rows[n]["subject"] for n in named.kept], has_subjects=True
                )
        elif self.design or stated or has_folders:
            named = _by_design(rows, self.design, self.encoding, notes)
        elif len({example.region for _, example in found}) > 1:
            notes.append("The classes are the labels of the masks.")
            named = named._replace(classes=[e.region for _, e in found], is_drawn=True)
        else:
            raise ValueError(
                "the images have no classes; put each class in a folder, give a design, or give "
                "masks whose regions are named"
            )
        if self.subjects is None:
            return named
        given = [self.subjects[found[index][0]] for index in named.kept]
        return named._replace(subjects=given, has_subjects=True)


def _by_drawing(drawn: Sequence[str | None], files: Sequence[str], notes: list[str]) -> Named:
    kept = [index for index, name in enumerate(drawn) if name]
    notes.append("The classes are those of the drawn regions.")
    if unnamed := len(drawn) - len(kept):
        notes.append(f"{unnamed:,} region(s) have no class and no name, and were left out.")
    uses: dict[str, list[int]] = {}
    for index in kept:
        uses.setdefault(str(drawn[index]), []).append(index)
    meant = merge_slips("class", uses, notes, lambda spellings: True)
    return Named(kept, [meant[str(drawn[n])] for n in kept], [files[n] for n in kept], False, True)


def _by_design(
    rows: list[Row], design: PathName | None, encoding: str | None, notes: list[str]
) -> Named:
    study = apply_design(rows, design, True, encoding)
    notes += [note for note in study.notes if "counts as a subject" not in note]
    kept, classes = ([row[name] for row in study.rows] for name in ("index", "group"))
    # A subfolder of one name may hold one subject in several classes, but a file's name says less.
    subjects = [
        row["file"]
        if not study.has_subjects and row["subject"] == path_parts(row["file"])[-1]
        else row["subject"]
        for row in study.rows
    ]
    return Named(kept, classes, subjects, study.has_subjects)
