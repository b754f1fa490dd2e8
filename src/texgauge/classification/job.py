"""The job of ``texgauge classify``: a row for each image or region."""

from collections.abc import Mapping
from dataclasses import asdict, dataclass
from functools import cached_property
from typing import Any, Literal, TypedDict

from texgauge.batch.region_job import RegionJob
from texgauge.batch.tables import PageRows
from texgauge.classification.classifier import Classifier
from texgauge.classification.reading import Reading
from texgauge.core.errors import Failure
from texgauge.core.parallel import one_blas_thread
from texgauge.core.types import Row
from texgauge.io.discovery import Entry, mask_of
from texgauge.io.loader import Page
from texgauge.io.tables import Columns, declared_columns

ClassRow = TypedDict(
    "ClassRow",
    {
        "file": str,
        "page": int | None,
        "region": str | None,
        "class": str | None,
        "probability": float | None,
        "nearest": str | None,
        "status": Literal["ok", "too_small", Failure],
        "message": str | None,
        "region_class": str | None,
        "series": str | None,
        "time": int | None,
        "slice": int | None,
        "mask": str | None,
        "version": str,
    },
)
ClassRow.__doc__ = """A row of `classify_files`: a plain dict, whose keys a type checker knows.

    ``class`` is ``"unknown"`` for what is like no class. ``probability`` is that of the ``nearest``
    class among those that the classifier knows, and each class has a ``probability_`` column too.

    Examples
    --------
    >>> import texgauge as tg
    >>> def is_named(row: tg.ClassRow) -> bool:
    ...     return row["class"] not in (None, "unknown")
    """


@dataclass(frozen=True, kw_only=True)
class ClassifyJob(RegionJob):
    VALUES_SINCE = "0.3.0"

    classifier: Classifier
    reading: Reading

    @cached_property
    def columns(self) -> Columns:
        chances = dict.fromkeys(self._chances, float)
        return declared_columns(ClassRow) | chances | dict.fromkeys(self.carried.values(), str)

    @property
    def settings(self) -> Mapping[str, Any]:
        masks = {name: getattr(self, name) for name in ("mask", "masks", "manifest")}
        return masks | asdict(self.loading) | asdict(self.reading) | {"by": self.classifier.digest}

    def process(self, entry: Entry, page: Page) -> PageRows:
        rows, shared = [], self._cells(entry, page)
        is_unsized = self.reading.spacing and not page.header.spacing
        remark = f"it states no pixel size, and is taken to have {self.reading.spacing} mm"
        for canvas, region in self.reading.regions(page, mask_of(entry), self.loading):
            rows.append(row := shared | {"region": region.name, "region_class": region.category})
            if region.problem:
                row |= {"status": "bad_mask", "message": region.problem}
                continue
            image = self.reading.image(page, canvas, region.box, region.inside)
            try:
                with one_blas_thread():
                    name, nearest, chances = self.classifier.answer(image)
            except ValueError as error:
                row |= {"status": "too_small", "message": str(error)}
                continue
            row |= {
                "class": str(name),
                "nearest": str(nearest),
                "probability": float(chances.max()),
            }
            row |= zip(self._chances, chances.tolist(), strict=True)
            row |= {"status": "ok", "message": remark if is_unsized else region.note or None}
        return PageRows(rows)

    def failed(self, entry: Entry, page: Page | None, status: Failure, message: str) -> PageRows:
        return PageRows([self._cells(entry, page) | {"status": status, "message": message}])

    def _cells(self, entry: Entry, page: Page | None) -> Row:
        return {name: x for name, x in self.page_cells(entry, page).items() if name in self.columns}

    @property
    def _chances(self) -> list[str]:
        return [f"probability_{name}" for name in self.classifier.classes]
