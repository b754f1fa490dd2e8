"""DICOM frames become the right volumes: repeats stay apart, and geometry is kept or named."""

import gzip
from pathlib import Path

import nibabel
import numpy as np
import pydicom
import pytest
from made_files import dicom, save
from made_scans import PATIENT, VOLUME, slices, square, structure_set
from numpy.testing import assert_allclose, assert_array_equal
from pydicom import Dataset

import texgauge as tg
from texgauge.io.files import ImageFile

VOLUMES = np.random.default_rng(5).integers(0, 4096, (4, 5, 6, 7), np.uint16)
AXIAL = [1, 0, 0, 0, 1, 0]


@pytest.fixture(autouse=True)
def here(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("mr").mkdir()
    return tmp_path


def item(**fields):
    data = Dataset()
    data.update(fields)
    return [data]


def write(plane, height, private=None, **fields):
    """Write a slice under a name that says nothing of its place."""
    usual = {"Modality": "MR", "SeriesInstanceUID": "1.2", "PixelSpacing": [1, 1]}
    usual |= {"ImageOrientationPatient": AXIAL, "ImagePositionPatient": [0, 0, height]}
    data = dicom(plane, **usual | fields)
    if private:
        group, creator, *element = private
        data.private_block(group, creator, create=True).add_new(*element)
    return save(data, Path("mr", f"{plane[0, 0]}_{plane[0, 1]}.dcm"))


def repeats(count, fields_of, without=()):
    for volume, at in np.ndindex(count, 5):
        if (volume, at) not in without:
            write(VOLUMES[volume, at], 2 * at, **fields_of(volume, at))


def enhanced(places, groups_of=lambda volume: {}):
    """Write one file with a frame for each pair of a volume and a slice."""
    data = dicom(np.array([VOLUMES[place] for place in places]), Modality="MR")
    data.SharedFunctionalGroupsSequence = item(PixelMeasuresSequence=item(PixelSpacing=[1, 1]))
    data.PerFrameFunctionalGroupsSequence = [
        item(
            PlanePositionSequence=item(ImagePositionPatient=[0, 0, 2 * at]),
            **{"PlaneOrientationSequence": item(ImageOrientationPatient=AXIAL)} | groups_of(volume),
        )[0]
        for volume, at in places
    ]
    return save(data, "e.dcm")


def rows(path="mr", **options):
    return tg.measure_files(path, "permutation", **{"volume": True} | options)


def value(volume):
    return tg.permutation_entropy(volume, m=(1, 2, 2))


@pytest.mark.parametrize(
    ("fields_of", "names"),
    [
        (lambda n: {"EchoTime": (2.3, 4.6)[n], "EchoNumbers": n + 1}, "TE2.3 TE4.6"),
        (lambda n: {"EchoNumbers": n + 1}, "echo1 echo2"),
        (lambda n: {"DiffusionBValue": 800.0 * n}, "b0 b800"),
        (lambda n: {"private": (0x19, "SIEMENS MR HEADER", 0x0C, "IS", 800 * n)}, "b0 b800"),
        (lambda n: {"private": (0x43, "GEMS_PARM_01", 0x39, "IS", [10**9 + 50 * n, 8])}, "b0 b50"),
        (lambda n: {"private": (0x2001, "Philips Imaging DD 001", 3, "FL", 50.0 * n)}, "b0 b50"),
        (lambda n: {"InversionTime": 100 + n}, "TI100 TI101"),
        (lambda n: {"ImageType": ["ORIGINAL", "PRIMARY", "MP"[n], "ND"]}, "magnitude phase"),
        (lambda n: {"ImageType": ["DERIVED", "PRIMARY", ("DOE", "JANE")[n]]}, "0 1"),
    ],
)
def test_contrasts_are_named_channels(fields_of, names):
    # The instance numbers would put the two in another order at every other slice.
    repeats(2, lambda n, at: fields_of(n) | {"InstanceNumber": (n + at) % 2})
    assert [(row["channel"], row["time"], row["value"]) for row in rows()] == [
        (name, None, value(volume)) for name, volume in zip(names.split(), VOLUMES, strict=False)
    ]
    assert_array_equal(tg.read_volume("mr", channel=names.split()[1]), VOLUMES[1])


@pytest.mark.parametrize(
    "fields_of",
    [
        lambda n, at: {"TemporalPositionIdentifier": n + 1, "InstanceNumber": (n + at) % 3},
        lambda n, at: {"AcquisitionNumber": n + 1, "TriggerTime": 7 * at},
        lambda n, at: {"TriggerTime": 40 * n + at, "InstanceNumber": (n + at) % 3},
        lambda n, at: {"AcquisitionTime": f"10{n:02}{at:02}"},
        lambda n, at: {"InstanceNumber": 5 * n + at},
        lambda n, at: {"InversionTime": 100 * n + at, "SOPInstanceUID": "1.1"},
    ],
)
def test_other_repeats_are_times(fields_of):
    repeats(3, fields_of)
    assert_array_equal([tg.read_volume("mr", time=n) for n in range(3)], VOLUMES[:3])


def test_echoes_and_phases_together_and_fields_that_only_follow_the_slice():
    repeats(4, lambda n, at: {"EchoTime": 5 + n % 2, "AcquisitionNumber": n // 2, "KVP": at})
    assert [(row["time"], row["channel"], row["value"]) for row in rows()] == [
        (n // 2, f"TE{5 + n % 2}", value(VOLUMES[n])) for n in range(4)
    ]


@pytest.mark.parametrize("lost", [0, 2, 4])
@pytest.mark.parametrize("field", ["TemporalPositionIdentifier", "EchoNumbers"])
def test_a_missing_slice_costs_only_its_own_volume(field, lost):
    repeats(3, lambda n, at: {field: n + 1, "InstanceNumber": 5 * n + at}, [(1, lost)])
    whole = [row["value"] for row in rows() if row["status"] == "ok"]
    (lacking,) = (row for row in rows() if row["status"] == "unreadable")
    assert whole == [value(VOLUMES[0]), value(VOLUMES[2])]
    assert "1 slice(s) are missing" in lacking["message"]


@pytest.mark.parametrize(("step", "without"), [(5, [(0, 2)]), (0, [])])
def test_repeats_that_no_field_tells_apart_make_no_volume(step, without):
    repeats(2, lambda n, at: {"InstanceNumber": step * n + at}, without)
    assert {"no field says which repeat" in row["message"] for row in rows()} == {True}
    assert {row["status"] for row in rows(volume=False)} == {"ok"}


def test_contrast_phases_of_a_ct_may_differ_in_length():
    repeats(2, lambda n, at: {"Modality": "CT", "AcquisitionNumber": n}, [(0, 0), (0, 1)])
    assert {row["value"] for row in rows()} == {value(VOLUMES[0, 2:]), value(VOLUMES[1])}


def test_acquisitions_that_follow_or_interleave_are_one_volume():
    repeats(1, lambda n, at: {"Modality": "CT", "AcquisitionNumber": at % 2})
    assert_array_equal(tg.read_volume("mr"), VOLUMES[0])


@pytest.mark.parametrize("order", [(3, 0, 4, 1, 2), (4, 3, 2, 1, 0)])
def test_the_frames_of_an_enhanced_file_are_ordered_by_position(order):
    path = enhanced([(0, at) for at in order])
    assert_array_equal(tg.read_volume(path), VOLUMES[0])
    assert [(row["page"], row["slice"], row["value"]) for row in rows(path, volume=False)] == [
        (at, at, tg.permutation_entropy(plane)) for at, plane in enumerate(VOLUMES[0])
    ]


@pytest.mark.parametrize(
    ("group", "field", "column", "cells"),
    [
        ("MREchoSequence", "EffectiveEchoTime", "channel", ["TE1", "TE2"]),
        ("MRDiffusionSequence", "DiffusionBValue", "channel", ["b1", "b2"]),
        ("UnassignedPerFrameConvertedAttributesSequence", "EchoTime", "channel", ["TE1", "TE2"]),
        ("FrameContentSequence", "TemporalPositionIndex", "time", [0, 1]),
        ("FrameContentSequence", "DimensionIndexValues", "time", [0, 1]),
    ],
)
def test_the_repeats_in_an_enhanced_file_stay_apart(group, field, column, cells):
    places = np.random.default_rng(1).permutation([*np.ndindex(2, 5)]).tolist()
    path = enhanced([*map(tuple, places)], lambda n: {group: item(**{field: n + 1})})
    assert [(row[column], row["value"]) for row in rows(path)] == [
        (cell, value(volume)) for cell, volume in zip(cells, VOLUMES, strict=False)
    ]


def test_an_enhanced_file_keeps_pages_that_are_in_order_and_splits_its_views():
    assert_array_equal(tg.read_image(enhanced([*np.ndindex(2, 5)]), page=6), VOLUMES[1, 1])
    views = [AXIAL, [0, 1, 0, 1, 0, 0]]
    path = enhanced(
        [*np.ndindex(2, 5)],
        lambda n: {"PlaneOrientationSequence": item(ImageOrientationPatient=views[n])},
    )
    assert_array_equal(tg.read_volume(path, series=1), VOLUMES[1, ::-1])


@pytest.mark.parametrize(
    ("heights", "words"),
    [
        ((0, 2, 4, 8, 10), "1 slice(s) are missing"),
        ((0, 2, 4, 8, 12), "the spacing changes"),
        ((0, 5, 10, 15, 17.5), "the spacing changes"),
        ((0, 2, 4, 9, 11), "the spacing changes"),
    ],
)
def test_another_spacing_is_no_missing_slice(heights, words):
    for plane, height in zip(VOLUMES[0], heights, strict=True):
        write(plane, height)
    assert words in rows()[0]["message"]
    with ImageFile("mr") as file:
        assert [file.series[0].placement(at)[2, 2] for at in range(5)] == list(heights)


def test_a_tilted_gantry_is_named():
    repeats(1, lambda n, at: {"ImageOrientationPatient": [1, 0, 0, 0, 0.8, -0.6]})
    (row,) = rows()
    assert (row["value"], row["slice_spacing"]) == (value(VOLUMES[0]), 1.6)
    assert "tilted by 36.9°" in row["message"]
    (row,) = rows(m=(2, 2, 2), spacing=1.6)
    assert (row["status"], "tilted by 36.9°" in row["message"]) == ("bad_setting", True)
    with ImageFile("mr") as file:
        assert_allclose(file.series[0].placement(3), [[-1, 0, 0], [0, -0.8, 0], [0, -0.6, 6]])


def test_an_oblique_scan_is_not_tilted():
    for at, plane in enumerate(VOLUMES[0]):
        place = {"ImagePositionPatient": [0, 3 * at, 4 * at]}
        write(plane, 0, ImageOrientationPatient=[1, 0, 0, 0, 0.8, -0.6], **place)
    assert [(row["slice_spacing"], bool(row["message"])) for row in rows(m=(1, 1, 2))] == [
        (5, False)
    ]


def test_a_dose_beside_the_slices_does_not_split_them():
    repeats(1, lambda n, at: {})
    dose = {"Modality": "RTDOSE", "SeriesNumber": 9, "GridFrameOffsetVector": [0, 3, 6, 9, 12]}
    place = {"ImageOrientationPatient": AXIAL, "ImagePositionPatient": [0, 0, 0]}
    save(dicom(VOLUMES[1], PixelSpacing=[2, 2], **place, **dose), "mr/0.dcm")
    assert [(row["series"], row["value"]) for row in rows()] == [
        ("0", value(VOLUMES[0])),
        ("9", value(VOLUMES[1])),
    ]


def test_a_structure_set_fits_each_echo(here):
    for echo in (1, 2):
        for path in slices(here / "made", VOLUME // echo):
            data = pydicom.dcmread(path)
            data.EchoNumbers = echo
            data.save_as(f"mr/{echo}{path.name}")
    mask = structure_set(here / "m.dcm", {"a": [(at, square(3, 5, 14, 20)) for at in (1, 2)]})
    found = rows(mask=mask)
    assert [row["value"] for row in found] == [value(VOLUME[1:3, 3:14, 5:20] // n) for n in (1, 2)]
    assert PATIENT not in str(found)


def test_a_mosaic_is_cut_into_its_slices():
    samples = Path(nibabel.__file__).parent / "nicom" / "tests" / "data"
    tiles = np.random.default_rng(2).integers(0, 999, (7, 7, 4, 4), np.uint16)
    for b in (0, 1000):
        with gzip.open(samples / f"siemens_dwi_{b}.dcm.gz") as stream:
            data = pydicom.dcmread(stream)
        data.set_pixel_data(np.block([[*row] for row in tiles + b]), "MONOCHROME2", 12)
        data.save_as(f"mr/{b}.dcm")
    assert_array_equal(tg.read_volume("mr", channel="b1000"), tiles.reshape(49, 4, 4)[:48] + 1000)
    with ImageFile("mr/1000.dcm") as file:
        first, second = (file.series[0].placement(at) for at in (0, 1))
    # The stated position is that of a single slice as large as the mosaic, with the same center.
    corner = np.multiply(data.ImagePositionPatient, [-1, -1, 1])
    assert_allclose(first[:, 2], corner + first[:, :2] @ [12, 12], atol=1e-3)
    assert np.linalg.norm(second - first) == pytest.approx(data.SpacingBetweenSlices)
    data.remove_private_tags()
    (row,) = rows(save(data, "bare.dcm"))
    assert (row["status"], "Siemens mosaic" in row["message"]) == ("unreadable", True)
