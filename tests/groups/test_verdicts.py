"""Situations in which a verdict would be false."""

import csv
import os
import shlex
from pathlib import Path

import numpy as np
import pytest
import tifffile
from made_scans import nifti
from scipy import ndimage, stats

import texgauge as tg
from texgauge.groups import statistics


@pytest.fixture(autouse=True)
def here(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def write(group, side=40, gain=1.0, mm=None, hot=False, ring=False, deep=False, like=None):
    """Eight images of one texture, and their masks."""
    rng = np.random.default_rng([ord(like or group), side])
    radius = np.hypot(*np.ogrid[-side // 2 : side // 2, -side // 2 : side // 2]) / side
    for folder in ("in", "masks"):
        os.makedirs(f"{folder}/{group}")
    for number in range(8):
        field = ndimage.gaussian_filter(rng.normal(size=(side, side)), 1 / (mm or 1), mode="wrap")
        image = np.rint(gain * (100 + 20 * field / field.std()) * (40 if deep else 1)).astype(
            "u2" if deep else "u1"
        )
        if hot:
            image[3, side // 2] = np.iinfo(image.dtype).max
        size = {"resolution": (10 / mm, 10 / mm), "resolutionunit": "CENTIMETER"} if mm else {}
        tifffile.imwrite(f"in/{group}/{number}.tif", image, **size)
        np.save(
            f"masks/{group}/{number}", (radius > 0.25) & (radius < 0.5) if ring else radius >= 0
        )


def made_up(a, b, measures=("fuzzy",)):
    return [
        {"file": f"{group}/{number}", "measure": measure, "value": value, "status": "ok"}
        for measure in measures
        for group, values in (("a", a), ("b", b))
        for number, value in enumerate(values)
    ]


@pytest.mark.slow
@pytest.mark.parametrize("sizes", [(4, 12), (3, 10), (6, 30)])
def test_a_small_group_with_a_large_spread(sizes):
    rng, trials = np.random.default_rng(sizes), 400
    pairs = [(rng.normal(0, 3, sizes[0]), rng.normal(0, 1, sizes[1])) for _ in range(trials)]
    tests = [tg.compare_groups(made_up(*pair)).tests[0] for pair in pairs]
    limit = stats.binom.ppf(0.99, trials, 0.05)
    assert sum(test["verdict"] == "different" for test in tests) <= limit
    assert sum(not test["effect_low"] < 0 < test["effect_high"] for test in tests) <= limit


@pytest.mark.parametrize(("sizes", "paired"), [((5, 7), False), ((6, 6), False), ((8, 8), True)])
def test_the_p_value_is_the_larger_of_scipy_s_two(sizes, paired):
    rng, winners = np.random.default_rng(1), set()
    for _ in range(12):
        a, b = rng.lognormal(size=sizes[0]), rng.lognormal(0.7, size=sizes[1])
        test = (
            stats.ttest_rel if paired else lambda *x, **k: stats.ttest_ind(*x, equal_var=False, **k)
        )
        permuted = stats.permutation_test(
            (a, b),
            lambda x, y, axis, test=test: np.abs(test(x, y, axis=axis).statistic),
            permutation_type="samples" if paired else "independent",
            alternative="greater",
        ).pvalue
        cautious = 2 * stats.t.sf(abs(test(a, b).statistic), min(sizes) - 1)
        assert statistics.p_value(a, b, paired) == pytest.approx(max(permuted, cautious))
        winners.add(permuted > cautious)
    assert winners == {True, False}


def test_too_few_subjects_for_the_correction():
    a = np.arange(4) / 50
    found = [
        tg.compare_groups(made_up(a, a + 1, m)).tests for m in (["fuzzy"], ["fuzzy", "sample"])
    ]
    assert [[t["verdict"] for t in tests] for tests in found] == [
        ["different"],
        ["too few subjects"] * 2,
    ]


@pytest.mark.slow
@pytest.mark.parametrize("deep", [False, True])
@pytest.mark.parametrize("options", [{}, {"levels": 16}, {"patch": 16}, {"scales": 2}])
def test_a_stuck_pixel_is_no_finding(deep, options):
    write("a", gain=0.5, deep=deep)
    write("b", gain=0.5, deep=deep, hot=True, like="a")
    tests = tg.compare_groups(tg.measure_files("in", "all", r=0.6, **options)).tests
    assert "different" not in [test["verdict"] for test in tests]
    felt = [test for test in tests if test["measure"] == "espinosa"]
    assert all("--drop-strays" in test["remedy"] for test in felt)
    assert (tests[0]["verdict"] == "confounded") == ("levels" in options)
    again = tg.compare_groups(tg.measure_files("in", "all", r=0.6, drop_strays=True, **options))
    assert not any("stray" in (test["cause"] or "") for test in again.tests)


def test_the_public_hot_pixel_case(data):
    rows = tg.measure_files([data / "cases" / "hot-pixel" / group for group in "ab"], "all")
    assert "different" not in [test["verdict"] for test in tg.compare_groups(rows).tests]


@pytest.mark.parametrize("options", [{}, {"labels": True}])
def test_empty_slices_are_no_missing_values(options):
    rng = np.random.default_rng(2)
    for group, depth in (("a", 3), ("b", 9)):
        for folder in ("in", "masks"):
            os.makedirs(f"{folder}/{group}")
        for number in range(5):
            lesion = np.zeros((depth, 24, 24), np.uint8)
            lesion[0], lesion[1, :9, :9] = 1, 1
            stack = {"photometric": "minisblack", "metadata": {"axes": "ZYX"}}
            tifffile.imwrite(f"in/{group}/{number}.tif", rng.random(lesion.shape), **stack)
            np.save(f"masks/{group}/{number}", lesion)
    rows = tg.measure_files("in", masks="masks", **options)
    found = tg.compare_groups(rows, per_region=bool(options))
    assert [test["verdict"] for test in found.tests] == ["no evidence"]
    weighted = np.average([row["dequantized"] for row in rows[:2]], weights=[23**2, 8**2])
    assert found.outcomes[0].means("a")["0.tif"] == pytest.approx(weighted)


@pytest.mark.parametrize("mm", [None, 0.5])
def test_the_page_says_what_was_checked(cli, mm):
    write("a", mm=0.5)
    write("b", mm=mm)
    tg.measure_files("in", output="t.csv")
    err = cli("groups", "t.csv", "-o", "g.html")[2]
    checked = next(
        line for line in Path("g.html").read_text("utf-8").splitlines() if "Checked" in line
    )
    assert ("pixel spacing" in checked, "pixel spacing" in err) == (bool(mm), not mm)


@pytest.mark.parametrize(
    ("measure", "first", "second"),
    [
        ("distribution", {}, {"gain": 0.4}),
        ("distribution", {}, {"gain": 0.08}),
        ("distribution,sample", {}, {"side": 24}),
        ("distribution,permutation", {"side": 64, "ring": True}, {"ring": True}),
        ("fuzzy", {"mm": 0.5, "side": 64}, {"mm": 0.7}),
        ("distribution,espinosa", {"mm": 1}, {"mm": 0.5, "side": 64, "gain": 0.3, "hot": True}),
    ],
)
def test_following_the_remedy_once_is_enough(cli, measure, first, second):
    write("a", **first)
    write("b", **second)
    cli("entropy", "in", "--masks", "masks", "--measure", measure, "-o", "t.csv")
    _, out, err = cli("groups", "t.csv")
    assert ",confounded," in out
    (command,) = [line for line in err.splitlines() if line.startswith("  texgauge ")]
    assert cli(*shlex.split(command)[1:])[0] == 0
    for test in tg.compare_groups("t-2.csv").tests:
        assert (test["verdict"], test["subjects_a"], test["subjects_b"]) == ("no evidence", 8, 8)


def test_the_plain_word_that_no_setting_helps(cli):
    write("a", side=64)
    write("b", side=8, ring=True)
    tg.measure_files("in", "permutation", masks="masks", output="t.csv")
    _, out, err = cli("groups", "t.csv")
    assert ("none: " in out, "No setting removes" in err, "texgauge entropy" in err) == (
        True,
        True,
        False,
    )


def test_a_table_of_the_first_release():
    """Its second group has smaller images, each with a hot pixel."""
    found = tg.compare_groups(path := Path(__file__).with_name("version1.csv"))
    rows = csv.DictReader(path.read_text(encoding="utf-8").splitlines())
    means = [mean for group in "ab" for mean in found.outcomes[0].means(group).values()]
    assert means == pytest.approx([float(row["dequantized"]) for row in rows], abs=1e-15)
    (test,) = found.tests
    assert (test["subjects_a"], test["subjects_b"], test["verdict"]) == (8, 8, "confounded")
    # It has no columns for gray levels or stray pixels, nor for the patches that would fit.
    assert test["cause"] == "region size (templates): 1521 against 529"
    assert test["remedy"] == "--templates 529"
    assert (found.command, found.checked) == (
        None,
        ["region size", "the share of undefined values"],
    )
    assert {"gray levels", "stray pixels"} <= set(found.unchecked)
    assert any("stray pixels" in line and "were not checked" in line for line in found.messages())


def lesions(folder, thickness=(3, 3), radii=(5, 10), **options):
    """Noise in thin shells, in which no patch fits. Returns the tests of its table."""
    rng, (z, y, x) = np.random.default_rng(0), np.indices((8, 30, 30))
    for group, between, radius in zip("ab", thickness, radii, strict=True):
        for number in range(6):
            shell = abs(np.hypot(y - 14.5, x - 14.5) - radius - rng.random()) < 1.4
            for name, voxels in {
                "image": rng.normal(size=z.shape),
                "mask": shell & (z > 0),
            }.items():
                nifti(folder / group / f"{number}_{name}.nii", voxels, (between, 1, 1))
    return tg.compare_groups(tg.measure_files(folder, masks=folder, **options)).tests


@pytest.mark.slow
@pytest.mark.parametrize("volume", [False, True])
def test_draws_are_the_remedy_where_patches_do_not_fit(tmp_path, volume):
    (test,) = lesions(tmp_path, volume=volume)
    assert (test["verdict"], "region size" in test["cause"]) == ("confounded", True)
    flag, count, *others = test["remedy"].split()
    # The slices of the smaller lesions also hold fewer different values.
    assert (flag, others) == ("--templates", [] if volume else ["--volume", "--levels", "16"])
    (again,) = lesions(tmp_path, volume=True, templates=int(count), levels=None if volume else 16)
    assert again["verdict"] == "no evidence"


def test_volumes_are_checked_for_their_slice_spacing(tmp_path):
    (test,) = lesions(tmp_path, (2, 3), (8, 8), volume=True, templates=100)
    assert test["cause"] == "slice spacing (mm): 2 against 3"
    assert lesions(tmp_path, (2, 3), (8, 8))[0]["verdict"] == "no evidence"


def test_the_value_less_its_control_is_tested_too(tmp_path):
    rng = np.random.default_rng(0)
    for group, draw in {"a": rng.random, "b": rng.standard_exponential}.items():
        (tmp_path / group).mkdir()
        for number in range(8):
            np.save(tmp_path / group / f"{number}", draw((40, 40)))
    rows = tg.measure_files(tmp_path, "dispersion", shuffled=True)
    before = [dict(row) for row in rows]
    verdicts = {test["column"]: test["verdict"] for test in tg.compare_groups(rows).tests}
    assert verdicts == {"value": "different", "value - shuffled": "no evidence"}
    assert rows == before
