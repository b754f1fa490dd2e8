"""Slides and OME-Zarr: only what the work needs is read, and it gives the same values."""

import json
from pathlib import Path

import numpy as np
import pytest
import tifffile
import zarr
from hypothesis import given
from hypothesis import strategies as st

import texgauge as tg
from texgauge.core.regions import area_weights
from texgauge.entropy import slide_maps
from texgauge.io import canvas

IMAGE = (tg.color_fbm((200, 312), 0.3, (50, 5, 5), np.diag([90, 20, 20]), rng=0) * 255).astype("u1")
HALF = IMAGE.reshape(100, 2, 156, 2, 3).mean(axis=(1, 3)).astype("u1")
BOXES = {"near": (10, 20, 74, 84), "far": (130, 240, 190, 310)}


def write_tiff(path, planar=False, subifds=True):
    with tifffile.TiffWriter(path, ome=subifds) as file:
        for level, image in enumerate((IMAGE, HALF)):
            own = {"subfiletype": 1} if level else {"subifds": 1} if subifds else {}
            file.write(
                np.moveaxis(image, 2, 0) if planar else image,
                tile=(32, 48),
                photometric="rgb",
                planarconfig="separate" if planar else "contig",
                compression="zlib",
                resolution=(20_000 >> level,) * 2,
                resolutionunit="centimeter",
                metadata={"PhysicalSizeX": 0.5, "PhysicalSizeY": 0.5} if subifds else None,
                **own,
            )


def write_zarr(path, version=2, names="RGB"):
    group = zarr.open_group(path, mode="w", zarr_format=version)
    for level, image in enumerate((IMAGE, HALF)):
        group.create_array(str(level), shape=(3, *image.shape[:2]), dtype="u1", chunks=(1, 64, 64))
        group[str(level)][:] = np.moveaxis(image, 2, 0)
    axes = [{"name": name, "type": "space", "unit": "micrometer"} for name in "yx"]
    levels = [
        {"path": str(n), "coordinateTransformations": [{"type": "scale", "scale": [1, x, x]}]}
        for n, x in enumerate((0.5, 1))
    ]
    metadata = {
        "multiscales": [{"axes": [{"name": "c", "type": "channel"}, *axes], "datasets": levels}],
        "omero": {"channels": [{"label": name} for name in names]},
    }
    group.attrs.update(metadata if version == 2 else {"ome": metadata})


WRITERS = {
    "a.ome.tif": write_tiff,
    "planar.ome.tif": lambda path: write_tiff(path, planar=True),
    "pages.tif": lambda path: write_tiff(path, subifds=False),
    "a.ome.zarr": write_zarr,
    "new.zarr": lambda path: write_zarr(path, 3),
}


def draw(path, boxes):
    features = [
        {
            "type": "Feature",
            "properties": {"name": name},
            "geometry": {
                "type": "Polygon",
                "coordinates": [[[b, a], [d, a], [d, c], [b, c], [b, a]]],
            },
        }
        for name, (a, b, c, d) in boxes.items()
    ]
    Path(path).write_text(json.dumps({"type": "FeatureCollection", "features": features}))


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(canvas, "_PIECE", 100**2)
    monkeypatch.setattr(canvas, "_BLOCK", 50)
    draw("d.geojson", BOXES)


@pytest.fixture(params=WRITERS)
def slide(request):
    WRITERS[request.param](request.param)
    return request.param


def test_regions_have_the_values_of_the_whole_image_or_of_the_level_that_fits(slide):
    assert np.array_equal(tg.read_image(slide), IMAGE)
    for spacing, image, factor in ((None, IMAGE, 1), (0.001, HALF, 2)):
        options = {"mask": "d.geojson", "spacing": spacing}
        rows = tg.measure_files(slide, measure="dispersion", **options)
        table = tg.feature_files(slide, sets="shape,intensity", **options)
        for row, own, box in zip(rows, table, BOXES.values(), strict=True):
            top, left, bottom, right = np.array(box) // factor
            gray = tg.to_gray(image[top:bottom, left:right])
            assert row["value"] == pytest.approx(tg.dispersion_entropy(gray))
            assert row["row_spacing"] == pytest.approx(0.0005 * factor)
            assert own["intensity_mean"] == pytest.approx(gray.mean())
            assert own["shape_centroid_x"] == pytest.approx((box[1] + box[3] - 1) / 2)


