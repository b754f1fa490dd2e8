"""The experiments of the calibration paper, with its results beside ours.

H. Chatoux, N. Richard, H. Jebali, F. Lecellier and C. Fernandez-Maloigne, *A way to Calibrate a
Colour Texture Feature*, 2021, hal-03124426.
"""

import dataclasses
from collections.abc import Mapping
from concurrent.futures import Executor
from functools import cached_property

import numpy as np

from texgauge.calibration.protocol import calibrate_all
from texgauge.calibration.results import Calibration
from texgauge.calibration.samples import as_seed
from texgauge.calibration.scales import SCALES, Scale
from texgauge.calibration.survey import Survey
from texgauge.core import progress
from texgauge.core.color import ColorImage
from texgauge.core.types import Array, Row, Seed
from texgauge.descriptors.registry import PUBLISHED
from texgauge.report import calibration as report
from texgauge.report.calibration import Run
from texgauge.report.page import PALETTE, figure_uri, new_figure, render
from texgauge.synthesis.fractal import METHODS, estimate_hurst, fbm

EXPERIMENTS = ("mean", "covariance", "hurst", "all")
_C2O_RGB = ((97.2, 98.6), (90.2, 95.1), (71.4, 81.3), (70.2, 79.1))
_RC2O_RGB = ((100, 100), (70.4, 82.9), (45.8, 55.7), (42.3, 50.4))
#: The published MP@5 and MAP of each experiment, in per cent.
SCORES = {
    "C2O lab": ((97.3, 98.7), (86.9, 94.9), (73.9, 83.5), (72.3, 80.8)),
    "C2O ciergb": _C2O_RGB,
    "C2O sensor": _C2O_RGB,
    "CMA lab": ((79.9, 88.9), (65.9, 79.8), (93.0, 95.9), (55.0, 67.1)),
    "CMA sensor": ((69.2, 81.7), (63.5, 77.9), (96.0, 97.8), (43.3, 54.2)),
    "CCMA ciergb": ((100, 100), (76.2, 86.4), (68.7, 79.0), (60.5, 70.2)),
    "RC2O lab": ((100, 100), (68.7, 81.5), (47.0, 57.0), (42.9, 51.1)),
    "RC2O ciergb": _RC2O_RGB,
    "RC2O sensor": _RC2O_RGB,
}
#: The published error, as ΔE, of the images generated for each mean.
MEAN_ERRORS = (2.8, 3.6, 7.2, 6.6)


@dataclasses.dataclass(frozen=True)
class Reproduction:
    """Our results on the ``paper`` scale, and on ``clean``, which lacks its generator's bias."""

    paper: Run
    clean: Run
    #: For each scale, the measured mean color of every image, as ``(4 means, images, 3)``.
    means: Mapping[str, Array]
    generators: list[Row]

    @cached_property
    def tables(self) -> dict[str, list[Row]]:
        """Rows by the name of their table."""
        return {
            "scores": _score_rows(self.paper),
            "means": _mean_rows(self.means),
            "generators": self.generators,
            "findings": findings(self.paper) + _rankings(self.paper, self.clean),
            "breakdown": Survey([self.paper, self.clean]).tables()["breakdown"],
        }

    def page(self) -> str:
        """Return one self-contained HTML page."""
        tables = self.tables
        ours = [row for row in tables["scores"] if row["measure"] == "MP@5"]
        return render(
            "calibration_paper.html",
            samples=report.thumbnails(self.paper["C2O lab"]),
            means=_formatted(tables["means"], "z.1f"),
            scatter=_plot_means(self.means["paper"]),
            generators=_formatted(self.generators, "+z.3f"),
            precision=_comparison_table(tables["scores"], "MP@5"),
            average_precision=_comparison_table(tables["scores"], "MAP"),
            agreement=_plot_agreement(ours),
            median_gap=np.median([abs(row["difference"]) for row in ours]),
            largest=sorted(ours, key=lambda row: -abs(row["difference"]))[:5],
            by_offset=report.plot_by_offset(self.paper),
            by_hurst=report.plot_by_hurst(self.paper),
            findings=[
                row | {"holds": "yes" if row["holds"] else "no"} for row in tables["findings"]
            ],
            paper=report.score_table(self.paper),
            clean=report.score_table(self.clean),
        )


