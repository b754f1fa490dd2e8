"""One result for a region from those of its equal patches."""

import math
from collections.abc import Sequence
from dataclasses import replace

from texgauge.entropy.result import Result


def mean_result(results: Sequence[Result]) -> Result:
    """The mean over the patches that have a value; its details count them."""
    defined = [result for result in results if not math.isnan(result.value)]
    counts = {"patches": len(results), "undefined_patches": len(results) - len(defined)}
    if not defined:
        return replace(results[0], details={**results[0].details, **counts})
    details = {}
    for name, first in defined[0].details.items():
        known = [value for r in defined if not math.isnan(value := r.details[name])]
        total = sum(known) if known else math.nan
        details[name] = total if isinstance(first, int) else total / max(len(known), 1)
    messages = dict.fromkeys(result.message for result in results if result.message)
    lead = [f"{counts['undefined_patches']} of {len(results)} patches have no value"]
    return Result(
        value=math.fsum(result.value for result in defined) / len(defined),
        status="estimated" if any(r.status == "estimated" for r in defined) else "ok",
        error=math.fsum(result.error for result in defined) / len(defined),
        windows=defined[0].windows,
        levels_used=round(sum(result.levels_used for result in defined) / len(defined)),
        message="; ".join([*lead[: counts["undefined_patches"]], *messages]),
        details=details | counts,
    )