def test_a_spacing_between_levels_takes_the_area_means_of_the_finer(slide):
    tifffile.imwrite("plain.tif", HALF, resolution=(10_000,) * 2, resolutionunit="centimeter")
    ours, plain = tg.feature_files([slide, "plain.tif"], sets="intensity,glcm", spacing=0.0017)
    for name in ("intensity_variance", "glcm_contrast", "row_spacing"):
        assert ours[name] == pytest.approx(plain[name])
    assert tg.compare(slide, "plain.tif", spacing=0.0017).delta_e == pytest.approx(0, abs=1e-6)


@given(st.integers(1, 40), st.integers(1, 40), st.data())
def test_area_weights_are_the_shares_of_overlap(new, more, data):
    old, start = new + more, data.draw(st.integers(0, new - 1))
    weights, sources = area_weights(old, new, slice(start, new))
    values = np.random.default_rng(old).random(old)
    expected = values.repeat(new).reshape(new, old).mean(axis=1)
    assert weights @ values[sources] == pytest.approx(expected[start:])


def test_masks_of_pixels_and_stability_serve_on_a_slide():
    write_tiff("a.ome.tif")
    tifffile.imwrite("plain.tif", IMAGE)
    labels = np.zeros((200, 312), "u1")
    labels[:40, :50], labels[150:, 200:260] = 1, 2
    tifffile.imwrite("labels.tif", labels)
    for name in ("a.ome", "plain"):
        tg.feature_files(
            f"{name}.tif",
            mask="labels.tif",
            labels=True,
            sets="intensity",
            stability=True,
            output=f"{name}.csv",
        )
    ours, plain = (
        np.genfromtxt(f"{name}.stability.csv", delimiter=",") for name in ("a.ome", "plain")
    )
    assert ours == pytest.approx(plain, nan_ok=True)


def test_a_slide_past_the_limit_gives_its_regions_and_refuses_the_whole():
    tile = np.random.default_rng(0).integers(256, size=(4096, 4096), dtype="u1") // 128 * 99
    tiles = (tile if n == 0 else None for n in range(12 * 9))
    tifffile.imwrite("huge.tif", tiles, shape=(33_000, 46_000), dtype="u1", tile=tile.shape)
    draw("d.geojson", {"small": (0, 0, 64, 64), "all": (0, 0, 33_000, 46_000)})
    small, large = tg.measure_files("huge.tif", mask="d.geojson", measure="permutation")
    assert small["value"] == pytest.approx(tg.permutation_entropy(tile[:64, :64]))
    (whole,) = tg.measure_files("huge.tif")
    assert all("coarser --spacing" in row["message"] for row in (large, whole))
    with pytest.raises(ValueError, match="windows is past the limit"):
        tg.map_file("huge.tif")


def test_a_zarr_folder_is_one_image_whose_channels_stand_side_by_side():
    write_zarr("plate/A/1.zarr", names=["DAPI", "CD8", "Ki67"])
    options = {"mask": "d.geojson", "region": "near", "sets": "intensity", "output": "t.csv"}
    (row,) = tg.feature_files("plate", **options)
    assert row["intensity_mean_CD8"] == pytest.approx(IMAGE[10:74, 20:84, 1].mean())
    zarr.open_array("plate/A/1.zarr/0")[1] = 7
    assert tg.feature_files("plate", resume=True, **options)[0]["intensity_mean_CD8"] == 7


@pytest.mark.filterwarnings("ignore::texgauge.UndefinedEntropyWarning")
@pytest.mark.parametrize("keep_range", [True, False])
@pytest.mark.parametrize("measure", ["distribution", "sample", "dispersion", "permutation"])
def test_a_map_in_tiles_has_no_seams(measure, keep_range, monkeypatch):
    monkeypatch.setattr(slide_maps, "_TILE", 70)
    write_tiff("a.ome.tif")
    options = {"window": 24, "step": 11, "keep_range": keep_range}
    expected = tg.entropy_map(tg.to_gray(IMAGE), measure, **options)
    assert tg.map_file("a.ome.tif", measure, **options) == pytest.approx(expected, nan_ok=True)


def test_the_map_of_a_region_covers_its_box_and_resumes(cli):
    write_tiff("a.ome.tif")
    command = "map a.ome.tif --mask d.geojson --region far --step 4 -o m.npy -o m.png -o m.tif"
    for more in ([], ["--resume"]):
        assert cli(*command.split(), "--jobs", 1, *more)[0] == 0
    expected = tg.entropy_map(tg.to_gray(IMAGE)[130:190, 240:310], step=4)
    assert np.load("m.npy") == pytest.approx(expected)
    with tifffile.TiffFile("m.tif") as file:
        assert file.imagej_metadata["xorigin"] == pytest.approx(-(240 + 14) / 4)
