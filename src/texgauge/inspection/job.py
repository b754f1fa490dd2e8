"""Files to rows: one verdict for each page.

What a check writes beside its table: a table of the defects, and their masks.
"""

import os
from collections.abc import Callable, Mapping, Sequence
from contextlib import ExitStack
from dataclasses import asdict, dataclass, field
from functools import cached_property
from itertools import count
from pathlib import Path
from typing import Any, NamedTuple, Self, get_type_hints

import imagecodecs
import numpy as np

from texgauge.batch import resuming
from texgauge.batch.ledger import Key, Ledger
from texgauge.batch.study import Job, Study, digest
from texgauge.core.types import PathName, Row
from texgauge.inspection import storage
from texgauge.inspection.detectors.overall import Change
from texgauge.inspection.framing import PackedMask, Rectangle
from texgauge.inspection.model import TESTS
from texgauge.inspection.photos import Photo
from texgauge.inspection.reference import Reference
from texgauge.inspection.verdict import Defect, Spot, Tolerances, Verdict, unjudged
from texgauge.io.discovery import Entry, mask_of
from texgauge.io.loader import Page
from texgauge.io.output import atomic, check_apart, check_free
from texgauge.io.tables import Columns, table_format

_CHANGE = ("delta_e", "delta_e00", "detail_ratio", "delta_h")
_LAB = ("delta_l", "delta_a", "delta_b")
_SPOT = {f"spot_{name}": kind for name, kind in get_type_hints(Spot).items()}


FINDINGS = "findings"


class Findings(NamedTuple):
    """What a row has no room for. An image that could not be judged has no mask or change."""

    defects: tuple[Defect, ...]
    mask: PackedMask | None
    change: Change | None


@dataclass(frozen=True)
class CheckJob(Job):
    """See `check_files` for the settings."""

    reference: Reference
    tolerances: Tolerances = field(default_factory=Tolerances)
    mask: PathName | None = None
    masks: PathName | None = None
    #: Each row also gets the entry `FINDINGS`, which is no column; with or without its mask.
    with_findings: bool = False
    with_mask: bool = False

    def __post_init__(self) -> None:
        self.reference.require_mask(bool(self.mask or self.masks))
        self.reference.require_weights()

    @property
    def columns(self) -> Columns:
        return {
            "passed": bool,
            "reason": str,
            "score": float,
            "threshold": float,
            "message": str,
            **dict.fromkeys(("delta_e", "delta_e00", *_LAB, "detail_ratio", "delta_h"), float),
            "defects": int,
            **_SPOT,
            **{f"{test}_score": float for test in TESTS},
            **dict.fromkeys(asdict(Tolerances()), float),
            "max_defects": int,
        }

    @property
    def settings(self) -> Mapping[str, Any]:
        masks = [path and os.path.abspath(path) for path in (self.mask, self.masks)]
        return {
            "reference": storage.digest(self.reference),
            "masks": masks,
            **asdict(self.tolerances),
        }

    def answer(self, entry: Entry, page: Page) -> list[Row]:
        photo = Photo.of_page(page, mask_of(entry))
        return [self._row(self.reference.check_photo(photo, self.tolerances))]

    def failed(self, entry: Entry, page: Page | None, status: str, message: str) -> list[Row]:
        return [self._row(unjudged(self.reference.threshold, "unusable", message, (0, 0)))]

    def _row(self, verdict: Verdict) -> Row:
        row: Row = {name: getattr(verdict, name) for name in ("passed", "reason", "score")}
        row |= {"threshold": verdict.threshold, "message": verdict.message or None}
        if verdict.change:
            row |= {name: getattr(verdict.change, name) for name in _CHANGE}
            row |= zip(_LAB, verdict.change.delta_lab, strict=True)
            row["defects"] = len(verdict.defects)
        if self.with_findings:
            mask = PackedMask.of(verdict.mask) if self.with_mask and verdict.change else None
            row[FINDINGS] = Findings(verdict.defects, mask, verdict.change)
        row |= zip(_SPOT, verdict.spot or (), strict=False)
        row |= {f"{test}_score": score for test, score in verdict.scores.items()}
        return row | asdict(self.tolerances)


_MEASURES = ("length", "area_mm2", "length_mm", "delta_e", "delta_e00", "score")
COLUMNS: Columns = {
    "file": str,
    "page": int,
    "defect": int,
    "kind": str,
    **dict.fromkeys((*Rectangle._fields, "area"), int),
    **dict.fromkeys(_MEASURES, float),
    "page_rows": int,
    "stamp": str,
    "run_id": str,
}
_MARKER = ".texgauge-masks"


