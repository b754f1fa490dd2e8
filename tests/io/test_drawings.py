"""Regions that were drawn in QuPath or ImageJ."""

import gzip
import json
import zipfile
from pathlib import Path

import numpy as np
import pytest
import skimage.measure
import tifffile
from numpy.testing import assert_array_equal, assert_equal
from roifile import ROI_OPTIONS, ROI_SUBTYPE, ROI_TYPE, ImagejRoi, roiwrite

import texgauge as tg
from texgauge.io.masks.regions import read_regions

SHAPE = (90, 120)
ROWS, COLS = np.indices(SHAPE) + 0.5
IMAGE = np.random.default_rng(0).integers(0, 256, SHAPE, np.uint8)


@pytest.fixture(autouse=True)
def here(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    tifffile.imwrite("a.tif", IMAGE)


def ring(left, top, right, bottom):
    return [[left, top], [right, top], [right, bottom], [left, bottom], [left, top]]


def box(left, top, right, bottom):
    return (left < COLS) & (right > COLS) & (top < ROWS) & (bottom > ROWS)


def feature(coordinates, kind="Polygon", plane=None, **properties):
    geometry = {"type": kind, "coordinates": coordinates} | ({"plane": plane} if plane else {})
    return {"type": "Feature", "geometry": geometry, "properties": properties}


def geojson(*features):
    Path("m.geojson").write_text(json.dumps({"type": "FeatureCollection", "features": features}))
    return "m.geojson"


def rectangle(left, top, right, bottom, roitype=ROI_TYPE.RECT, **fields):
    return ImagejRoi(roitype=roitype, left=left, top=top, right=right, bottom=bottom, **fields)


def pixels(mask, **options):
    """Return the pixels of each region, or its problem."""
    by_name = {}
    for region in read_regions(mask, SHAPE, **options).split()[1]:
        inside = np.zeros(SHAPE, bool)
        inside[region.box] = region.problem is None and region.inside
        by_name[region.name] = region.problem or inside
    return by_name


def test_qupath_objects_have_names_classes_and_holes():
    gland, lumen, other = (2, 3, 100, 80), (10, 20, 30, 25), (105, 5, 115, 9)
    mask = geojson(
        feature([ring(*gland), ring(*lumen)], name="gland", classification={"name": "Tumor"}),
        feature([5, 5], "Point"),
        feature(
            [[ring(*lumen)], [ring(*other)]], "MultiPolygon", classification={"names": [*"AB"]}
        ),
        feature([ring(*other)], classification={"name": "Tumor"}),
    )
    assert_equal(
        pixels(mask),
        {"gland": box(*gland) & ~box(*lumen), "3": box(*lumen) | box(*other), "4": box(*other)},
    )
    rows = tg.measure_files("a.tif", "permutation", mask=mask)
    assert [row["region_class"] for row in rows] == ["Tumor", "A: B", "Tumor"]
    assert rows[2]["value"] == tg.permutation_entropy(IMAGE[5:9, 105:115])
    assert list(pixels(mask, names=["Tumor"])) == ["gland", "4"]
    assert_equal(pixels(mask, names=["3", "4"], union=True), {None: box(*lumen) | box(*other)})


def test_every_form_of_an_export():
    one = feature([ring(8, 8, 40, 30)])
    root = {"type": "Feature", "geometry": None, "properties": {"childObjects": [one]}}
    for name, content in {"a": one, "b": [one], "c": one["geometry"], "d": root}.items():
        Path(f"{name}.json").write_text(json.dumps(content))
    Path("e.geojson.gz").write_bytes(gzip.compress(json.dumps(one).encode()))
    with zipfile.ZipFile("f.zip", "w") as archive:
        archive.writestr("f.geojson", json.dumps(one))
    for name in ("a.json", "b.json", "c.json", "d.json", "e.geojson.gz", "f.zip"):
        assert_equal(pixels(name), {"1": box(8, 8, 40, 30)})


def test_a_pixel_is_inside_if_its_center_is():
    rng = np.random.default_rng(1)
    scribbles = [rng.uniform(-5, size, (9, 2)) for size in (20, 60, 130, 130)]
    regions = pixels(geojson(*(feature([points.tolist()]) for points in scribbles)))
    centers = np.column_stack([COLS.ravel(), ROWS.ravel()])
    for points, inside in zip(scribbles, regions.values(), strict=True):
        assert_array_equal(inside.ravel(), skimage.measure.points_in_poly(centers, points))


def test_neighbors_share_no_pixel_on_their_border():
    left, right = [[0, 0], [80, 80], [0, 80]], [[0, 0], [80, 0], [80, 80]]
    regions = pixels(geojson(feature([left]), feature([right])))
    assert_array_equal(regions["1"], box(0, 0, 80, 80) & (COLS <= ROWS))
    assert_array_equal(regions["2"], box(0, 0, 80, 80) & (COLS > ROWS))


def test_a_faulty_object_costs_only_its_own_row():
    mask = geojson(
        feature([ring(110, 80, 130, 95)]),
        feature([ring(200, 8, 240, 30)]),
        feature([[[1, 2], [3]]]),
        feature([ring(3.1, 3.1, 3.3, 3.3)]),
    )
    rows = tg.measure_files("a.tif", "permutation", mask=mask)
    assert [row["status"] for row in rows] == ["ok", "bad_mask", "bad_mask", "empty_region"]
    for row, words in zip(rows, ("cut at the image's edge", "beside", "damaged"), strict=False):
        assert words in row["message"]
    with pytest.raises(ValueError, match="'2' is faulty"):
        tg.compare("a.tif", "a.tif", mask_a=mask)


@pytest.mark.parametrize(
    ("name", "content", "words"),
    [
        ("m.geojson", '{"type": "FeatureColl', "not GeoJSON"),
        ("m.json", '{"EchoTime": 3}', "not GeoJSON"),
        ("m.geojson", '{"type": "Point", "coordinates": [1, 2]}', "no object with an area"),
        ("m.roi", "Iout", "no ImageJ ROI"),
        ("m.zip", "PK", "not a zip"),
    ],
)
def test_a_file_that_is_no_drawing(name, content, words):
    Path(name).write_text(content)
    (row,) = tg.measure_files("a.tif", "permutation", mask=name)
    assert (row["status"], words in row["message"], name in row["message"]) == ("bad_mask", 1, 1)


def test_the_shapes_of_imagej():
    path = []
    for first, *others in (ring(5, 5, 60, 70), ring(10, 20, 30, 25), ring(70, 5, 80, 9)):
        path += [0, *first, *(number for point in others for number in (1, *point)), 4]
    composite = {"shape_roi_size": len(path), "multi_coordinates": np.array(path, "f4")}
    angles = np.arange(12) * np.pi / 6
    spline = ImagejRoi.frompoints(45 + 40 * np.c_[np.cos(angles), np.sin(angles)], name="spline")
    spline.options |= ROI_OPTIONS.SPLINE_FIT
    rois = [
        rectangle(8, 9, 40, 30, name="box", group=2),
        rectangle(3, 4, 110, 85, ROI_TYPE.OVAL, name="oval"),
        rectangle(10, 10, 60, 40, rounded_rect_arc_size=20, name="rounded"),
        rectangle(5, 5, 80, 70, name="holed", **composite),
        ImagejRoi.frompoints([[20, 10], [61, 10], [20, 50]], name="wedge"),
        rectangle(1, 1, 9, 9, subtype=ROI_SUBTYPE.TEXT, text="a remark", name="text"),
        ImagejRoi(roitype=ROI_TYPE.LINE, x2=9, y2=9, name="ruler"),
        spline,
    ]
    roiwrite("RoiSet.zip", rois)
    regions = pixels("RoiSet.zip")
    radius = np.hypot(COLS - 45, ROWS - 45)
    assert radius[regions["spline"]].max() < 40.05 > 39.95 < radius[~regions.pop("spline")].min()
    assert_equal(
        regions,
        {
            "box": box(8, 9, 40, 30),
            "oval": np.hypot((COLS - 56.5) / 53.5, (ROWS - 44.5) / 40.5) < 1,
            "rounded": np.hypot(COLS - COLS.clip(20, 50), ROWS - ROWS.clip(20, 30)) < 10,
            "holed": box(5, 5, 60, 70) & ~box(10, 20, 30, 25) | box(70, 5, 80, 9),
            "wedge": box(20, 10, 61, 50) & ((COLS - 20) / 41 + (ROWS - 10) / 40 < 1),
        },
    )
    assert list(pixels("RoiSet.zip", names=["group 2"])) == ["box"]
    rectangle(8, 9, 40, 30).tofile("a.roi")
    assert_equal(pixels("a.roi"), {"1": box(8, 9, 40, 30)})


def places(mask, **options):
    rows = tg.measure_files("s.tif", "permutation", mask=mask, **options)
    return [(r["region"], r["time"], r["slice"], r["windows"]) for r in rows if r["region"]]


def test_objects_keep_to_their_slice_and_time_and_serve_every_channel():
    stack = np.broadcast_to(IMAGE[:12, :12], (2, 3, 2, 12, 12))
    tifffile.imwrite("s.tif", stack, imagej=True, metadata={"axes": "TZCYX"})
    square = [ring(0, 0, 5, 5)]
    mask = geojson(
        feature(square, name="a", objectType="annotation"),
        feature(square, name="a", plane={"c": -1, "z": 1, "t": 0}),
        feature(square, name="b", plane={"c": 0, "z": 2, "t": 1}),
    )
    rois = [
        rectangle(0, 0, 5, 5, name="a", position=2),
        rectangle(0, 0, 5, 5, name="a", c_position=1, z_position=2, t_position=1),
        rectangle(0, 0, 5, 5, name="b", position=11),
    ]
    roiwrite("m.zip", rois, name=["a", "a-1", "b"])
    for drawing in (mask, "m.zip"):
        assert places(drawing, channel=1) == [("a", 0, 0, 16), ("a", 0, 1, 16), ("b", 1, 2, 16)]
        assert places(drawing, channel=1, volume=True) == [("a", 0, None, 32), ("b", 1, None, 16)]
    assert len(places(geojson(feature(square)), channel=0)) == 6
    assert places(geojson(feature(square, objectType="cell")), channel=0) == [("1", 0, 0, 16)]
    (row, *_) = tg.measure_files("s.tif", mask=geojson(feature(square, plane={"z": 3})))
    assert "a slice or a time that the image lacks" in row["message"]


def test_a_roi_from_a_stack_serves_its_projection():
    rectangle(0, 0, 5, 5, position=4).tofile("m.roi")
    assert tg.measure_files("a.tif", "permutation", mask="m.roi")[0]["windows"] == 16


def test_cells_of_one_name_stay_apart_and_cost_only_their_size():
    cells = [feature([ring(x, x, x + 4, x + 4)], name="cell") for x in range(0, 3000, 10)]
    count, regions = read_regions(geojson(*cells), (3000, 3000), names=["cell"]).split()
    sizes = {region.name: region.inside.size for region in regions}
    assert (count, sizes) == (300, {f"cell ({number})": 16 for number in range(1, 301)})
