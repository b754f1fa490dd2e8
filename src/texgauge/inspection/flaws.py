"""Add to a verdict the features that a part lacks. No tolerance lets such a part pass."""

import math
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from texgauge.core.text import with_article
from texgauge.core.types import Spacing
from texgauge.inspection import parameters as params
from texgauge.inspection.defects import feret_diameter
from texgauge.inspection.detectors.overall import delta_e2000
from texgauge.inspection.framing import Flaw, Rectangle
from texgauge.inspection.verdict import Defect, Spot, Verdict


def with_flaws(verdict: Verdict, flaws: Sequence[Flaw], spacing: Spacing | None) -> Verdict:
    """Return the verdict with each flaw as a defect, ahead of those that the detectors found."""
    if not flaws:
        return verdict
    score = max(verdict.scores["local"], params.CLEAR_FAILURE * verdict.threshold)
    defects = [_defect(flaw, score, spacing) for flaw in flaws]
    mask = np.zeros_like(verdict.mask)
    for flaw in flaws:
        mask[flaw.box] |= flaw.mask
    kind, x, y, *_ = defects[0].spot
    message = f"{with_article(kind)} at x={x}, y={y}"
    if len(defects) > 1:
        message += f", and {len(defects) - 1:,} more out of place"
    return replace(
        verdict,
        score=max(verdict.score, score),
        reason="capture" if verdict.reason == "capture" else "local",
        message="; also, ".join(
            filter(None, [message, verdict.message][:: -1 if verdict.reason == "capture" else 1])
        ),
        heatmap=np.where(mask, np.float32(score), verdict.heatmap),
        region=verdict.region | mask,
        mask=verdict.mask | mask,
        scores={**verdict.scores, "local": score},
        defects=(*defects, *verdict.defects),
    )


def _defect(flaw: Flaw, score: float, spacing: Spacing | None) -> Defect:
    top, left = (span.start for span in flaw.box)
    places = np.argwhere(flaw.mask)
    row, col = places[np.square(places - places.mean(axis=0)).sum(axis=1).argmin()].tolist()
    delta_e = float(np.linalg.norm(flaw.color - flaw.surroundings))
    return Defect(
        kind=flaw.kind,
        box=Rectangle(left, top, flaw.mask.shape[1], flaw.mask.shape[0]),
        area=len(places),
        length=feret_diameter(flaw.mask, (1, 1)),
        area_mm2=len(places) * math.prod(spacing) if spacing else None,
        length_mm=feret_diameter(flaw.mask, spacing) if spacing else None,
        delta_e=delta_e,
        delta_e00=delta_e2000(flaw.surroundings, flaw.color),
        score=score,
        spot=Spot(flaw.kind, left + col, top + row, max(flaw.mask.shape), delta_e),
    )