def run(*, rng: Seed = 0, size: int = 256, executor: Executor | None = None) -> Reproduction:
    """Run the paper's nine descriptors on both scales, with images of `size` pixels a side."""
    seed = as_seed(rng)
    runs, means = {}, {}
    for index, name in enumerate(("paper", "clean")):
        scale = dataclasses.replace(SCALES[name], size=size)
        with progress.step(2 * index, 4):
            runs[name] = calibrate_all(
                [*PUBLISHED, "six-numbers"],
                scale,
                rng=seed,
                by_offset=name == "paper",
                executor=executor,
            )
        with progress.step(2 * index + 1, 4):
            means[name] = _measured_means(scale, seed)
    return Reproduction(runs["paper"], runs["clean"], means, _generator_errors(size, seed))


def findings(paper: Run) -> list[Row]:
    """Test on a run each qualitative result to expect of the paper's nine descriptors."""
    c2o = paper["C2O lab"]
    lbps = ("CMA lab", "CMA sensor", "CCMA ciergb")

    def score(name: str, experiment: str) -> float:
        return 100 * paper[name].precision(experiment)

    def lead(name: str, others: tuple[str, ...], experiment: str) -> float:
        return score(name, experiment) - max(score(other, experiment) for other in others)

    leads = {
        "CCMA beats CMA on mean": lead("CCMA ciergb", lbps[:2], "mean"),
        "CMA lab beats CCMA and C2O on hurst": lead("CMA lab", (lbps[2], "C2O lab"), "hurst"),
        "C2O lab beats every LBP on covariance": lead("C2O lab", lbps, "covariance"),
        "C2O beats RC2O on covariance": lead("C2O lab", ("RC2O lab",), "covariance"),
        "C2O beats RC2O on hurst": lead("C2O lab", ("RC2O lab",), "hurst"),
        "C2O at distance 1 beats the average of distances on hurst": 100
        * (c2o.by_distance("hurst")[1] - c2o.precision("hurst")),
    }
    on_mean = min(score(name, "mean") for name in paper if name.startswith("RC2O"))
    spaces = max(abs(lead("C2O ciergb", ("C2O sensor",), e)) for e in EXPERIMENTS)
    angles, distances = (
        100 * np.ptp(list(by().values())) for by in (c2o.by_angle, c2o.by_distance)
    )

    def falls(name: str, experiment: str) -> Row:
        curve = paper[name].by_hurst(experiment)
        slope = 10 * np.polyfit(list(curve), list(curve.values()), 1)[0]
        claim = f"{name} falls as H rises, on {experiment}"
        return _finding(claim, slope < 0, f"{slope:+.1f} points per 0.1")

    return [
        _finding("RC2O is near 100 on mean", on_mean >= 99, f"at least {on_mean:.1f}"),
        *(_finding(claim, gap > 0, f"{gap:+.1f} points") for claim, gap in leads.items()),
        _finding(
            "C2O is the same in both linear spaces", spaces <= 0.2, f"{spaces:.2f} points apart"
        ),
        _finding("C2O's angles differ by under 2 points", angles < 2, f"{angles:.1f} points apart"),
        _finding(
            "C2O is flat over distances, within 2 points",
            distances < 2,
            f"{distances:.1f} points apart",
        ),
        *(falls(name, e) for name in ("C2O lab", "RC2O lab", "CMA lab") for e in ("hurst", "all")),
    ]


def _rankings(paper: Run, clean: Run) -> list[Row]:
    """Test the paper's overall ranking on both scales."""
    rows = []
    for results in (paper, clean):
        c2o = results["C2O lab"]
        best = max((results[name] for name in SCORES), key=Calibration.precision)
        gap = 100 * c2o.difference(results["RC2O lab"]).value
        ranks = f"{best.descriptor} leads, with {report.percent(best.precision())}"
        rows += [
            _finding(
                f"C2O is best overall, on the {c2o.scale} scale",
                best.descriptor.startswith("C2O"),
                ranks,
            ),
            _finding(
                f"C2O beats RC2O overall, on the {c2o.scale} scale", gap > 0, f"{gap:+.1f} points"
            ),
        ]
    return rows


def _finding(claim: str, holds: bool | np.bool_, measured: str) -> Row:
    return {"finding": claim, "holds": bool(holds), "measured": measured}


def _score_rows(paper: Run) -> list[Row]:
    rows = []
    for name, published in SCORES.items():
        for experiment, pair in zip(EXPERIMENTS, published, strict=True):
            score = paper[name].score(experiment)
            ours = {
                "MP@5": (score.precision, *score.interval),
                "MAP": (score.map, *score.map_interval),
            }
            for (measure, shares), theirs in zip(ours.items(), pair, strict=True):
                value, low, high = (round(100 * share, 10) for share in shares)
                rows.append(
                    {"descriptor": name, "experiment": experiment, "measure": measure}
                    | {"published": float(theirs), "ours": value, "low": low, "high": high}
                    | {"difference": round(value - theirs, 10)}
                )
    return rows


