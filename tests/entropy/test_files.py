"""Regions, manifests and faults on the way from files to rows."""

import os
import tracemalloc
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path

import numpy as np
import pytest
import tifffile
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_array_equal

import texgauge as tg
from texgauge.core.regions import resample_region
from texgauge.entropy.patterns import Permutation

IMAGE = np.random.default_rng(6).integers(0, 256, (60, 60), np.uint8)
LEFT = np.tile(np.arange(60) < 24, (60, 1))


@pytest.fixture(autouse=True)
def here(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    os.makedirs("study/in")
    for name, array in {"in/a": IMAGE, "in/b": IMAGE.T, "left": LEFT, "right": ~LEFT}.items():
        np.save(f"study/{name}.npy", array)


@pytest.mark.parametrize(
    "text",
    [
        "file,mask\nin/a.npy,left.npy\nin/a.npy,right.npy\nin/b.npy,\n",
        "\ufeffImage;Note;Mask Path\r\nin\\a.npy;x;.\\left.npy\r\n"
        " in/a.npy;;right.npy \r\nin/b.npy;;NA",
    ],
)
def test_a_manifest(cli, text):
    Path("study/m.csv").write_text(text, encoding="utf-8")
    rows = tg.measure_files(manifest="study/m.csv", output="t.csv")
    assert [(row["file"], row["mask"], row["value"], row["measured_share"]) for row in rows] == [
        ("study/in/a.npy", "left.npy", tg.distribution_entropy(IMAGE[:, :24]), 0.4),
        ("study/in/a.npy", "right.npy", tg.distribution_entropy(IMAGE[:, 24:]), 0.6),
        ("study/in/b.npy", None, None, None),
    ]
    whole = Path("t.csv").read_bytes()
    assert cli("entropy", "--manifest", "study/m.csv", "-o", "t.csv", "--resume")[0] == 1
    assert Path("t.csv").read_bytes() == whole
    assert cli("entropy", "--manifest", "study/m.csv", "-o", "study/m.csv", "--overwrite")[0] == 2


def test_a_manifest_s_other_columns_are_carried_and_follow_its_edits():
    def measured(group):
        Path("study/m.csv").write_text(
            "file,mask,Subject,group,channel,b\n"
            f"in/a.npy,left.npy,=p1,{group},T1,800\nin/b.npy,,p2,NA,T2,\n"
        )
        rows = tg.measure_files(manifest="study/m.csv", output="t.csv", resume=True)
        return [[*row.items()][-4:] for row in rows]

    assert [dict(cells) for cells in measured("ill")] == [
        {"subject": "=p1", "group": "ill", "manifest_channel": "T1", "manifest_b": "800"},
        {"subject": "p2", "group": "NA", "manifest_channel": "T2", "manifest_b": None},
    ]
    assert ("group", "well") in measured("well")[0]
    assert ",'=p1,well,T1,800" in Path("t.csv").read_text()


def test_a_manifest_without_masks_lists_whole_images():
    manifest = Path("study/m.csv")
    manifest.write_text("file,subject,dose\nin/a.npy,in,2.5\n")
    (row,) = tg.measure_files(manifest=manifest)
    assert (row["value"], row["dose"]) == (tg.distribution_entropy(IMAGE), "2.5")
    with pytest.raises(ValueError, match="labels needs masks"):
        tg.measure_files(manifest=manifest, labels=True)
    with pytest.raises(ValueError, match="stability needs masks"):
        tg.feature_files(manifest=manifest, stability=True)
    for column, cell in (("roi", "left.npy"), ("roi", "moved.nii.gz"), ("tumor_mask", "RS")):
        manifest.write_text(f"file,{column}\nin/a.npy,{cell}\n")
        with pytest.raises(ValueError, match=f"its column {column} may hold masks"):
            tg.measure_files(manifest=manifest)


def test_inverting_and_resampling_a_mask(cli):
    np.save("small.npy", LEFT[::2, ::2])
    options = ["--mask", "small.npy", "--invert-mask", "--resample-mask"]
    assert (
        str(tg.distribution_entropy(IMAGE[:, 24:])) in cli("entropy", "study/in/a.npy", *options)[1]
    )
    assert cli("map", "study/in/a.npy", "-o", "m.npy", "--window", 60, *options)[0] == 0
    assert np.load("m.npy").item() == pytest.approx(tg.distribution_entropy(IMAGE[:, 24:]))


@pytest.mark.parametrize("options", [{}, {"delay": 3}, {"scales": 2}, {"m": (1, 3)}])
def test_scattered_labels_equal_their_masks(options):
    labels = np.zeros((60, 60), np.uint8)
    labels[:11, 2:13] = labels[14:20, 40:50] = labels[59, 59] = 7
    np.save("m.npy", labels)
    rows = tg.measure_files("study/in/a.npy", mask="m.npy", labels=True, bins=16, **options)
    expected = tg.multiscale_entropy(IMAGE, mask=labels, bins=16, **{"scales": 1} | options)
    assert [row["value"] for row in rows] == expected.tolist()


def test_regions_are_made_one_at_a_time():
    labels = (np.arange(512)[:, None] // 32 * 16 + np.arange(512) // 32 + 1).astype(np.uint16)
    labels[-1, :256] = labels[0, 256:] = np.arange(256, 0, -1)
    np.save("m.npy", labels)
    np.save("a.npy", np.resize(IMAGE, (512, 512)))
    tg.measure_files("a.npy", "permutation")
    tracemalloc.start()
    rows = tg.measure_files("a.npy", "permutation", mask="m.npy", labels=True)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert (len(rows), peak < 60 * labels.size) == (256, True)


@given(st.integers(0, 10**6))
def test_a_resampled_pixel_is_inside_if_all_that_it_covers_is(seed):
    rng = np.random.default_rng(seed)
    shape = rng.integers(2, 14, 2)
    smaller, start = rng.integers(1, shape + 1), rng.integers(0, shape // 2)
    box = tuple(map(slice, start, rng.integers(start + 1, shape + 1)))
    whole, found = np.zeros(shape, bool), np.zeros(smaller, bool)
    whole[box] = rng.random(whole[box].shape) < 0.95
    new_box, found_inside = resample_region(box, whole[box], shape, smaller)
    found[new_box] = found_inside
    fine = np.kron(whole, np.ones(smaller, bool))
    assert_array_equal(found, fine.reshape(smaller[0], shape[0], smaller[1], -1).all(axis=(1, 3)))


def test_infinity_matters_only_inside():
    np.save("a.npy", np.where(LEFT, IMAGE, np.inf))
    assert tg.measure_files("a.npy", mask="study/left.npy")[0]["status"] == "ok"
    assert "infinity" in tg.measure_files("a.npy", mask="study/right.npy")[0]["message"]


@pytest.mark.parametrize("kind", [ValueError, OSError, KeyError])
@pytest.mark.parametrize("workers", [None, 1])
def test_a_bug_ends_the_run_and_keeps_the_rows(cli, monkeypatch, kind, workers):
    for number in range(40):
        np.save(f"study/in/a{number}.npy", IMAGE[: 20 + number])
    tally = Permutation.tally

    def broken(self, templates):
        if templates.image.values.shape == (50, 60):
            raise kind("our own")
        return tally(self, templates)

    monkeypatch.setattr(Permutation, "tally", broken)
    on_workers = partial(tg.measure_files, "study/in", "permutation", output="t.csv")
    command = partial(cli, "entropy", "study/in", "--measure", "permutation", "-o", "t.csv")
    with ThreadPoolExecutor(1) as threads, pytest.raises(kind, match="fault in texgauge"):
        on_workers(executor=threads) if workers else command()
    table = Path("t.csv").read_text()
    assert all(f"a{number}.npy,0" in table for number in range(30))
    assert "unreadable" not in table


def test_the_report_keeps_channels_apart_and_crops_to_regions(browse, tmp_path):
    names = {"axes": "CYX", "Channel": {"Name": ["<b>DAPI", "GFP"]}}
    tifffile.imwrite("a.ome.tif", np.array([IMAGE, IMAGE.T]), metadata=names)
    labels = np.zeros((60, 60), np.uint8)
    labels[5:15, 5:45], labels[25:35, 15:55] = 1, 2
    np.save("m.npy", labels)
    tg.measure_files("a.ome.tif", mask="m.npy", labels=True, report="r.html")
    page = browse(tmp_path / "r.html")
    assert [text.split()[-1] for text in page.locator("h2").all_inner_texts()[:2]] == [
        "<b>DAPI",
        "GFP",
    ]
    sizes = page.eval_on_selector_all(
        ".gallery img", "all => all.map(i => [i.naturalWidth, i.naturalHeight])"
    )
    assert sizes == [[160, 64]] * 4
