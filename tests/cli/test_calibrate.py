import csv
import functools
import io
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import texgauge as tg
from texgauge.calibration import resolution

pytestmark = pytest.mark.slow

SCALE = "means=[[40,0,9],[70,9,0]]\ndeviations=[4,2,2]\nhurst=[0.2,0.8]\nsize=24\n"
MINE = """
import os, pathlib
color = lambda image: image.mean(axis=(0, 1))
def fragile(image):
    with open("calls", "a") as calls:
        calls.write(".")
    if pathlib.Path("calls").stat().st_size == 12:
        os._exit(9)
    return image.std(axis=(0, 1))
"""


@pytest.fixture(autouse=True)
def _workplace(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", list(sys.path))
    Path("small.toml").write_text(SCALE)
    Path("my_features.py").write_text(MINE)
    yield
    sys.modules.pop("my_features", None)


def table(path):
    return list(csv.DictReader(io.StringIO(Path(path).read_text(encoding="utf-8"))))


def test_tables_and_page(cli, browse, tmp_path, monkeypatch):
    quick = functools.partial(resolution.resolution_all, size=16, draws=6)
    monkeypatch.setattr(resolution, "resolution_all", quick)
    arguments = ("--scale", "small.toml", "--repeats", 2, "--resolution", "--jobs", 1, "-o", "out")
    status, printed, _ = cli("calibrate", "c2o", "my_features:color", *arguments)
    assert status == 0
    assert printed.splitlines() == Path("out/scores.csv").read_text().splitlines()
    assert {path.stem for path in Path("out").glob("[!.]*")} == {
        *("report", "scores", "differences", "breakdown", "confusions", "robustness", "resolution")
    }
    expected = tg.calibrate("c2o", "small.toml", repeats=2)
    assert table("out/scores.csv")[:3] == [
        {key: str(value) for key, value in row.items()} for row in expected.rows()
    ]
    assert {row["by"] for row in table("out/breakdown.csv")} == {
        "class",
        "hurst",
        "distance",
        "angle",
    }

    page = browse(tmp_path / "out/report.html")
    overview = page.locator("table").first.inner_text()
    assert f"C2O lab\t{100 * expected.precision():.1f}" in overview
    assert all(name in overview for name in ("my_features:color", "Six numbers", "chance"))
    headings = page.locator("h2, h3").all_inner_texts()
    assert {"Precision against H", "Confusions", "Robustness", "Resolution"} <= set(headings)
    assert page.locator(".gallery img").count() == 4
    page.set_viewport_size({"width": 400, "height": 800})
    assert page.evaluate("document.documentElement.scrollWidth") <= 400


def test_names_in_a_folder_stay_text(cli, browse, tmp_path):
    names = ("=1+1", "<b>$^_$")
    for name in names:
        Path("photos", name).mkdir(parents=True)
        for number in range(3):
            np.save(Path("photos", name, f"{number}.npy"), np.full((9, 9), 0.5))
    assert cli("calibrate", "cma", "--folder", "photos", "--jobs", 1)[0] == 0
    assert {row["class"] for row in table("calibration-1/confusions.csv")} == {"'=1+1", names[1]}
    page = browse(tmp_path / "calibration-1/report.html")
    assert page.locator("b").count() == 0
    assert set(page.locator(".gallery figcaption").all_inner_texts()) == set(names)
    Path("photos/=1+1/bad.png").write_text("no picture")
    status, _, said = cli("calibrate", "cma", "--folder", "photos", "--jobs", 1)
    assert (status, "bad.png" in said) == (1, True)
    assert not Path("calibration-2").exists()


def test_a_killed_run_resumes_to_the_same_tables(cli):
    common = ["calibrate", "my_features:fragile", "--scale", "small.toml", "--no-robustness"]
    killed = subprocess.run([sys.executable, "-m", "texgauge", *common, "--jobs", "1", "-o", "a"])
    assert killed.returncode == 9
    assert "--resume" in cli(*common, "-o", "a")[2]
    assert "other settings (rng)" in cli(*common, "-o", "a", "--resume", "--rng", 1)[2]
    Path("my_features.py").write_text(MINE + "# changed")
    assert "other settings (descriptors)" in cli(*common, "-o", "a", "--resume")[2]
    Path("my_features.py").write_text(MINE)
    resumed = cli(*common, "-o", "a", "--resume", "--jobs", 1)
    assert Path("calls").stat().st_size == 12 + 20 - 8
    assert resumed[:2] == cli(*common, "-o", "b", "--jobs", 2)[:2]
    assert {p.name: p.read_bytes() for p in Path("a").glob("[!.]*")} == {
        p.name: p.read_bytes() for p in Path("b").glob("[!.]*")
    }
    assert cli(*common, "-o", "a", "--resume", "--jobs", 1)[:2] == resumed[:2]


def test_workers_and_a_cluster_import_what_cannot_be_pickled(cli):
    distributed = pytest.importorskip("distributed")
    common = ("calibrate", "my_features:color", "--scale", "small.toml", "--no-robustness")
    local = cli(*common, "--jobs", 2)
    with distributed.LocalCluster(
        n_workers=1, processes=False, protocol="tcp", host="127.0.0.1", dashboard_address=None
    ) as cluster:
        assert cli(*common, "--scheduler", cluster.scheduler_address)[:2] == (0, local[1])


@pytest.mark.parametrize("existing", ["report.html", "resolution.csv"])
def test_existing_results_are_refused_before_the_work(cli, existing):
    Path("out").mkdir()
    Path("out", existing).write_text("mine")
    for extra in ([], ["--resume"]):
        status, _, said = cli("calibrate", "my_features:fragile", "-o", "out", "--jobs", 1, *extra)
        assert (status, "--overwrite" in said) == (2, True)
    assert [path.read_text() for path in Path("out").glob("[!.]*")] == ["mine"]
    assert not Path("calls").exists()


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["gabor"], "choose from"),
        (["my_features:missing"], "AttributeError"),
        (["c2o", "--scale", "rough"], "paper, clean, fine"),
        (["c2o", "--folder", "nowhere"], "not a folder"),
        (["c2o", "--input", "hsv"], "float, uint8, lab"),
    ],
)
def test_wrong_usage_leaves_nothing_behind(cli, arguments, message):
    status, _, said = cli("calibrate", *arguments, "--jobs", 1, "-o", "out")
    assert (status, message in said) == (2, True)
    assert not Path("out").exists()
