"""The experiments of the entropy paper, with its figures beside ours.

H. Azami, J. Escudero, A. Humeau-Heurtier, *Bidimensional Distribution Entropy to Analyze the
Irregularity of Small-sized Textures* (2017).
"""

from pathlib import Path

import numpy as np

from texgauge.core import progress
from texgauge.core.types import Row
from texgauge.core.validation import as_int
from texgauge.papers.entropy_photographs import (
    bins_and_size,
    mosaics,
    periodic,
    quarter_turns,
    ranking,
    speed,
    uiuc_classes,
)
from texgauge.papers.entropy_synthetic import ERROR, mix_distribution, mix_sample, noise
from texgauge.papers.experiment import Setting
from texgauge.report.page import render


def reproduce(data: Path | None = None, *, draws: int = 40, rng: int = 0) -> tuple[str, list[Row]]:
    """The page, and a row for each of the paper's claims.

    `data` may hold the folders ``uiuc``, ``vistex54`` and ``portilla-simoncelli``; built-in
    photographs stand in for those that it lacks, where they can.
    """
    if data is not None and not data.is_dir():
        raise ValueError(f"{data} is not a folder; name the one that holds the image collections")
    setting = Setting(data, as_int(draws, "draws", 2, 1000), np.random.default_rng(rng))
    steps = (
        mix_distribution,
        mix_sample,
        noise,
        periodic,
        ranking,
        mosaics,
        uiuc_classes,
        quarter_turns,
        bins_and_size,
        speed,
    )
    experiments = []
    for number, step in enumerate(steps):
        with progress.step(number, len(steps)), progress.listening(None):
            experiments.append(step(setting))
    words = {True: "holds", False: "differs", None: "not run"}
    claims = [
        {"experiment": each.title, "published": claim, "result": words[holds], "ours": found}
        for each in experiments
        for claim, holds, found in each.claims
    ]
    return render("entropy_paper.html", experiments=experiments, claims=claims, error=ERROR), claims
