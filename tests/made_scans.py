"""Scans and the regions drawn on them, written by other libraries than those that read them."""

import highdicom
import nibabel
import numpy as np
import pydicom
from pydicom import Dataset, uid
from scipy import ndimage

PATIENT = "Secret^Name"
#: Between slices, rows and columns; and the first voxel, in DICOM's own space.
SIZES, ORIGIN = (3.0, 0.5, 0.8), np.array([-10.0, 20.0, 7.0])
VOLUME = (
    ndimage.gaussian_filter(np.random.default_rng(0).normal(size=(6, 24, 28)), 0.8) * 900 + 1500
).astype(np.uint16)
BALL = (
    np.linalg.norm(
        (np.indices(VOLUME.shape).T - [2.5, 11, 13]).T * [[[[4]]], [[[1]]], [[[1]]]], axis=0
    )
    < 9
)
SLAB = np.zeros(VOLUME.shape, bool)
SLAB[[1, 4], 3:14, 5:20] = True
FRAME = uid.generate_uid(entropy_srcs=["frame"])


def _dataset(kind, modality, *key):
    data = Dataset()
    data.file_meta = pydicom.dataset.FileMetaDataset()
    data.file_meta.TransferSyntaxUID = uid.ExplicitVRLittleEndian
    data.SOPClassUID, data.Modality = kind, modality
    data.SOPInstanceUID = uid.generate_uid(entropy_srcs=[*map(str, key)])
    data.PatientName = data.PatientID = data.SeriesDescription = PATIENT
    return data


def _save(data, path):
    path.parent.mkdir(parents=True, exist_ok=True)
    data.save_as(path, enforce_file_format=True)
    return path


def slices(folder, volume=VOLUME, series=1, frame=FRAME, sizes=SIZES):
    """Files whose names and instance numbers are in no order. Returns them by position."""
    paths = []
    for at, plane in enumerate(volume):
        data = _dataset(uid.CTImageStorage, "CT", series, at)
        data.StudyInstanceUID, data.SeriesInstanceUID = "1.2.3", f"1.2.3.{series}"
        data.SeriesNumber, data.InstanceNumber = series, (at * 5) % 7
        data.FrameOfReferenceUID, data.SliceThickness = frame, sizes[0]
        data.ImageOrientationPatient, data.PixelSpacing = [1, 0, 0, 0, 1, 0], list(sizes[1:])
        data.ImagePositionPatient = list(np.add(ORIGIN, [0, 0, at * sizes[0]]))
        for name in (
            "PatientBirthDate",
            "PatientSex",
            "AccessionNumber",
            "StudyID",
            "StudyDate",
            "StudyTime",
            "PositionReferenceIndicator",
        ):
            setattr(data, name, "")
        data.set_pixel_data(plane, "MONOCHROME2", 16, generate_instance_uid=False)
        paths.append(_save(data, folder / f"s{series}_{(at * 37) % 101}"))
    return paths


def nifti(path, volume=VOLUME, sizes=SIZES):
    affine = np.diag([-sizes[2], -sizes[1], sizes[0], 1])
    affine[:3, 3] = ORIGIN * [-1, -1, 1]
    path.parent.mkdir(parents=True, exist_ok=True)
    nibabel.save(
        nibabel.Nifti1Image(
            volume.T.astype("u1" if volume.dtype == bool else volume.dtype), affine
        ),
        path,
    )
    return path


def square(top, left, bottom, right):
    """The outline of these pixels, as (row, column)."""
    return np.array([(top, left), (top, right), (bottom, right), (bottom, left)]) - 0.5


def structure_set(path, regions, frame=FRAME):
    """`regions` maps a name to pairs of a slice and an outline."""
    data = _dataset(uid.RTStructureSetStorage, "RTSTRUCT", "structures")
    data.StructureSetROISequence, data.ROIContourSequence = [], []
    for number, (name, outlines) in enumerate(regions.items(), 1):
        roi, drawn = Dataset(), Dataset()
        roi.ROINumber, roi.ROIName, roi.ReferencedFrameOfReferenceUID = number, name, frame
        drawn.ReferencedROINumber, drawn.ContourSequence = number, []
        for at, outline in outlines:
            points = np.c_[outline[:, ::-1], np.full(len(outline), at)] * SIZES[::-1] + ORIGIN
            contour = Dataset()
            contour.ContourGeometricType, contour.NumberOfContourPoints = (
                "CLOSED_PLANAR",
                len(points),
            )
            contour.ContourData = points.round(4).ravel().tolist()
            drawn.ContourSequence.append(contour)
        data.StructureSetROISequence.append(roi)
        data.ROIContourSequence.append(drawn)
    return _save(data, path)


def segmentation(path, sources, regions, kind="BINARY"):
    code = pydicom.sr.codedict.codes.SCT.Tissue
    descriptions = [
        highdicom.seg.SegmentDescription(number, name, code, code, "MANUAL")
        for number, name in enumerate(regions, 1)
    ]
    made = highdicom.seg.Segmentation(
        [pydicom.dcmread(source) for source in sources],
        np.stack([*regions.values()], axis=-1).astype(np.uint8),
        kind,
        descriptions,
        *("1.2.3.99", 99, "1.2.3.99.1", 1, "maker", "model", "1", "1"),
    )
    return _save(made, path)
