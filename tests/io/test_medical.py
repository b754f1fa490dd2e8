import sys
import threading
import warnings

import imagecodecs
import nibabel
import numpy as np
import pytest
from made_files import dicom, save
from numpy.testing import assert_array_equal
from pydicom import uid
from pydicom.encaps import encapsulate

import texgauge as tg
from texgauge.io.files import ImageFile
from texgauge.io.readers.dicom_frames import redact_errors

VOLUME = np.random.default_rng(1).integers(0, 4096, (3, 20, 24), np.uint16)


def test_frames_spacing_and_rescale_without_an_extension(tmp_path):
    data = dicom(VOLUME, PixelSpacing=[0.5, 0.25], RescaleSlope=2, RescaleIntercept=-1024)
    with ImageFile(save(data, tmp_path / "IM0001")) as file:
        assert file.pages == 3
        assert file.read(2).spacing == (0.5, 0.25)
        assert_array_equal(file.read(1).pixels, VOLUME[1] * 2.0 - 1024)


def test_monochrome1_is_inverted(tmp_path):
    path = save(dicom(VOLUME[0], "MONOCHROME1"), tmp_path / "a.dcm")
    assert_array_equal(tg.read_image(path), 4095 - VOLUME[0])


@pytest.mark.parametrize(
    ("syntax", "encode"),
    [
        (uid.JPEGLSLossless, imagecodecs.jpegls_encode),
        (
            uid.JPEGLosslessSV1,
            lambda a: imagecodecs.jpeg8_encode(a, lossless=True, bitspersample=16),
        ),
        (uid.JPEG2000Lossless, lambda a: imagecodecs.jpeg2k_encode(a, level=0, codecformat="j2k")),
    ],
)
def test_the_compressions_that_hospitals_use(tmp_path, syntax, encode):
    data = dicom(VOLUME[0], BitsStored=16, HighBit=15)
    data.file_meta.TransferSyntaxUID = syntax
    data.PixelData = encapsulate([bytes(encode(VOLUME[0]))])
    assert_array_equal(tg.read_image(save(data, tmp_path / "a.dcm")), VOLUME[0])


def test_no_field_reaches_a_message(tmp_path, recwarn):
    path = save(dicom(VOLUME[0]), tmp_path / "a.dcm")
    whole = path.read_bytes()
    for damaged in (whole[:-100], whole.replace(b"MONOCHROME2 ", b"Private^Fiel")):
        path.write_bytes(damaged)
        with pytest.raises(ValueError, match=r"a\.dcm") as refusal:
            tg.read_image(path)
        assert "Private" not in str(refusal.value)
    assert not recwarn.list


def test_no_patient_reaches_a_table_or_a_page(tmp_path, cli):
    save(dicom(VOLUME[0], BurnedInAnnotation="YES"), tmp_path / "a.dcm")
    save(dicom(VOLUME[1]), tmp_path / "b.dcm")
    status, out, err = cli("entropy", tmp_path, "--jobs", 1, "--report", tmp_path / "r.html")
    page = (tmp_path / "r.html").read_text(encoding="utf-8")
    assert (status, "Private" in out + err + page) == (0, False)
    assert page.count("<img") == 2  # the plot, and the scan without burned-in text


@pytest.mark.parametrize("kind", [nibabel.Nifti1Image, nibabel.Nifti2Image])
@pytest.mark.parametrize("name", ["a.nii", "a.nii.gz"])
def test_nifti_slices(tmp_path, kind, name):
    kind(VOLUME.T, np.diag([0.3, 0.7, 2, 1])).to_filename(tmp_path / name)
    with ImageFile(tmp_path / name) as file:
        assert_array_equal([file.read(page).pixels for page in range(file.pages)], VOLUME)
        assert file.read(0).spacing == (0.7, 0.3)


def test_without_the_extra_the_message_says_how_to_install_it(tmp_path, monkeypatch):
    path = save(dicom(VOLUME[0]), tmp_path / "a.dcm")
    for name in [name for name in sys.modules if name.startswith("texgauge.io.readers.dicom")]:
        monkeypatch.delitem(sys.modules, name)
    monkeypatch.setitem(sys.modules, "pydicom", None)
    with pytest.raises(ValueError, match=r"pip install 'texgauge\[medical\]'"):
        tg.read_image(path)


def test_reading_on_threads_leaves_the_warning_filters_as_they_were():

    first_is_in, second_is_in, first_is_out = (threading.Event() for _ in range(3))

    def first():
        with redact_errors("unreadable"):
            first_is_in.set()
            second_is_in.wait()
        first_is_out.set()

    before = list(warnings.filters)
    threading.Thread(target=first).start()
    first_is_in.wait()
    with redact_errors("unreadable"):
        second_is_in.set()
        first_is_out.wait()
        assert warnings.filters != before
    assert warnings.filters == before
