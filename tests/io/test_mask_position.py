"""Masks on stacks and in space."""

import itertools
import os

import nibabel
import numpy as np
import pytest
import tifffile
from made_files import dicom, save

import texgauge as tg
from texgauge.io.masks.reading import MaskFile

RNG = np.random.default_rng(4)
VOLUME = RNG.integers(0, 999, (20, 18, 6), np.int16)
LESION = np.zeros(VOLUME.shape, np.uint8)
LESION[3:15, 2:11, 2], LESION[5:19, 4:16, 3] = 1, 1
TURN = np.array([[0.8, -0.6, 0, 0], [0.6, 0.8, 0, 0], [0, 0, 1, 0], [0, 0, 0, 1]])
AFFINE = TURN @ np.array([[0.7, 0, 0, -9], [0, 0.7, 0, 31], [0, 0, 3, 12], [0, 0, 0, 1]])
MASK = nibabel.Nifti1Image(LESION, AFFINE)


@pytest.fixture(autouse=True)
def here(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    nibabel.Nifti1Image(VOLUME, AFFINE).to_filename("a.nii")


def rows(mask, image="a.nii", **options):
    mask.to_filename("m.nii")
    return tg.measure_files(image, "permutation", mask="m.nii", **options)


def values(found):
    return [row["value"] for row in found]


EXPECTED = [
    tg.permutation_entropy(VOLUME[..., z].T, mask=LESION[..., z].T) if z in (2, 3) else None
    for z in range(6)
]


@pytest.mark.parametrize("order", [*itertools.permutations(range(3))])
@pytest.mark.parametrize("flips", [(1, 1, 1), (-1, 1, -1), (1, -1, 1)])
@pytest.mark.parametrize("crop", [np.s_[:, :, :], np.s_[3:19, 1:16, 2:4]])
def test_the_image_s_own_voxels_are_put_in_place(order, flips, crop):
    mask = MASK.slicer[crop].as_reoriented(np.column_stack([order, flips]))
    assert values(rows(mask)) == EXPECTED


def moved(*shift):
    return nibabel.Nifti1Image(LESION, AFFINE @ nibabel.affines.from_matvec(np.eye(3), shift))


@pytest.mark.parametrize(
    ("mask", "words", "resampled"),
    [
        (moved(0.4, 0, 0), "another grid", True),
        (moved(0, 0, 0.4), "another grid", True),
        (moved(9, 0, 0), "beside", False),
        (moved(0, 0, 4), "beside", False),
        (moved(0, 0, 400.5), "beside", False),
        (nibabel.Nifti1Image(LESION, np.eye(4)), "identity", False),
        (nibabel.Nifti1Image(LESION, np.diag([-1, -1, 1, 1])), "identity", False),
    ],
)
def test_a_mask_that_lies_elsewhere(mask, words, resampled):
    assert {(r["status"], words in r["message"]) for r in rows(mask)} == {("bad_mask", True)}
    found = rows(mask, resample_mask=True)
    assert values(found) == EXPECTED if resampled else found[0]["status"] == "bad_mask"


@pytest.mark.parametrize("factors", [(2, 2, 1), (1, 1, 3)])
def test_a_finer_mask_needs_resampling(factors):
    scale = nibabel.affines.from_matvec(
        np.diag(1 / np.array(factors)), 0.5 / np.array(factors) - 0.5
    )
    mask = nibabel.Nifti1Image(np.kron(LESION, np.ones(factors, np.uint8)), AFFINE @ scale)
    assert "--resample-mask" in rows(mask)[0]["message"]
    assert values(rows(mask, resample_mask=True)) == EXPECTED


def test_a_mask_serves_every_time_and_can_be_inverted():
    nibabel.Nifti1Image(np.stack([VOLUME] * 2, 3), AFFINE).to_filename("a.nii")
    assert values(rows(MASK.slicer[2:, :, 2:4])) == EXPECTED * 2
    shares = [row["measured_share"] for row in rows(MASK.slicer[2:, :, 2:4], invert_mask=True)]
    assert shares[:6] == pytest.approx(1 - LESION.mean(axis=(0, 1)))


def test_a_dicom_slice_and_its_frame_of_reference():
    place = {"ImageOrientationPatient": [1, 0, 0, 0, 1, 0], "ImagePositionPatient": [10, 20, 5]}
    place |= {"PixelSpacing": [2, 3], "FrameOfReferenceUID": "1.2"}
    save(dicom(VOLUME[..., 3].T.astype("u2"), **place), "a.dcm")
    affine = np.array([[-3, 0, 0, -10], [0, -2, 0, -20], [0, 0, 4, -7], [0, 0, 0, 1.0]])
    assert values(rows(nibabel.Nifti1Image(LESION, affine), "a.dcm")) == EXPECTED[3:4]
    for frame, expected in (("1.2", EXPECTED[3]), ("1.3", None)):
        save(
            dicom(LESION[..., 3].T.astype("u2"), **place | {"FrameOfReferenceUID": frame}), "m.dcm"
        )
        assert values(tg.measure_files("a.dcm", "permutation", mask="m.dcm")) == [expected]


@pytest.mark.parametrize("options", [{"metadata": None}, {"imagej": True}, {"ome": True}])
def test_a_stack_of_masks_goes_with_the_slices(options):
    stack = np.broadcast_to(VOLUME.T[None, :, None], (2, 6, 3, 18, 20)).astype("u2")
    tifffile.imwrite(
        "a.tif", stack, imagej=True, photometric="minisblack", metadata={"axes": "TZCYX"}
    )
    tifffile.imwrite("m.tif", LESION.T, **options)
    found = tg.measure_files("a.tif", "permutation", mask="m.tif")
    assert values(found) == [EXPECTED[row["slice"]] for row in found]
    tifffile.imwrite("m.tif", LESION.T[:5], **options)
    assert "5 pages and the image has 36" in tg.measure_files("a.tif", mask="m.tif")[0]["message"]


def test_a_volume_is_read_once_for_all_the_files_of_its_slices(monkeypatch):
    os.mkdir("slices")
    for z in range(6):
        nibabel.Nifti1Image(VOLUME, AFFINE).slicer[:, :, z : z + 1].to_filename(f"slices/{z}.nii")
    read, original = [], MaskFile.values
    monkeypatch.setattr(
        MaskFile, "values", lambda self, page: read.append(page) or original(self, page)
    )
    assert (values(rows(MASK, "slices")), read) == (EXPECTED, [*range(6)])
