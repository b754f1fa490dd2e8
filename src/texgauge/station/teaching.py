"""Teach a product its overruled parts, and show what would change before the result is used."""

import hashlib
import logging
import threading
from dataclasses import replace
from typing import Any

from texgauge.core.types import Row
from texgauge.station import work
from texgauge.station.inspectors import Worker
from texgauge.station.line import Product, Station

#: Besides the overruled parts, this many of the latest kept ones are checked again.
PREVIEWED = 300


class Teaching:
    """One product's proposal for a new reference. It is made in a process of its own."""

    def __init__(self, station: Station, product: Product) -> None:
        self._station, self._product = station, product
        self._lock, self._worker = threading.Lock(), Worker()
        #: Its ``status`` is ``none``, ``running``, ``failed`` or ``ready``.
        self.proposal: dict[str, Any] = {"status": "none"}

    def overruled(self) -> list[Row]:
        """Return the judged parts that have a picture, and that an operator sees otherwise."""
        kept = "SELECT verdict_id FROM pictures WHERE kind = 'overruled' AND product = ?"
        condition = f"v.id IN ({kept}) AND o.verdict != v.verdict AND v.verdict != 'not_inspected'"
        return self._station.log.verdicts(f"{condition} ORDER BY v.id", self._product.name)

    def start(self) -> None:
        """Raises `ValueError` if there is nothing that can be taught."""
        with self._lock:
            parts, obstacle = self.overruled(), self._why_no_bad_parts()
            taught = [row for row in parts if not obstacle or row["overruled_to"] == "pass"]
            note = f"{len(parts) - len(taught)} bad part(s) that passed are not taught: {obstacle}."
            note *= len(taught) < len(parts)
            if not taught:
                raise ValueError(note or "No part with a picture has been overruled.")
            if self.proposal["status"] != "running":
                self.proposal = {"status": "running", "message": "Learning."}
                threading.Thread(target=self._run, args=[taught, note], daemon=True).start()

    def _why_no_bad_parts(self) -> str | None:
        """Bad parts are taught by learning again. Return what stands in the way of that."""
        if self._product.basis.known_scores:
            return (
                "the reference would lose the defects that it knows; download their pictures, and "
                "give them to learn --defective with the earlier ones"
            )
        if self._product.samples is None:
            return "that needs the good samples; start the station with --samples"
        return None

    def accept(self, sha256: str, who: str) -> None:
        with self._lock:
            proposal, history = self.proposal, self._product.history
            if proposal.get("reference_sha256") != sha256 or proposal["against"] != history[-1]:
                raise ValueError("That is not the present proposal; teach again.")
            message = f"Switched to a reference that was taught {proposal['taught']} part(s)."
            self._station.switch(self._product, [*history, sha256], who, message)
            self.proposal = {"status": "none"}

    def undo(self, sha256: str, who: str) -> None:
        with self._lock:
            *earlier, present = self._product.history
            if not earlier or present != sha256:
                raise ValueError("That reference is not the one in use, or none came before it.")
            self._station.switch(self._product, earlier, who, "Went back to the reference before.")
            self.proposal = {"status": "none"}

    def stop(self) -> None:
        self._worker.stop()

    def _run(self, parts: list[Row], note: str) -> None:
        try:
            proposal = self._propose(parts) | {"status": "ready", "message": note}
        except Exception as error:
            if not isinstance(error, ValueError | OSError):
                logging.getLogger(__name__).exception("Teaching has failed.")
            proposal = {"status": "failed", "message": f"Teaching failed: {error}"}
        self._worker.stop()  # This frees its memory.
        self._worker, self.proposal = Worker(), proposal

    def _propose(self, parts: list[Row]) -> dict[str, Any]:
        log, product, present = self._station.log, self._product, self._product.setup

        def images(verdict: str) -> list[bytes]:
            found = (self._image(row) for row in parts if row["overruled_to"] == verdict)
            return [*dict.fromkeys(filter(None, found))]

        # It always starts from the product's file, so an overrule that was taken back is unlearned.
        lesson = work.Lesson(images("pass"), images("fail"), product.samples)
        data = self._worker.call(work.teach, replace(present, sha256=product.basis.sha256), lesson)
        new = replace(present, sha256=hashlib.sha256(data).hexdigest())
        with log.transaction():
            log.add_reference(new.sha256, data)

        latest = (
            "SELECT verdict_id FROM pictures WHERE product = ? ORDER BY verdict_id DESC LIMIT ?"
        )
        rows = log.verdicts(f"v.id IN ({latest})", product.name, PREVIEWED)
        kept, changes, unmet = {row["id"]: row for row in (*parts, *rows)}.values(), [], 0
        for number, row in enumerate(kept):
            self.proposal = {
                "status": "running",
                "message": f"Checking {number + 1} of {len(kept)}.",
            }
            if image := self._image(row):
                before, after = (
                    self._worker.call(work.check, own, image).cells["verdict"]
                    for own in (present, new)
                )
                unmet += row["overruled_to"] not in (None, after)
                if before != after:
                    changes.append(row | {"before": before, "after": after})
        counts = {"taught": len(parts), "checked": len(kept), "unmet": unmet}
        return counts | {
            "reference_sha256": new.sha256,
            "against": present.sha256,
            "changes": changes,
        }

    def _image(self, row: Row) -> bytes | None:
        found = self._station.log.rows("SELECT image FROM pictures WHERE verdict_id = ?", row["id"])
        return found[0]["image"] if found else None
