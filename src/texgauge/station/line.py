"""The station itself: it judges parts, logs each verdict before it is known, and follows drift."""

import contextlib
import copy
import hashlib
import logging
from collections import Counter
from collections.abc import Mapping
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field, replace
from datetime import datetime
from pathlib import Path
from typing import Any

from texgauge import __version__
from texgauge.core.text import printable
from texgauge.core.types import Row
from texgauge.inspection.drift import Drift
from texgauge.inspection.reference import Reference
from texgauge.station import work
from texgauge.station.inspectors import MAX_SECONDS, Inspectors, Worker
from texgauge.station.log import Log, now
from texgauge.station.work import Judged

#: The page shows the scores of this many parts, and this many rejects and events.
CHART, LISTED = 100, 8

_log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Limits:
    """The keywords of `serve`."""

    max_megabytes: float
    max_waiting: int
    quiet: float

    @property
    def body(self) -> int:
        return round(self.max_megabytes * 10**6)

    @property
    def too_large(self) -> str:
        return f"its file is past the limit of {self.max_megabytes:g} MB; see --max-megabytes"


@dataclass
class Product:
    name: str
    #: The reference from the file that the station was started with, and that file's bytes.
    basis: Reference
    file: bytes = field(repr=False)
    #: That of the reference which is in use.
    setup: work.Setup
    samples: Path | None

    def __post_init__(self) -> None:
        self.drift = Drift(self.basis.model.overall)
        #: The hashes of the references that were switched to, without those that were undone.
        self.history = [self.basis.sha256]
        self.totals: Counter[str] = Counter()


