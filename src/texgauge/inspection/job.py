"""The job of ``texgauge check``: a verdict for each page, with its defects and their mask."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, field
from datetime import UTC, datetime
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple, TypedDict

import imagecodecs
import numpy as np

from texgauge.batch.journal import Record
from texgauge.batch.options import RunOptions
from texgauge.batch.pages import PageResult
from texgauge.batch.resume import refusal
from texgauge.batch.tables import Extras, PageRows, TableJob
from texgauge.core.errors import Failure
from texgauge.core.types import PathName, Row
from texgauge.inspection import storage
from texgauge.inspection.detectors.overall import Change
from texgauge.inspection.photos import Photo
from texgauge.inspection.reference import Reference
from texgauge.inspection.verdict import Reason, Tolerances, Verdict, unjudged
from texgauge.io.discovery import Entry, Inputs, mask_of
from texgauge.io.files import content_hash
from texgauge.io.loader import Page, opened
from texgauge.io.output import atomic, check_apart, check_free
from texgauge.io.tables import Columns, declared_columns

#: This file, in a folder of saved masks, names the run that they are of.
_MARKER = ".texgauge-masks"


class CheckRow(TypedDict):
    """A row of `check_files` or `watch`: a plain dict, whose keys and reasons a type checker knows.

    The manual's page on tables describes each column.

    Examples
    --------
    >>> import texgauge as tg
    >>> def needs_another_look(row: tg.CheckRow) -> bool:
    ...     return row["reason"] in ("unusable", "missed")
    """

    file: str
    page: int
    passed: bool
    reason: Reason | None
    score: float
    threshold: float
    message: str | None
    delta_e: float | None
    delta_e00: float | None
    delta_l: float | None
    delta_a: float | None
    delta_b: float | None
    detail_ratio: float | None
    delta_h: float | None
    defects: int | None
    spot_kind: str | None
    spot_x: int | None
    spot_y: int | None
    spot_size: int | None
    spot_delta_e: float | None
    color_score: float | None
    contrast_score: float | None
    roughness_score: float | None
    local_score: float | None
    max_delta_e: float | None
    max_contrast: float | None
    max_delta_h: float | None
    max_defects: int | None
    max_size: float | None
    version: str
    checked_at: str | None
    image_sha256: str | None
    reference_sha256: str | None


class DefectRow(TypedDict):
    file: str
    page: int
    defect: int
    kind: str
    x: int
    y: int
    width: int
    height: int
    area: int
    length: float
    area_mm2: float | None
    length_mm: float | None
    delta_e: float
    delta_e00: float
    score: float


class Findings(NamedTuple):
    """What is known of a surface beyond its rows. One that could not be judged has neither."""

    change: Change | None = None
    #: The mask of its defects as a PNG file, if masks are saved.
    mask_png: bytes | None = None


@dataclass(frozen=True, kw_only=True)
class CheckJob(TableJob):
    """The fields are the keywords of `check_files`."""

    VALUES_SINCE = "0.2.0"
    DETAIL_COLUMNS = declared_columns(DefectRow)

    reference: Reference
    tolerances: Tolerances = field(default_factory=Tolerances)
    mask: PathName | None = None
    masks: PathName | None = None
    saves_masks: bool = False
    #: That of the reference before its threshold was moved or its weights were located.
    reference_sha256: str | None = None
    #: A watch has hashed each file already, and fills in ``image_sha256`` itself.
    hashes_images: bool = True

    def __post_init__(self) -> None:
        object.__setattr__(self, "loading", self.reference.framing.loading)
        self.reference.require_mask(bool(self.mask or self.masks))
        self.reference.require_weights()

    @cached_property
    def columns(self) -> Columns:
        return declared_columns(CheckRow)

    @property
    def settings(self) -> Mapping[str, Any]:
        masks = [path and os.path.abspath(path) for path in (self.mask, self.masks)]
        reference = storage.digest(self.reference)
        return {"reference": reference, "masks": masks, **asdict(self.tolerances)}

    def process(self, entry: Entry, page: Page) -> PageRows:
        photo = Photo.of_page(page, self.reference.framing, mask_of(entry))
        sha256 = self._image_sha256(entry, page)
        return self._rows(self.reference.check_photo(photo, self.tolerances), sha256)

    def photo(self, entry: Entry, page: int) -> Photo:
        """Read a page again, as it was read for its row."""
        with opened(entry.path) as file:
            decoded = Page.read(file, page)
        return Photo.of_page(decoded, self.reference.framing, mask_of(entry))

    def failed(self, entry: Entry, page: Page | None, status: Failure, message: str) -> PageRows:
        return self.not_judged("unusable", message, self._image_sha256(entry, page))

    def not_judged(self, reason: Reason, message: str, sha256: str = "") -> PageRows:
        """Return the row of a part that fails because it could not be looked at."""
        return self._rows(unjudged(self.reference.threshold, reason, message, (0, 0)), sha256)

    def _image_sha256(self, entry: Entry, page: Page | None) -> str:
        if not self.hashes_images:
            return ""
        if page is None or page.file is None:
            return content_hash(entry.path)
        return page.file.cached("sha256", lambda: content_hash(entry.path))  # once for a stack

    def _rows(self, verdict: Verdict, image_sha256: str) -> PageRows:
        row: Row = {
            "passed": verdict.passed,
            "reason": verdict.reason,
            "score": verdict.score,
            "threshold": verdict.threshold,
            "message": verdict.message or None,
            **{f"{test}_score": score for test, score in verdict.scores.items()},
            **vars(self.tolerances),
            "checked_at": datetime.now(UTC).isoformat(timespec="milliseconds"),
            "image_sha256": image_sha256 or None,
            "reference_sha256": self.reference_sha256,
        }
        if verdict.spot is not None:
            row |= {f"spot_{name}": value for name, value in verdict.spot._asdict().items()}
        change, mask_png = verdict.change, None
        if change is not None:
            for name in ("delta_e", "delta_e00", "detail_ratio", "delta_h"):
                row[name] = getattr(change, name)
            row["delta_l"], row["delta_a"], row["delta_b"] = change.delta_lab
            row["defects"] = len(verdict.defects)
            if self.saves_masks:
                mask_png = mask_as_png(verdict)
        return PageRows([row], defect_rows(verdict), Findings(change, mask_png))


def defect_rows(verdict: Verdict) -> list[Row]:
    rows = []
    for rank, defect in enumerate(verdict.defects, 1):
        cells = {"defect": rank, **defect._asdict(), **defect.box._asdict()}
        rows.append({name: cells[name] for name in DefectRow.__annotations__ if name in cells})
    return rows


def mask_as_png(verdict: Verdict) -> bytes:
    return bytes(imagecodecs.png_encode(verdict.mask * np.uint8(255)))


class SavedMasks(Extras):
    """Writes each page's mask of defects into a folder that holds nothing else.

    Files that are not among the `inputs`, as in a watch, are named by their path below `root`.
    """

    def __init__(
        self, folder: PathName, run_id: str, inputs: Inputs, options: RunOptions, root: str = ""
    ) -> None:
        self._folder, self._run_id, self._root = Path(folder), run_id, root
        self._stems = _distinct_stems(inputs.entries)
        if os.path.lexists(folder) and not self._folder.is_dir():
            raise ValueError(f"{folder} is a file; name a folder for the masks")
        check_free(marker := self._folder / _MARKER, overwrite=True)
        check_apart([self._folder / f"{stem}.png" for stem in self._stems.values()], inputs.files())
        if not (self._folder.exists() and any(self._folder.iterdir())):
            return
        if not marker.exists():
            raise ValueError(
                f"{folder} holds other files; name a new or empty folder for the masks"
            )
        if options.keeps_earlier(folder) and marker.read_text() != run_id:
            raise refusal(folder, "it holds the masks of another run")

    def start(self) -> None:
        self._folder.mkdir(parents=True, exist_ok=True)
        marker = self._folder / _MARKER
        if not (marker.exists() and marker.read_text() == self._run_id):
            with atomic(marker, overwrite=True) as draft:
                draft.write_text(self._run_id)

    def write(self, entry: Entry, result: PageResult[PageRows]) -> None:
        path = self._path(entry, result.page, result.pages)
        if mask_png := result.value.attachment.mask_png:
            with atomic(path, overwrite=True) as draft:
                draft.write_bytes(mask_png)
        else:
            path.unlink(missing_ok=True)  # An earlier mask of that name would now be wrong.

    def are_complete(self, entry: Entry, record: Record, rows: PageRows) -> bool:
        has_mask = rows.rows[0]["defects"] is not None
        return not has_mask or self._path(entry, record.page, record.pages).exists()

    def _path(self, entry: Entry, page: int, pages: int) -> Path:
        # A file that arrives later may have the stem of an earlier one, so it keeps its ending.
        stem = self._stems.get(entry.path)
        stem = stem or os.path.relpath(entry.path, self._root).removesuffix(".png")
        return self._folder / (f"{stem}_page{page}.png" if pages > 1 else f"{stem}.png")


def _distinct_stems(entries: Sequence[Entry]) -> dict[str, str]:
    """Return, by path, the shortest kind of name that no two files share, even ignoring case."""
    if not entries:
        return {}
    root = os.path.commonpath([os.path.dirname(entry.path) for entry in entries])
    short = [entry.relative for entry in entries]
    long = [os.path.relpath(entry.path, root) for entry in entries]
    without_endings = ([os.path.splitext(name)[0] for name in names] for names in (short, long))
    for names in (*without_endings, long):
        if len({name.casefold() for name in names}) == len(names):
            break
    return {entry.path: name for entry, name in zip(entries, names, strict=True)}
