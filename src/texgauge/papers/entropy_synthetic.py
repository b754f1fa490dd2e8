"""The entropy paper's experiments with random draws: MIX2D and noise."""

from collections.abc import Callable
from itertools import product

import numpy as np

from texgauge.core.types import Array, Row
from texgauge.papers.experiment import (
    Experiment,
    Panel,
    Setting,
    built_in,
    curves,
    listed,
    rises,
    values_of,
)
from texgauge.synthesis.noise import gaussian_noise, mix2d, salt_and_pepper

#: Experiments with many draws estimate each value to within this, far below their scatter.
ERROR = 5e-4


_P = (0.1, 0.5, 0.9)


_SIDES = (20, 50, 100, 150, 200)


def _mix_draws(setting: Setting, settings: dict[str, Row], name: str) -> dict[str, Array]:
    """For each setting, values by p, side and draw."""
    found = {label: np.empty((len(_P), len(_SIDES), setting.draws)) for label in settings}
    for (i, p), (j, side) in product(enumerate(_P), enumerate(_SIDES)):
        images = [mix2d(side, p, rng=setting.rng) for _ in range(setting.draws)]
        for label, options in settings.items():
            found[label][i, j] = values_of(images, name, **options)
    return found


def _mix_figure(found: dict[str, Array], name: str) -> str:
    labels = [f"p = {p}" for p in _P]
    panels = [Panel(title, _SIDES, dict(zip(labels, v, strict=True))) for title, v in found.items()]
    return curves(panels, "side, in pixels", f"{name} entropy")


def mix_distribution(setting: Setting) -> Experiment:
    shapes = [(m, 512) for m in (1, 2, 3, 4)] + [(2, 1024), (2, 2048), (2, 4096), (3, 4096)]
    settings = {
        f"m = {m}, M = {bins}": {"m": m, "bins": bins, "error": ERROR} for m, bins in shapes
    }
    found = _mix_draws(setting, settings, "distribution")
    means = {label: values.mean(axis=2) for label, values in found.items()}
    against = [label for label, mean in means.items() if not all(map(rises, mean.T))]
    undefined = sum(int(np.isnan(values).sum()) for values in found.values())
    return Experiment(
        "MIX2D: distribution entropy",
        f"A sine pattern in which a share p of the pixels is noise; {setting.draws} draws, "
        "mean and deviation. The table is for side 50.",
        [
            (
                "Entropy rises with p.",
                not against,
                f"Not at every side for {'; '.join(against)}." if against else "In every setting.",
            ),
            ("It is never undefined.", not undefined, f"{undefined} values are undefined."),
        ],
        [
            {"setting": label} | {f"p = {p}": float(v) for p, v in zip(_P, mean[:, 1], strict=True)}
            for label, mean in means.items()
        ],
        _mix_figure(found, "distribution"),
    )


def mix_sample(setting: Setting) -> Experiment:
    shapes = [(m, 0.25) for m in (1, 2, 3, 4)] + [(1, 0.15), (2, 0.15), (2, 0.35), (2, 0.5)]
    found = _mix_draws(
        setting, {f"m = {m}, r = {r}": {"m": m, "r": r} for m, r in shapes}, "sample"
    )
    missing = {label: np.isnan(values).mean(axis=(0, 2)) for label, values in found.items()}
    small, large = np.mean(list(missing.values()), axis=0)[[0, -1]]
    return Experiment(
        "MIX2D: sample entropy",
        "The same process. A point is drawn only where every draw has a value; the table gives the "
        "share that has none.",
        [
            (
                "It is often undefined on small images.",
                small > max(large, 0.25),
                f"{small:.0%} at side {_SIDES[0]}, {large:.0%} at side {_SIDES[-1]}.",
            )
        ],
        [
            {"setting": label} | {f"side {s}": f"{v:.0%}" for s, v in zip(_SIDES, row, strict=True)}
            for label, row in missing.items()
        ],
        _mix_figure(found, "sample"),
    )


def noise(setting: Setting) -> Experiment:
    levels, rng = (0, 0.01, 0.05, 0.09), setting.rng
    models: dict[str, Callable[[Array, float], Array]] = {
        "Gaussian noise": lambda image, level: gaussian_noise(image, level, mean=level, rng=rng),
        "salt and pepper": lambda image, level: salt_and_pepper(image, level, rng=rng),
    }
    images = {name: built_in(name)[:128, :128] / 255 for name in ("grass", "brick", "gravel")}
    panels, table, claims = [], [], list[tuple[str, bool | None, str]]()
    for model, add in models.items():
        found = {
            name: np.array(
                [
                    values_of((add(image, level) for _ in range(setting.draws)), error=ERROR)
                    for level in levels
                ]
            )
            for name, image in images.items()
        }
        means = {name: values.mean(axis=1) for name, values in found.items()}
        against = [f"{name} gives {listed(m)}" for name, m in means.items() if not rises(m)]
        claims.append(
            (
                f"Entropy rises with {model}.",
                not against,
                "; ".join(against or ["On all three"]) + ".",
            )
        )
        panels.append(Panel(model, levels, found))
        table += [
            {"noise": model, "image": name} | dict(zip(map(str, levels), m.tolist(), strict=True))
            for name, m in means.items()
        ]
    claims.append(("Lenna without noise gives 0.6615.", None, "That image is not included."))
    return Experiment(
        "Noise",
        "128 × 128 textures in 0..1, with Gaussian noise (mean = variance, clipped) or salt and "
        "pepper. Part of the first Gaussian step is that noise fills the bins that 8-bit data "
        "leaves empty.",
        claims,
        table,
        curves(panels, "variance or density", "distribution entropy"),
    )
