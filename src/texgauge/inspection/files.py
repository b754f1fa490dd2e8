"""Files to rows: one verdict for each page."""

import os
from collections.abc import Mapping
from dataclasses import asdict, dataclass, field
from typing import Any, NamedTuple, get_type_hints

from texgauge.batch.study import Job
from texgauge.core.types import PathName, Row
from texgauge.inspection.detectors.overall import Change
from texgauge.inspection.framing.surface import PackedMask
from texgauge.inspection.model import TESTS
from texgauge.inspection.photos import Photo
from texgauge.inspection.reference import Reference
from texgauge.inspection.storage import digest
from texgauge.inspection.tolerances import Tolerances
from texgauge.inspection.verdict import Defect, Spot, Verdict, unjudged
from texgauge.io.finding import Entry
from texgauge.io.inputs import mask_of
from texgauge.io.source import Page
from texgauge.io.tables.rows import Columns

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
