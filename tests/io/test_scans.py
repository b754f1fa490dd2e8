"""Volumes from the files that scanners and microscopes write."""

import csv
import io
import shutil

import liffile
import nd2
import nibabel
import nrrd
import numpy as np
import pytest
import tifffile
from made_scans import (
    BALL,
    FRAME,
    ORIGIN,
    PATIENT,
    SIZES,
    SLAB,
    VOLUME,
    nifti,
    segmentation,
    slices,
    square,
    structure_set,
)
from numpy.testing import assert_array_equal
from pylibCZIrw import czi
from scipy import ndimage

import texgauge as tg
from texgauge.io.files import ImageFile

pytestmark = pytest.mark.filterwarnings("ignore:.*(DS|patient name|person name).*")
FLAT = (1, 2, 2)


@pytest.fixture(autouse=True)
def here(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return tmp_path


def expected(mask=None, volume=VOLUME, **options):
    return tg.distribution_entropy(volume, **{"m": FLAT, "mask": mask} | options)


def values(*paths, **options):
    rows = tg.measure_files(paths, **{"volume": True} | options)
    return {row["region"]: row["value"] or row["message"] for row in rows}


def saved_nrrd(path, voxels, **fields):
    directions = np.diag(SIZES[::-1])
    if voxels.ndim == 4:
        directions, fields["kinds"] = (
            np.vstack([[np.nan] * 3, directions]),
            ["list", *["domain"] * 3],
        )
    space = {
        "space": "left-posterior-superior",
        "space directions": directions,
        "space origin": ORIGIN,
    }
    nrrd.write(str(path), voxels.T, space | fields)
    return path


def saved_metaimage(path, voxels):
    lines = ["ObjectType = Image", "NDims = 3", "Offset = {} {} {}".format(*ORIGIN)]
    lines += [
        "ElementSpacing = {} {} {}".format(*SIZES[::-1]),
        "DimSize = {} {} {}".format(*voxels.T.shape),
    ]
    lines += ["ElementType = MET_USHORT", "ElementDataFile = LOCAL\n"]
    path.write_bytes("\n".join(lines).encode() + voxels.astype("<u2").tobytes())
    return path


def test_every_form_of_a_scan_and_its_mask_gives_one_row(here):
    files = slices(here / "ct")
    shutil.copy(files[2], here / "ct" / "copy")
    (here / "ct" / "notes.txt").write_text("no image")
    scans = [here / "ct", nifti(here / "a.nii.gz"), saved_nrrd(here / "a.nrrd", VOLUME)]
    scans += [saved_nrrd(here / "a.nhdr", VOLUME), saved_metaimage(here / "a.mha", VOLUME)]
    masks = [nifti(here / "m.nii", BALL), saved_nrrd(here / "m.nrrd", BALL.astype("u1"))]
    masks += [
        saved_metaimage(here / "m.mha", BALL),
        segmentation(here / "ct" / "m.dcm", files, {"ball": BALL}),
    ]
    tifffile.imwrite(here / "m.tif", BALL.astype("u1"), photometric="minisblack")
    for scan in scans:
        assert_array_equal(tg.read_volume(scan), VOLUME)
        for mask in [*masks, here / "m.tif"]:
            (row,) = tg.measure_files(scan, volume=True, mask=mask)
            assert (row["value"], row["page"], row["slice"], row["m"]) == (
                expected(BALL),
                None,
                None,
                "1x2x2",
            )
            assert (row["slice_spacing"], row["row_spacing"], row["col_spacing"]) == SIZES
            assert row["measured_share"] == BALL.mean()
    assert values("ct", mask=masks[0], invert_mask=True) == {None: expected(~BALL)}
    (here / "list.csv").write_text("file,mask\nct,ct/m.dcm\n")
    assert tg.measure_files(manifest="list.csv", volume=True)[0]["value"] == expected(BALL)


def test_series_stay_apart_and_a_missing_slice_is_named(here, cli):
    first, second = slices(here / "ct"), slices(here / "ct", VOLUME[::-1] // 2, series=4)
    assert_array_equal(tg.read_volume("ct", series=4), VOLUME[::-1] // 2)
    with pytest.raises(ValueError, match="several of series: 1, 4; choose one with series="):
        tg.read_volume("ct")
    second[3].unlink()
    status, out, err = cli("entropy", ".", "--volume", "--jobs", 1, "--report", "a.html")
    whole, lacking = csv.DictReader(io.StringIO(out))
    assert (status, whole["file"], whole["series"], float(whole["value"])) == (
        1,
        "ct",
        "1",
        expected(),
    )
    assert (lacking["series"], lacking["status"]) == ("4", "unreadable")
    assert (
        f"1 slice(s) are missing between {second[2].name} and {second[4].name}"
        in lacking["message"]
    )
    assert PATIENT.split("^")[0] not in out + err + (here / "a.html").read_text()
    with pytest.raises(ValueError, match="only some slices"):
        tg.measure_files(first[:3], volume=True)
    for length in (400, -100):
        first[-1].write_bytes(
            first[-2].read_bytes()[:length]
            if length > 0
            else slices(here / "b")[-1].read_bytes()[:length]
        )
        assert first[-1].name in tg.measure_files("ct", volume=True)[0]["message"]


@pytest.mark.parametrize("form", ["BINARY", "FRACTIONAL", "contours", "slicer"])
def test_segments_have_names_and_may_overlap(here, form):
    files, ring = slices(here / "ct"), np.zeros(VOLUME.shape, bool)
    ring[2:5, 2:22, 2:26] = True
    ring[3, 8:12, 9:15] = False
    regions = {"slab": SLAB, "ring =1": ring}
    if form == "contours":
        rings = [(at, square(2, 2, 22, 26)) for at in (2, 3, 4)] + [(3, square(8, 9, 12, 15))]
        mask = structure_set(
            here / "m.dcm",
            {"slab": [(at, square(3, 5, 14, 20)) for at in (1, 4)], "ring =1": rings},
        )
    elif form == "slicer":
        fields = {"ID": "ab", "Name": regions, "Layer": "01", "LabelValue": "13"}
        fields = {f"Segment{n}_{key}": v for key, own in fields.items() for n, v in enumerate(own)}
        mask = saved_nrrd(
            here / "m.seg.nrrd", np.stack([SLAB, 3 * ring], axis=-1).astype("u1"), **fields
        )
    else:
        mask = segmentation(here / "m.dcm", files, regions, form)
    for scan, labels in (("ct", True), ("ct", False), (nifti(here / "a.nii"), False)):
        assert values(scan, mask=mask, labels=labels) == {
            name: expected(own) for name, own in regions.items()
        }
    assert values("ct", mask=mask, invert_mask=True) == {None: expected(~(SLAB | ring))}
    by_slice = tg.measure_files(files[3], mask=mask, labels=True)
    assert [(r["region"], r["value"]) for r in by_slice] == [
        ("ring =1", tg.distribution_entropy(VOLUME[3], mask=ring[3]))
    ]


def test_a_label_map_and_plain_labels(here):
    files, labels = slices(here / "ct"), np.where(SLAB, 1, 2 * BALL).astype("u1")
    mask = segmentation(here / "m.dcm", files, {"a": labels == 1, "b": labels == 2}, "LABELMAP")
    assert values("ct", mask=mask, labels=True) == {"a": expected(SLAB), "b": expected(labels == 2)}
    assert values("ct", mask=nifti(here / "m.nii", labels), labels=True) == {
        "1": expected(SLAB),
        "2": expected(labels == 2),
    }
    assert (
        "empty" in values("ct", mask=nifti(here / "none.nii", labels * 0), erode=1, spacing=1)[None]
    )


@pytest.mark.parametrize(
    ("at", "shift", "frame", "words"),
    [
        (2, 0, "1.9", "another frame of reference"),
        (9, 0, None, "planes beside"),
        (2.4, 0, None, "between the image's slices"),
        (2, 90, None, "lies beside"),
    ],
)
def test_contours_of_another_scan_are_refused(here, at, shift, frame, words):
    slices(here / "ct")
    mask = structure_set(
        here / "m.dcm", {"a": [(at, square(3, 5, 14, 20) + shift)]}, frame or FRAME
    )
    assert words in values("ct", mask=mask)[None]
    assert "pass it as a mask" in values(mask)[None]


def test_spacing_and_erosion_work_in_three_dimensions(here):
    scan, mask = (
        nifti(here / "a.nii", sizes=(1, 0.5, 0.5)),
        nifti(here / "m.nii", BALL, (1, 0.5, 0.5)),
    )
    assert "pass --spacing 1" in values(scan, m=(2, 2, 2))[None]
    with pytest.raises(ValueError, match="span slices; pass --spacing 1, or use flat ones"):
        tg.map_file(scan, m=(2, 2, 2), window=4)
    coarse = VOLUME.reshape(6, 12, 2, 14, 2).mean(axis=(2, 4))
    assert values(scan, m=(2, 2, 2), spacing=1) == {None: expected(None, coarse, m=(2, 2, 2))}
    (row,) = tg.measure_files(scan, volume=True, spacing=2, bins=64)
    coarser = VOLUME.reshape(3, 2, 6, 4, 7, 4).mean(axis=(1, 3, 5))
    assert (row["value"], row["slice_spacing"]) == (
        pytest.approx(expected(None, coarser, bins=64)),
        2,
    )
    inner = BALL.reshape(6, 12, 2, 14, 2).all(axis=(2, 4))
    assert values(scan, mask=mask, spacing=1) == {None: pytest.approx(expected(inner, coarse))}
    core = ndimage.distance_transform_edt(np.pad(BALL, 1))[1:-1, 1:-1, 1:-1] > 1
    assert values(scan, mask=mask, erode=1) == {None: expected(core)}
    patches = [tg.distribution_entropy(VOLUME[at, 3:14, 5:16]) for at in (1, 4)]
    assert values(nifti(here / "b.nii"), mask=nifti(here / "s.nii", SLAB), patch=11) == {
        None: pytest.approx(np.mean(patches))
    }


def test_times_channels_and_joined_channels(here, cli):
    stack = np.array(
        [[np.roll(VOLUME, t + 3 * c, 2) // (1 + c) for c in range(2)] for t in range(2)]
    )
    names = {"axes": "TCZYX", "Channel": {"Name": ["a", "b"]}}
    tifffile.imwrite("a.ome.tif", stack, photometric="minisblack", metadata=names)
    rows = tg.measure_files("a.ome.tif", volume=True, output="a.csv", shuffled=True)
    assert [(r["time"], r["channel"], r["value"]) for r in rows] == [
        (t, "ab"[c], expected(None, stack[t, c])) for t, c in np.ndindex(2, 2)
    ]
    assert rows[3]["shuffled"] == tg.measure(stack[1, 1], m=FLAT, shuffled=True).shuffled
    whole = (here / "a.csv").read_bytes()
    (here / "a.csv").write_bytes(whole[:-30])
    done = []
    tg.measure_files(
        "a.ome.tif",
        volume=True,
        output="a.csv",
        shuffled=True,
        resume=True,
        on_progress=lambda *at: done.append(at),
    )
    assert ((here / "a.csv").read_bytes(), done[-1]) == (whole, (0, 0))
    assert_array_equal(tg.read_volume("a.ome.tif", time=1, channel="each"), stack[1])
    assert_array_equal(tg.read_volume("a.ome.tif", time=0, channel="b"), stack[0, 1])
    np.save("m.npy", BALL)
    joint = tg.measure_files(
        "a.ome.tif", volume=True, channel="joint", mask="m.npy", report="a.html"
    )
    assert [(r["channel"], r["value"]) for r in joint] == [
        ("joint", expected(BALL, own, channel_axis=0)) for own in stack
    ]
    by_slice = tg.measure_files("a.ome.tif", channel="joint")
    assert (len(by_slice), by_slice[7]["value"]) == (
        12,
        tg.distribution_entropy(stack[1, :, 1], channel_axis=0),
    )
    tifffile.imwrite("rgb.tif", photo := (VOLUME[:3].T // 16).astype("u1"))
    assert (
        str(tg.distribution_entropy(photo, channel_axis=-1))
        in cli("entropy", "rgb.tif", "--channel", "joint", "--jobs", 1)[1]
    )


def test_a_map_lies_in_register_with_its_scan(here, cli):
    slices(here / "ct")
    outputs = [word for name in ("a.nii.gz", "a.npy", "a.svg", "a.pdf") for word in ("-o", name)]
    command = [
        "map",
        "ct",
        "--volume",
        "--window",
        "3,9,11",
        "--step",
        "1,2,3",
        "--mask",
        nifti(here / "m.nii", BALL),
    ]
    assert cli(*command, "--no-keep-range", *outputs)[0] == 0
    found, scan = nibabel.load("a.nii.gz"), nibabel.load("m.nii")
    assert_array_equal(found.get_fdata().T, np.load("a.npy").astype("f4"))
    col, row, at, _ = (np.linalg.inv(scan.affine) @ found.affine @ [2, 3, 1, 1]).round(4)
    assert (at, row, col) == (2, 10, 11)
    assert found.get_fdata()[2, 3, 1] == pytest.approx(
        expected(BALL[1:4, 6:15, 6:17], VOLUME[1:4, 6:15, 6:17])
    )
    assert ">5 mm<" in (here / "a.svg").read_text()
    assert (here / "a.pdf").read_bytes().startswith(b"%PDF")
    assert cli("map", nifti(here / "b.nii"), "--page", 4, "--window", 9, "-o", "b.nii.gz")[0] == 0
    assert (np.linalg.inv(scan.affine) @ nibabel.load("b.nii.gz").affine)[:3, 3] == pytest.approx(
        [4, 4, 4]
    )


def test_czi(here):
    with czi.create_czi("a.czi") as file:
        for scene, channel, at in np.ndindex(2, 2, 6):
            file.write(
                VOLUME[at, ..., None] + scene + 2 * channel,
                (40 * scene, 0),
                {"C": channel, "Z": at},
                scene=scene,
            )
        file.write_metadata(
            channel_names={0: "DAPI", 1: "GFP"}, scale_x=2e-7, scale_y=1e-7, scale_z=1e-6
        )
    assert_array_equal(tg.read_volume("a.czi", series=1, channel="GFP"), VOLUME + 3)
    rows = tg.measure_files("a.czi", volume=True)
    assert [row["channel"] for row in rows] == ["DAPI", "GFP"] * 2
    assert [rows[0][f"{axis}_spacing"] for axis in ("slice", "row", "col")] == [1e-3, 1e-4, 2e-4]
    photo = (VOLUME[:3].T // 16).astype("u1")
    with czi.create_czi("tiles.czi") as file:
        for left in (0, 30):
            file.write(photo[..., ::-1].copy(), (left, 0))
    image = tg.read_image("tiles.czi")
    assert_array_equal(image[:, 30:], photo)
    assert image.mask[..., 0].sum(axis=1).tolist() == [6] * 28


def test_damage_and_size_are_named(here, data):
    sound = [
        saved_nrrd(here / "a.nrrd", VOLUME),
        saved_nrrd(here / "b.nrrd", VOLUME, encoding="raw"),
        saved_metaimage(here / "a.mha", VOLUME),
    ]
    with czi.create_czi("a.czi") as file:
        file.write(VOLUME[0, ..., None])
    for path in [
        *sound,
        here / "a.czi",
        *(data / "scans" / "microscope" / n for n in ("cluster.nd2", "xz.lif")),
    ]:
        for share in (0.01, 0.6):
            (cut := here / f"cut{path.suffix}").write_bytes(
                path.read_bytes()[: int(share * path.stat().st_size)]
            )
            row = tg.measure_files(cut, volume=True)[-1]
            assert (row["status"], cut.name in row["message"]) == ("unreadable", True), path.name
    (here / "big.mha").write_bytes(sound[2].read_bytes().replace(b"28 24 6", b"2000 2000 600"))
    header = nibabel.Nifti1Header()
    header.set_data_shape((2000, 2000, 600))
    (here / "big.nii").write_bytes(header.binaryblock + bytes(4))
    for name in ("big.mha", "big.nii"):
        assert "voxels is past the limit" in values(name)[None]


def test_the_sarcoma_gives_one_value_from_dicom_and_nifti(data):
    folder = data / "scans" / "sarcoma"
    for kind, within in {"CT": 1e-12, "MR_T1": 1e-12, "PET": 1e-3}.items():
        own, other = folder / "dicom" / "STS_002" / kind, folder / "nifti" / "STS_002"
        found, wanted = (
            [
                row["value"]
                for row in tg.measure_files(
                    scan, "distribution,sample,dispersion", volume=True, mask=mask
                )
            ]
            for scan, mask in (
                (own / "image", own / "mask" / "RS.dcm"),
                (other / f"{kind}_image.nii.gz", other / f"{kind}_mask.nii.gz"),
            )
        )
        assert found == pytest.approx(wanted, abs=within)
    rows = tg.measure_files(
        str(folder / "nifti/*/PET_image.nii.gz"), volume=True, masks=folder / "nifti"
    )
    assert (len(rows), {row["status"] for row in rows}) == (25, {"ok"})


def test_real_files_have_the_pixels_of_their_own_readers(data):
    def planes(path):
        with ImageFile(path) as file:
            return np.concatenate([file.read(page).pixels.ravel() for page in range(file.pages)])

    folder = data / "scans"
    for path in (folder / "nrrd").iterdir():
        assert_array_equal(tg.read_volume(path), nrrd.read(str(path), index_order="C")[0])
    for path in (folder / "microscope").glob("*.lif"):
        with liffile.LifFile(path) as file:
            assert_array_equal(
                planes(path), np.concatenate([image.asarray().ravel() for image in file.images])
            )
    path = folder / "microscope" / "cluster.nd2"
    assert_array_equal(planes(path), nd2.imread(path).ravel())
    row = tg.measure_files(path, volume=True)[-1]
    assert (row["channel"], row["time"], row["slice_spacing"]) == ("FM 4-64/2% CHAPS", 2, 0.0005)
    assert row["row_spacing"] == pytest.approx(1.678e-4, rel=1e-3)
