"""Search by material, and the signatures of overlapping windows."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.spatial.distance import cdist

import texgauge as tg
from texgauge.core.color import ColorImage
from texgauge.descriptors.material import window_signatures


@pytest.mark.kernels
@settings(max_examples=12)
@given(st.integers(12, 45), st.sampled_from([8, 16, 24]), st.booleans())
def test_a_window_has_the_signature_that_it_has_alone(window, step, gray):
    image = np.random.default_rng(window).integers(256, size=(53, 300, 3), dtype="u1")
    image = image[..., 0] if gray else image
    found = window_signatures(ColorImage(image).planes(), window, step)
    assert found.shape[:2] == ((53 - window) // step + 1, (300 - window) // step + 1)
    for row, col in np.ndindex(found.shape[:2]):
        alone = tg.Material().describe(image[row * step :, col * step :][:window, :window])
        assert found[row, col] == pytest.approx(alone, abs=1e-8)


def precision(divergences, size):
    labels = np.arange(len(divergences)) // size
    return (labels[np.argsort(divergences, axis=1)[:, :size]] == labels[:, None]).mean()


def test_the_metric_learns_to_ignore_what_varies_within_a_material():
    rng = np.random.default_rng(0)
    nuisance = rng.normal(size=(120, 2)) @ rng.normal(size=(2, 106))
    signatures = rng.normal(size=(6, 106)).repeat(20, 0) / 2 + nuisance
    signatures += rng.normal(size=signatures.shape) / 10
    plain = precision(cdist(signatures, signatures, "cosine"), 20)
    assert precision(tg.Material().divergence(signatures, signatures), 20) > plain + 0.2


@pytest.mark.parametrize("count", [1, 2, 3, 9])
def test_tiny_collections_and_copies_rank_the_same_image_first(count):
    images = [0.5 + tg.fbm(32, 0.1 + n / 10, rng=n) / 20 for n in range(count)]
    signatures = np.array([tg.Material().describe(image) for image in images * 2])
    for stack in (signatures[:count], signatures):
        found = tg.Material().divergence(signatures[:count], stack)
        assert (found.argmin(axis=1) % count).tolist() == [*range(count)]


def test_an_index_stores_plain_signatures_and_fits_to_what_is_there(tmp_path):
    def add(numbers):
        for n in numbers:
            np.save(tmp_path / f"{n}.npy", 0.5 + tg.fbm(48, 0.2 + n % 3 / 4, rng=n) / 20)

    query, index = 0.5 + tg.fbm(48, 0.2, rng=99) / 20, tmp_path / "a.index"
    add(range(9))
    tg.TextureIndex(tmp_path, index, descriptor="material").search(query)
    add(range(9, 24))
    grown = tg.TextureIndex(tmp_path, index, descriptor="material")
    assert grown.described == 15
    assert grown.search(query) == tg.TextureIndex(tmp_path, descriptor="material").search(query)


def test_materials_are_found_at_any_angle_and_zoom(data):
    found = tg.calibrate_all(["material", "multiscale"], folder=data / "materials/uiuc12")
    material, multiscale = (own.score("all").precision for own in found.values())
    assert material > 0.68 > 0.6 > multiscale
