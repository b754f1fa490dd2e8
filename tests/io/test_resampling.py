"""Enlarging to a spacing, and maps that lie over their images."""

import nibabel
import numpy as np
import pytest
import tifffile
from numpy.testing import assert_allclose, assert_array_equal
from scipy import ndimage

import texgauge as tg
from texgauge.core.regions import resample, resample_region
from texgauge.io.loader import LoadOptions, Page, load_color

RNG = np.random.default_rng(22)
VOLUME = RNG.integers(0, 256, (6, 20, 24), np.uint8)
WHOLE = (slice(None),) * 3


@pytest.fixture(autouse=True)
def here(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def enlarged(values, shape):
    factors = np.divide(shape, values.shape)
    return ndimage.zoom(values.astype(float), factors, order=1, mode="nearest", grid_mode=True)


def scan(name, voxels, sizes):
    nibabel.save(nibabel.Nifti1Image(voxels.T, np.diag([*sizes[::-1], 1])), name)
    return name


def hyperstack(name, planes, axes, size=0.5):
    metadata = {"axes": axes, "unit": "micron", "spacing": 2}
    tifffile.imwrite(name, planes, imagej=True, resolution=(1 / size,) * 2, metadata=metadata)
    return name


@pytest.mark.parametrize("shape", [(18, 20, 24), (7, 33, 48), (11, 10, 61)])
def test_axes_grow_linearly_and_a_region_owes_nothing_to_its_outside(shape):
    shrunk = VOLUME.reshape(6, 10, 2, 24).mean(axis=2) if shape[1] < 20 else VOLUME
    assert_allclose(resample(VOLUME, shape, WHOLE), enlarged(shrunk, shape), atol=1e-9)
    box, inside = np.s_[1:6, 3:17, 0:20], RNG.random((5, 14, 20)) < 0.95
    outside = np.ones(VOLUME.shape)
    outside[box] = ~inside
    new_box, new_inside = resample_region(box, inside, VOLUME.shape, shape)
    placed = np.zeros(shape, bool)
    placed[new_box] = new_inside
    assert_array_equal(placed, resample(outside, shape, WHOLE) < 1e-9)


@pytest.mark.parametrize("shape", [(10, 77, 131), (2, 37, 41)])
@pytest.mark.parametrize("value", [200, 0.1])
def test_a_flat_area_stays_exactly_flat(shape, value):
    assert np.ptp(resample(np.full((3, 50, 50), value), shape, WHOLE)) == 0


def test_a_lesion_is_enlarged_to_cubes_and_its_row_says_so():
    labels = np.zeros(VOLUME.shape, np.uint8)
    labels[1:4, 2:9, 3:12], labels[2:5, 10:18, 12:22] = 1, 2
    files = {
        "paths": scan("a.nii", VOLUME, (2.6, 1, 1)),
        "mask": scan("m.nii", labels, (2.6, 1, 1)),
    }
    rows = tg.measure_files(**files, measure="dispersion", labels=True, m=(2, 2, 2), spacing=1)
    for label, row in enumerate(rows, 1):
        inside = enlarged(labels != label, (16, 20, 24)) < 1e-9
        expected = tg.dispersion_entropy(enlarged(VOLUME, (16, 20, 24)), (2, 2, 2), mask=inside)
        assert row["value"] == pytest.approx(expected)
        assert (row["enlargement"], row["slice_spacing"], row["row_spacing"]) == (16 / 6, 0.975, 1)
        assert "interpolation" in row["message"]
    assert len(rows) == 2


@pytest.mark.parametrize(("spacing", "size", "factor"), [(0.5, 0.5, 2), (0.995, 1, 1), (2, 2, 1)])
def test_flat_templates_leave_coarser_slices_alone(spacing, size, factor):
    path = scan("a.nii", VOLUME, (3, 1, 1))
    (row,) = tg.measure_files(path, "permutation", volume=True, spacing=spacing)
    assert (row["slice_spacing"], row["col_spacing"], row["enlargement"]) == (3, size, factor)
    assert row["windows"] == 6 * (20 / size - 1) * (24 / size - 1)


@pytest.mark.parametrize("spacing", [1e-9, 1e-320])
def test_an_enlargement_past_the_limit_is_refused(spacing):
    (row,) = tg.measure_files(hyperstack("a.tif", VOLUME[0], "YX"), spacing=spacing)
    assert (row["status"], "its own are 0.0005 mm" in row["message"]) == ("bad_setting", True)


def test_colors_are_enlarged_with_their_mask():
    page, inside = Page.of(hyperstack("a.tif", VOLUME[0], "YX")), np.tri(20, 24, 6, dtype=bool)
    pixels, region = load_color(page, inside, LoadOptions(spacing=0.00025))
    assert_allclose(pixels[..., 1], enlarged(VOLUME[0], (40, 48)) / 255, atol=1e-6)
    assert_array_equal(region, enlarged(~inside, (40, 48)) == 0)


def imagej_middle(name, axis):
    """Return where ImageJ puts the middle of the first pixel, and the size of a pixel."""
    with tifffile.TiffFile(name) as file:
        size = 1 / file.pages.first.resolution["xy".index(axis)]
        return (0.5 - file.imagej_metadata[f"{axis}origin"]) * size, size


def test_a_tiff_map_of_channels_and_slices_lies_over_its_image():
    path = hyperstack("a.tif", np.stack([VOLUME, VOLUME[::-1]], axis=1), "ZCYX")
    options = {"volume": True, "window": (3, 8, 12), "step": (2, 3, 5), "output": "m.tif"}
    maps = tg.map_file(path, "dispersion", **options)
    assert imagej_middle("m.tif", "x") == pytest.approx((3, 2.5))
    assert imagej_middle("m.tif", "y") == pytest.approx((2, 1.5))
    with tifffile.TiffFile("m.tif") as file:
        assert file.imagej_metadata["zorigin"] == -0.5  # The first window's middle is slice 1.
    assert_array_equal(tg.read_volume("m.tif", channel="each"), maps.astype(np.float32))
    row, _ = tg.measure_files("m.tif", "permutation", volume=True)
    sizes = [row[f"{axis}_spacing"] for axis in ("slice", "row", "col")]
    assert sizes == pytest.approx([0.004, 0.0015, 0.0025])


@pytest.mark.parametrize(("spacing", "step"), [(None, 2), (0.00025, 4), (0.001, 1)])
def test_a_tiff_map_keeps_a_pixel_size_of_one_unit(spacing, step):
    options = {"spacing": spacing, "window": 4 * step, "step": step, "output": "m.tif"}
    tg.map_file(hyperstack("a.tif", VOLUME[0], "YX"), "dispersion", **options)
    middle, size = imagej_middle("m.tif", "x")
    assert middle / size == pytest.approx(2)
    assert tg.measure_files("m.tif", "permutation")[0]["col_spacing"] == pytest.approx(0.001)


def test_a_tiff_map_of_a_plain_image_is_in_its_pixels():
    np.save("a.npy", VOLUME[0])
    tg.map_file("a.npy", "dispersion", window=9, step=3, output="m.tif")
    assert imagej_middle("m.tif", "y") == pytest.approx((4.5, 3))
    assert tg.measure_files("m.tif", "permutation")[0]["col_spacing"] is None
