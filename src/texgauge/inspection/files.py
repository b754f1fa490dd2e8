"""Files to rows: one verdict for each page. And the rates of those verdicts on known defects."""

import os
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

from texgauge.batch.study import Job
from texgauge.core.types import PathName, Row
from texgauge.inspection.detectors.overall import Change
from texgauge.inspection.evaluation import evaluate
from texgauge.inspection.framing.surface import PackedMask
from texgauge.inspection.model import TESTS
from texgauge.inspection.photos import Photo
from texgauge.inspection.reference import Reference
from texgauge.inspection.storage import digest
from texgauge.inspection.verdict import Defect, Spot, Tolerances, Verdict, unjudged
from texgauge.io.finding import Entry, find_images
from texgauge.io.source import Page, Paths, mask_of
from texgauge.io.tables.rows import Columns

_CHANGE = ("delta_e", "delta_e00", "detail_ratio", "delta_h")
_LAB = ("delta_l", "delta_a", "delta_b")
_SPOT = {f"spot_{name}": kind for name, kind in Spot.__annotations__.items()}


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
    def as_shown(self) -> bool:
        return self.reference.as_shown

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
        return {"reference": digest(self.reference), "masks": masks, **asdict(self.tolerances)}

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


def detection_rates(rows: Sequence[Row], defective: Paths) -> list[Row]:
    """How the rows of `check_files` fare on known defects: a row for good, and one for each kind.

    `defective` are files, folders or globs; each folder is a kind of defect, and all other files
    count as good. The columns are the share that failed, its 90 % interval, and the AUROC.
    """
    folders = {
        entry.shown: Path(entry.path).parent.name for entry in find_images(defective).entries
    }
    good, kinds = [], defaultdict(list)
    for row in rows:
        if row["file"] in folders:
            kinds[folders[row["file"]]].append(row["score"])
        else:
            good.append(row["score"])
    return evaluate(good, dict(sorted(kinds.items())), rows[0]["threshold"])
