"""Every column of the feature table: its formula, its unit, its source, and what confounds it.

The manual's page on features is generated from this. The sets compute their values in this order.
"""

from collections.abc import Iterator
from functools import cache
from typing import Literal, NamedTuple, get_args

SetName = Literal["shape", "intensity", "glcm", "entropy", "multiscale", "network"]
SETS: tuple[SetName, ...] = get_args(SetName)
DEFAULT_SETS = SETS[:-1]
#: What moves a feature without being a property of the specimen's texture.
Sensitivity = Literal["size", "spacing", "outliers"]
#: The rarefied entropies are those of this many templates.
RAREFIED_TEMPLATES = 20
#: The sides of a pixel on the levels of the multiscale pyramid, and on those that have patterns.
SCALES, PATTERN_SCALES = (1, 2, 4, 8), (1, 2, 4)
#: The network's tokens have at most this many numbers.
_MAX_TOKEN_WIDTH = 1536

_GRAIN: tuple[Sensitivity, ...] = ("spacing",)
_SPREAD: tuple[Sensitivity, ...] = ("spacing", "outliers")
_ALL: tuple[Sensitivity, ...] = ("size", "spacing", "outliers")


class Feature(NamedTuple):
    name: str
    formula: str
    unit: str = ""
    ibsi: str = ""
    sensitive_to: tuple[Sensitivity, ...] = ()
    #: Whether it says where a region lies, which is no property of the region.
    is_position: bool = False


SOURCES: dict[SetName, str] = {
    "shape": "Pixels are counted after any resampling. Positions are in the pixels of the file, "
    "from 0; x is the column, y the row and z the slice. A volume has the columns of its own.",
    "intensity": "The statistical features of Zwanenburg and others (2020), *The Image Biomarker "
    "Standardization Initiative*. The N values x have the mean μ, and P are their percentiles, "
    "interpolated linearly. The unit v is that of the pixel values.",
    "glcm": "The co-occurrence features of the same source, after Haralick and others (1973). p is "
    "the symmetric matrix of the levels i and j of neighbors, merged over 4 directions within "
    "slices, or over 13 if `m` spans slices. There are G levels: `levels` over the region's range, "
    "or bins of `bin_width` from the low end of `keep_values`, or else from the region's minimum. "
    "d and s are the distributions of k = |i − j| and of k = i + j.",
    "entropy": "The measures of `texgauge entropy` at their defaults, from 0 to 1. A rarefied "
    f"entropy is the mean entropy of {RAREFIED_TEMPLATES} templates drawn without replacement, "
    "which follows exactly from the hypergeometric distribution. With `shuffled`, each column has "
    "a control whose name ends in `_shuffled`.",
    "multiscale": "The rotation-invariant signature of `Multiscale`, of the values after they are "
    "standardized in the region. A scale is the side of the blocks that are averaged. D are second "
    "differences, and x is the four-neighbor Laplacian. A volume's sums are pooled over its "
    "slices. The patterns are the uniform ones of Ojala and others (2002).",
    "network": "DINOv2 (Oquab and others 2023), on the region's box with its values stretched to "
    "gray. A volume's is the mean over its slices.",
}

_INTENSITY = (
    Feature("mean", "μ", "v", "Q4LE"),
    Feature("variance", "Σ (x − μ)² / N", "v²", "ECT3", _SPREAD),
    Feature("skewness", "Σ (x − μ)³ / (N σ³); 0 if flat", "", "KE2A", _SPREAD),
    Feature("kurtosis", "Σ (x − μ)⁴ / (N σ⁴) − 3; 0 if flat", "", "IPH6", _SPREAD),
    Feature("median", "P₅₀", "v", "Y12H"),
    Feature("minimum", "min x", "v", "1GSF", _ALL),
    Feature("percentile_10", "P₁₀", "v", "QG58", _GRAIN),
    Feature("percentile_90", "P₉₀", "v", "8DWT", _GRAIN),
    Feature("maximum", "max x", "v", "84IY", _ALL),
    Feature("interquartile_range", "P₇₅ − P₂₅", "v", "SALO", _GRAIN),
    Feature("range", "max x − min x", "v", "2OJQ", _ALL),
    Feature("mean_absolute_deviation", "Σ |x − μ| / N", "v", "4FUA", _SPREAD),
    Feature(
        "robust_mean_absolute_deviation", "The same, of x from P₁₀ to P₉₀", "v", "1128", _GRAIN
    ),
    Feature("median_absolute_deviation", "Σ |x − P₅₀| / N", "v", "N72L", _SPREAD),
    Feature("coefficient_of_variation", "σ / μ", "", "7TET", _SPREAD),
    Feature("quartile_coefficient", "(P₇₅ − P₂₅) / (P₇₅ + P₂₅)", "", "9S40", _GRAIN),
    Feature("energy", "Σ x²", "v²", "N8CA", _ALL),
    Feature("root_mean_square", "√(Σ x² / N)", "v", "5ZWQ"),
)
_GLCM = (
    ("joint_maximum", "max p", "", "GYBY"),
    ("joint_average", "μ = Σ i p", "levels", "60VM"),
    ("joint_variance", "σ² = Σ (i − μ)² p", "levels²", "UR99"),
    ("joint_entropy", "H = −Σ p log₂ p", "bits", "TU9B"),
    ("difference_average", "Σ k d", "levels", "TF7R"),
    ("difference_variance", "The variance of d", "levels²", "D3YU"),
    ("difference_entropy", "−Σ d log₂ d", "bits", "NTRS"),
    ("sum_average", "Σ k s", "levels", "ZGXS"),
    ("sum_variance", "The variance of s", "levels²", "OEEB"),
    ("sum_entropy", "−Σ s log₂ s", "bits", "P6QZ"),
    ("angular_second_moment", "Σ p²", "", "8ZQL"),
    ("contrast", "Σ (i − j)² p", "levels²", "ACUI"),
    ("dissimilarity", "Σ |i − j| p", "levels", "8S9J"),
    ("inverse_difference", "Σ d / (1 + k)", "", "IB1Z"),
    ("inverse_difference_normalized", "Σ d / (1 + k / G)", "", "NDRX"),
    ("inverse_difference_moment", "Σ d / (1 + k²)", "", "WF0Z"),
    ("inverse_difference_moment_normalized", "Σ d / (1 + k² / G²)", "", "1QCO"),
    ("inverse_variance", "Σ d / k², for k > 0", "", "E8JP"),
    ("correlation", "Σ (i − μ)(j − μ) p / σ²", "", "NI2N"),
    ("autocorrelation", "Σ i j p", "levels²", "QWB0"),
    ("cluster_tendency", "Σ (i + j − 2μ)² p", "levels²", "DG8W"),
    ("cluster_shade", "Σ (i + j − 2μ)³ p", "levels³", "7NFM"),
    ("cluster_prominence", "Σ (i + j − 2μ)⁴ p", "levels⁴", "AE86"),
    ("information_correlation_1", "(H − 2h) / h, where h is the entropy of i", "", "R8DG"),
    ("information_correlation_2", "√(1 − exp(−2 (2h − H)))", "", "JN9H"),
)
_ENTROPY = (
    Feature("distribution", "Distribution entropy, dequantized", sensitive_to=_ALL),
    Feature("dispersion", "Dispersion entropy, with 3 classes", sensitive_to=_ALL),
    Feature("dispersion_rarefied", "The same, rarefied", sensitive_to=_SPREAD),
    Feature("permutation", "Permutation entropy", sensitive_to=("size", "spacing")),
    Feature("permutation_rarefied", "The same, rarefied", sensitive_to=_GRAIN),
)


