"""The files that the pixels of an input come from."""

import os
from pathlib import Path

import numpy as np
import pytest
from made_files import dicom, save
from numpy.testing import assert_array_equal

import texgauge as tg
from texgauge.core.validation import MAX_PAGES
from texgauge.io.readers.formats import source_files

VOLUME = np.arange(3 * 4 * 5, dtype=np.uint8).reshape(3, 4, 5)
HEADERS = {
    ".mhd": "ObjectType = Image\nNDims = 3\nDimSize = 5 4 3\nElementType = MET_UCHAR\n"
    "ElementDataFile = ",
    ".nhdr": "NRRD0004\ntype: uchar\ndimension: 3\nsizes: 5 4 3\nencoding: raw\n"
    "# data file: comment.raw\ndata file: ",
}


def write_header(folder, ending, value, newline="\n"):
    path = folder / f"scan{ending}"
    path.write_text(f"{HEADERS[ending]}{value}\n", newline=newline)
    return str(path)


@pytest.mark.parametrize("newline", ["\n", "\r\n"])
@pytest.mark.parametrize(
    ("ending", "value", "names"),
    [
        *((ending, "the data.raw", ["the data.raw"]) for ending in HEADERS),
        *((ending, "sub/a.raw", ["sub/a.raw"]) for ending in HEADERS),
        *((ending, "LIST\nc\na b\nb", ["c", "a b", "b"]) for ending in HEADERS),
        *((ending, "s%03d 2 6 2", ["s002", "s004", "s006"]) for ending in HEADERS),
        (".mhd", "LIST 2D\nc\na\nb", ["c", "a", "b"]),
        (".mhd", "s%d", ["s1", "s2", "s3"]),
        (".mhd", "s%d 7", ["s7", "s8", "s9"]),
        (".mhd", "s%d 0 6", ["s0", "s2", "s4"]),
        (".mhd", "a slice %d 1 9 1", ["a slice 1", "a slice 2", "a slice 3"]),
        (".nhdr", "LIST 2\nc\na\nb", ["c", "a", "b"]),
        (".nhdr", "s%d 2 0 -1 2", ["s2", "s1", "s0"]),
    ],
)
def test_a_header_lists_the_files_that_its_reader_uses(tmp_path, ending, value, names, newline):
    (tmp_path / "sub").mkdir()
    header = write_header(tmp_path, ending, value, newline)
    expected = [header, *(os.path.join(tmp_path, name) for name in names)]
    assert source_files(header) == expected  # They need not exist.
    for name, planes in zip(names, np.split(VOLUME, len(names)), strict=True):
        (tmp_path / name).write_bytes(planes.tobytes())
    assert source_files(header) == expected
    assert_array_equal(tg.read_volume(header), VOLUME)


def test_absolute_relative_and_compressed_names(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    absolute = str(tmp_path / "a.raw")
    assert source_files(write_header(Path(), ".nhdr", absolute)) == ["scan.nhdr", absolute]
    Path("a.raw.gz").touch()
    assert source_files(write_header(Path(), ".mhd", "a.raw")) == ["scan.mhd", "a.raw.gz"]
    assert source_files(str(Path("scan.mhd").rename("B.MHA"))) == ["B.MHA", "a.raw.gz"]


def test_attached_data_is_not_read_as_a_header(tmp_path):
    (tmp_path / "a.nrrd").write_text("NRRD0004\nencoding: raw\n\ndata file: pixels\n")
    (tmp_path / "a.mha").write_text(HEADERS[".mhd"] + "LOCAL\nElementDataFile = pixels\n")
    for path in map(str, tmp_path.iterdir()):
        assert source_files(path) == [path]


@pytest.mark.parametrize("ending", HEADERS)
def test_a_damaged_or_missing_header_raises_nothing(tmp_path, ending):
    path = tmp_path / f"scan{ending}"
    assert source_files(str(path)) == [str(path)]
    for value in ("", "s%d 1 3 0", "s%d one two three", "s%d%d 1 3 1", "s%d% 1 3 1", "a\0b"):
        assert source_files(write_header(tmp_path, ending, value)) == [str(path)]
    assert len(source_files(write_header(tmp_path, ending, f"s%d 1 {10**30} 1"))) <= MAX_PAGES + 1
    whole = Path(write_header(tmp_path, ending, "s%03d 2 6 2")).read_bytes()
    for content in (bytes(range(255, 0, -1)), *(whole[:end] for end in range(len(whole)))):
        path.write_bytes(content)
        assert source_files(str(path))[0] == str(path)


def test_a_folder_lists_its_dicom_files(tmp_path):
    slices = [save(dicom(VOLUME[0].astype("u2")), tmp_path / name) for name in ("IM1", "b.dcm")]
    (tmp_path / "notes.txt").write_text("no image")
    assert source_files(str(tmp_path)) == [str(tmp_path), *map(str, slices)]


def test_an_ndtiff_stack_lists_its_data_set(tmp_path):
    names = ["a_NDTiffStack_1.tif", "NDTiff.index", "a_NDTiffStack.tif"]
    paths = [str(tmp_path / name) for name in names]
    for name in (names[0], names[2], "other.tif"):
        (tmp_path / name).touch()
    assert source_files(paths[0]) == paths[:1]
    Path(paths[1]).touch()
    assert source_files(paths[0]) == paths


def test_an_ordinary_file_is_not_opened(tmp_path, monkeypatch):
    paths = [tmp_path / name for name in ("a.png", "a.tif", "a.dcm", "a.nii.gz", "IM0001")]
    for path in paths:
        path.touch()
    with monkeypatch.context() as patch:
        for name in ("builtins.open", "io.open", "os.listdir"):
            patch.setattr(name, None)
        listed = [source_files(str(path)) for path in paths]
    assert listed == [[str(path)] for path in paths]
