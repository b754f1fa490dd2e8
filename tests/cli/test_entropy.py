import csv
import io
import json
import os
import subprocess
import sys

import nibabel
import numpy as np
import pytest
import tifffile
from PIL import Image
from skimage import color
from skimage import data as samples

import texgauge as tg
from texgauge.entropy.job import EntropyJob
from texgauge.io.discovery import Entry
from texgauge.papers.entropy_photographs import UIUC
from texgauge.report.entropy import entropy_page
from texgauge.report.maps import map_extent

GRASS, BRICK = samples.grass()[:40, :48], samples.brick()[:40, :48]


@pytest.fixture(autouse=True)
def here(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def save(path, image):
    os.makedirs(os.path.dirname(path) or ".", exist_ok=True)
    Image.fromarray(image).save(path)
    return path


def table(text):
    return list(csv.DictReader(io.StringIO(text, newline="")))


def test_a_folder_becomes_a_table_whatever_is_in_it(cli, tmp_path):
    save("in/10.png", GRASS)
    save("in/2.png", samples.chelsea()[:40, :40])
    save("in/tiny.png", GRASS[:2, :2])
    (tmp_path / "in/3.png").write_text("not an image")
    (tmp_path / "in/notes.txt").write_text("x")
    tifffile.imwrite("in/stack.tif", np.stack([GRASS, BRICK, GRASS]), photometric="minisblack")
    status, out, err = cli("entropy", "in", "--measure", "distribution,sample", "--r", 0.01)
    rows = table(out)
    assert status == 1
    assert "Passed over 1" in err
    assert "in: 60% of 5" in err
    assert "--m 1 or --r 0.02" in err
    assert "too small biases a study toward large regions. The first is in/tiny.png: " in err
    assert ",".join(rows[0]).startswith(
        "file,page,region,measure,scale,value,dequantized,error,status,windows,levels_used,message,"
    )
    assert [(row["file"][3:], row["page"], row["status"]) for row in rows[::2]] == [
        ("2.png", "0", "ok"),
        ("3.png", "0", "unreadable"),
        ("10.png", "0", "ok"),
        *(("stack.tif", page, "ok") for page in "012"),
        ("tiny.png", "0", "too_small"),
    ]
    assert "gray" in rows[0]["message"]
    assert "not an image" in rows[2]["message"]
    assert float(rows[4]["value"]) == tg.distribution_entropy(GRASS)
    assert float(rows[4]["dequantized"]) == tg.distribution_entropy(GRASS, binning="dequantized")
    assert (rows[5]["status"], rows[5]["value"], rows[5]["A"]) == ("undefined", "", "0")


def test_flags_reach_their_measures(cli):
    save("a.png", BRICK)
    flags = "--m 1x2 --delay 2 --bins 64 --value-range -10,300.5 --no-normalize --base 2 --scales 2"
    assert cli("entropy", "a.png", "--measure", "all", *flags.split(), "-o", "t.jsonl")[:2] == (
        0,
        "",
    )
    with open("t.jsonl") as file:
        rows = [json.loads(line) for line in file]
    common = {"m": (1, 2), "delay": 2, "value_range": (-10, 300.5), "base": 2, "scales": 2}
    assert len(rows) == 12
    expected = tg.multiscale_entropy(BRICK, bins=64, normalize=False, **common)
    assert [row["value"] for row in rows[:2]] == expected.tolist()
    assert [row["value"] for row in rows[2:4]] == tg.multiscale_entropy(
        BRICK, "sample", **common
    ).tolist()


@pytest.mark.parametrize(
    "flags",
    [
        "--m 0",
        "--m 2.5",
        "--m 99",
        "--bins 1",
        "--r 1",
        "--measure nope",
        "--labels",
        "-o t.xlsx",
        "--resume",
    ],
)
def test_wrong_usage_exits_with_2_and_writes_nothing(cli, flags):
    save("a.png", GRASS)
    status, out, err = cli("entropy", "a.png", *flags.split())
    assert (status, out, os.listdir()) == (2, "", ["a.png"])
    assert err.startswith("texgauge: ")


@pytest.mark.slow
@pytest.mark.parametrize(
    "command", ["entropy a.png -o x.csv", "entropy a.png --report x.html", "map a.png -o x.npy"]
)
def test_existing_files_are_kept_unless_told(cli, tmp_path, command):
    save("a.png", GRASS)
    target = tmp_path / command.split()[-1]
    target.write_bytes(b"precious")
    assert cli(*command.split())[0] == cli(*command.split(), "--resume")[0] == 2
    assert target.read_bytes() == b"precious"
    assert cli(*command.split(), "--overwrite")[0] == 0
    assert target.read_bytes() != b"precious"


def test_names_stay_text(cli, browse, tmp_path):
    names = ["=1+1.png", "<b>/<b>.png", "$\\x$/a.png"]
    for name, image in zip(names, (GRASS, BRICK, GRASS[:2]), strict=True):
        save(name, image)
    status, out, _ = cli("entropy", *names, "--scales", 2, "--report", "r.html")
    assert (status, table(out)[0]["file"]) == (0, "'=1+1.png")
    page = browse(tmp_path / "r.html")
    assert "<b>/<b>.png" in page.inner_text("body")
    assert "too_small" in page.inner_text("body")
    assert page.locator("img").count() == 4  # by folder, by scale, and the two extremes


@pytest.mark.skipif(sys.platform != "linux", reason="other systems refuse such names")
def test_a_name_that_is_not_unicode():
    save(os.fsdecode(b"in/caf\xe9.png"), GRASS)
    for _ in range(2):
        (row,) = tg.measure_files("in", output="t.csv", resume=True)
        assert row["value"] == tg.distribution_entropy(GRASS)


def test_the_report_stays_small_with_many_rows(browse, tmp_path):
    (row,) = tg.measure_files(save("a.png", GRASS))
    rows = [
        row
        | {"file": f"f{n % 50}/{n}.png", "dequantized": n / 1e4}
        | ({} if n % 5 else {"value": None})
        for n in range(10_000)
    ]
    (tmp_path / "r.html").write_text(
        entropy_page(
            EntropyJob.of("distribution", {}),
            [(Entry("", "a.png", ""), row | {"pages": 1}) for row in rows],
        )
    )
    assert (tmp_path / "r.html").stat().st_size < 1.5e6
    assert browse(tmp_path / "r.html").locator("tr").count() < 600


def test_masks_by_name(cli):
    inside = np.zeros(GRASS.shape, np.uint8)
    inside[3:30, 10:45] = 255
    for name in "abcd":
        save(f"in/sub/{name}.tif", GRASS)
    save("in/masks/sub/a.png", inside)
    save("in/masks/sub/b.png", inside.T)
    save("in/masks/sub/d.png", inside * 0)
    status, out, _ = cli("entropy", "in", "--masks", "in/masks")
    rows = table(out)
    assert (status, [row["status"] for row in rows]) == (
        1,
        ["ok", "bad_mask", "bad_mask", "empty_region"],
    )
    assert float(rows[0]["value"]) == tg.distribution_entropy(GRASS[3:30, 10:45])
    assert "c.*" in rows[2]["message"]


def test_labels_patches_rims_and_one_range():
    labels = np.zeros(GRASS.shape, np.uint8)
    labels[:24, :24], labels[:, 26:], labels[39, 0] = 1, 7, 9
    image = np.where(labels == 1, GRASS // 3, GRASS)
    image[30, 5] = 255  # in no region
    files = {"paths": save("a.png", image), "mask": save("m.png", labels), "labels": True}

    def values(**options):
        return [row["value"] for row in tg.measure_files(**files, **options)]

    first, second = image[:24, :24], image[:, 26:]
    assert [row["region"] for row in tg.measure_files(**files)] == ["1", "7", "9"]
    assert values() == [tg.distribution_entropy(first), tg.distribution_entropy(second), None]
    assert values(erode=2)[0] == tg.distribution_entropy(first[2:-2, 2:-2])
    patches = [
        tg.distribution_entropy(first[r : r + 12, c : c + 12]) for r in (0, 12) for c in (0, 12)
    ]
    assert values(patch=12)[::2] == [pytest.approx(np.mean(patches)), None]
    whole = (image[labels > 0].min(), image[labels > 0].max())
    assert values(keep_range=True)[0] == tg.distribution_entropy(first, value_range=whole)


def test_channels():
    image = samples.immunohistochemistry()[:40, :40]
    save("a.png", image)
    tifffile.imwrite("b.tif", image * np.uint16(257))
    hed = color.rgb2hed(image)
    for channel, plane in {
        "green": image[..., 1],
        "hematoxylin": hed[..., 0],
        "eosin": hed[..., 1],
    }.items():
        rows = tg.measure_files(["a.png", "b.tif"], channel=channel)
        assert [row["value"] for row in rows] == [tg.distribution_entropy(plane)] * 2


def test_volumes_give_a_row_per_slice_and_can_be_resampled():
    volume = np.stack([GRASS.T, BRICK.T], axis=2)
    nibabel.Nifti1Image(volume, np.diag([0.5, 0.25, 3, 1])).to_filename("a.nii.gz")
    inside = np.zeros_like(volume)
    inside[:30, 4:, 1] = 1
    nibabel.Nifti1Image(inside, np.diag([0.5, 0.25, 3, 1])).to_filename("m.nii.gz")
    empty, row = tg.measure_files("a.nii.gz", mask="m.nii.gz")
    assert (empty["status"], row["row_spacing"], row["col_spacing"]) == ("empty_region", 0.25, 0.5)
    assert row["value"] == tg.distribution_entropy(BRICK[4:, :30])
    _, row = tg.measure_files("a.nii.gz", mask="m.nii.gz", spacing=0.5)
    halved = BRICK[4:, :30].reshape(18, 2, 30).mean(axis=1)
    assert (row["row_spacing"], row["value"]) == (0.5, tg.distribution_entropy(halved))


@pytest.mark.parametrize("folder", ["gray", "color"])
def test_all_variants_of_a_picture_give_one_row_of_values(data, folder):
    inside = np.zeros((48, 64), np.uint8)
    inside[2:33, 20:60] = 1
    for mask in (None, save("m.png", inside)):
        rows = tg.measure_files(data / "variants" / folder, "all", mask=mask, r=0.5)
        assert len(rows) == 6 * len(list((data / "variants" / folder).iterdir()))
        assert len({(row["measure"], row["value"], row["dequantized"]) for row in rows}) == 6
        assert {row["status"] for row in rows} == {"ok"}


def test_uiuc_classes_come_in_the_published_order(cli, data):
    rows = table(cli("entropy", data / "uiuc")[1])
    means = [
        np.mean([float(r["value"]) for r in rows if f"/{name}/" in r["file"]]) for name in UIUC
    ]
    assert len(rows) == 200
    assert means == sorted(means)
    assert means == pytest.approx([mean for mean, _ in UIUC.values()], abs=0.02)


def test_map_writes_numbers_and_a_figure(cli):
    save("a.png", GRASS)
    outputs = ["-o", "m.npy", "-o", "m.tif", "-o", "m.png"]
    assert cli("map", "a.png", "--window", "12,16", "--step", 4, *outputs)[0] == 0
    expected = tg.entropy_map(GRASS, window=(12, 16), step=4)
    np.testing.assert_array_equal(np.load("m.npy"), expected)
    np.testing.assert_array_equal(tifffile.imread("m.tif"), expected.astype(np.float32))
    assert Image.open("m.png").width > 600
    # The first cell is centered on its window, at row 5.5 and column 7.5.
    assert map_extent(expected.shape, (12, 16), (4, 4)) == (5.5, 41.5, 35.5, 3.5)
    assert cli("map", "a.png", "-o", "a.png", "--overwrite")[0] == 2


def test_import_and_help_stay_light():
    code = """
import sys
from texgauge.cli.app import COMMANDS, main
for arguments in ([], *([name] for name in COMMANDS)):
    try: main([*arguments, "--help"])
    except SystemExit as stop: assert not stop.code
assert not {"numba", "matplotlib", "dask", "distributed", "sklearn"} & sys.modules.keys()
"""
    subprocess.run([sys.executable, "-c", code], check=True, stdout=subprocess.DEVNULL)
