import numpy as np
import pytest

from texgauge.core.color import ColorImage
from texgauge.report.search import thumbnail


def test_a_dull_gray_image_is_not_stretched():
    image = np.array([[100, 110], [120, 130]], np.uint8)
    np.testing.assert_allclose(thumbnail(ColorImage(image), 8), np.dstack([image / 255] * 3))


def test_shrinking_averages_and_the_outside_is_white():
    board = np.indices((8, 8)).sum(axis=0) % 2 * 0.5
    board[:2, :2] = np.nan
    expected = np.full((4, 4, 3), 0.25)
    expected[0, 0] = 1
    np.testing.assert_allclose(thumbnail(ColorImage(board), 4), expected)


@pytest.mark.parametrize("shape", [(3, 5000), (1001, 999), (241, 240)])
def test_any_shape_fits(shape):
    small = thumbnail(ColorImage(np.full(shape, 0.4)), 240)
    assert 120 < max(small.shape) <= 240
    np.testing.assert_allclose(small, 0.4)
