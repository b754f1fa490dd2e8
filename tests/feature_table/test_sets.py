"""The values of each set of features."""

import warnings

import feature_oracles as oracles
import numpy as np
import pytest
import tifffile
from hypothesis import given
from hypothesis import strategies as st
from scipy import ndimage, stats
from skimage.measure import regionprops_table

import texgauge as tg
from texgauge.feature_table.catalog import features_of
from texgauge.feature_table.entropies import rarefied_entropy


def one(image, **options):
    return {name: column[0] for name, column in tg.features(image, **options).items()}


def disk(side):
    return np.hypot(*np.indices((side, side)) - (side - 1) / 2) < side / 2


@pytest.mark.kernels
@given(st.integers(0, 999), st.integers(2, 40), st.booleans(), st.sampled_from([5, 200, None]))
def test_intensity_and_cooccurrence_follow_their_definitions(seed, levels, across, steps):
    rng = np.random.default_rng(seed)
    shape = rng.integers(2, 4), rng.integers(5, 9), rng.integers(5, 9)
    volume = 1.0 + (rng.integers(0, steps, shape) if steps else rng.gamma(2, size=shape))
    inside, m = rng.random(shape) < 0.8, (2, 2, 2) if across else 2
    found = one(volume, mask=inside, sets="intensity,glcm", levels=levels, m=m)
    expected = {
        "intensity": oracles.intensity(volume[inside]),
        "glcm": oracles.cooccurrence(volume, inside, levels, across),
    }
    expected = {f"{kind}_{name}": x for kind, own in expected.items() for name, x in own.items()}
    assert found.pop("message") == ""
    assert found == pytest.approx({"region": 1} | expected, rel=1e-8, abs=1e-7)


@pytest.mark.kernels
@given(st.lists(st.integers(0, 3), min_size=2, max_size=4), st.integers(1, 4))
def test_rarefaction_is_the_mean_over_all_draws(counts, draws):
    counts = np.array([4, *counts[1:]])
    found = rarefied_entropy(counts.astype(float), draws)
    assert found == pytest.approx(oracles.rarefied_entropy(counts, draws), abs=1e-12)


@pytest.mark.parametrize(
    ("options", "published"),
    [
        ({"volume": True}, [0.492, 2.205, 2.607, 5.290, 0.182, 0.277]),
        ({"m": (2, 2, 2)}, [0.509, 2.149, 2.574, 5.118, 0.183, 0.291]),
    ],
)
def test_the_phantom_has_its_published_values(data, options, published):
    folder = data / "scans/ibsi-phantom"
    (row,) = tg.feature_files(
        folder / "image.nii.gz", mask=folder / "mask.nii.gz", bin_width=1, **options
    )
    names = "joint_maximum joint_average joint_entropy contrast correlation angular_second_moment"
    assert [row[f"glcm_{name}"] for name in names.split()] == pytest.approx(published, abs=5e-4)
    moments = [row[f"intensity_{name}"] for name in ("mean", "variance", "skewness", "kurtosis")]
    assert moments == pytest.approx([2.15, 3.05, 1.08, -0.355], abs=5e-3)
    assert row["shape_volume_mm3"] == 592


@pytest.mark.parametrize(
    ("m", "method"), [(2, "2.5d_volume_merge"), ((2, 2, 2), "3d_volume_merge")]
)
def test_mirp_agrees_on_a_sarcoma(data, m, method):
    folder = data / "scans/sarcoma/nifti/STS_002"
    image, mask = str(folder / "CT_image.nii.gz"), str(folder / "CT_mask.nii.gz")
    row = one(tg.read_volume(image), mask=tg.read_volume(mask), m=m, sets="intensity,glcm")
    with warnings.catch_warnings(action="ignore"):
        mirp = pytest.importorskip("mirp", reason="the oracle extra is not installed")
        (table,) = mirp.extract_features(
            image=image,
            mask=mask,
            by_slice=m == 2,
            base_feature_families=["statistics", "glcm"],
            base_discretisation_method="fixed_bin_number",
            base_discretisation_n_bins=32,
            glcm_spatial_method=method,
        )
    # MIRP has IBSI's order too, and works in single precision.
    for ours, theirs in (("intensity", "stat_"), ("glcm", "cm_")):
        expected = [table[name][0] for name in table.columns if name.startswith(theirs)]
        assert [row[feature.name] for feature in features_of(ours)] == pytest.approx(expected, 1e-4)


def test_shapes_are_those_of_scikit_image():
    labels = ndimage.label(tg.fbm(64, 0.8, rng=1) > 0.3)[0] * 3
    found = tg.features(np.ones((64, 64)), labels=labels, sets="shape", pixel_size=(2, 0.25))
    theirs = regionprops_table(labels, properties=("label", "area", "centroid", "bbox"))
    assert found["region"].tolist() == theirs["label"].tolist()
    assert found["shape_area_mm2"] == pytest.approx(theirs["area"] / 2)
    assert found["shape_centroid_x"] == pytest.approx(theirs["centroid-1"])
    assert found["shape_box_y"] == pytest.approx(theirs["bbox-0"])
    assert found["shape_box_width"] == pytest.approx(theirs["bbox-3"] - theirs["bbox-1"])


