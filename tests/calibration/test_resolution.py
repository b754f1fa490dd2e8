import math

import numpy as np
import pytest

import texgauge as tg
from texgauge.calibration.job import Describer
from texgauge.calibration.resolution import resolution, resolution_all


def threshold_in_deviations():
    """Where |A − A′| < |A − B| reaches 95 % for unit normal readings, by brute force."""
    a, twin, b = np.random.default_rng(0).standard_normal((3, 100_000))
    return next(d for d in np.arange(2, 6, 0.02) if np.mean(abs(a - twin) < abs(a - b - d)) >= 0.95)


@pytest.mark.slow
def test_a_gauge_with_known_noise_has_the_predicted_resolution():
    draws = np.random.default_rng(0)

    def gauge(lab):
        color = np.abs(lab.mean(axis=(0, 1)) - (50, 5, 10)).sum()
        return color + lab[..., 0].std() / 6 * 10 + draws.normal(0, 0.1)

    found = resolution(gauge, spread="image", size=4, draws=120, input="lab")
    expected = 0.1 * threshold_in_deviations()
    assert found.color == pytest.approx(expected, rel=0.15)
    assert found.contrast == pytest.approx(expected / 10, rel=0.15)
    assert found.hurst == math.inf
    low, high = found.thresholds["color"].interval
    assert low < expected < high < 1.5 * low


def test_blind_descriptors_resolve_nothing():
    draws = np.random.default_rng(0)
    for found in resolution_all(
        Describer([lambda _: 0, lambda _: draws.random()]), size=4, draws=12
    ):
        assert found.color == found.contrast == found.hurst == math.inf


@pytest.mark.parametrize("hurst", [0.3, 0.8])
def test_descriptors_resolve_what_they_are_made_for(hurst):
    options = {"size": 48, "draws": 12, "hurst": hurst, "spreads": ["ensemble"]}
    c2o, rc2o, six = resolution_all(Describer([tg.C2O(), tg.RC2O(), "six-numbers"]), **options)
    assert c2o.color == math.inf
    assert rc2o.color < 5
    assert 0.002 < six.hurst < c2o.hurst < 0.45
