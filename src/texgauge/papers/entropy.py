"""The experiments of the entropy paper, with its figures beside ours.

H. Azami, J. Escudero, A. Humeau-Heurtier, *Bidimensional Distribution Entropy to Analyze the
Irregularity of Small-sized Textures* (2017). The experiments with random draws are here, and the
others are in `entropy_photographs`.
"""

from collections.abc import Callable, Sequence
from itertools import product
from pathlib import Path

import numpy as np

from texgauge.core import progress
from texgauge.core.types import Array, Row, Seed
from texgauge.core.validation import as_int
from texgauge.papers import entropy_photographs as photographs
from texgauge.papers.experiment import (
    Claim,
    Context,
    Experiment,
    Panel,
    entropies,
    format_values,
    plot_curves,
    rises,
    sample_photograph,
)
from texgauge.report.page import render
from texgauge.synthesis.noise import gaussian_noise, mix2d, salt_and_pepper

#: Experiments with many draws estimate each value to within this, far below their scatter.
_ERROR = 5e-4
#: The values of p, and the sides of the images, in the experiments on MIX2D.
_NOISE_SHARES = (0.1, 0.5, 0.9)
_SIDES = (20, 50, 100, 150, 200)
_RESULTS = {True: "holds", False: "differs", None: "not run"}


def run(data: Path | None, *, draws: int, rng: Seed) -> list[Experiment]:
    """Run all experiments. `reproduce_entropy` describes the parameters."""
    if data is not None and not data.is_dir():
        raise ValueError(f"{data} is not a folder; name the one that holds the image collections")
    context = Context(data, as_int(draws, "draws", 2, 1000), np.random.default_rng(rng))
    steps = (
        mix_distribution,
        mix_sample,
        noise,
        photographs.periodic,
        photographs.ranking,
        photographs.mosaics,
        photographs.uiuc_classes,
        photographs.quarter_turns,
        photographs.bins_and_size,
        photographs.speed,
    )
    experiments = []
    for number, step in enumerate(steps):
        with progress.step(number, len(steps)), progress.listening(None):
            experiments.append(step(context))
    return experiments


def claim_rows(experiments: Sequence[Experiment]) -> list[Row]:
    """Return a table row for each of the paper's claims."""
    return [
        {
            "experiment": experiment.title,
            "published": claim.published,
            "result": _RESULTS[claim.holds],
            "ours": claim.ours,
        }
        for experiment in experiments
        for claim in experiment.claims
    ]


def page(experiments: Sequence[Experiment]) -> str:
    """Return one self-contained HTML page."""
    claims = claim_rows(experiments)
    return render("entropy_paper.html", experiments=experiments, claims=claims, error=_ERROR)


def _mix_draws(context: Context, settings: dict[str, Row], name: str) -> dict[str, Array]:
    """Return for each setting the entropies of MIX2D, by p, side and draw."""
    results = {
        label: np.empty((len(_NOISE_SHARES), len(_SIDES), context.draws)) for label in settings
    }
    for (i, p), (j, side) in product(enumerate(_NOISE_SHARES), enumerate(_SIDES)):
        images = [mix2d(side, p, rng=context.rng) for _ in range(context.draws)]
        for label, options in settings.items():
            results[label][i, j] = entropies(images, name, **options)
    return results


def _mix_figure(results: dict[str, Array], name: str) -> str:
    labels = [f"p = {p}" for p in _NOISE_SHARES]
    panels = [
        Panel(title, _SIDES, dict(zip(labels, v, strict=True))) for title, v in results.items()
    ]
    return plot_curves(panels, "side, in pixels", f"{name} entropy")


