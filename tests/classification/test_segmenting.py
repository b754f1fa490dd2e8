"""Segmenting, and its files."""

import csv
from pathlib import Path

import numpy as np
import pytest
import tifffile
from scipy import ndimage

import texgauge as tg
from texgauge.classification import segmenting

ROWS, COLS = np.indices((250, 331))
DISK = np.hypot(ROWS - 120, COLS - 130) < 70
GLASS = COLS >= 280


def surface(grain, seed, shape=(96, 96)):
    noise = ndimage.gaussian_filter(np.random.default_rng(seed).normal(size=shape), grain)
    return np.clip(128 + 25 * noise / noise.std(), 0, 255).astype("u1")


IMAGE = np.where(DISK, surface(1.5, 20, DISK.shape), surface(0.6, 21, DISK.shape))
IMAGE[GLASS] = 243


@pytest.fixture(scope="module")
def model():
    images = [surface(grain, n + int(9 * grain)) for grain in (0.6, 1.5) for n in range(3)]
    return tg.train(images, ["=fine"] * 3 + ["coarse $x$"] * 3)


@pytest.fixture(autouse=True)
def slide(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    size = {"PhysicalSizeX": 0.5, "PhysicalSizeY": 0.5}
    tifffile.imwrite("a.ome.tif", IMAGE.repeat(2, 0).repeat(2, 1), tile=(64, 64), metadata=size)


def test_pixels_get_their_class_and_glass_none(model):
    labels = model.segment(IMAGE)
    assert (labels == np.where(GLASS, -1, DISK)).mean() > 0.96
    assert (
        model.segment(IMAGE, mask=DISK)[~ndimage.binary_dilation(DISK, iterations=8)] == -1
    ).all()
    with pytest.raises(ValueError, match="window=64"):
        model.segment(IMAGE, window=200)


@pytest.mark.parametrize(("window", "step"), [(32, 8), (24, 5), (16, 16), (32, 2)])
def test_tiles_leave_no_seams(model, monkeypatch, window, step):
    monkeypatch.setattr(segmenting, "_TILE_CELLS", 1000)
    whole = model.segment(IMAGE, window, step)
    monkeypatch.setattr(segmenting, "_TILE_CELLS", 8)
    assert np.array_equal(model.segment(IMAGE, window, step), whole)


def test_the_files_agree_with_each_other(model, cli):
    model.save("m.classifier")
    outputs = [word for end in ("ome.tif", "geojson", "svg", "csv") for word in ("-o", f"c.{end}")]
    assert (
        cli("segment", "a.ome.tif", "--model", "m.classifier", "--spacing", 0.001, *outputs)[0] == 0
    )
    with tifffile.TiffFile("c.ome.tif") as file:
        full, half = (level.asarray() for level in file.series[0].levels)
        assert 'PhysicalSizeX="1.0"' in file.ome_metadata
    assert np.array_equal(half, full[::2, ::2])
    assert np.array_equal(np.where(full > 2, -1, full - 1.0), model.segment(IMAGE))
    with open("c.csv", newline="") as file:
        areas = list(csv.DictReader(file))
    drawn = tg.feature_files("a.ome.tif", mask="c.geojson", sets="shape")
    assert [row["region"] for row in drawn[:2]] == model.classes
    for label, (row, region) in enumerate(zip(areas, drawn, strict=True), 1):
        assert int(row["pixels"]) == region["shape_area"] == 4 * np.sum(full == label)
        assert float(row["area_mm2"]) == pytest.approx(region["shape_area_mm2"])
    assert "coarse $x$: " in Path("c.svg").read_text(encoding="utf-8")


def test_a_stopped_run_resumes_with_only_the_other_tiles(monkeypatch):
    monkeypatch.setattr(segmenting, "_TILE_CELLS", 16)
    label, calls = segmenting.Segmenter.label, []

    def counted(*arguments):
        calls.append(1)
        if len(calls) == 4:
            raise KeyboardInterrupt
        return label(*arguments)

    options = {"clusters": 2, "spacing": 0.001}
    expected = tg.segment_file("a.ome.tif", **options).labels
    clusters = expected.repeat(8, 0).repeat(8, 1)[:250, :331][~GLASS]
    assert abs((clusters == DISK[~GLASS]).mean() - 0.5) > 0.42
    monkeypatch.setattr(segmenting.Segmenter, "label", counted)
    with pytest.raises(KeyboardInterrupt):
        tg.segment_file("a.ome.tif", output="c.tif", **options)
    resumed = tg.segment_file("a.ome.tif", output="c.tif", resume=True, **options)
    assert np.array_equal(resumed.labels, expected)
    assert len(calls) == 1 + 6


@pytest.mark.slow
def test_workers_give_the_same_labels(model):
    here = tg.segment_file("a.ome.tif", model, spacing=0.001).labels
    assert np.array_equal(tg.segment_file("a.ome.tif", model, spacing=0.001, jobs=2).labels, here)


def test_bare_glass_has_no_clusters():
    np.save("blank.npy", np.full((64, 64), 240, "u1"))
    with pytest.raises(ValueError, match="too little texture"):
        tg.segment_file("blank.npy", clusters=2)
