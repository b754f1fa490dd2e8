import tracemalloc

import multiscale_oracles
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import texgauge as tg
from texgauge.core import parallel
from texgauge.core.color import ColorImage
from texgauge.descriptors import pyramid


def assert_as_oracle(image, inside):
    stats = pyramid.statistics(ColorImage(image, inside))
    for name, expected in multiscale_oracles.statistics(tg.to_lab(image), inside).items():
        np.testing.assert_allclose(getattr(stats, name), expected, 1e-9, 1e-9, err_msg=name)


@pytest.mark.kernels
@settings(max_examples=30)
@given(
    rows=st.integers(2, 40),
    cols=st.integers(2, 40),
    levels=st.sampled_from([2, 256]),
    holes=st.sampled_from([0, 0.002, 0.1]),
    margin=st.integers(0, 1),
    seed=st.integers(0, 1000),
)
def test_statistics_equal_the_oracle(rows, cols, levels, holes, margin, seed):
    rng = np.random.default_rng(seed)
    image = (rng.integers(levels, size=(rows, cols, 3)) * (255 // (levels - 1))).astype(np.uint8)
    inside = rng.random((rows, cols)) >= holes
    inside[:margin], inside[-1] = False, True
    assert_as_oracle(image, inside)


@pytest.mark.slow
@pytest.mark.kernels
@pytest.mark.parametrize("shape", [(9, 267), (25, 531), (513, 7), (4, 993)])
@pytest.mark.parametrize("masked", [False, True])
def test_long_rows_and_several_tiles_equal_the_oracle(shape, masked):
    rng = np.random.default_rng(1)
    assert_as_oracle(rng.random((*shape, 3)), rng.random(shape) >= 0.001 * masked)


@pytest.mark.kernels
def test_tiles_in_both_directions_and_empty_ones_change_nothing(monkeypatch):
    monkeypatch.setattr(pyramid, "_TILE", 16)
    inside = np.ones((75, 67), bool)
    inside[:36, :36] = inside[:, 0] = False
    assert_as_oracle(np.random.default_rng(2).random((75, 67, 3)), inside)


def test_stripes_rising_to_the_right_are_smoothest_at_45_degrees():
    rows, cols = np.indices((64, 64))
    stats = pyramid.statistics(ColorImage(0.5 + 0.3 * np.sin((rows + cols) / 7)))
    assert stats.directions.argmin(axis=1).tolist() == [1, 1, 1, 1]
    assert stats.directions.argmax(axis=1).tolist() == [3, 3, 3, 3]


def test_a_tile_is_not_refused_for_a_range_that_the_whole_image_exceeds():
    image = np.zeros((8, 1100), np.int16)
    image[:, -20:] = 30000
    assert pyramid.statistics(ColorImage(image)).pixels == image.size


def test_memory_does_not_grow_with_the_image_and_threads_change_no_bit():
    image = np.random.default_rng(3).integers(256, size=(1500, 2000, 3), dtype=np.uint8)
    with parallel.limited(3):
        together = tg.Multiscale().describe(image)
    tracemalloc.start()
    with parallel.limited(1):
        alone = tg.Multiscale().describe(image)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 15e6  # CIELAB of the whole image would take 72 MB
    assert np.array_equal(alone, together)
