import numpy as np
import pytest

import texgauge as tg


def test_mix2d_replaces_a_share_of_the_pattern():
    rows, cols = np.ogrid[1:201, 1:301]
    pattern = np.sin(2 * np.pi * rows / 12) + np.sin(2 * np.pi * cols / 12)
    image = tg.mix2d((200, 300), 0.3, rng=1)
    noise = image[~np.isclose(image, pattern, rtol=0, atol=1e-12)]
    assert noise.size / image.size == pytest.approx(0.3, abs=0.01)
    assert (np.abs(noise).max(), noise.std()) == pytest.approx((3**0.5, 1), abs=0.02)
    np.testing.assert_array_equal(image, tg.mix2d((200, 300), 0.3, rng=np.random.default_rng(1)))
    with pytest.raises(ValueError, match="p="):
        tg.mix2d(9, 1.1)


def test_noise_models():
    gray = np.full((300, 300), 0.5)
    noisy = tg.gaussian_noise(gray, 0.01, mean=0.01, rng=0)
    assert (noisy.mean(), noisy.var()) == pytest.approx((0.51, 0.01), abs=1e-3)
    assert np.ptp(tg.gaussian_noise(gray, 1, rng=0)) == 1
    speckled = tg.salt_and_pepper(gray, 0.1, rng=0)
    assert [np.mean(speckled == v) for v in (0, 0.5, 1)] == pytest.approx(
        [0.05, 0.9, 0.05], abs=0.005
    )
    with pytest.raises(ValueError, match=r"0\.\.1"):
        tg.salt_and_pepper(gray * 255, 0.1)