def _comparison_table(scores: list[Row], measure: str) -> list[Row]:
    """Return a row for each descriptor, with cells that read ``published → ours``."""
    rows: dict[str, Row] = {name: {"descriptor": name} for name in SCORES}
    for row in scores:
        if row["measure"] == measure:
            cell = "{published:.1f} → {ours:.1f} ({difference:+z.1f})".format(**row)
            rows[row["descriptor"]][row["experiment"]] = cell
    return list(rows.values())


def _measured_means(scale: Scale, seed: int) -> Array:
    colors = []
    for _, image in scale.images(seed):
        colors.append(ColorImage(image).mean())
        progress.report(len(colors) / len(scale))
    return np.reshape(colors, (scale.grid[0], -1, 3))


def _mean_rows(measured: Mapping[str, Array]) -> list[Row]:
    """Repeat the paper's check of its generator: where the images' mean colors land."""

    def row(number: int, source: str, mean: Array, deviations: Array, error: float) -> Row:
        return (
            {"mean": number + 1, "source": source}
            | dict(zip("Lab", mean.tolist(), strict=True))
            | dict(zip(("sd L", "sd a", "sd b"), deviations.tolist(), strict=True))
            | {"error, ΔE": error}
        )

    rows, imitated = [], SCALES["paper"]
    for number, error in enumerate(MEAN_ERRORS):
        mean, scatter = (np.array(part)[number] for part in (imitated.means, imitated.scatter))
        rows.append(row(number, "published", mean, scatter, error))
        for name, colors in measured.items():
            errors = np.linalg.norm(colors[number] - np.array(SCALES[name].means)[number], axis=1)
            moments = colors[number].mean(axis=0), colors[number].std(axis=0)
            rows.append(row(number, f"ours, {name}", *moments, float(errors.mean())))
    return rows


def _generator_errors(size: int, seed: int, count: int = 12) -> list[Row]:
    """Return the mean error of H for each method."""
    generator = np.random.default_rng(seed)

    def bias(method: str, hurst: float) -> float:
        surfaces = (fbm(size, hurst, method=method, rng=generator) for _ in range(count))
        return float(np.mean([estimate_hurst(surface) for surface in surfaces])) - hurst

    return [
        {"method": method} | {f"H = {hurst}": bias(method, hurst) for hurst in (0.01, 0.5, 0.9)}
        for method in METHODS
    ]


def _formatted(rows: list[Row], form: str) -> list[Row]:
    """Return the rows with their floats as text."""
    return [
        {key: format(cell, form) if isinstance(cell, float) else cell for key, cell in row.items()}
        for row in rows
    ]


def _plot_means(colors: Array) -> str:
    """Draw each image's mean color, from ``(means, images, 3)``, around the published ones."""
    figure = new_figure(9.6, 3.6)
    targets = np.array(SCALES["paper"].means)
    for axes, (x, y) in zip(figure.subplots(1, 2), ((1, 2), (1, 0)), strict=True):
        for number, cloud in enumerate(colors):
            label = f"mean {number + 1}"
            axes.scatter(cloud[:, x], cloud[:, y], 8, PALETTE[number], alpha=0.6, label=label)
        axes.scatter(targets[:, x], targets[:, y], 90, "black", marker="+", label="published")
        axes.set(xlabel="Lab"[x], ylabel="Lab"[y])
    figure.legend(*axes.get_legend_handles_labels(), loc="outside right center", frameon=False)
    return figure_uri(figure)


def _plot_agreement(scores: list[Row]) -> str:
    """Draw our MP@5 and the published one, in a panel per experiment."""
    experiments = dict.fromkeys(row["experiment"] for row in scores)
    figure = new_figure(9.6, 3.8)
    panels = figure.subplots(1, len(experiments), sharey=True)
    for axes, experiment in zip(panels, experiments, strict=True):
        rows = [row for row in scores if row["experiment"] == experiment]
        column = {key: [row[key] for row in rows] for key in rows[0]}
        names = column["descriptor"]
        axes.hlines(names, column["low"], column["high"], PALETTE[0])
        axes.plot(column["ours"], names, "o", color=PALETTE[0], label="ours, with 95 % interval")
        axes.plot(column["published"], names, "D", color=PALETTE[1], mfc="none", label="published")
        axes.set(title=experiment, xlim=(20, 104), xlabel="MP@5, %")
        axes.grid(axis="y", color="#e3e8ec")
    axes.invert_yaxis()
    handles = axes.get_legend_handles_labels()
    figure.legend(*handles, loc="outside lower center", ncols=2, frameon=False)
    return figure_uri(figure)
