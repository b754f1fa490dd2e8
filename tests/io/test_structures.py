"""Structure sets and segmentations: a row for each structure, on the scan that it was drawn on."""

import numpy as np
import pydicom
import pytest
from made_scans import (
    BALL,
    FRAME,
    ORIGIN,
    SLAB,
    VOLUME,
    nifti,
    segmentation,
    slices,
    square,
    structure_set,
)
from numpy.testing import assert_array_equal
from pydicom import Dataset

import texgauge as tg
from texgauge.io.files import ImageFile
from texgauge.io.masks.regions import read_regions

pytestmark = pytest.mark.filterwarnings("ignore:.*(DS|patient name|person name).*")
TUMOR = [(at, square(3, 5, 14, 20)) for at in (1, 4)]
BODY = [(at, square(1, 1, 23, 27)) for at in range(6)]


@pytest.fixture(autouse=True)
def here(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return tmp_path


def voxels(scan, mask, **options):
    """Return the voxels of each region, or its problem."""
    with ImageFile(scan) as file:
        shape = file.read(0).pixels.shape
        regions = read_regions(mask, shape, file, range(file.pages), **options)
    by_name = {}
    for region in regions.split()[1]:
        inside = np.zeros((file.pages, *shape), bool)
        inside[region.box] = region.problem is None and region.inside
        by_name[region.name] = region.problem or inside
    return by_name


def edit(path, change=None, **fields):
    data = pydicom.dcmread(path)
    for name, value in fields.items():
        delattr(data, name) if value is None else setattr(data, name, value)
    if change:
        change(data)
    data.save_as(path)


def item(**fields):
    data = Dataset()
    data.update(fields)
    return data


def box(top, left, bottom, right):
    inside = np.zeros(VOLUME.shape[1:], bool)
    inside[top:bottom, left:right] = True
    return inside


def test_regions_are_picked_by_name_and_then_by_class(here):
    slices(here / "ct")
    mask = structure_set(here / "m.dcm", {"CTV": TUMOR, "node": TUMOR[:1], "body": BODY})
    kinds = enumerate(("GTV", "GTV", "CTV"), 1)
    observed = [item(ReferencedROINumber=n, RTROIInterpretedType=kind) for n, kind in kinds]
    edit(mask, RTROIObservationsSequence=observed)

    def rows(region):
        table = tg.measure_files("ct", "permutation", volume=True, mask=mask, region=region)
        return [(r["region"], r["region_class"], r["windows"] or r["message"]) for r in table]

    ctv, node = ("CTV", "GTV", 2 * 140), ("node", "GTV", 140)
    assert rows(None) == [ctv, node, ("body", "CTV", 6 * 21 * 25)]
    assert (rows("CTV"), rows("GTV")) == ([ctv], [ctv, node])
    message = "the mask has no region 'edema'; it has CTV, node, body, and the classes CTV, GTV"
    assert rows(["edema", "node"]) == [node, ("edema", None, message)]


@pytest.mark.parametrize(
    ("words", "outlines", "change"),
    [
        ("planes beside", [*BODY, (7, BODY[0][1])], None),
        ("between", [(2.4, BODY[0][1])], None),
        ("lies beside", [(2, BODY[0][1] + 90)], None),
        (
            "another frame",
            BODY,
            lambda d: d.StructureSetROISequence[1].update({"ReferencedFrameOfReferenceUID": "1.9"}),
        ),
        ("damaged", BODY, lambda d: d.ROIContourSequence[1].ContourSequence[2].ContourData.pop()),
    ],
)
def test_a_faulty_structure_costs_only_its_own_rows(here, words, outlines, change):
    slices(here / "ct")
    edit(mask := structure_set(here / "m.dcm", {"tumor": TUMOR, "body": outlines}), change)
    tumor, body = tg.measure_files("ct", "permutation", volume=True, mask=mask, keep_range=True)
    assert (tumor["windows"], body["region"], body["status"]) == (280, "body", "bad_mask")
    assert words in body["message"]
    assert_array_equal(voxels("ct", mask, invert=True, names=["tumor"])[None], ~SLAB)
    with pytest.raises(ValueError, match=f"'body' is faulty.*{words}.*--region"):
        voxels("ct", mask, invert=True)


def test_a_map_is_of_the_chosen_structures(here):
    slices(here / "ct")
    mask = structure_set(here / "m.dcm", {"tumor": TUMOR, "couch": [(9, BODY[0][1])]})
    options = {"window": 8, "step": 4, "page": 1}
    with pytest.raises(ValueError, match="'couch' is faulty"):
        tg.map_file("ct", "permutation", mask=mask, **options)
    for name, chosen in {
        "a.npy": {"mask": mask, "region": "tumor"},
        "b.npy": {"mask": SLAB[1]},
        "c.npy": {"mask": 1 + SLAB[1], "region": 2},
    }.items():
        tg.map_file("ct", "permutation", output=name, **chosen, **options)
        assert_array_equal(np.load(name), np.load("a.npy"))
    assert 0 < np.isnan(np.load("a.npy")).mean() < 1


A, B, HOLE, ISLAND = (2, 2, 16, 18), (8, 10, 22, 26), (4, 4, 14, 14), (6, 6, 8, 8)


@pytest.mark.parametrize(
    ("boxes", "kind", "inside"),
    [
        ([A, B], "CLOSED_PLANAR", box(*A) | box(*B)),
        ([A, A], "CLOSED_PLANAR", box(*A)),
        ([HOLE, A, HOLE, ISLAND, A], "CLOSED_PLANAR", box(*A) & ~box(*HOLE) | box(*ISLAND)),
        ([A, HOLE, B], "CLOSED_PLANAR", box(*A) & ~box(*HOLE) | box(*B)),
        ([(-9, -9, 40, 40), A], "CLOSED_PLANAR", ~box(*A)),
        ([A, B], "CLOSEDPLANAR_XOR", box(*A) ^ box(*B)),
    ],
)
def test_contours_on_one_slice(here, boxes, kind, inside):
    def set_kind(data):
        for contour in data.ROIContourSequence[0].ContourSequence:
            contour.ContourGeometricType = kind

    slices(here / "ct")
    edit(structure_set(here / "m.dcm", {"a": [(2, square(*b)) for b in boxes]}), set_kind)
    assert_array_equal(voxels("ct", "m.dcm")["a"][2], inside)


@pytest.mark.parametrize("noise", [0, 0.004, -0.004])
def test_pixels_on_an_outline_are_inside(here, noise):
    slices(here / "ct")
    diamond = np.array([(0, -1), (1, 0), (0, 1), (-1, 0)])
    outlines = [10 * diamond + 11, 9 * diamond + 11, np.array([(1, 24)]), [(20, 22), (20, 26)]]
    structure_set(here / "m.dcm", {"wall": [(0, np.add(o, noise)) for o in outlines]})
    distance = np.abs(np.indices(VOLUME.shape[1:]) - 11).sum(axis=0)
    inside = np.isin(distance, (9, 10)) | box(1, 24, 2, 25) | box(20, 22, 21, 27)
    assert_array_equal(voxels("ct", "m.dcm")["wall"][0], inside)


@pytest.mark.parametrize(
    ("on_regions", "listed", "fits"),
    [
        ("1.9", [FRAME], True),
        ("1.9", None, True),
        (FRAME, ["1.9"], True),
        ("1.9", [FRAME, "1.9"], False),
        ("1.9", ["1.8"], False),
    ],
)
def test_the_frame_of_reference_that_an_anonymizer_left(here, on_regions, listed, fits):
    slices(here / "ct")
    edit(structure_set(here / "m.dcm", {"a": TUMOR}, on_regions), FrameOfReferenceUID=FRAME)
    if listed:
        edit(
            "m.dcm",
            ReferencedFrameOfReferenceSequence=[item(FrameOfReferenceUID=f) for f in listed],
        )
    (row,) = tg.measure_files("ct", "permutation", volume=True, mask="m.dcm")
    assert row["windows"] == 280 if fits else "another frame" in row["message"]


@pytest.mark.parametrize(
    ("heights", "thickness", "tilt"),
    [
        (0.625 * np.arange(6), 0.625, 0),
        (5 * np.arange(6), 5, 0.3),
        ([0, 1, 2, 6.5, 11, 12.25], 4.5, 0.2),
        (2.5 * np.arange(6), 7.5, 0),
        (6.5 * np.arange(6), 4, 0),
    ],
)
def test_a_segmentation_fits_its_own_slices(here, heights, thickness, tilt):
    # Frames of 23 × 27 bits do not begin at whole bytes.
    files = slices(here / "ct", VOLUME[:, :23, :27])
    regions = {"slab": SLAB[:, :23, :27], "ball": BALL[:, :23, :27]}
    orientation = np.round([1, 0, 0, 0, np.cos(tilt), -np.sin(tilt)], 6).tolist()
    for path, height in zip(files, heights, strict=True):
        position = np.add(ORIGIN, [0, 0, height]).tolist()
        edit(path, ImagePositionPatient=position, ImageOrientationPatient=orientation)
        edit(path, SliceThickness=thickness)
    mask = segmentation(here / "m.dcm", files, regions)
    np.testing.assert_equal(voxels("ct", mask), regions)
    assert_array_equal(voxels(files[4], mask, names=["1"])["slab"][0], regions["slab"][4])


def test_a_segmentation_of_thicker_slices_needs_resampling(here):
    thick = slices(here / "thick", VOLUME[:2], series=2, sizes=(9, 0.5, 0.8))
    mask = segmentation(here / "m.dcm", thick, {"a": SLAB[[1, 1]]})
    slices(here / "ct")
    with pytest.raises(ValueError, match="--resample-mask"):
        voxels("ct", mask)
    assert_array_equal(voxels("ct", mask, resample=True)["a"][:5], SLAB[[1] * 5])


@pytest.mark.parametrize("kind", ["BINARY", "LABELMAP"])
@pytest.mark.parametrize("crop", [np.s_[:5], np.s_[:, :20]])
def test_a_segment_that_runs_past_the_scan(here, kind, crop):
    rim = np.zeros(VOLUME.shape, bool)
    rim[3:, 16:22, 2:9] = True
    mask = segmentation(here / "m.dcm", slices(here / "all"), {"slab": SLAB, "rim": rim}, kind)
    regions = voxels(nifti(here / "a.nii", VOLUME[crop]), mask)
    assert_array_equal(regions["slab"], SLAB[crop])
    assert "beside the image" in regions["rim"]


def test_a_segmentation_of_a_mammogram_follows_its_references(here):
    views = slices(here / "views", VOLUME[:3])
    unplaced = dict.fromkeys(
        ["FrameOfReferenceUID", "ImagePositionPatient", "ImageOrientationPatient"]
    )
    for path in views:
        edit(path, SOPClassUID=pydicom.uid.DigitalMammographyXRayImageStorageForPresentation)
        edit(path, Modality="MG", PatientOrientation=["A", "R"], **unplaced)
    mask = segmentation(here / "m.dcm", views[1:2], {"mass": BALL[2:3], "cyst": SLAB[1:2]})
    np.testing.assert_equal(voxels(views[1], mask), {"mass": BALL[2:3], "cyst": SLAB[1:2]})
    with pytest.raises(ValueError, match="drawn on another image"):
        voxels(views[0], mask)


def test_segments_without_a_description_have_their_numbers(here):
    mask = segmentation(here / "m.dcm", slices(here / "ct"), {"slab": SLAB, "ball": BALL})
    edit(mask, SegmentSequence=None)
    np.testing.assert_equal(voxels("ct", mask), {"1": SLAB, "2": BALL})
