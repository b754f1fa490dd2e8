"""The entropies of the feature table, and rarefaction, which takes a region's size out of them."""

import math

import numpy as np

from texgauge.core.jit import kernel
from texgauge.core.types import Array
from texgauge.entropy.distribution.measure import Distribution
from texgauge.entropy.image import PreparedImage
from texgauge.entropy.patterns import Dispersion, PatternMeasure, Permutation
from texgauge.entropy.subsample import shuffle
from texgauge.entropy.templates import Sides
from texgauge.feature_table.catalog import RAREFIED_TEMPLATES


class Entropies:
    """The measures with templates of one size."""

    def __init__(self, m: Sides, shuffled: bool) -> None:
        self._distribution = Distribution(m=m, binning="dequantized")
        self._patterns: list[PatternMeasure] = [Dispersion(m=m), Permutation(m=m)]
        self._shuffled = shuffled

    def __call__(self, values: Array, inside: Array) -> tuple[Array, str]:
        """Return the features in the order of `catalog`, and why some are NaN."""
        image = self._distribution.prepare(values, inside)
        assert image is not None
        features, reason = self._of(image)
        if self._shuffled and (control := shuffle(image)):
            features += self._of(control)[0]
        return np.array(features), reason

    def _of(self, image: PreparedImage) -> tuple[list[float], str]:
        result = self._distribution.of_prepared([image], complete=False)
        features, windows = [result.value], 0
        if self._distribution.fits(image.values.shape):
            templates = self._distribution.templates_of(image)
            windows = templates.count
        for measure in self._patterns:
            plain = rarefied = math.nan
            if windows > 1:
                tally = measure.tally(templates)
                plain = measure.evaluate(tally, image, {}) + 0.0
            if windows >= RAREFIED_TEMPLATES:
                counts = tally.counts.astype(np.float64)
                rarefied = rarefied_entropy(counts, RAREFIED_TEMPLATES) / measure.unit
            features += plain, rarefied
        if result.status == "undefined":
            return features, "it has too few gray levels"
        return features, f"only {windows:,} template(s) fit"


@kernel
def rarefied_entropy(counts: Array, draws: int) -> float:
    """Return the mean entropy, in nats, of `draws` items of a histogram, none drawn twice.

    How often a pattern is among them is hypergeometric: k times with the chance C(draws, k) times
    two falling factorials, of its count and of the rest, over that of the total.
    """
    total, entropy = 0.0, 0.0
    for count in counts:
        total += count
    terms, rest = np.zeros(draws + 1), np.ones(draws + 1)
    for k in range(1, draws + 1):
        terms[k] = -k / draws * math.log(k / draws)
    for count in counts:
        for k in range(draws):
            rest[k + 1] = rest[k] * max(total - count - k, 0.0) / (total - k)
        own = 1.0
        for k in range(1, int(min(count, draws)) + 1):
            own *= (count - k + 1) / (total - draws + k) * (draws - k + 1) / k
            entropy += own * rest[draws - k] * terms[k]
    return entropy
