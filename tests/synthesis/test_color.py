import numpy as np
import pytest
from skimage.color import rgb2lab

import texgauge as tg
from texgauge.synthesis.color import covariance_from
from texgauge.synthesis.fractal import METHODS

MEAN = (35.1, 63.4, -9.4)  # outside the sRGB gamut
COVARIANCE = np.array([[36, 9, 5.4], [9, 9, 1.8], [5.4, 1.8, 9]])


def colors(image):
    return rgb2lab(image).reshape(-1, 3)


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("shape", [64, (7, 300), (2, 2)])
@pytest.mark.parametrize("hurst", [0.01, 0.9])
def test_mean_and_covariance_are_exact(method, shape, hurst):
    for spread in ("ensemble", "image"):
        image = tg.color_fbm(shape, hurst, MEAN, COVARIANCE, method=method, spread=spread, rng=1)
        assert image.min() < 0
        np.testing.assert_allclose(colors(image).mean(axis=0), MEAN, rtol=0, atol=1e-6)
    np.testing.assert_allclose(np.cov(colors(image).T, bias=True), COVARIANCE, rtol=0, atol=1e-6)


def test_ensemble_has_the_covariance_only_on_average():
    images = (tg.color_fbm(12, 0.5, MEAN, COVARIANCE, rng=seed) for seed in range(1000))
    found = np.array([np.cov(colors(image).T, bias=True) for image in images])
    assert (np.abs(found.mean(axis=0) - COVARIANCE) < 4 * found.std(axis=0) / 1000**0.5).all()
    assert found[:, 0, 0].std() > 5


def test_a_singular_covariance_is_allowed():
    lab = colors(tg.color_fbm(16, 0.5, (50, 5, 9), np.diag([25, 0, 0]), spread="image", rng=0))
    np.testing.assert_allclose(lab.std(axis=0), (5, 0, 0), atol=1e-6)


def test_covariance_from_deviations():
    np.testing.assert_allclose(covariance_from((6, 3, 3), (0.5, 0.3, 0.2)), COVARIANCE)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"covariance": [[1, 2, 0], [2, 1, 0], [0, 0, 1]]}, "positive semidefinite"),
        ({"covariance": [[1, 0.5, 0], [0, 1, 0], [0, 0, 1]]}, "symmetric"),
        ({"covariance": (6, 3, 3)}, "3 × 3"),
        ({"mean": (200, 120, 90)}, "not CIELAB"),
        ({"mean": (50, np.nan, 0)}, "finite"),
        ({"spread": "each"}, "ensemble, image"),
        ({"shape": (1, 3), "spread": "image"}, "4 or more"),
    ],
)
def test_refusals(arguments, message):
    usual = {"shape": 8, "hurst": 0.5, "mean": MEAN, "covariance": COVARIANCE}
    with pytest.raises(ValueError, match=message):
        tg.color_fbm(**usual | arguments)
