"""The public cases: situations that users of similar tools have reported."""

import pytest

import texgauge as tg

MICROMANAGER = [0.8756, 0.8601, 0.8888, 0.8992, 0.9041, 0.9014]


@pytest.fixture
def rows(data, monkeypatch):
    def measured(folder, *paths, **options):
        monkeypatch.chdir(data / "cases" / folder)
        return tg.measure_files(paths or ".", **options)

    return measured


@pytest.mark.parametrize(
    ("folder", "path", "options", "values", "windows"),
    [
        ("inverted-lut-mask", "image.png", {"mask": "mask.tif"}, [0.7668], 392),
        ("white-background-labels", "image.png", {"mask": "mask.png"}, [0.7668], 392),
        ("white-background-labels", "image.png", {"mask": "mask.tif"}, [0.7668], 392),
        ("suffixed-masks", "images", {"masks": "masks"}, [0.7707], None),
        (
            "one-slice-mask",
            "image.nii.gz",
            {"mask": "mask.nii.gz"},
            [None] * 3 + [0.7496, None],
            None,
        ),
        ("display-lut", ".", {}, [0.7608] * 4, None),
        ("four-markers", ".", {"channel": "each"}, [0.88, 0.8907, 0.9213, 0.6276], None),
        ("micromanager-positions", ".", {}, MICROMANAGER, None),
        ("ct-padding", ".", {}, [0.7371], 1696),
        ("nodata", ".", {}, [0.8801], 2056),
        ("sem-databar", ".", {}, [0.5886], 3465),
        ("unused-alpha-bmp", ".", {}, [0.7608], None),
        ("jpeg-12-bit", ".", {}, [0.8791], None),
    ],
)
def test_values(rows, folder, path, options, values, windows):
    table = rows(folder, path, **options)
    assert [row["value"] and round(row["value"], 4) for row in table] == values
    assert windows in (None, table[0]["windows"])


@pytest.mark.parametrize(
    ("folder", "path", "mask", "count", "first"),
    [
        ("reoriented-mask", "image.nii.gz", "flipped.nii.gz", 3, 0.7393),
        ("reoriented-mask", "image.nii.gz", "cropped.nii.gz", 3, 0.7393),
        ("time-series-mask", "image.nii.gz", "mask.nii.gz", 6, None),
        ("time-series-mask", "zc.tif", "z.tif", 6, None),
        ("slide-thumbnail", "slide.svs", None, 1, None),
        ("sagittal-slices", "image.nii.gz", None, 6, 0.7566),
    ],
)
def test_pages(rows, folder, path, mask, count, first):
    table = rows(folder, path, mask=mask)
    assert [row["status"] for row in table] == ["ok"] * count
    assert first in (None, round(table[0]["value"], 4))


def test_label_names(rows):
    table = rows("label-names", "images", masks="masks", labels=True)
    assert sum(row["region"] == "1" for row in table) == 12


def test_four_markers_are_not_guessed(rows):
    (row,) = rows("four-markers")
    assert (row["status"], "--channel" in row["message"]) == ("bad_setting", True)


def test_channels_are_compared_apart(rows):
    tests = tg.compare_groups(rows("channels-averaged", measure="permutation")).tests
    assert {t["channel"]: t["verdict"] for t in tests} == {"DAPI": "different", "GFP": "different"}


def test_pixel_size_confounds_until_it_is_equal(rows):
    (test,) = tg.compare_groups(found := rows("pixel-size", measure="permutation")).tests
    assert (test["verdict"], "spacing" in test["cause"]) == ("confounded", True)
    coarsest = max(row["row_spacing"] for row in found)
    (test,) = tg.compare_groups(rows("pixel-size", measure="permutation", spacing=coarsest)).tests
    assert "spacing" not in (test["cause"] or "")


@pytest.mark.parametrize(
    ("name", "limit"),
    [
        ("linear-light/gamma1.png", 0.5),
        ("linear-light/linear.exr", 0.5),
        ("adobe-flag/camera.jpg", 1),
    ],
)
def test_declared_color_spaces(data, name, limit):
    path = data / "cases" / name
    assert tg.compare(path.with_name("srgb.png"), path).delta_e < limit


def test_cells_and_markers_and_a_slide(data):
    folder = data / "scans" / "microscope"
    cells = {str(label) for label in tg.read_image(folder / "E34_mask.tiff").flat} - {"0"}
    options = {"mask": folder / "E34_mask.tiff", "labels": True, "channel": "each"}
    found = tg.measure_files(folder / "E34_imc.tiff", "permutation", **options)
    assert sorted((row["region"], row["channel"]) for row in found) == sorted(
        (cell, marker) for cell in cells for marker in "01234"
    )
    (row,) = tg.measure_files(folder / "cmu-1-small-region.svs", "permutation")
    assert row["row_spacing"] == row["col_spacing"] == 0.000499


def test_dicom_slices_take_their_part_of_a_nifti_mask(data):
    patient = data / "scans" / "sarcoma"
    mask = patient / "nifti" / "STS_002" / "PET_mask.nii.gz"
    slices = tg.measure_files(patient / "dicom" / "STS_002" / "PET" / "image", mask=mask)
    volume = tg.measure_files(mask.with_name("PET_image.nii.gz"), mask=mask)
    sizes = [sorted(row["windows"] for row in own if row["windows"]) for own in (slices, volume)]
    assert sizes[0] == sizes[1] != []