class Station:
    def __init__(
        self, products: Mapping[str, Product], log: Log, limits: Limits, jobs: int
    ) -> None:
        self.products, self.log, self.limits, self.jobs = products, log, limits, jobs
        self.inspectors = Inspectors(jobs, lambda: [own.setup for own in products.values()])
        self._painter = Worker()
        #: Pictures are drawn one at a time, so that many viewers cannot slow the line.
        self.painting = ThreadPoolExecutor(1)
        self.is_warm = False
        #: What is wrong with the watched folder, if anything.
        self.folder_trouble: str | None = None
        with log.transaction():
            for product in products.values():
                self._take_up(product)

    def warm_up(self) -> None:
        self.inspectors.warm_up([product.setup for product in self.products.values()])
        self.is_warm = True

    def stop(self) -> None:
        self.inspectors.stop()
        self.painting.shutdown(wait=False, cancel_futures=True)
        self._painter.stop()

    @property
    def trouble(self) -> str | None:
        """Why it cannot check parts now. A log that has failed is tried again."""
        if self.log.trouble:
            with contextlib.suppress(OSError), self.log.transaction():
                self.log.probe()
        return self.log.trouble or (None if self.is_warm else "the station is warming up")

    def judge(self, product: Product, image: bytes) -> Judged:
        """Have a part checked. Any fault gives ``not_inspected``."""
        setup = product.setup
        try:
            judged = self.inspectors.check(setup, image)
        except Exception as error:
            if not isinstance(error, OSError):
                _log.exception("A check has failed.")
            judged = Judged.refused("error", f"the station failed on it: {error}")
        judged.cells["image_sha256"] = hashlib.sha256(image).hexdigest()
        judged.cells["reference_sha256"] = setup.sha256
        return judged

    def record(
        self,
        product: Product,
        part: str | None,
        judged: Judged,
        image: bytes = b"",
        watched: Row | None = None,
    ) -> Row:
        """Log a verdict, and return it with its ``id``. Raises `OSError` if that fails."""
        limits = vars(product.setup.tolerances) | {"false_reject": product.setup.false_reject}
        row: Row = dict.fromkeys(("score", "threshold", "image_sha256")) | {"defects": []}
        row |= {"product": product.name, "part": part, "reference_sha256": product.setup.sha256}
        row |= {"tolerances": {name: x for name, x in limits.items() if x is not None}}
        row |= {"source": watched["path"] if watched else "http", "version": __version__}
        row |= judged.cells
        with self.log.writing:
            drift, totals = product.drift, product.totals + Counter([row["verdict"]])
            with self.log.transaction():
                row["checked_at"] = now()
                row["id"] = self.log.add("verdicts", row)
                if judged.mask_png is not None:
                    self.log.add_picture(row, image, judged.mask_png)
                if judged.change and not row["defects"]:
                    drift = copy.copy(drift)  # It counts only if the verdict is kept.
                    drift.restore(drift.state)
                    for message in drift.follow(judged.change):
                        self.log.add_event(product.name, "drift", message)
                        _log.warning(printable(f"{product.name}: {message}"))
                if watched:
                    self.log.add("watched", watched, replacing=True)
                state = {"basis": product.basis.sha256, "drift": drift.state, "totals": totals}
                self.log.set_fact(f"state of {product.name}", state)
            product.drift, product.totals = drift, totals
        return row

    def switch(self, product: Product, history: list[str], who: str, message: str) -> None:
        """Use the last reference of a new `history`. Parts under way finish with the old one."""
        setup = replace(product.setup, sha256=history[-1])
        self.inspectors.warm_up([setup], at_once=False)
        with self.log.writing:
            with self.log.transaction():
                self.log.add_event(
                    product.name, "switch", message, who=who, reference_sha256=setup.sha256
                )
                self.log.set_fact(f"references of {product.name}", history)
            product.setup, product.history = setup, history

    def picture(self, verdict_id: int) -> bytes | None:
        query = (
            "SELECT image, mask, p.product, reference_sha256 FROM pictures AS p "
            "JOIN verdicts ON id = verdict_id WHERE id = ?"
        )
        for row in self.log.rows(query, verdict_id):
            setup = self.products.get(row["product"], next(iter(self.products.values()))).setup
            setup = replace(setup, sha256=row["reference_sha256"], false_reject=None)
            return self._painter.call(
                work.draw, setup, row["image"], row["mask"], limit=MAX_SECONDS
            )
        return None

    def state(self, product: Product) -> dict[str, Any]:
        """Return all that the live page shows of a product."""
        log, name = self.log, product.name
        last = log.search({"product = ?": name}, 1)
        idle = last and (
            datetime.fromisoformat(now()) - datetime.fromisoformat(last[0]["checked_at"])
        )
        query = "SELECT {} FROM {} WHERE product = ? ORDER BY id DESC LIMIT ?"
        chart = log.rows(
            query.format("id, verdict, score / threshold AS ratio", "verdicts"), name, CHART
        )
        return {
            "product": name,
            "products": list(self.products),
            "trouble": self.trouble or self.folder_trouble,
            "last": last[0] if last else None,
            "idle_seconds": idle.total_seconds() if idle else 0,
            "quiet": self.limits.quiet,
            "totals": product.totals,
            "chart": chart[::-1],
            "drift": list(product.drift.warnings.values()),
            "rejects": log.search({"verdict != 'pass' AND product = ?": name}, LISTED),
            "events": log.rows(query.format("at, message, who", "events"), name, LISTED),
            "reference_sha256": product.setup.sha256,
            "can_undo": len(product.history) > 1,
        }

    def _take_up(self, product: Product) -> None:
        """Go on where the log ends, unless the product's file is now another reference."""
        self.log.add_reference(product.basis.sha256, product.file)
        state = self.log.fact(f"state of {product.name}") or {}
        history = self.log.fact(f"references of {product.name}") or []
        product.totals.update(state.get("totals"))
        if history[:1] == product.history:
            product.history = history
        if state.get("basis") == product.basis.sha256:
            product.drift.restore(state["drift"])
        product.setup = replace(product.setup, sha256=product.history[-1])
        self.log.set_fact(f"references of {product.name}", product.history)
        taught = ", with the reference that was taught here" * (len(product.history) > 1)
        message = f"The station started{taught}."
        self.log.add_event(product.name, "start", message, reference_sha256=product.setup.sha256)
