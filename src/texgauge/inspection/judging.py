"""From a measured image to a verdict: the scores, the heat map, and which cause is to blame."""

import numpy as np
from scipy import ndimage

from texgauge.core import threads
from texgauge.core.color import Crop
from texgauge.core.regions import bounding_box
from texgauge.core.types import Array
from texgauge.inspection.detectors import overall, tiles
from texgauge.inspection.detectors.local import enlarged
from texgauge.inspection.model import TESTS, Model
from texgauge.inspection.photos import Measured
from texgauge.inspection.verdict import (
    Spot,
    Tolerances,
    Verdict,
    global_words,
    sharpness_words,
    spot_words,
)

_CAPTURE = 2.0  # the least score, in thresholds, when the camera changed
_CLEAR_ERRORS = 3.0
_LINE = 4  # times as long as it is wide
#: Chance seldom fails a good sample by this many thresholds. Global scores are squares.
_CLEAR = dict.fromkeys(overall.TESTS, 2.0) | {"local": 2.0**0.5}


def judge(
    measured: Measured,
    shape: tuple[int, ...],
    model: Model,
    threshold: float,
    tolerances: Tolerances,
    camera: list[str],
) -> Verdict:
    """`shape` is the frame's, and `camera` says what is known to have changed in the capture."""
    (features, peaks, *_), (image, box), levels, _ = measured
    change = model.overall.change(features)
    scores = dict(zip(TESTS, model.scores(features[None], peaks[None])[0].tolist(), strict=True))
    scores |= {test: share * threshold for test, share in tolerances.shares(change).items()}

    side = levels[0].side
    heat = model.local.heat(levels)
    heatmap, region = np.zeros(shape, np.float32), np.zeros(shape, bool)
    region[box] = True if image.inside is None else image.inside
    _interpolate(heat, side, heatmap[box])
    if image.inside is not None:
        heatmap[box] *= image.inside
    y, x = divmod(int(heatmap.argmax()), shape[1])
    if heatmap[y, x]:
        heatmap *= scores["local"] / heatmap[y, x]

    failed = [test for test in TESTS if scores[test] > threshold]
    clear = {test for test in failed if scores[test] > _CLEAR[test] * threshold}
    words = {test: global_words(test, change) for test in failed if test != "local"}
    for test, limit in tolerances.words().items():
        if test in words:
            words[test] += f", past the tolerance of {limit}"
    spot = None
    if "local" in failed:
        spot = _spot(measured, heat, model.local.leading(peaks), x, y)
        words["local"] = spot_words(spot)
        if clear - {"local"} and _explains(measured, heat, model, threshold, clear):
            words, clear = {"local": words["local"]}, {"local"}
    words = _by_cause(words, clear, features, model)
    if camera:
        words = {"capture": "; ".join(camera)} | {t: w for t, w in words.items() if t != "capture"}
    score = max(*scores.values(), _CAPTURE * threshold * bool(camera))
    message = "; also, ".join(words.values())
    return Verdict(
        score, threshold, next(iter(words), None), message, heatmap, region, scores, change, spot
    )


def _by_cause(
    words: dict[str, str], clear: set[str], features: Array, model: Model
) -> dict[str, str]:
    """The `clear` findings, or else all of them, with the likeliest cause first.

    Causes act one way: focus changes the roughness and the contrast, roughness and exposure change
    the contrast, and a change of contrast changes nothing else.
    """
    if whole := words.keys() & {"contrast", "roughness"}:
        if factor := model.overall.sharpness(features):
            words = {test: text for test, text in words.items() if test not in whole}
            words["capture"] = sharpness_words(factor)
            clear = clear | {"capture"} if clear & whole else clear
        elif abs(model.overall.slope_errors(features)) > _CLEAR_ERRORS:
            words = {"roughness": global_words("roughness", model.overall.change(features))} | words
            clear = clear | {"roughness"} if clear & whole else clear
    causes = [c for c in ("capture", "color", "roughness", "contrast", "local") if c in words]
    return {cause: words[cause] for cause in [c for c in causes if c in clear] or causes}


def _explains(
    measured: Measured, heat: Array, model: Model, threshold: float, clear: set[str]
) -> bool:
    """Whether what the `clear` global tests found goes away with the hot places."""
    image = measured.surface.image
    hot = ndimage.binary_dilation(heat > heat.max() / 3, iterations=2)
    if hot.mean() > 0.75:
        return False
    rest = enlarged(~hot, measured.levels[0].side, image.pixels.shape)
    if (features := overall.describe(tiles.sums_within(image, measured.sums, rest))) is None:
        return False
    before, after = model.global_scores(np.array([measured.sample.features, features]))
    gone = {
        test: after[k] < max(before[k] / 4, _CLEAR[test] * threshold)
        for k, test in enumerate(overall.TESTS)
    }
    # Taking any piece out of a mottled surface moves its mean color, by up to about this.
    drift = 1.5 * overall.deviation(features) * hot.mean() / (1 - hot.mean())
    gone["color"] |= model.overall.change(features).delta_e < drift
    gone["color"] &= "local" in clear  # a faint mark is no excuse for a wrong color
    return all(gone[test] for test in clear - {"local"})


def _spot(measured: Measured, heat: Array, kind: str, x: int, y: int) -> Spot:
    """Measure the hottest area in the pixels. `kind` is what its leading filter finds."""
    side = measured.levels[0].side
    labels, _ = ndimage.label(heat >= heat.max() / 2)
    hot = labels == labels.flat[heat.argmax()]
    rows, cols = bounding_box(hot)
    near = [slice(max(at.start - 2, 0), at.stop + 2) for at in (rows, cols)]
    down, across = (slice(at.start * side, at.stop * side) for at in near)
    lab = tiles.convert(Crop(measured.surface.image, (down, across))).planes
    known = ~np.isnan(lab[0])
    within = enlarged(hot[*near], side, known.shape) & known
    around = known & ~within if (known & ~within).any() else known
    if not within.any():
        return Spot(kind, x, y, side, 0.0)
    lab -= lab[:, around].mean(axis=1)[:, None, None]
    away = np.linalg.norm(lab, axis=0)
    strong = within & (away >= away[within].max() / 2)
    places, shift = np.argwhere(strong), lab[:, strong].mean(axis=1)
    # A stain or a hole excites most filters, so its own color and shape name it better.
    if np.linalg.norm(shift) > _CLEAR_ERRORS * np.median(away[around]) and len(places) > 2:
        shade = "colored" if np.abs(shift).argmax() else "dark" if shift[0] < 0 else "light"
        narrow, wide = np.linalg.eigvalsh(np.cov(places.T)) + 1 / 12
        kind = f"{shade} {'line' if wide > _LINE**2 * narrow else 'spot'}"
    return Spot(kind, x, y, int(np.ptp(places, axis=0).max()) + 1, float(away[within].max()))


def _interpolate(cells: Array, side: int, into: Array) -> None:
    """Fill `into` by interpolating between the centers of the cells."""
    at = [
        np.clip((np.arange(length) + 0.5) / side - 0.5, 0, count - 1).astype(np.float32)
        for length, count in zip(into.shape, cells.shape, strict=True)
    ]
    (down, rows), (right, cols) = ((place % 1, place.astype(int)) for place in at)
    wide = np.take(cells, cols, 1) + np.take(np.diff(cells, append=cells[:, -1:]), cols, 1) * right
    steps = np.diff(wide, axis=0, append=wide[-1:])
    for start, stop in threads.spans(len(into), (1 << 16) // into.shape[1]):
        near = rows[start:stop]
        np.add(wide[near], steps[near] * down[start:stop, None], out=into[start:stop])
