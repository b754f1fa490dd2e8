import csv
import json

import numpy as np
import pytest

import texgauge as tg
from texgauge.api.synth import synth_fbm


def remade(path):
    """The texture that the parameters beside `path` describe, and what else they say."""
    record = json.loads(path.with_name(path.name + ".json").read_text())
    notes = {key: record.pop(key, None) for key in ("version", "bits", "black", "white", "clipped")}
    return getattr(tg, record.pop("function"))(**record), notes


@pytest.mark.parametrize("name", ["a.tif", "a.npy", "A.NPY", "a.png"])
@pytest.mark.parametrize(
    "command",
    [
        ["mix", "--p", 0.3],
        ["fbm", "--hurst", 0.2, "--method", "midpoint"],
        ["fbm", "--mean", "50, −5, 10", "--deviations", "4 2 2", "--spread", "image"],
        ["fbm", "--covariance", "[[9,1,0],[1,4,0],[0,0,4]]"],
    ],
)
def test_the_parameters_remake_the_texture(cli, tmp_path, command, name):
    assert cli("synth", *command, "--shape", "3x14", "--rng", 5, "-o", tmp_path / name)[0] == 0
    expected, notes = remade(tmp_path / name)
    image = tg.read_image(tmp_path / name)
    assert image.shape[:2] == (3, 14)
    if name.endswith("png"):
        image = notes["black"] + image / 65535 * (notes["white"] - notes["black"])
    np.testing.assert_allclose(image, expected, rtol=0, atol=2e-4 if notes["bits"] else 0)


def test_the_function_records_numpy_arguments_and_generators(tmp_path):
    path, rng = tmp_path / "a.npy", np.random.default_rng(0)
    synth_fbm(str(path), hurst=np.float32(0.25), shape=np.int64(8), deviations=np.ones(3), rng=rng)
    np.testing.assert_array_equal(np.load(path), remade(path)[0])


def test_an_integer_export_says_how_much_it_clipped(cli, tmp_path):
    path = tmp_path / "vivid.png"
    _, _, said = cli("synth", "fbm", "--mean", "35,58,-9", "--shape", 40, "--bits", 8, "-o", path)
    floats, notes = remade(path)
    clipped = (np.rint(floats * 255) != tg.read_image(path)).any(axis=2).mean()
    assert 0.1 < clipped == notes["clipped"]
    assert f"clipped {100 * clipped:.3g} %" in said


@pytest.mark.parametrize("existing", ["a.tif", "a.tif.json"])
def test_nothing_is_overwritten(cli, tmp_path, existing):
    (tmp_path / existing).write_text("mine")
    arguments = ("synth", "mix", "-o", tmp_path / "a.tif")
    assert cli(*arguments)[0] == 2
    assert [path.read_text() for path in tmp_path.iterdir()] == ["mine"]
    assert cli(*arguments, "--overwrite")[0] == 0


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["-o", "a.jpg"], ".tif, .npy or .png"),
        (["-o", "a.png", "--bits", 12], "8 or 16"),
        (["-o", "a.png", "--hurst", 1.2], "hurst=1.2"),
        (["-o", "a.png", "--mean", "50,5"], "3 numbers"),
        (["-o", "a.png", "--deviations", "1,1,1", "--covariance", "1 0 0 0 1 0 0 0 1"], "give one"),
        (["-o", "a.png", "--shape", "big"], "ROWS,COLS"),
    ],
)
def test_refusals(cli, tmp_path, monkeypatch, arguments, message):
    monkeypatch.chdir(tmp_path)
    status, _, said = cli("synth", "fbm", *arguments)
    assert status == 2
    assert message in said
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("bits", ["", "bits = 8"])
def test_a_written_scale_scores_as_the_drawn_one(cli, tmp_path, bits):
    file, folder = tmp_path / "mine.toml", tmp_path / "out"
    file.write_text(f"means=[35,60,-9]\ndeviations=[6,3,3]\nhurst=[0.4,0.5]\nsize=16\n{bits}")
    status, _, said = cli("synth", "scale", file, "--rng", 2, "-o", folder)
    assert (status, "clipped" in said) == (0, bool(bits))
    assert tg.Scale.load(folder / "scale.json") == tg.Scale.load(file)
    with (folder / "parameters.csv").open() as table:
        rows = list(csv.DictReader(table))
    assert [float(row["hurst"]) for row in rows] == [0.4] * 5 + [0.5] * 5
    assert all((folder / row["file"]).exists() for row in rows)
    assert (
        tg.calibrate("cma", folder=folder).score().map
        == tg.calibrate("cma", file, rng=2).score().map
    )
    assert cli("synth", "scale", file, "-o", folder)[0] == 2
