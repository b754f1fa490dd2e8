import numpy as np
import pytest

import texgauge as tg
from texgauge.calibration.degradations import DEGRADATIONS
from texgauge.core.color import to_space


def degraded(name, image):
    return DEGRADATIONS[name](image, np.random.default_rng(0))


@pytest.mark.parametrize("name", DEGRADATIONS)
def test_gray_stays_gray_and_a_hole_stays_a_small_hole(name):
    image = np.repeat(np.random.default_rng(1).uniform(0.3, 0.6, (41, 41, 1)), 3, axis=2)
    image[20, 20] = np.nan
    lab = tg.to_lab(degraded(name, image))
    assert np.isnan(lab[20, 20]).all()
    assert np.isnan(lab[..., 0]).sum() <= 25
    assert np.nanmax(np.abs(lab[..., 1:])) == 0
    assert np.nanmax(np.abs(lab - tg.to_lab(image))) > 1


def test_the_sizes_are_those_in_the_names():
    flat = np.full((101, 101, 3), (0.2, 0.4, 0.6))
    assert (degraded("noise 1 %", flat) - flat).std() == pytest.approx(0.01, rel=0.02)
    gain = to_space(degraded("exposure +⅓ stop", flat), "sensor") / to_space(flat, "sensor")
    np.testing.assert_allclose(gain**3, 2)
    ramp = np.broadcast_to(np.linspace(0, 1, 101)[:, None], flat.shape).copy()
    down, across = np.gradient(degraded("rotation 30°", ramp)[45:56, 45:56, 0])
    np.testing.assert_allclose(np.degrees(np.arctan2(-down, across)), 30)
