"""Detection rates and AUROC: how well scores tell known defective samples from good ones."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
from scipy.special import betaincinv

from texgauge import glossary
from texgauge.core.types import Paths, Row
from texgauge.io.discovery import find_images


class Rate(NamedTuple):
    """How often something happened in independent trials. Part of a trial may count."""

    events: float
    trials: int

    @property
    def share(self) -> float:
        return self.events / self.trials

    @property
    def interval(self) -> tuple[float, float]:
        """The 90 % interval of the true share (Clopper and Pearson 1934)."""
        events, others = self.events, self.trials - self.events
        low = float(betaincinv(events, others + 1, 0.05)) if events else 0.0
        return low, float(betaincinv(events + 1, others, 0.95)) if others else 1.0


def auroc(good: Sequence[float], defective: Sequence[float]) -> float:
    """Return the chance that a defective sample scores above a good one; a tie counts half."""
    ordered = np.sort(good)
    below = sum(np.searchsorted(ordered, defective, side).sum() for side in ("left", "right"))
    return float(below / (2 * len(good) * len(defective)))


def evaluate(
    good: Sequence[float], defective: Mapping[str, Sequence[float]], threshold: float
) -> list[Row]:
    """Return a row for the good scores, one for all defective ones, and one for each kind of those.

    ``rate`` is the share that failed: false rejects in the first row, and detections below it.
    ``low`` and ``high`` are its interval, which assumes that the images are independent.
    """
    sets = {"good": good, "defective": [score for kind in defective.values() for score in kind]}
    if len(defective) > 1:
        sets |= {f"defective: {kind}": scores for kind, scores in defective.items()}
    rows = []
    for name, scores in sets.items():
        if count := len(scores):
            failed = sum(score > threshold for score in scores)
            low, high = Rate(failed, count).interval
            rows.append({
                "samples": name,
                "images": count,
                "failed": failed,
                "rate": failed / count,
                "low": low,
                "high": high,
                "auroc": auroc(good, scores) if len(good) and name != "good" else None,
            })  # fmt: skip
    return rows


@glossary.documented()
def detection_rates(rows: Sequence[Row], defective: Paths) -> list[Row]:
    """How verdicts fare on known defects.

    Parameters
    ----------
    rows : list of dict
        From `check_files`.
    defective : path or list of paths
        The files, folders or globs among them that are defective. Each folder is a kind of defect,
        and all other files count as good.

    Returns
    -------
    list of dict
        A row for the good ``samples``, one for all defective ones, and one for each kind if there
        are several: the ``rate`` that failed, its 90 % interval from ``low`` to ``high`` [1]_, and
        the ``auroc``.

    Raises
    ------
    ValueError
        If `defective` holds no image.

    References
    ----------
    .. [1] C. J. Clopper and E. S. Pearson, 1934.

    Examples
    --------
    >>> import os
    >>> import numpy as np
    >>> import texgauge as tg
    >>> good = [0.5 + tg.fbm(48, 0.5, rng=seed) / 100 for seed in range(19)]
    >>> reference = tg.learn(good)
    >>> for folder, image in {"today": good[0], "rejects": good[1] + 0.05}.items():
    ...     os.mkdir(folder)
    ...     np.save(f"{folder}/a.npy", image)
    >>> rows = tg.check_files(reference, "today", defective="rejects")
    >>> [(row["samples"], row["rate"]) for row in tg.detection_rates(rows, "rejects")]
    [('good', 0.0), ('defective', 1.0)]
    """
    folders = {
        entry.table_name: Path(entry.path).parent.name for entry in find_images(defective).entries
    }
    good, kinds = [], defaultdict(list)
    for row in rows:
        if row["file"] in folders:
            kinds[folders[row["file"]]].append(row["score"])
        else:
            good.append(row["score"])
    return evaluate(good, dict(sorted(kinds.items())), rows[0]["threshold"])
