"""Which file is an image's mask, and which of its values are meant."""

from pathlib import Path

import numpy as np
import pytest
import tifffile
from numpy.testing import assert_array_equal
from PIL import Image

import texgauge as tg
from texgauge.core.regions import as_mask, as_volume_mask
from texgauge.io.discovery import find_inputs, read_manifest
from texgauge.io.masks.regions import read_regions

RNG = np.random.default_rng(0)
IMAGE = RNG.integers(0, 256, (20, 24), np.uint8)
BOX = np.zeros(IMAGE.shape, bool)
BOX[4:14, 6:17] = True


@pytest.fixture(autouse=True)
def here(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def rows(image, mask, **options):
    np.save("a.npy", image), np.save("m.npy", mask)
    table = tg.measure_files("a.npy", "permutation", mask="m.npy", **options)
    return [(row["region"], row["windows"] or row["status"]) for row in table]


def test_classes_without_a_zero_need_a_choice():
    classes = (1 + BOX).astype("u1")
    assert rows(IMAGE, classes) == rows(IMAGE, classes, invert_mask=True) == [(None, "bad_mask")]
    assert "--region" in tg.measure_files("a.npy", mask="m.npy")[0]["message"]
    assert rows(IMAGE, classes, region=2) == rows(IMAGE, classes, labels=True)[1:] == [("2", 90)]
    assert rows(IMAGE, classes, region=1, invert_mask=True) == [(None, 90)]
    assert rows(IMAGE, np.full(IMAGE.shape, 7)) == [(None, 19 * 23)]
    red_on_white = np.where(BOX[..., None], [255, 0, 0], 255).astype("u1")
    Image.fromarray(red_on_white).save("m.png")
    assert read_regions("m.png", IMAGE.shape, names=["#ff0000"]).inside.sum() == BOX.sum()
    for read in (
        lambda: read_regions("m.png", IMAGE.shape),
        lambda: as_mask(red_on_white),
        lambda: tg.measure(IMAGE, mask=classes),
    ):
        with pytest.raises(ValueError, match="no zero"):
            read()


def test_a_stack_of_masks_is_judged_as_a_whole():
    stack, blank = np.stack([IMAGE] * 2), np.ones(IMAGE.shape, "u1")
    assert rows(stack, [blank, blank + BOX]) == [(None, "bad_mask")] * 2
    assert rows(stack, [blank + BOX, BOX]) == [(None, 19 * 23), (None, 90)]
    assert rows(stack, [0.1 * blank, 0.1 + 0.8 * BOX]) == [(None, "empty_region"), (None, 90)]
    assert rows(stack, [blank, blank + BOX], region=2) == [(None, "empty_region"), ("2", 90)]
    assert rows(stack, [blank, blank + BOX], region=[2, 3], volume=True) == [
        ("2", 90),
        ("3", "bad_mask"),
    ]
    assert "it has 1, 2" in tg.measure_files("a.npy", mask="m.npy", region=3)[0]["message"]


@pytest.mark.parametrize(
    "mask",
    [
        0.55 * BOX + RNG.uniform(0.01, 0.4, BOX.shape),
        np.clip(0.9 * BOX + RNG.normal(0, 0.03, BOX.shape), 0, 1),
        np.where(BOX, RNG.uniform(0.6, 1, BOX.shape), 1e-9 * (np.arange(24) < 20)),
        BOX + RNG.normal(0, 1e-5, BOX.shape),
        BOX * (IMAGE + 1.0) / 256,
    ],
    ids=["probabilities", "clipped", "underflowed", "rounded", "image times region"],
)
def test_floats_mean_the_same_in_files_and_arrays(mask):
    assert_array_equal(as_mask(mask), BOX)
    assert_array_equal(as_volume_mask([mask] * 2, (2, *BOX.shape)), [BOX] * 2)
    assert rows(IMAGE, mask) == [(None, 90)]
    assert rows([IMAGE] * 2, [mask] * 2, volume=True) == [(None, 180)]


@pytest.mark.parametrize("depth", [3, 4])
def test_slices_that_are_tagged_as_colors(depth):
    labels = np.zeros((depth, *IMAGE.shape), "u1")
    labels[0, BOX], labels[1:, BOX] = 1, 2
    tifffile.imwrite("m.tif", labels, photometric="rgb", planarconfig="separate")
    tifffile.imwrite("a.tif", np.stack([IMAGE] * depth), imagej=True, metadata={"axes": "ZYX"})
    options = {"measure": "permutation", "mask": "m.tif", "labels": True}
    assert [row["region"] for row in tg.measure_files("a.tif", **options)] == [*"1222"[:depth]]
    by_volume = tg.measure_files("a.tif", volume=True, **options)
    assert [row["windows"] for row in by_volume] == [90, 90 * (depth - 1)]
    tifffile.imwrite("m.tif", np.dstack(labels[:3]), photometric="rgb")
    assert {row["region"] for row in tg.measure_files("a.tif", **options)} == {"#010202"}


def pairs(files, paths, masks):
    for name in files:
        Path(name).parent.mkdir(parents=True, exist_ok=True)
        Path(name).touch()
    entries = find_inputs(paths, masks=masks).entries
    return {e.name: e.mask and Path(e.mask).relative_to(Path.cwd()).as_posix() for e in entries}


@pytest.mark.parametrize("folder", ["images", "masks"])
@pytest.mark.parametrize(
    ("images", "mask", "others"),
    [
        (["x_flair.nii.gz", "x_t1.nii.gz", "x_t1ce.nii.gz"], "x_seg.nii.gz", []),
        (["x-000-t1c.nii.gz", "x-000-t2f.nii.gz"], "x-000-seg.nii.gz", []),
        (["x.tif"], "x_Simple Segmentation.tif", ["x_Probabilities.tif"]),
        (["x_7_0000.nii.gz", "x_7_0001.nii.gz"], "x_7.nii.gz", []),
        (["x.tif"], "x_cp_masks.png", ["x_seg.npy", "x_flows.tif", "x_rois.zip"]),
        (["x.tif"], "x_seg.npy", []),
        (["x.ome.tif"], "x.geojson", ["x.ome.json"]),
        (["x.svs"], "x.svs.geojson", []),
        (["x.tif"], "x_RoiSet.zip", []),
        (["x.tif"], "x.roi", []),
    ],
)
def test_the_names_that_programs_give_their_masks(folder, images, mask, others):
    images = [f"images/{name}" for name in images]
    files = [*images, *(f"{folder}/{name}" for name in (mask, *others))]
    assert pairs(files, "images", folder) == dict.fromkeys(images, f"{folder}/{mask}")


def test_a_numbered_frame_is_no_channel():
    assert pairs(["a/x_0001.png", "m/x.png"], "a", "m") == {"a/x_0001.png": None}


@pytest.mark.parametrize("paths", ["a/*/ct.png", ["a/p1/ct.png", "a/p2/ct.png"], ["a/p1", "a/p2"]])
def test_a_shell_may_expand_the_pattern(paths):
    expected = {f"a/{patient}/ct.png": f"m/{patient}/ct.png" for patient in ("p1", "p2")}
    assert pairs([*expected, *expected.values(), "m/ct.png"], paths, "m") == expected


def test_a_manifest_keeps_its_other_cells():
    lines = ["File,Mask,Subject,,Dose (mg)", "a,m,007,x,NA", "b,m,s,,1", "b,m,s,,2"]
    Path("t.csv").write_text("\n".join(lines))
    assert [dict(entry.cells) for entry in read_manifest("t.csv")] == [
        {"subject": "007", "dose_mg": "NA"},
        {"subject": "s", "dose_mg": ""},
    ]
