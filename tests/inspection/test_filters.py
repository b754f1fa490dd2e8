import inspection_oracles as oracles
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from texgauge.core.color import ColorImage
from texgauge.inspection.detectors import overall
from texgauge.inspection.detectors.calibrated import peaks
from texgauge.inspection.detectors.filter_kernels import FILTERS, max_responses
from texgauge.inspection.detectors.filters import Filters
from texgauge.inspection.scene import Scene

pytestmark = pytest.mark.kernels


def planes(seed, rows, cols, holes=0.0):
    rng = np.random.default_rng(seed)
    lab = rng.normal(rng.choice([2, 50, 95]), 6, (3, rows, cols)).astype(np.float32)
    lab[:, rng.random((rows, cols)) < holes] = np.nan
    return lab


def assert_as_oracle(lab, cell):
    for actual, expected in zip(
        max_responses(lab, cell), oracles.max_responses(lab, cell), strict=True
    ):
        np.testing.assert_allclose(actual, expected, rtol=2e-4, atol=2e-5)


@settings(max_examples=25)
@given(st.integers(0, 99), st.integers(1, 24), st.integers(1, 24), st.sampled_from([1, 2, 4, 16]))
def test_filters_equal_their_definitions(seed, rows, cols, cell):
    assert_as_oracle(planes(seed, rows, cols, holes=seed % 3 / 200), cell)


@pytest.mark.parametrize(("rows", "cols", "cell"), [(13, 530, 8), (140, 14, 2), (270, 13, 256)])
def test_tiles_leave_no_seam(rows, cols, cell):
    assert_as_oracle(planes(1, rows, cols, holes=0.002), cell)


def test_peaks_are_the_largest_by_level_and_zone():
    lab = planes(2, 51, 66)
    np.testing.assert_allclose(peaks(Filters(), Scene(None, lab)), oracles.peaks(lab), atol=1e-3)


def test_a_line_that_rises_to_the_right_is_found_at_45_degrees():
    lab = np.full((3, 32, 32), 45, np.float32)
    lab[0, np.arange(31, -1, -1), np.arange(32)] = 35
    maxima = max_responses(lab, 32)[0].ravel()
    dark = maxima[[name == "dark line" for name in FILTERS]]
    assert dark.argmax() == 1
    assert dark[1] == pytest.approx(10 / (50 - 10 / 3), rel=1e-5)


def test_features_of_a_large_image_are_those_of_its_pixels():
    image = np.random.default_rng(0).integers(90, 160, (530, 600, 3), dtype=np.uint8)
    image[:, 512:] //= 2
    converted = overall.convert(ColorImage(image))
    lab = ColorImage(image).converted()
    features = overall.describe(converted.sums)
    np.testing.assert_allclose(converted.planes, lab.transpose(2, 0, 1), atol=1e-4)
    np.testing.assert_allclose(features[:3], lab.mean(axis=(0, 1)))
    assert overall.pixel_std(features) == pytest.approx(np.sqrt(lab.var(axis=(0, 1)).sum()), 1e-4)