@cache
def features_of(
    name: SetName, volume: bool = False, shuffled: bool = False, width: int = _MAX_TOKEN_WIDTH
) -> tuple[Feature, ...]:
    """Return the features of a set under their column names. `width` is that of the network."""
    controls = [own._replace(name=f"{own.name}_shuffled") for own in _ENTROPY] * shuffled
    features = {
        "shape": _shape(volume),
        "intensity": _INTENSITY,
        "glcm": (Feature(*cells, _ALL) for cells in _GLCM),
        "entropy": (*_ENTROPY, *controls),
        "multiscale": _multiscale(),
        "network": (
            Feature(f"token{n:03}", "A number of the mean patch token", sensitive_to=_SPREAD)
            for n in range(width)
        ),
    }[name]
    return tuple(feature._replace(name=f"{name}_{feature.name}") for feature in features)


def feature_named(column: str) -> tuple[Feature, str] | None:
    """Return the feature that a column of ours holds, and the channel that its name ends in."""
    known, name = _by_name(), column
    while name and name not in known:
        name = name.rpartition("_")[0]
    return (known[name], column[len(name) + 1 :]) if name else None


@cache
def _by_name() -> dict[str, Feature]:
    every = (features_of(name, volume, True) for name in SETS for volume in (False, True))
    return {feature.name: feature for features in every for feature in features}


def _shape(volume: bool) -> Iterator[Feature]:
    size, cell, unit = ("volume", "voxels", "mm³") if volume else ("area", "pixels", "mm²")
    yield Feature(size, f"The number of {cell}", cell, sensitive_to=_GRAIN)
    in_mm = f"{size}_mm{2 + volume}"
    yield Feature(in_mm, "The same, if the file states their size", unit, "YEKZ" * volume)
    axes = "xyz"[: 2 + volume]
    for axis in axes:
        yield Feature(f"centroid_{axis}", f"The mean {axis}", "pixels", is_position=True)
    for axis in axes:
        yield Feature(f"box_{axis}", f"The lowest {axis}", "pixels", is_position=True)
    for axis, side in zip(axes, ("width", "height", "depth"), strict=False):
        yield Feature(f"box_{side}", f"The extent along {axis}", "pixels", sensitive_to=_GRAIN)


def _multiscale() -> Iterator[Feature]:
    def texture(name: str, formula: str) -> Feature:
        return Feature(name, formula, sensitive_to=_SPREAD)

    yield Feature("level", "The mean of the values", "v")
    yield Feature("log_contrast", "The logarithm of their deviation", "ln v", "", _SPREAD)
    yield texture("grain", "The logarithm of the mean D² at the scale 1")
    yield texture("slope", "How that logarithm grows with the scale, mostly on the finest")
    yield texture("hurst", "The Hurst value of the fractional Brownian motion most like it")
    for scale in SCALES[1:]:
        yield texture(f"energy_ratio_{scale}px", "ln of the mean D² at this scale over that at 1")
    for name, formula in (
        ("peakedness", "ln(mean x² / (mean |x|)²)"),
        ("skew", "mean x|x| / mean x²"),
        ("anisotropy", "The root mean square log ratio of D² between crossing directions"),
    ):
        for scale in SCALES:
            yield texture(f"{name}_{scale}px", formula)
    for scale in PATTERN_SCALES:
        yield texture(f"lbp_{scale}px_other", "√ of the share of local binary patterns with no arc")
        for length in range(9):
            yield texture(
                f"lbp_{scale}px_arc{length}", "√ of the share with one arc of this length"
            )
