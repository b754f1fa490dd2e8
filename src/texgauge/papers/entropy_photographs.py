"""The entropy paper's experiments on photographs."""

import time
from itertools import pairwise

import numpy as np

from texgauge.core.parallel import available
from texgauge.core.types import Array, Row
from texgauge.entropy.registry import measure
from texgauge.papers.experiment import (
    Claim,
    Context,
    Experiment,
    Panel,
    entropies,
    format_values,
    plot_curves,
    read_collection,
    rises,
    sample_photograph,
)

# The published values follow.
#: Ten VisTex images, from the least to the most irregular.
_VISTEX = (0.515, 0.715, 0.738, 0.786, 0.797, 0.810, 0.818, 0.822, 0.829, 0.858)
#: Four periodic textures, each with its synthesized copy.
_PERIODIC = ((0.570, 0.604), (0.438, 0.553), (0.865, 0.872), (0.203, 0.220))
#: Five textures, and their mosaic.
_MOSAICS = (
    (".849 .856 .859 .854 .832", 0.861),
    (".842 .853 .828 .783 .840", 0.864),
    (".841 .847 .841 .851 .839", 0.857),
    (".843 .853 .797 .791 .841", 0.856),
)
#: The mean and the deviation of five UIUC classes.
UIUC = {
    "wood3": (0.714, 0.012),
    "floor1": (0.738, 0.005),
    "fur": (0.757, 0.012),
    "brick1": (0.779, 0.010),
    "bark3": (0.816, 0.021),
}
#: The seconds that each measure and m took on images with these sides.
_MATLAB_SIDES = (50, 100, 200, 300)
_MATLAB_SECONDS = {
    ("distribution", 1): (0.118, 1.56, 24.6, 1497),
    ("distribution", 2): (0.109, 1.58, 25.6, 1566),
    ("distribution", 3): (0.111, 1.69, 27.6, 1583),
    ("sample", 1): (2.8, 48, 798, 4046),
    ("sample", 2): (2.0, 36, 606, 3080),
    ("sample", 3): (1.9, 34, 567, 2909),
}


def periodic(context: Context) -> Experiment:
    images = read_collection(context.data, "portilla-simoncelli")
    has_originals = bool(images)
    if not has_originals:
        images = {name: [sample_photograph(name)] for name in ("checkerboard", "brick", "text")}
    ours = {name: measure(files[0]).value for name, files in images.items()}
    originals, copies = zip(*_PERIODIC, strict=True)
    table = [
        {
            "image": name,
            "ours": value,
            "nearest published": min(originals, key=lambda original: abs(original - value)),
        }
        for name, value in ours.items()
    ]
    on_originals = f"The originals give {format_values(originals)}."
    on_copies = f"Their synthesized copies give {format_values(copies)}."
    if has_originals:
        near = sum(any(abs(original - v) < 0.005 for v in ours.values()) for original in originals)
        source = "These are Portilla and Simoncelli's."
        claim = Claim(
            on_originals, near == 4, f"{near} of the four have a texture here within 0.005."
        )
    else:
        source = "Built-in images stand in."
        claim = Claim(on_originals, None, "It needs the folder portilla-simoncelli.")
    return Experiment(
        "Periodic textures",
        f"The paper's four images are not identified. {source}",
        [claim, Claim(on_copies, None, "The copies are not available.")],
        table,
    )


def _textures(context: Context) -> tuple[dict[str, Array], str]:
    """Return the VisTex textures or their stand-ins, and words that say which they are."""
    classes = read_collection(context.data, "vistex54")
    if classes and all(len(tiles) == 16 for tiles in classes.values()):
        whole = {
            name: np.block([tiles[row : row + 4] for row in (0, 4, 8, 12)])
            for name, tiles in classes.items()
        }
        return whole, f"the {len(whole)} VisTex textures, each put together from its tiles"
    names = ["brick", "grass", "gravel", "moon", "camera"]
    names += ["coins", "coffee", "chelsea", "astronaut", "rocket"]
    return {name: sample_photograph(name) for name in names}, "ten built-in photographs"


def ranking(context: Context) -> Experiment:
    images, source = _textures(context)
    ours = sorted(zip(entropies(images.values()).tolist(), images, strict=True))
    picked = [ours[i] for i in np.linspace(0, len(ours) - 1, len(_VISTEX)).round().astype(int)]
    return Experiment(
        "From least to most irregular",
        f"The paper's ten VisTex images are not identified, so ten evenly ranked ones of {source} "
        "stand beside them. Only the spans can be compared.",
        [
            Claim(
                f"Ten VisTex images span {_VISTEX[0]} to {_VISTEX[-1]}.",
                None,
                f"Other images span {ours[0][0]:.3f} to {ours[-1][0]:.3f}.",
            )
        ],
        [
            {"published": published, "our image": name, "ours": value}
            for published, (value, name) in zip(_VISTEX, picked, strict=True)
        ],
    )


