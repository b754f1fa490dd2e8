import math

import numpy as np
import pytest

import texgauge as tg
from texgauge.synthesis import fractal
from texgauge.synthesis.fractal import METHODS, estimate_hurst


class Impulse:
    """Stands in for a generator: every normal number is 0, except the one at `place`."""

    def __init__(self, place):
        self.place, self.drawn = place, 0

    def standard_normal(self, shape):
        indices = np.arange(np.prod(shape)).reshape(shape) + self.drawn
        self.drawn += indices.size
        return (indices == self.place).astype(float)


def responses(method, shape, hurst):
    """A generator is linear in its noise, so these give its covariance without sampling error."""
    probe = Impulse(-1)
    METHODS[method](*shape, hurst, probe)
    fields = [METHODS[method](*shape, hurst, Impulse(place)) for place in range(probe.drawn)]
    return np.reshape(fields, (probe.drawn, -1))


@pytest.mark.parametrize("shape", [(6, 6), (5, 8), (8, 5), (2, 13), (17, 3), (1, 9), (2, 1)])
@pytest.mark.parametrize("hurst", [0.01, 0.5, 0.75, 0.76, 0.99])
def test_exact_has_the_variogram_of_fractional_brownian_motion(shape, hurst):
    fields = responses("exact", shape, hurst) * math.sqrt(fractal.variance(*shape, hurst))
    points = list(np.ndindex(shape))
    expected = [[math.dist(p, q) ** (2 * hurst) for q in points] for p in points]
    found = ((fields[:, :, None] - fields[:, None, :]) ** 2).sum(axis=0)
    np.testing.assert_allclose(found, expected, rtol=1e-8)


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("shape", [(8, 8), (9, 5), (6, 11), (1, 2), (7, 1)])
def test_every_method_has_an_expected_variance_of_one(method, shape):
    assert responses(method, shape, 0.7).var(axis=1).sum() == pytest.approx(1)


@pytest.mark.slow
@pytest.mark.parametrize("hurst", [0.01, 0.1, 0.3, 0.5, 0.7, 0.8, 0.9])
def test_exact_has_no_bias(hurst):
    found = [estimate_hurst(tg.fbm(256, hurst, rng=seed), lag=1) for seed in range(16)]
    assert np.mean(found) == pytest.approx(hurst, abs=0.005)


@pytest.mark.parametrize(
    ("method", "bias"), [("spectral", 0.24), ("spectral-folded", 0), ("midpoint", 0.18)]
)
def test_the_quick_methods_have_their_known_bias(method, bias):
    found = [estimate_hurst(tg.fbm(256, 0.01, method=method, rng=seed)) for seed in range(8)]
    assert np.mean(found) - 0.01 == pytest.approx(bias, abs=0.015)


def test_spectral_follows_its_power_law():
    fields = responses("spectral", (16, 16), 0.3).reshape(-1, 16, 16)
    power = (np.abs(np.fft.fft2(fields)) ** 2).sum(axis=0)
    assert power[0, 1] / power[3, 4] == pytest.approx(5 ** (2 * 0.3 + 2))


def test_blocks_do_not_change_the_surface(monkeypatch):
    whole = [tg.fbm(shape, 0.8, rng=0) for shape in ((20, 30), (3, 50))]
    monkeypatch.setattr(fractal, "_BLOCK", 100)
    monkeypatch.setattr(fractal, "_CACHED_CELLS", 0)
    for surface in whole:
        np.testing.assert_allclose(tg.fbm(surface.shape, 0.8, rng=0), surface, atol=1e-10)


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("shape", [(1, 1), (10, 10), (7, 300), (129, 129), (1, 50_000)])
def test_any_shape_and_seed(method, shape):
    surface = tg.fbm(shape, 0.4, method=method, rng=3)
    assert surface.shape == shape
    assert surface.mean() == pytest.approx(0, abs=1e-9)
    assert np.array_equal(surface, tg.fbm(shape, 0.4, method=method, rng=np.random.default_rng(3)))


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"hurst": 1.2}, "hurst=1.2"),
        ({"hurst": 0}, "hurst=0"),
        ({"hurst": math.nan}, "hurst=nan"),
        ({"shape": 0}, "shape=0"),
        ({"method": "fft"}, "choose from exact"),
        ({"shape": 20_000}, "spectral-folded"),
        ({"shape": 100_000}, "past the limit"),
    ],
)
def test_refusals(arguments, message):
    with pytest.raises(ValueError, match=message):
        tg.fbm(**{"shape": 8, "hurst": 0.5, **arguments})
