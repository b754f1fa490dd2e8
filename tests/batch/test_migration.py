"""The runs of released versions go on. Version 0.2.0 wrote the tables in ``released``."""

import csv
import hashlib
import json
import os
import shutil
from contextlib import closing
from itertools import islice
from pathlib import Path

import numpy as np
import pytest
import tifffile

import texgauge as tg
from texgauge.batch.migration import is_read_as_before

RELEASED = Path(__file__).with_name("released")
TESTS = RELEASED.parents[1]
STUDY = {"measure": "distribution,permutation", "volume": True, "bins": 64}
WATCH = {"output": "line.csv", "defects": "defects.csv"}


def save(name, number, *, spot=False):
    """Write an image whose bytes and time are the same on every machine."""
    noise = np.frombuffer(hashlib.shake_128(bytes([number])).digest(40 * 40 * 3), np.uint8)
    image = (noise.reshape(40, 40, 3) // 16 + (130, 110, 90)).astype(np.uint8)
    if spot:
        image[15:21, 15:21] = 20
    Path(name).parent.mkdir(exist_ok=True)
    Path(name).write_bytes(b"P6 40 40 255\n" + image.tobytes())
    os.utime(name, ns=(10**18, 10**18))


def make_inputs():
    for number in range(3):
        save(f"in/{number}.ppm", number, spot=number > 0)
    shutil.copy(TESTS / "inspection" / "version2.ref", "a.ref")


@pytest.fixture(autouse=True)
def here(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    make_inputs()
    shutil.copytree(RELEASED, ".", dirs_exist_ok=True)
    # A table of defects names its run by a hash of the settings and of the main table's path.
    run = json.dumps([table("line.csv")[0]["settings_id"], os.path.realpath("line.csv")])
    run_id = "h" + hashlib.sha256(run.encode()).hexdigest()[:12]
    defects = Path("defects.csv")
    defects.write_text(defects.read_text().replace(table(defects)[0]["run_id"], run_id))


def table(path):
    with open(path, newline="", encoding="utf-8") as file:
        return list(csv.DictReader(file))


def hold_the_same(new, old):
    """Columns that 0.2.0 did not have must be empty."""
    return [
        {name: before.get(name, "") for name in row} for row, before in zip(new, old, strict=True)
    ] == new


@pytest.mark.parametrize("name", ["study.csv", "study.jsonl"])
def test_a_study_of_0_2_0_is_resumed(name):
    stored = Path(name).read_bytes()[:-30]  # It was killed while it wrote its last row.
    Path(name).write_bytes(stored)
    with pytest.warns(tg.TableWarning, match="kept-1"):
        rows = tg.measure_files("in", **STUDY, output=name, resume=True)
    assert [row["version"] for row in rows] == ["0.2.0"] * 4 + [tg.__version__] * 2
    for row, fresh in zip(rows, tg.measure_files("in", **STUDY), strict=True):
        newer = ("version", "enlargement", "outlier_share", "inlier_low", "inlier_high", "message")
        assert row | {name: fresh[name] for name in newer} == pytest.approx(fresh)
    assert Path(name).with_stem("study.kept-1").read_bytes() == stored


def test_rows_of_0_2_0_are_made_again_if_their_files_may_be_read_differently(monkeypatch):
    monkeypatch.setattr("texgauge.batch.migration._READ_AS_BEFORE", ("0.ppm", "2.ppm"))
    with pytest.warns(tg.TableWarning, match="kept-1"):
        rows = tg.measure_files("in", **STUDY, output="study.csv", resume=True)
    assert [row["version"] == "0.2.0" for row in rows] == [True, True, False, False, True, True]


def test_only_plain_files_count_as_read_as_before():
    kinds = {"plain": {}, "ome": {"ome": True}, "jeol": {"resolution": (93, 93)}}
    for name, kind in kinds.items():
        tifffile.imwrite(f"{name}.tif", np.eye(8, dtype=np.uint8), **kind)
    names = ["A.PNG", "plain.tif", "ome.tif", "jeol.tif", "absent.tif", "a.nd2", "a.dcm", "IM0"]
    assert [*filter(is_read_as_before, names)] == ["A.PNG", "plain.tif"]


@pytest.mark.parametrize("fault", ["other settings", "missing", "gave other values"])
def test_a_table_that_cannot_be_resumed_is_named_and_left_as_it_is(fault):
    if fault == "missing":
        os.remove("in/1.ppm")
    elif fault != "other settings":
        shutil.copy(TESTS / "groups" / "version1.csv", "study.csv")
    before = {path: path.read_bytes() for path in Path().glob("*.*")}
    options = STUDY | ({"bins": 32} if fault == "other settings" else {})
    with pytest.raises(ValueError, match=rf"cannot resume study\.csv: .*{fault}"):
        tg.measure_files("in", **options, output="study.csv", resume=True)
    assert {path: path.read_bytes() for path in Path().glob("*.*")} == before


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore::texgauge.TableWarning")
def test_a_watch_of_0_2_0_goes_on(monkeypatch):
    monkeypatch.setattr("texgauge.io.arrivals.QUIET_UNKNOWN", 0.05)
    verdicts, defects = table("line.csv"), table("defects.csv")
    saved = Path("line.csv").read_text().replace("True", "TRUE").replace("False", "FALSE")
    Path("line.csv").write_text(saved)
    os.remove("in/1.ppm")
    save("in/3.ppm", 3, spot=True)
    with closing(tg.watch("a.ref", "in", **WATCH)) as rows:
        assert [row["file"] for row in islice(rows, 1)] == [os.path.join("in", "3.ppm")]
    assert [row["passed"] for row in verdicts] == ["True", "False", "False"]
    assert hold_the_same(table("line.csv")[:-1], verdicts)
    assert hold_the_same(table("defects.csv")[:-1], defects)


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore::texgauge.TableWarning", "ignore:.*texgauge 0.1.0")
def test_verdicts_of_0_2_0_are_resumed_unless_their_files_were_read_as_0_1_0_did():
    with pytest.raises(ValueError, match=r"cannot resume line\.csv: its files were read as 0\.1"):
        tg.check_files(TESTS / "inspection" / "version1.ref", "in", **WATCH, resume=True)
    verdicts = table("line.csv")
    tg.check_files("a.ref", "in", **WATCH, resume=True)
    assert hold_the_same(table("line.csv"), verdicts)
