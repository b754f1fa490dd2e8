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

    def scores_by(used: Array) -> tuple[Array, Array]:
        """Return each sample's score, and the same with the roots of the global scores.

        The search goes by the latter, so that it takes back a rare lot of another finish.
        """
        fit = fit_models(scans._replace(detectors=unfitted), features, folds, used, variants)
        roots = np.sqrt(fit.scores[:, :-1].max(axis=1))
        return fit.scores.max(axis=1), np.maximum(roots, fit.scores[:, -1])

    used = np.ones(len(parts), bool)
    scores, mild = scores_by(used)
    for _ in range(2):
        cuts = [np.quantile(mild[variants == v], params.CORE_SHARE) for v in np.unique(variants)]
        scores, mild = scores_by(used := mild <= np.take(cuts, variants))

    outside = []
    for bar in (params.SUSPECT_SCORE, params.BAD_SCORE):
        while (taken_back := ~used & (mild < bar)).any():
            scores, mild = scores_by(used := used | taken_back)
        outside.append(~used)
    # A sample that no other is like is bad by its plain score.
    suspect, bad = (mask | (scores > params.BAD_SCORE) for mask in outside)
    # Where several are plainly bad, and their scores reach down toward the bar, the doubtful ones
    # are more likely fainter defects than rare good parts.
    is_unsorted = bad.sum() >= max(2, params.UNSORTED_SHARE * len(bad))
    reaches_down = is_unsorted and mild[bad].min() < params.CLEAR_FAILURE * params.BAD_SCORE
    return suspect if reaches_down else bad