def mix_distribution(context: Context) -> Experiment:
    pairs = [(m, 512) for m in (1, 2, 3, 4)] + [(2, 1024), (2, 2048), (2, 4096), (3, 4096)]
    settings = {
        f"m = {m}, M = {bins}": {"m": m, "bins": bins, "error": _ERROR} for m, bins in pairs
    }
    results = _mix_draws(context, settings, "distribution")
    means = {label: values.mean(axis=2) for label, values in results.items()}
    exceptions = [label for label, mean in means.items() if not all(map(rises, mean.T))]
    undefined = sum(int(np.isnan(values).sum()) for values in results.values())
    return Experiment(
        "MIX2D: distribution entropy",
        f"A sine pattern in which a share p of the pixels is noise; {context.draws} draws, "
        "mean and deviation. The table is for side 50.",
        [
            Claim(
                "Entropy rises with p.",
                not exceptions,
                f"Not at every side for {'; '.join(exceptions)}."
                if exceptions
                else "In every setting.",
            ),
            Claim("It is never undefined.", not undefined, f"{undefined} values are undefined."),
        ],
        [
            {"setting": label}
            | {f"p = {p}": float(v) for p, v in zip(_NOISE_SHARES, mean[:, 1], strict=True)}
            for label, mean in means.items()
        ],
        _mix_figure(results, "distribution"),
    )


def mix_sample(context: Context) -> Experiment:
    pairs = [(m, 0.25) for m in (1, 2, 3, 4)] + [(1, 0.15), (2, 0.15), (2, 0.35), (2, 0.5)]
    results = _mix_draws(
        context, {f"m = {m}, r = {r}": {"m": m, "r": r} for m, r in pairs}, "sample"
    )
    missing = {label: np.isnan(values).mean(axis=(0, 2)) for label, values in results.items()}
    small, large = np.mean(list(missing.values()), axis=0)[[0, -1]]
    return Experiment(
        "MIX2D: sample entropy",
        "The same process. A point is drawn only where every draw has a value; the table gives the "
        "share that has none.",
        [
            Claim(
                "It is often undefined on small images.",
                small > max(large, 0.25),
                f"{small:.0%} at side {_SIDES[0]}, {large:.0%} at side {_SIDES[-1]}.",
            )
        ],
        [
            {"setting": label} | {f"side {s}": f"{v:.0%}" for s, v in zip(_SIDES, row, strict=True)}
            for label, row in missing.items()
        ],
        _mix_figure(results, "sample"),
    )


def noise(context: Context) -> Experiment:
    levels, rng = (0, 0.01, 0.05, 0.09), context.rng
    models: dict[str, Callable[[Array, float], Array]] = {
        "Gaussian noise": lambda image, level: gaussian_noise(image, level, mean=level, rng=rng),
        "salt and pepper": lambda image, level: salt_and_pepper(image, level, rng=rng),
    }
    images = {
        name: sample_photograph(name)[:128, :128] / 255 for name in ("grass", "brick", "gravel")
    }
    panels, table, claims = [], [], []
    for model, add in models.items():
        results = {
            name: np.array(
                [
                    entropies((add(image, level) for _ in range(context.draws)), error=_ERROR)
                    for level in levels
                ]
            )
            for name, image in images.items()
        }
        means = {name: values.mean(axis=1) for name, values in results.items()}
        exceptions = [
            f"{name} gives {format_values(m)}" for name, m in means.items() if not rises(m)
        ]
        claims.append(
            Claim(
                f"Entropy rises with {model}.",
                not exceptions,
                "; ".join(exceptions or ["On all three"]) + ".",
            )
        )
        panels.append(Panel(model, levels, results))
        table += [
            {"noise": model, "image": name} | dict(zip(map(str, levels), m.tolist(), strict=True))
            for name, m in means.items()
        ]
    claims.append(Claim("Lenna without noise gives 0.6615.", None, "That image is not included."))
    return Experiment(
        "Noise",
        "128 × 128 textures in 0..1, with Gaussian noise (mean = variance, clipped) or salt and "
        "pepper. Part of the first Gaussian step is that noise fills the bins that 8-bit data "
        "leaves empty.",
        claims,
        table,
        plot_curves(panels, "variance or density", "distribution entropy"),
    )