class DefectFiles:
    """A context in which `add` takes the rows of a study. Making one refuses what would destroy."""

    def __init__(self, study: Study, table: PathName | None, masks: PathName | None) -> None:
        self._study, self._table = study, table
        self._masks = None if masks is None else Path(masks)
        if table is not None:
            table_format(table, COLUMNS)
            study.check_output(table)
            check_free(table, overwrite=study.overwrite or study.resume)
        if self._masks is not None:
            self._check_masks(self._masks)

    def __enter__(self) -> Self:
        self._resources, self._ledger, self._started = ExitStack(), None, False
        if self._table is not None:
            policy = {"resume": self._study.resume, "overwrite": self._study.overwrite}
            self._ledger = self._resources.enter_context(Ledger(self._table, COLUMNS, **policy))
        return self

    def __exit__(self, *error: object) -> None:
        self._resources.close()

    def recover(self, keeps: Callable[[Row], bool] = lambda row: False) -> None:
        """Refuse another run's table, and choose which pages of this one's stay."""
        numbers = count()

        def place(row: Row) -> Key | None:
            if row["run_id"] != self._run_id:
                raise resuming.refusal(str(self._table), "it holds the defects of another run")
            return (next(numbers), 0) if keeps(row) else None

        if self._ledger:
            self._ledger.recover(place)

    def add(self, key: Key | None, entry: Entry, row: Row) -> None:
        """Take the findings out of a row. One that was kept from before is checked again."""
        self._start()
        mask = self._masks and self._masks / self._name(entry, row["page"], row["pages"])
        findings: Findings | None = row.pop(FINDINGS, None)
        if findings is None:
            lacks_mask = mask and row["defects"] is not None and not mask.exists()
            if not (lacks_mask or (self._ledger and row["defects"])):
                return
            page = Page.of(entry.path, row["page"])
            findings = self._study.job.answer(entry, page)[0][FINDINGS]
        if mask and findings.mask:
            with atomic(mask, overwrite=True) as draft:
                draft.write_bytes(imagecodecs.png_encode(findings.mask.unpacked() * np.uint8(255)))
        elif mask:
            mask.unlink(missing_ok=True)  # an earlier run's would now be wrong
        if self._ledger and findings.defects:
            shared = row | {"page_rows": len(findings.defects), "run_id": self._run_id}
            own = (defect._asdict() | defect.box._asdict() for defect in findings.defects)
            self._ledger.append(
                key, [shared | each | {"defect": n} for n, each in enumerate(own, 1)]
            )

    def finish(self) -> None:
        """Put the table in the order of the inputs."""
        self._start()
        if self._ledger:
            self._ledger.finish()

    def _start(self) -> None:
        """Only once the study's own table has been accepted."""
        if not self._started:
            self._started = True
            if self._ledger:
                self._ledger.start()
            if self._masks:
                self._masks.mkdir(parents=True, exist_ok=True)
                (self._masks / _MARKER).write_text(self._run_id)

    @cached_property
    def _run_id(self) -> str:
        output = self._study.output
        return digest([self._study.settings_id, output and os.path.realpath(output)])

    @cached_property
    def _stems(self) -> dict[str, str]:
        return _distinct_stems(self._study.inputs.entries)

    def _name(self, entry: Entry, page: int, pages: int) -> str:
        # A file that comes later may have the stem of an earlier one, so it keeps its ending.
        stem = self._stems.get(entry.path) or entry.relative.removesuffix(".png")
        return f"{stem}{f'_page{page}' * (pages > 1)}.png"

    def _check_masks(self, folder: Path) -> None:
        """Masks go into a folder of their own, so that none can replace a user's file."""
        if os.path.lexists(folder) and not folder.is_dir():
            raise ValueError(f"{folder} is a file; name a folder for the masks")
        check_free(marker := folder / _MARKER, overwrite=True)
        check_apart(
            [folder / f"{stem}.png" for stem in self._stems.values()], self._study.inputs.files()
        )
        if not (folder.exists() and any(folder.iterdir())):
            return
        if not marker.exists():
            raise ValueError(
                f"{folder} holds other files; name a new or empty folder for the masks"
            )
        if (
            resuming.keeps_earlier(
                folder, True, resume=self._study.resume, overwrite=self._study.overwrite
            )
            and marker.read_text() != self._run_id
        ):
            raise resuming.refusal(folder, "it holds the masks of another run")


def _distinct_stems(entries: Sequence[Entry]) -> dict[str, str]:
    """By path: the shortest kind of name that no two files share, also where case is ignored."""
    if not entries:
        return {}
    root = os.path.commonpath([os.path.dirname(entry.path) for entry in entries])
    short, long = [e.relative for e in entries], [os.path.relpath(e.path, root) for e in entries]
    for names in (*([os.path.splitext(name)[0] for name in each] for each in (short, long)), long):
        if len({name.casefold() for name in names}) == len(names):
            break
    return {entry.path: name for entry, name in zip(entries, names, strict=True)}