def test_entropies_are_those_of_the_measures():
    image, mask = np.rint(40 * tg.fbm(30, 0.3, rng=0)), disk(30)
    found = one(image, mask=mask, sets="entropy", shuffled=True)
    assert found["entropy_distribution"] == pytest.approx(tg.measure(image, mask=mask).dequantized)
    assert found["entropy_dispersion"] == pytest.approx(tg.dispersion_entropy(image, mask=mask))
    assert found["entropy_permutation"] == pytest.approx(tg.permutation_entropy(image, mask=mask))
    assert found["entropy_dispersion_shuffled"] > found["entropy_dispersion"] + 0.1


def test_multiscale_needs_no_white_level():
    image, mask = tg.fbm(64, 0.6, rng=0), disk(64)
    plain = one(image, mask=mask, sets="multiscale")
    scaled = one(np.where(mask, 900 * image - 1000, 1e6), mask=mask, sets="multiscale")
    assert scaled.pop("multiscale_level") == pytest.approx(
        900 * plain.pop("multiscale_level") - 1e3
    )
    gain = scaled.pop("multiscale_log_contrast") - plain.pop("multiscale_log_contrast")
    assert gain == pytest.approx(np.log(900))
    assert scaled == pytest.approx(plain, abs=1e-4)
    assert plain["multiscale_hurst"] == pytest.approx(0.6, abs=0.1)


def test_multiscale_is_pooled_over_slices_and_has_no_constant_column():
    images = np.array([tg.fbm(48, 0.2 + 0.1 * n, rng=n) for n in range(4)])
    twice = one(images[[0, 0]], sets="multiscale")
    assert twice == pytest.approx(one(images[0], sets="multiscale"), abs=1e-4)
    rows = [one(image, sets="multiscale") for image in images]
    assert all(len({row[own.name] for row in rows}) > 1 for own in features_of("multiscale"))
    pooled = one(images, sets="multiscale")["multiscale_grain"]
    assert rows[-1]["multiscale_grain"] < pooled < rows[0]["multiscale_grain"]


@pytest.mark.parametrize("blur", [0, 1])
def test_rarefied_entropies_do_not_follow_the_size_of_cells(data, blur):
    labels, correlations = tifffile.imread(data / "scans/microscope/E34_mask.tiff"), []
    for seed in range(10):
        noise = ndimage.gaussian_filter(np.random.default_rng(seed).normal(size=labels.shape), blur)
        table = tg.features(noise, labels=labels, sets="shape,entropy")
        names = ("dispersion", "dispersion_rarefied", "permutation_rarefied")
        pairs = ((table["shape_area"], table[f"entropy_{name}"]) for name in names)
        correlations.append([stats.spearmanr(*pair, nan_policy="omit")[0] for pair in pairs])
    plain, *rarefied = np.mean(correlations, axis=0)
    assert plain > 0.5
    assert np.abs(rarefied).max() < 0.25


def test_a_small_or_flat_region_keeps_the_features_that_it_has():
    image, labels = tg.fbm(40, 0.5, rng=0), np.zeros((40, 40), int)
    labels[0, 0], labels[2:5, 2:5], labels[10:20, 10:20], labels[30:, 30:] = 1, 2, 3, 4
    image[labels == 3], image[labels == 4] = 7, np.nan
    table = tg.features(image, labels=labels)
    assert table["intensity_mean"][[0, 2]].tolist() == [image[0, 0], 7]
    assert np.isnan(table["glcm_contrast"]).tolist() == [True, False, False, True]
    assert np.isnan(table["entropy_dispersion_rarefied"][1])
    reasons = ("no two pixels touch", "only 4 template(s) fit", "it is flat", "the region is empty")
    assert all(why in told for why, told in zip(reasons, table["message"], strict=True))


def test_each_label_and_channel_is_measured_as_if_alone():
    image = np.stack([tg.fbm(40, 0.5, rng=n) for n in range(2)], axis=-1)
    labels = 1 + (np.hypot(*np.indices((40, 40)) - 20) < 12)
    table = tg.features(image, labels=labels, channel_axis=-1)
    for row, channel in np.ndindex(2, 2):
        alone = one(image[..., channel], mask=labels == row + 1)
        for name in alone.keys() - {"region", "message"}:
            column = name if name.startswith("shape") else f"{name}_{channel}"
            assert table[column][row] == pytest.approx(alone[name], nan_ok=True), name


@pytest.mark.parametrize(
    ("options", "told"),
    [
        ({"sets": "haralick"}, "glcm"),
        ({"levels": 8, "bin_width": 1}, "choose one"),
        ({"sets": "shape", "levels": 8}, "add that to sets"),
        ({"labels": np.ones((3, 3))}, "make them equal"),
        ({"labels": np.full((8, 8), 0.3)}, "whole numbers"),
        ({"m": (2, 2, 2)}, "slices, rows, cols"),
    ],
)
def test_bad_settings_name_their_remedy(options, told):
    with pytest.raises(ValueError, match=told):
        tg.features(np.ones((8, 8)), **options)


def test_cooccurrence_is_a_descriptor():
    images = [0.5 + tg.fbm(64, hurst, rng=n) / 20 for n, hurst in enumerate((0.2, 0.2, 0.8))]
    descriptor = tg.Cooccurrence()
    first, *others = map(descriptor.describe, images)
    like, unlike = descriptor.divergence([first], others)[0]
    assert like < unlike / 2
