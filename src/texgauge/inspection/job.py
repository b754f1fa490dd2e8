"""The rows of a check: one verdict for each page."""

import os
from collections.abc import Iterable, Mapping
from dataclasses import asdict, dataclass, field
from typing import Any, ClassVar

from texgauge.core.types import PathName, Row
from texgauge.inspection.model import TESTS
from texgauge.inspection.photos import Photo
from texgauge.inspection.reference import Reference
from texgauge.inspection.storage import digest
from texgauge.inspection.verdict import Spot, Tolerances, Verdict, unjudged
from texgauge.io.finding import Entry
from texgauge.io.masks.reading import find_mask, mask_files
from texgauge.io.picture import Picture
from texgauge.io.tables.rows import Columns

_LAB = ("delta_l", "delta_a", "delta_b")
_SPOT = {f"spot_{name}": kind for name, kind in Spot.__annotations__.items()}


@dataclass(frozen=True)
class CheckJob:
    """See `check_files` for the settings."""

    reference: Reference
    tolerances: Tolerances = field(default_factory=Tolerances)
    mask: PathName | None = None
    masks: PathName | None = None

    columns: ClassVar[Columns] = {
        "passed": bool,
        "reason": str,
        "score": float,
        "threshold": float,
        "message": str,
        **dict.fromkeys(("delta_e", *_LAB, "contrast_ratio", "delta_h"), float),
        **_SPOT,
        **{f"{test}_score": float for test in TESTS},
        **dict.fromkeys(asdict(Tolerances()), float),
    }

    def __post_init__(self) -> None:
        if self.mask and self.masks:
            raise ValueError("mask is one file for all images and masks a folder; choose one")
        self.reference.require_mask(bool(self.mask or self.masks))
        for name in ("mask", "masks"):
            if (path := getattr(self, name)) is not None:
                if not os.path.exists(path):
                    raise ValueError(f"{name}={path} does not exist; check the name")
                object.__setattr__(self, name, os.path.abspath(path))  # workers may run elsewhere

    @property
    def settings(self) -> Mapping[str, Any]:
        masks = {"mask": self.mask, "masks": self.masks}
        return {"reference": digest(self.reference), **masks, **asdict(self.tolerances)}

    def companions(self, entry: Entry) -> Iterable[PathName]:
        if self.masks:
            return mask_files(self.masks, entry.relative)
        return [self.mask] if self.mask else []

    def photo(self, entry: Entry, picture: Picture, page: int, pages: int) -> Photo:
        """The page with its mask."""
        mask = find_mask(self.masks, entry.relative) if self.masks else self.mask
        return Photo.of_page(entry.path, picture, mask, page, pages)

    def rows(self, entry: Entry, picture: Picture, page: int, pages: int) -> list[Row]:
        photo = self.photo(entry, picture, page, pages)
        return [self._row(self.reference.check_photo(photo, self.tolerances))]

    def failed(self, message: str) -> list[Row]:
        return [self._row(unjudged(self.reference.threshold, "unusable", message, (0, 0)))]

    def _row(self, verdict: Verdict) -> Row:
        row: Row = {name: getattr(verdict, name) for name in ("passed", "reason", "score")}
        row |= {"threshold": verdict.threshold, "message": verdict.message or None}
        if verdict.change:
            row |= verdict.change._asdict()
            row |= zip(_LAB, row.pop("delta_lab"), strict=True)
        row |= zip(_SPOT, verdict.spot or (), strict=False)
        row |= {f"{test}_score": score for test, score in verdict.scores.items()}
        return row | asdict(self.tolerances)