def mosaics(context: Context) -> Experiment:
    images, source = _textures(context)
    images = {name: image[:256, :256] for name, image in images.items()}
    singles = dict(zip(images, entropies(images.values()), strict=True))
    ranked = sorted(singles, key=lambda name: -singles[name])
    most_irregular = ranked[: max(sum(value > 0.78 for value in singles.values()), 6)]
    table, above = [], 0
    for published_parts, published in _MOSAICS:
        names = [str(name) for name in context.rng.choice(most_irregular, 5, replace=False)]
        values = [singles[name] for name in names]
        whole = measure(np.hstack([images[name] for name in names])).value
        above += whole > max(values)
        table.append(
            {
                "published parts": published_parts,
                "published mosaic": published,
                "our textures": ", ".join(names),
                "our parts": format_values(values),
                "our mosaic": whole,
            }
        )
    return Experiment(
        "Mosaics",
        "The paper's textures are not identified, but all exceed 0.78. Ours are drawn from the "
        f"{len(most_irregular)} most irregular of {source}.",
        [
            Claim(
                "A mosaic exceeds each of its five parts.",
                above == len(table),
                f"In {above} of {len(table)}.",
            )
        ],
        table,
    )


def uiuc_classes(context: Context) -> Experiment:
    classes = read_collection(context.data, "uiuc")
    order, apart = f"The order is {', '.join(UIUC)}.", "The classes do not overlap."
    table: list[Row] = [
        {"class": n, "published": f"{m:.3f} ± {s:.3f}"} for n, (m, s) in UIUC.items()
    ]
    title, method = "UIUC classes", "40 photographs of each class (Lazebnik, Schmid and Ponce)."
    if not UIUC.keys() <= classes.keys():
        reason = "It needs the folder uiuc."
        return Experiment(
            title, method, [Claim(order, None, reason), Claim(apart, None, reason)], table
        )
    results = [entropies(classes[name]) for name in UIUC]
    for row, values in zip(table, results, strict=True):
        row["ours"] = f"{values.mean():.3f} ± {values.std(ddof=1):.3f}"
        row["our range"] = f"{values.min():.3f} to {values.max():.3f}"
    means, published = [v.mean() for v in results], np.array([mean for mean, _ in UIUC.values()])
    overlaps = sum(low.max() > high.min() for low, high in pairwise(results))
    series = {
        "ours": np.array([v[: min(map(len, results))] for v in results]),
        "published": published[:, None],
    }
    return Experiment(
        title,
        method,
        [
            Claim(
                order, rises(means), f"The means are within {np.abs(means - published).max():.3f}."
            ),
            Claim(apart, not overlaps, f"The ranges of {overlaps} of 4 neighboring pairs overlap."),
        ],
        table,
        plot_curves(
            [Panel("mean and deviation", list(UIUC), series)], "class", "distribution entropy"
        ),
    )


def quarter_turns(context: Context) -> Experiment:
    turned = [np.rot90(sample_photograph("grass")[:100, :100], turns) for turns in range(4)]
    results = {name: entropies(turned, name) for name in ("distribution", "sample")}
    change = {name: float(np.ptp(values)) for name, values in results.items()}
    text = (
        f"It changes by {change['distribution']:.2g}, and sample entropy by {change['sample']:.2g}."
    )
    return Experiment(
        "Quarter turns",
        "100 × 100 pixels of grass.",
        [Claim("Distribution entropy is unchanged.", not change["distribution"], text)],
        [
            {"measure": n} | {f"{90 * t}°": float(v[t]) for t in range(4)}
            for n, v in results.items()
        ],
    )


def bins_and_size(context: Context) -> Experiment:
    images = {
        name: sample_photograph(name)[:128, :128] for name in ("brick", "gravel", "moon", "coins")
    }
    sweeps = {"bins": (256, 512, 1024, 2048, 4096), "m": (1, 2, 3, 4, 5)}
    panels, claims = [], []
    for option, steps in sweeps.items():
        results = np.array(
            [entropies(images.values(), "distribution", **{option: step}) for step in steps]
        )
        orders = {tuple(np.argsort(row)) for row in results}
        claims.append(
            Claim(
                f"Results are similar for {option} from {steps[0]} to {steps[-1]}.",
                len(orders) == 1,
                f"Four images fall in {len(orders)} order(s); values move by up to "
                f"{np.ptp(results, axis=0).max():.2f}.",
            )
        )
        series = dict(zip(images, results.T[..., None], strict=True))
        panels.append(Panel(f"by {option}", [str(step) for step in steps], series))
    method = "Results count as similar if the order of four 128 × 128 photographs stays the same."
    return Experiment(
        "Bins and template size",
        method,
        claims,
        [],
        plot_curves(panels, "", "distribution entropy"),
    )


def speed(context: Context) -> Experiment:
    grass, table, quicker = sample_photograph("grass"), [], []
    seconds: dict[tuple[str, int], list[float]] = {}
    for (name, m), published in _MATLAB_SECONDS.items():
        row: Row = {"measure": name, "m": m}
        for side, theirs in zip(_MATLAB_SIDES, published, strict=True):
            times = []
            for _ in range(2):  # the first call may compile
                start = time.perf_counter()
                measure(grass[:side, :side], name, m=m, error=0)
                times.append(time.perf_counter() - start)
            seconds.setdefault((name, m), []).append(min(times))
            row[f"side {side}: published / ours"] = f"{theirs:g} / {min(times):.2g}"
        table.append(row)
    for m in (1, 2, 3):
        quicker += list(np.less(seconds["distribution", m], seconds["sample", m]))
    return Experiment(
        "Seconds",
        f"Exact values of 8-bit grass on {available()} thread(s). The published times are MATLAB's "
        "on another computer, so they are no benchmark.",
        [
            Claim(
                "Distribution entropy is quicker than sample entropy.",
                all(quicker),
                f"In {sum(quicker)} of {len(quicker)} cases; it depends on the algorithms.",
            )
        ],
        table,
    )
