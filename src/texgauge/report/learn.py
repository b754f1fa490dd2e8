"""The page of a reference: what it promises, and what it inspects on some of its samples."""

from collections.abc import Sequence
from contextlib import suppress

import numpy as np

from texgauge.inspection.reference import Reference
from texgauge.inspection.samples import GoodImage, spread
from texgauge.report.page import render
from texgauge.report.verdict_pictures import region_uri

_SHOWN = 12  # odd samples, and others


def learn_report(reference: Reference, items: Sequence[GoodImage]) -> str:
    """Files are read anew; of a stack, the first page is shown."""
    odd = dict(reference.odd)
    unusual, usual = ([i for i in items if (i.name in odd) == flag] for flag in (True, False))
    cards = []
    for item in unusual[:_SHOWN] + spread(usual, _SHOWN):
        with suppress(OSError, ValueError):  # the summary names the cause
            photo = item.preview(reference.framing, item.mask)
            surface = reference.framing.surface(photo.pixels, photo.mask)
            region = surface.region(np.shape(photo.pixels)[:2])
            uri = region_uri(reference.framing.stretch_bits(photo.pixels), region)
            cards.append(
                {"name": item.name, "uri": uri, "share": region.mean(), "odd": odd.get(item.name)}
                | {"is_set_aside": item.name in dict(reference.set_aside)}
            )
    return render("learning.html", reference=reference, cards=cards)
