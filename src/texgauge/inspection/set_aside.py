"""Find the samples that are probably bad, so that they neither teach nor set the threshold.

Several bad samples hide each other, since together they widen what counts as usual. So this is a
forward search (Atkinson and Riani 2000): fit to the most usual samples, and take back the others
for as long as any of them is not far out.
"""

import numpy as np

from texgauge.core.types import Array
from texgauge.inspection import parameters as params
from texgauge.inspection.cross_fit import Scans, fit_models
from texgauge.inspection.detectors.overall import color_variants

#: The search fits many times, so it has fewer folds than the final fit.
_FOLDS = 4


def find_bad_samples(scans: Scans, features: Array, parts: Array) -> Array:
    """Return a mask of the samples that are too unlike the rest to be trusted."""
    if parts.max() + 1 < params.MIN_PARTS_TO_SET_ASIDE:
        return np.zeros(len(parts), bool)
    # Each color variant is spread over the folds, and keeps its own most usual samples.
    variants, variant_of_part = color_variants(features), np.zeros(parts.max() + 1, int)
    variant_of_part[parts] = variants
    folds = np.argsort(np.argsort(variant_of_part, kind="stable"))[parts] % _FOLDS
    unfitted = dict.fromkeys((None, *range(_FOLDS)), scans.detectors[None])

    def scores_by(used: Array) -> Array:
        fit = fit_models(scans._replace(detectors=unfitted), features, folds, used, variants)
        return fit.scores

    # The global scores are squares. Going by their roots takes back a rare lot of another finish.
    powers = np.array([0.5, 0.5, 0.5, 1])
    scores = scores_by(used := np.ones(len(parts), bool))
    for _ in range(2):
        worst = (scores**powers).max(axis=1)
        cuts = [np.quantile(worst[variants == v], params.CORE_SHARE) for v in np.unique(variants)]
        scores = scores_by(used := worst <= np.take(cuts, variants))

    outside = []
    for local_bar in (params.SUSPECT_SCORE, params.BAD_SCORE):
        bars = [*[params.BAD_SCORE] * 3, local_bar]
        while (taken_back := ~used & (scores**powers < bars).all(axis=1)).any():
            scores = scores_by(used := used | taken_back)
        outside.append(~used)
    # A sample that no other is like is bad by its plain score.
    suspect, bad = (mask | (scores.max(axis=1) > params.BAD_SCORE) for mask in outside)
    # Where several are plainly bad, and their scores reach down toward the bar, the doubtful ones
    # are more likely fainter defects than rare good parts.
    is_unsorted = bad.sum() >= max(2, params.UNSORTED_SHARE * len(bad))
    reaches_down = (
        is_unsorted and scores[bad].max(axis=1).min() < params.CLEAR_FAILURE * params.BAD_SCORE
    )
    return np.asarray(suspect if reaches_down else bad)
