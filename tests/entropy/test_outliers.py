"""Far-off pixels that set a region's scale, and `keep_values`, which takes them out."""

import numpy as np
import pytest
import tifffile

import texgauge as tg

RNG = np.random.default_rng(21)
TISSUE = RNG.normal(40, 12, (72, 72)).round().astype(np.int16)
POCKET = np.hypot(*np.ogrid[-30:42, -40:32]) < 5
LESION = np.where(POCKET, np.int16(-1000), TISSUE)


@pytest.fixture(autouse=True)
def here(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def rows(image, measure="dispersion", **options):
    """Measure an image that has pixels of half a millimeter."""
    metadata = {"unit": "mm"}
    tifffile.imwrite("a.tif", image, imagej=True, resolution=(2, 2), metadata=metadata)
    return tg.measure_files("a.tif", measure, **options)


@pytest.mark.parametrize("measure", ["dispersion", "distribution"])
@pytest.mark.parametrize(
    "image",
    [
        LESION,
        np.where(POCKET, np.int16(3000), TISSUE),
        np.where(POCKET, RNG.choice([-900, 2500], POCKET.shape), TISSUE).astype(np.int16),
        (LESION / 1024 + 7).astype(np.float32),
        np.where(POCKET, -3e38, TISSUE).astype(np.float32),
    ],
)
def test_the_row_names_a_range_that_leaves_out_just_the_outliers(image, measure):
    (row,) = rows(image, measure)
    kept = row["inlier_low"], row["inlier_high"]
    assert row["outlier_share"] == POCKET.mean()
    assert "keep_values=({:g}, {:g})".format(*kept) in row["message"]
    (again,) = rows(image, measure, keep_values=kept)
    assert again["value"] == tg.measure(TISSUE, measure, mask=~POCKET).value
    assert (again["outlier_share"], again["inlier_low"], again["message"]) == (0, None, None)


def test_air_needs_no_gap_and_may_be_several_percent():
    blurred = TISSUE - 1040 * (11 - np.hypot(*np.ogrid[-30:42, -40:32])).clip(0, 4) / 4
    (row,) = rows(blurred.astype(np.int16))
    assert 0.05 < row["outlier_share"] == (blurred.astype(np.int16) < row["inlier_low"]).mean()


@pytest.mark.parametrize(
    "image",
    [
        TISSUE,
        RNG.exponential(20, TISSUE.shape).astype(np.int16),
        np.where(np.tri(72, k=-30), np.int16(-1000), TISSUE),  # A sixth is more than a few.
        POCKET.astype(np.uint8),
    ],
)
def test_tails_and_second_tissues_are_no_outliers(image):
    assert [row["outlier_share"] for row in rows(image, "dispersion,distribution")] == [0, 0]


@pytest.mark.parametrize(
    ("measure", "options", "is_affected"),
    [
        ("permutation", {}, False),
        ("permutation", {"levels": 16}, True),
        ("sample", {}, True),
        ("sample", {"tolerance": 8}, False),
        ("distribution", {"value_range": (-1000, 200)}, False),
        ("dispersion", {"value_range": (-1000, 200)}, True),
        ("dispersion", {"patch": 24, "scales": 2}, True),
        ("dispersion", {"templates": 2000}, True),
    ],
)
def test_only_a_measure_that_uses_the_scale_has_outliers(measure, options, is_affected):
    assert {bool(row["outlier_share"]) for row in rows(LESION, measure, **options)} == {is_affected}


def test_regions_that_share_a_range_share_its_outliers():
    np.save("labels.npy", np.repeat([1, 2], 36) * np.ones((72, 1), np.uint8))
    for keep_range in (False, True):
        left, _ = rows(
            np.roll(LESION, 10, 1), mask="labels.npy", labels=True, keep_range=keep_range
        )
        assert bool(left["outlier_share"]) == keep_range


def test_a_stray_pixel_is_named_but_stays_in_its_own_columns():
    hot = TISSUE.copy()
    hot[5, 5] = 30000
    (row,) = rows(hot)
    assert (row["strays"], row["outlier_share"]) == (1, 0)
    assert "drop_strays or keep_values=(" in row["message"]
    assert rows(hot, drop_strays=True)[0]["message"] is None


def test_the_ends_are_kept_and_what_is_left_may_be_nothing():
    ends = np.array([TISSUE[~POCKET].min(), TISSUE[~POCKET].max()])
    (row,) = rows(LESION, keep_values=ends)
    assert row["measured_share"] == (~POCKET).mean()
    assert row["keep_values"] == "[{}, {}]".format(*ends)
    (row,) = rows(LESION, keep_values=(500, 600))
    assert (row["status"], "keep_values" in row["message"]) == ("empty_region", True)
    with pytest.raises(ValueError, match=r"keep_values=.*put the lower end first"):
        rows(LESION, keep_values=(200, -200))


@pytest.mark.parametrize("spacing", [0.3, 0.8])
def test_values_leave_before_resampling_mixes_them_in(spacing):
    np.save("mask.npy", ~POCKET)
    (expected,) = rows(TISSUE, mask="mask.npy", spacing=spacing)
    (row,) = rows(LESION, keep_values=(-500, 500), spacing=spacing)
    assert (row["value"], row["windows"]) == (expected["value"], expected["windows"])


def test_the_commands_advise_a_flag_that_works(cli):
    np.save("a.npy", LESION)
    _, _, said = cli("entropy", "a.npy", "--measure", "dispersion", "--jobs", 1)
    (flag,) = (word for word in said.split() if word.startswith("--keep-values="))
    status, table, said = cli("entropy", "a.npy", "--measure", "dispersion", "--jobs", 1, flag)
    assert (status, "far-off" in said, flag[:17] in table) == (0, False, True)

    mapping = "map", "a.npy", "--measure", "dispersion", "--step", 8, "--overwrite", "-o", "m.npy"
    assert "keep_values=(" in cli(*mapping)[2]
    assert "keep_values" not in cli(*mapping, flag)[2]
    expected = tg.entropy_map(TISSUE, "dispersion", step=8, mask=~POCKET)
    assert np.array_equal(np.load("m.npy"), expected)
    cli(*mapping, "--no-keep-range")
    assert np.load("m.npy")[0, 0] == pytest.approx(tg.dispersion_entropy(LESION[:32, :32]))
