"""Find the samples that are probably bad, so that they neither teach nor set the threshold.

Several bad samples hide each other, since together they widen what counts as usual. So this is a
forward search (Atkinson and Riani 2000): fit to the most usual samples, and take back the others
for as long as any of them is not far out.
"""

import numpy as np

from texgauge.core.types import Array
from texgauge.inspection import parameters as params
from texgauge.inspection.cross_fit import CrossFit, Scans, fit_models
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

    def fit_to(used: Array) -> CrossFit:
        return fit_models(scans._replace(detectors=unfitted), features, folds, used, variants)

    # The global scores are squares. Going by their roots takes back a rare lot of another finish.
    powers = np.array([0.5, 0.5, 0.5, 1])

    def most_usual(fit: CrossFit, share: float) -> Array:
        worst = (fit.scores**powers).max(axis=1)
        cuts = [np.quantile(worst[variants == v], share) for v in np.unique(variants)]
        return np.asarray(worst <= np.take(cuts, variants))

    fit = fit_to(used := np.ones(len(parts), bool))
    for _ in range(2):
        fit = fit_to(used := most_usual(fit, params.CORE_SHARE))
    trimmed = fit_to(most_usual(fit, params.TRIMMED_SHARE))
    while (taken_back := ~used & (fit.scores**powers < params.BAD_SCORE).all(axis=1)).any():
        fit = fit_to(used := used | taken_back)
    # A sample that no other is like is bad by its plain score.
    bad: Array = ~used | (fit.scores.max(axis=1) > params.BAD_SCORE)
    return bad | _suspects(trimmed) if _is_unsorted(trimmed, fit.scores[bad]) else bad


def _is_unsorted(trimmed: CrossFit, bad_scores: Array) -> bool:
    """Return whether doubtful samples are more likely faint defects than rare good parts.

    They are if all detectors agree on several samples, since chance seldom excites more than one.
    They also are if several are plainly bad, and their scores reach down toward the bar.
    """
    several = max(2, params.UNSORTED_SHARE * len(trimmed.scores))
    z = trimmed.model.pooling.z_scores(trimmed.statistics)
    if np.count_nonzero(z.min(axis=1) > params.AGREED_Z) >= several:
        return True
    clear = params.CLEAR_FAILURE * params.BAD_SCORE
    return bool(len(bad_scores) >= several and bad_scores.max(axis=1).min() < clear)


def _suspects(trimmed: CrossFit) -> Array:
    local = trimmed.scores[:, -1]
    return np.asarray(
        local > max(np.quantile(local, 1 - params.MAX_SUSPECTS), params.SUSPECT_SCORE)
    )
