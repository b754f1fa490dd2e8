"""Color fractals with a chosen mean, covariance and roughness (Chatoux et al. 2021)."""

from __future__ import annotations

import numpy as np
from numpy.typing import ArrayLike

from texgauge import glossary
from texgauge.core.color import from_lab
from texgauge.core.types import Array, Seed, Shape
from texgauge.core.validation import as_finite, one_of
from texgauge.synthesis.fractal import standard_fields

SPREADS = ("ensemble", "image")


@glossary.documented(glossary.FRACTAL)
def color_fbm(
    shape: Shape,
    hurst: float,
    mean: ArrayLike,
    covariance: ArrayLike,
    *,
    method: str = "exact",
    spread: str = "ensemble",
    rng: Seed = None,
) -> Array:
    """Return a color fractal with a chosen mean, covariance and roughness [1]_.

    It mixes three independent `fbm` surfaces in CIELAB. Every image has the `mean` exactly.

    Returns
    -------
    numpy.ndarray
        ``(rows, cols, 3)`` sRGB floats, which leave 0..1 outside the gamut.

    Raises
    ------
    ValueError
        If a setting is out of range, or `covariance` is not a covariance.

    References
    ----------
    .. [1] H. Chatoux, N. Richard, H. Jebali, F. Lecellier and C. Fernandez-Maloigne, "A way to
       calibrate a colour texture feature", 2021, hal-03124426.

    Examples
    --------
    >>> import numpy as np
    >>> import texgauge as tg
    >>> image = tg.color_fbm(64, 0.5, (50, 5, 10), np.diag([36, 9, 9]), spread="image", rng=0)
    >>> tg.to_lab(image).std(axis=(0, 1)).round(6).tolist()
    [6.0, 3.0, 3.0]
    """
    mean, covariance = as_mean(mean), as_covariance(covariance)
    one_of(spread, "spread", SPREADS)
    return mix_into_color(standard_fields(3, shape, hurst, method, rng), mean, covariance, spread)


def mix_into_color(fields: Array, mean: Array, covariance: Array, spread: str) -> Array:
    """Mix three standard surfaces into an sRGB image."""
    flat = fields.reshape(3, -1)
    mixing = _matrix_power(covariance, 0.5)
    if spread == "image":
        if flat.shape[1] < 4:
            raise ValueError(
                f"shape={fields.shape[1:]} cannot hold a covariance; use 4 or more pixels, or "
                "spread='ensemble'"
            )
        # Whiten the surfaces first, so that this very image has the covariance.
        mixing = mixing @ _matrix_power(np.einsum("ip,jp->ij", flat, flat) / flat.shape[1], -0.5)
    # A matrix product would call BLAS, whose threads would compete with those of a batch.
    lab = np.einsum("ij,jp->ip", mixing, flat)
    lab += mean[:, None]
    return from_lab(lab.T).reshape(*fields.shape[1:], 3)


def covariance_from(deviations: ArrayLike, correlations: ArrayLike = (0, 0, 0)) -> Array:
    """Return a covariance from the deviations of L, a, b and the correlations of La, Lb, ab."""
    sizes = as_finite(deviations, "deviations", (3,), "those of L, a and b")
    if (sizes < 0).any():
        raise ValueError(f"deviations={sizes.tolist()} has a negative value; use 0 or more")
    la, lb, ab = as_finite(correlations, "correlations", (3,), "those of La, Lb and ab")
    return as_covariance(np.outer(sizes, sizes) * [[1, la, lb], [la, 1, ab], [lb, ab, 1]])


def as_mean(mean: ArrayLike) -> Array:
    """Check a CIELAB color."""
    color = as_finite(mean, "mean", (3,), "L, a and b")
    if not 0 <= color[0] <= 100:
        raise ValueError(f"mean={color.tolist()} is not CIELAB; use an L from 0 to 100")
    return color


def as_covariance(covariance: ArrayLike) -> Array:
    """Check a 3 × 3 covariance, which may be singular."""
    matrix = as_finite(covariance, "covariance", (3, 3), "a 3 × 3 matrix")
    rounding = 1e-7 * np.abs(matrix).max()
    if np.abs(matrix - matrix.T).max() > rounding or np.linalg.eigvalsh(matrix)[0] < -rounding:
        raise ValueError(
            f"covariance={matrix.tolist()} is not symmetric and positive semidefinite; use "
            "variances of 0 or more, and weaker correlations"
        )
    return np.asarray((matrix + matrix.T) / 2)


def _matrix_power(matrix: Array, exponent: float) -> Array:
    """Return a power of a symmetric, positive semidefinite matrix."""
    values, vectors = np.linalg.eigh(matrix)
    return np.asarray(vectors * np.maximum(values, 0) ** exponent @ vectors.T)
