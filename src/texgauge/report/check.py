"""The page of a check: the worst first, with heat maps over the photographs."""

from collections import Counter
from collections.abc import Sequence
from contextlib import suppress

from texgauge.core.types import Row
from texgauge.inspection.commissioning import Shot
from texgauge.inspection.job import CheckJob
from texgauge.inspection.verdict import UNUSABLE
from texgauge.io.discovery import Entry
from texgauge.report.commissioning import trial_values
from texgauge.report.page import render
from texgauge.report.verdict_pictures import (
    LISTED,
    close_up_uri,
    heat_uri,
    outlines_uri,
    photograph_uri,
    scores_uri,
)

#: The most images that get pictures: failed ones, of each reason without a heat map, and passed.
_FAILED, _UNMAPPED, _PASSED = 60, 4, 6
_TABLE = 1000


def check_report(
    job: CheckJob,
    name: str,
    checked: Sequence[tuple[Entry, Row]],
    rates: Sequence[Row] = (),
    trial: Sequence[Shot] = (),
) -> str:
    """`name` is the reference's, and `rates` come from `detection_rates`. Files are read anew.

    With the shots of a `trial`, the page is also a commissioning report.
    """
    rows, entries = [row for _, row in checked], {entry.table_name: entry for entry, _ in checked}
    worst = sorted(rows, key=lambda row: -row["score"])
    room = Counter({"failed": _FAILED, "unusable": _UNMAPPED, "passed": _PASSED})
    cards: dict[bool, list[Row]] = {False: [], True: []}
    for row in worst:
        kind = (
            "passed" if row["passed"] else "unusable" if row["reason"] == "unusable" else "failed"
        )
        if room[kind]:
            room[kind] -= 1
            cards[row["passed"]].append(_line(row) | _shown(job, entries[row["file"]], row["page"]))
    lines = [_line(row) for row in worst]
    allowance = job.tolerances.allowance(job.reference.unit)
    return render(
        "inspection.html",
        name=name,
        reference=job.reference,
        region="each image's own mask" if job.mask or job.masks else job.reference.framing,
        tolerances=[*filter(None, [*job.tolerances.words().values(), allowance])],
        share=None if job.mask or job.masks else job.reference.inspected,
        total=len(rows),
        reasons=Counter(row["reason"] for row in worst if row["reason"]),
        failed=cards[False],
        passed=cards[True],
        scores=scores_uri(rows),
        rates=[_rate(row) for row in rates],
        trial=trial_values(job, trial) if trial else None,
        sha256=job.reference_sha256,
        table=lines[:_TABLE],
        rest=["\t".join(line.values()) for line in lines[_TABLE:]],
    )


def _line(row: Row) -> Row:
    ratio = row["score"] / row["threshold"]
    return {
        "file": row["file"] + (f", page {row['page']}" if row["pages"] > 1 else ""),
        "verdict": row["reason"] or "passed",
        "score / threshold": "–" if ratio > UNUSABLE / 2 else f"{ratio:,.{2 * (ratio < 10)}f}",
        "why": row["message"] or "",
    }


def _rate(row: Row) -> Row:
    return {
        "samples": row["samples"],
        "images": row["images"],
        "failed": row["failed"],
        "rate": f"{row['rate']:.1%}",
        "90 % interval": f"{row['low']:.1%} to {row['high']:.1%}",
        "AUROC": None if row["auroc"] is None else f"{row['auroc']:.3f}",
    }


def _shown(job: CheckJob, entry: Entry, page: int) -> Row:
    """A card's pictures, and its defects in words."""
    pictures, defects, wide = {}, [], False
    with suppress(OSError, ValueError):  # its row names the cause
        photo = job.photo(entry, page)
        verdict = job.reference.check_photo(photo, job.tolerances)
        if not verdict.region.any():
            pictures["Photograph"] = photograph_uri(photo.pixels)
        else:
            pixels = job.reference.framing.stretch_bits(photo.pixels)
            pictures["Photograph"] = outlines_uri(pixels, verdict)
            pictures["Heat map"] = heat_uri(pixels, verdict)
            if close_up := close_up_uri(pixels, verdict):
                pictures["Close-up"] = close_up
            wide = verdict.mask.shape[1] > 3 * len(verdict.mask)
        # The message names the only defect of a part that fails by it.
        if len(verdict.defects) > (verdict.reason == "local"):
            defects = [str(defect) for defect in verdict.defects[:LISTED]]
    return {"pictures": pictures, "defects": defects, "wide": wide}
