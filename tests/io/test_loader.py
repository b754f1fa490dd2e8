"""Every command takes channels, spacing and masks in the same way."""

import os

import nibabel
import numpy as np
import pytest
import tifffile
from PIL import Image

import texgauge as tg

RNG = np.random.default_rng(5)
MARKERS = RNG.integers(0, 256, (2, 40, 40), np.uint8)


@pytest.fixture(autouse=True)
def here(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def markers(name, planes=MARKERS, zoom=1):
    """Write two markers, with `zoom` pixels to the micrometer."""
    metadata = {"axes": "CYX", "Channel": {"Name": ["DAPI", "CD3"]}}
    metadata |= {"PhysicalSizeX": 1 / zoom, "PhysicalSizeY": 1 / zoom}
    tifffile.imwrite(name, planes.repeat(zoom, 1).repeat(zoom, 2), metadata=metadata, ome=True)
    return name


def test_a_map_takes_every_channel_unless_one_is_chosen():
    expected = np.array([tg.entropy_map(plane, "permutation") for plane in MARKERS])
    maps = tg.map_file(markers("a.tif"), "permutation", output=["m.npy", "m.png"])
    assert np.array_equal(maps, expected)
    assert np.array_equal(np.load("m.npy"), expected)
    for choice in ({"channel": "CD3"}, {"page": 1}):
        assert np.array_equal(tg.map_file("a.tif", "permutation", **choice), expected[1])


def test_a_map_is_shrunk_with_its_mask_as_a_measurement_is():
    inside = np.tri(80, k=30, dtype=bool)
    np.save("mask.npy", inside)
    options = {"spacing": 0.001, "mask": "mask.npy"}
    maps = tg.map_file(markers("a.tif", zoom=2), "dispersion", window=40, **options)
    rows = tg.measure_files("a.tif", "dispersion", **options)
    assert maps.ravel().tolist() == pytest.approx([row["value"] for row in rows], abs=1e-12)


def test_a_shrunk_map_stays_in_register_with_its_scan():
    affine = np.diag([0.5, 0.5, 2, 1])
    nibabel.save(nibabel.Nifti1Image(RNG.random((40, 40, 3)), affine), "a.nii")
    options = {"volume": True, "spacing": 1, "window": 10, "step": 5, "output": "m.nii"}
    assert tg.map_file("a.nii", "dispersion", **options).shape == (3, 3, 3)
    # The first window covers the stored voxels 0 to 19, and the next begins 10 further on.
    placed = nibabel.load("m.nii").affine
    np.testing.assert_allclose(placed[:3, 3], [4.75, 4.75, 0])
    np.testing.assert_allclose(np.diag(placed), [5, 5, 2, 1])


def test_two_magnifications_of_one_marker_compare_as_equal(cli):
    markers("a.tif"), markers("b.tif", np.array([MARKERS[1], MARKERS[1]]), zoom=3)
    same = tg.compare("a.tif", "b.tif", channel="CD3", spacing=0.001)
    assert same.divergence == pytest.approx(0, abs=1e-6)
    other = tg.compare("a.tif", "b.tif", channel="DAPI", spacing=0.001)
    assert other.divergence == pytest.approx(tg.compare(*MARKERS).divergence, rel=1e-6)
    status, _, err = cli("compare", "a.tif", "b.tif", "--channel", "CD8")
    assert (status, "a.tif: it has no channel CD8" in err) == (2, True)


@pytest.mark.parametrize("channel", ["red", "0", "gray", "eosin"])
def test_a_photograph_gives_the_channel_that_read_image_does(channel):
    photographs = RNG.integers(0, 256, (2, 40, 40, 3), np.uint8)
    planes = []
    for name, photograph in zip(("a.png", "b.png"), photographs, strict=True):
        Image.fromarray(photograph).save(name)
        planes.append(tg.read_image(name, channel=channel))
    expected = tg.compare(*planes).divergence
    compared = tg.compare("a.png", "b.png", channel=channel)
    assert compared.divergence == pytest.approx(expected, rel=0.05 if channel == "gray" else 1e-6)


def test_a_search_names_the_files_that_a_setting_does_not_fit():
    Image.fromarray(MARKERS[0]).save("plain.png")
    rows = tg.search_files(markers("a.tif"), ["a.tif", "plain.png"], channel="CD3")
    assert [row["status"] for row in rows] == ["ok", "bad_setting"]
    with pytest.raises(ValueError, match="name one"):
        tg.search_files("a.tif", "a.tif", channel="each")


def test_a_calibration_takes_one_channel_at_one_pixel_size():
    for name, zoom in (("a/0", 1), ("a/1", 2), ("b/0", 1), ("b/1", 2)):
        os.makedirs(f"photos/{name[0]}", exist_ok=True)
        marker = MARKERS[0] // 4 if name[0] == "a" else MARKERS[1]
        markers(f"photos/{name}.tif", np.array([MARKERS[0], marker]), zoom)
    options = {"folder": "photos", "robustness": False, "channel": "CD3", "spacing": 0.001}
    (scores,) = tg.calibration_report(["multiscale"], "out", **options).runs
    assert scores["Multiscale"].score().precision == 1
