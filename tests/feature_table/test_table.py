"""The feature table of files."""

import csv
from pathlib import Path

import feature_oracles as oracles
import features_page
import numpy as np
import pytest
import tifffile
from pyarrow import parquet
from scipy import ndimage

import texgauge as tg

LABELS = np.kron(np.pad(np.arange(1, 5).reshape(2, 2), 1), np.ones((12, 12), "u1")).astype("u1")


@pytest.fixture(autouse=True)
def study(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("images").mkdir()
    tifffile.imwrite("labels.tif", LABELS)
    return [save(f"images/{n}.ome.tif", ["DAPI", "CD8"], n) for n in range(2)]


def save(path, names, seed):
    image = np.array([3000 + 300 * tg.fbm(48, 0.4, rng=[seed, n]) for n in range(len(names))], "u2")
    tifffile.imwrite(path, image, metadata={"axes": "CYX", "Channel": {"Name": names}})
    return image


def read(path):
    if path.endswith(".parquet"):
        return parquet.read_table(path).to_pylist()
    with open(path, encoding="utf-8", newline="") as file:
        return list(csv.DictReader(file))


def test_files_give_the_values_of_arrays_with_channels_side_by_side(study):
    Path("m.csv").write_text("file,mask,Dose\nimages/1.ome.tif,labels.tif,=5\n")
    rows = tg.feature_files(manifest="m.csv", labels=True, output="t.csv")
    expected = tg.features(study[1][1], labels=LABELS)
    assert [row["region"] for row in rows] == ["1", "2", "3", "4"]
    for name in ("glcm_contrast", "entropy_dispersion_rarefied", "multiscale_grain"):
        assert [row[f"{name}_CD8"] for row in rows] == pytest.approx(expected[name])
    written = read("t.csv")
    assert list(written[0]) == list(rows[0])
    assert written[0]["dose"] == "'=5"


@pytest.mark.parametrize("table", ["t.csv", "t.parquet"])
def test_a_resumed_table_widens_for_a_new_channel(table, cli):
    command = "features", "images", "--mask", "labels.tif", "--labels", "--sets", "shape,glcm"
    assert cli(*command, "-o", table)[0] == 0
    save("images/2.ome.tif", ["DAPI", "Ki67"], 2)
    assert cli(*command, "-o", table, "--resume")[0] == 0
    assert cli(*command, "-o", f"fresh-{table}")[0] == 0
    assert read(table) == read(f"fresh-{table}")
    assert [bool(row["glcm_contrast_Ki67"]) for row in read(table)] == [False] * 8 + [True] * 4
    assert not list(Path().glob("*.kept*"))
    status, _, told = cli(*command, "-o", table, "--resume", "--levels", "8")
    assert status == 2
    assert "other settings" in told


def test_a_broken_file_costs_only_its_row(cli):
    Path("images/broken.png").write_bytes(b"not a picture")
    status, table, _ = cli("features", "images", "--sets", "intensity")
    assert status == 1
    assert [row["status"] for row in csv.DictReader(table.splitlines())] == [
        "ok",
        "ok",
        "unreadable",
    ]


def test_stability_is_the_intraclass_correlation_over_perturbed_masks(study):
    tg.feature_files(
        "images", mask="labels.tif", labels=True, sets="intensity", stability=True, output="t.csv"
    )
    reach = np.hypot(*np.indices((5, 5)) - 2) <= 2
    means = []
    for image in study:
        for label in range(1, 5):
            mask = label == LABELS
            versions = [mask, ndimage.binary_erosion(mask, reach)]
            versions += [ndimage.binary_dilation(mask, reach)]
            versions += [np.roll(mask, step, axis) for step in (-2, 2) for axis in (0, 1)]
            means.append([image[0][version].mean() for version in versions])
    found = {row["column"]: row for row in read("t.stability.csv")}["intensity_mean_DAPI"]
    assert float(found["icc"]) == pytest.approx(oracles.intraclass_correlation(np.array(means)))
    assert found["regions"] == "8"


def test_parquet_serves_for_entropies_manifests_and_groups(cli):
    import pyarrow

    files = [f"images/{n}.ome.tif" for n in range(8)]
    for number, file in enumerate(files):
        save(file, ["DAPI", "CD8"], number)
    listing = {"file": files, "mask": ["labels.tif"] * 8, "group": [*"aaaabbbb"]}
    parquet.write_table(pyarrow.table(listing), "m.parquet")
    for ending in ("csv", "parquet"):
        tg.measure_files(manifest="m.parquet", measure="dispersion", output=f"t.{ending}")
    assert str(parquet.read_schema("t.parquet").field("value").type) == "double"
    assert cli("groups", "t.parquet", "-o", "tests.parquet")[0] == 0
    assert read("tests.parquet") == tg.compare_groups("t.csv").tests


def test_cells_of_a_real_image_have_all_their_markers(data):
    folder = data / "scans/microscope"
    image, mask = folder / "E34_imc.tiff", folder / "E34_mask.tiff"
    rows = tg.feature_files(image, mask=mask, labels=True, channel="each", sets="intensity")
    markers, labels = tifffile.imread(image), tifffile.imread(mask)
    assert len(rows) == len(np.unique(labels)) - 1
    for number, marker in enumerate(markers):
        means = ndimage.mean(marker, labels, [int(row["region"]) for row in rows])
        assert [row[f"intensity_mean_{number}"] for row in rows] == pytest.approx(means)


def test_the_page_of_the_reference_is_that_of_the_code():
    assert features_page.PAGE.read_text(encoding="utf-8") == features_page.text()
