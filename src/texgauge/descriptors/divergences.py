"""Symmetric Kullback-Leibler divergences, KL(p‖q) + KL(q‖p), between whole stacks, in nats.

Both are summed from differences, so equal signatures give exactly 0 and swapping them changes no
bit; the usual matrix products would leave rounding there.
"""

import numpy as np

from texgauge.core import parallel
from texgauge.core.jit import kernel
from texgauge.core.types import Array

_COLUMNS = 64  # At least this many signatures of the second stack are held in cache at once.
_PRODUCTS = 1 << 27  # One call of a kernel computes at most this many products.


def histogram_divergence(p: Array, q: Array) -> Array:
    """Return ``Σ (p − q)·ln(p / q)`` for ``(n, bins)`` and ``(k, bins)`` positive shares."""
    if (p <= 0).any() or (q <= 0).any():
        raise ValueError("a histogram has a share of 0 or less; pass the results of describe")
    return _difference_products(p, np.log(p), q, np.log(q))


def gaussian_divergence(
    mean_a: Array, covariance_a: Array, mean_b: Array, covariance_b: Array
) -> Array:
    """Compare stacks of 3-D Gaussians in closed form: means ``(n, 3)``, covariances ``(n, 3, 3)``.

    It is ``½·tr((A − B)(B⁻¹ − A⁻¹)) + ½·dᵀ(A⁻¹ + B⁻¹)d``, where d is the difference of the means.
    """
    inverse_a, inverse_b = np.linalg.inv(covariance_a), np.linalg.inv(covariance_b)
    parts = (covariance_a, -inverse_a, covariance_b, -inverse_b)
    total = _difference_products(*(part.reshape(-1, 9) for part in parts))
    _add_mean_terms(
        np.array(mean_a, order="C"), inverse_a, np.array(mean_b, order="C"), inverse_b, total
    )
    return np.asarray(np.maximum(total / 2, 0))


def _difference_products(x: Array, u: Array, y: Array, v: Array) -> Array:
    """Return ``Σ_f (x[i, f] − y[j, f])·(u[i, f] − v[j, f])`` for every i and j."""
    if len(x) > len(y):
        return np.ascontiguousarray(_difference_products(y, v, x, u).T)
    x, u = np.array(x, order="C"), np.array(u, order="C")
    result = np.empty((len(x), len(y)))

    def fill(span: tuple[int, int]) -> None:
        part = slice(*span)
        y_part, v_part = np.array(y[part].T, order="C"), np.array(v[part].T, order="C")
        for start, stop in parallel.spans(len(x), _PRODUCTS // y_part.size):
            result[start:stop, part] = _sum_products(x[start:stop], u[start:stop], y_part, v_part)

    columns = max(_COLUMNS, (1 << 16) // x.shape[1])
    parallel.map_blocks(fill, parallel.spans(len(y), columns))
    return result


@kernel
def _sum_products(x: Array, u: Array, y: Array, v: Array) -> Array:
    # `y` and `v` are transposed: the inner loop runs over signatures, and vectorizes in any order.
    result = np.zeros((len(x), y.shape[1]))
    for i in range(len(x)):
        for f in range(len(y)):
            x_value, u_value = x[i, f], u[i, f]
            for j in range(y.shape[1]):
                result[i, j] += (x_value - y[f, j]) * (u_value - v[f, j])
    return result


@kernel
def _add_mean_terms(
    mean_a: Array, inverse_a: Array, mean_b: Array, inverse_b: Array, total: Array
) -> None:
    """Add ``dᵀ(A⁻¹ + B⁻¹)d`` to `total` for every pair of Gaussians."""
    for i in range(len(mean_a)):
        for j in range(len(mean_b)):
            shift = 0.0
            for r in range(3):
                for c in range(3):
                    weight = inverse_a[i, r, c] + inverse_b[j, r, c]
                    shift += (mean_a[i, r] - mean_b[j, r]) * (mean_a[i, c] - mean_b[j, c]) * weight
            total[i, j] += shift
