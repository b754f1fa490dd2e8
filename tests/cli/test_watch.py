import csv
import os
import shutil
import signal
import subprocess
import sys
import time
from contextlib import closing
from itertools import islice, takewhile

import numpy as np
import pytest
import tifffile
from inspection_oracles import good, pitted, saved, surface

import texgauge as tg
from texgauge.inspection.drift import Drift
from texgauge.inspection.photos import Photo, measure
from texgauge.io import arrivals

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def reference():
    return tg.learn(good())


@pytest.fixture
def here(tmp_path, monkeypatch):
    (tmp_path / "line").mkdir()
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(arrivals, "QUIET_UNKNOWN", 0.2)
    monkeypatch.setattr(arrivals, "QUIET_UNREADABLE", 0.6)
    return tmp_path


def watched(reference, steps, **options):
    """The rows that come while each step is taken, a moment after the one before."""
    steps, due = iter([*steps, *[lambda: None] * 3]), [0.0]

    def until():
        if time.monotonic() > due[0]:
            if (step := next(steps, None)) is None:
                return True
            step()
            due[0] = time.monotonic() + 0.35
        return False

    return list(tg.watch(reference, "line", until=until, **options))


def names(path):
    return [row["file"] for row in csv.DictReader(path.open())]


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux tells when a file is closed")
def test_each_file_is_checked_once_when_it_is_complete(reference, here):
    line, whole = here / "line", saved(here / "a.bmp", good()[0]).read_bytes()
    jpeg = saved(here / "b.jpg", good()[1], quality=100, subsampling=0).read_bytes()
    saved(line / "before.png", good()[2])
    writer = []

    def begin():  # as a share does: the full size first, which decodes as a black image
        writer.append((line / "slow.bmp").open("wb", buffering=0))
        writer[0].write(whole[:100].ljust(len(whole), b"\0"))
        (line / "parts.jpg").write_bytes(jpeg[:2000])
        (line / "cut.jpg").write_bytes(jpeg[:2000])
        (line / "notes.txt").write_text("no image")
        (line / "moved.bmp.part").write_bytes(whole)
        saved(line / ".hidden" / "a.png", good()[3])

    def go_on():
        with (line / "parts.jpg").open("ab") as file:
            file.write(jpeg[2000:])
        (line / "moved.bmp.part").rename(line / "moved.bmp")
        shutil.copy2(here / "a.bmp", line / "copied.bmp")
        saved(line / "new" / "deep.png", pitted(good()[4]))
        os.chmod(line / "before.png", 0o600)

    def end():
        with writer[0] as file:
            file.seek(0)
            file.write(whole)

    rows = watched(reference, [begin, go_on, lambda: None, lambda: None, end], output="a.csv")
    found = {row["file"].removeprefix("line/"): row["reason"] for row in rows}
    assert len(rows) == len(found) == 7
    assert (found["cut.jpg"], found["new/deep.png"]) == ("unusable", "local")
    assert {found[name] for name in ("before.png", "slow.bmp", "moved.bmp", "copied.bmp")} == {None}
    assert found["parts.jpg"] == reference.check(here / "b.jpg").reason
    assert names(here / "a.csv") == [row["file"] for row in rows]


def test_files_are_found_where_nothing_tells_of_them(reference, here, monkeypatch):
    monkeypatch.setattr(arrivals.Arrivals, "on_any_event", lambda *_: None)
    monkeypatch.setattr(arrivals, "_SCAN_SECONDS", 0.1)
    steps = [lambda: None, lambda: saved(here / "line" / "a.png", good()[0])]
    assert [row["passed"] for row in watched(reference, steps)] == [True]


def test_a_part_that_goes_before_its_turn_is_missed_and_a_renamed_one_is_not(reference, here):
    def come_and_go():
        for name in ("moved", "deleted", "renamed", "hidden", "stays"):
            saved(here / "line" / f"{name}.png", good()[0])
        (here / "line" / "notes.txt").write_text("no image")
        time.sleep(0.1)  # The watch is busy with this step, as it would be with other parts.
        os.remove("line/deleted.png")
        os.remove("line/notes.txt")
        os.rename("line/renamed.png", "line/final.png")
        os.rename("line/hidden.png", "line/.hidden.png")
        os.rename("line/moved.png", "moved.png")

    rows = watched(reference, [come_and_go], output="a.csv")
    outcomes = {row["file"][5:-4]: (row["passed"], row["reason"]) for row in rows}
    assert len(rows) == len(names(here / "a.csv")) == 5
    assert outcomes == {
        **dict.fromkeys(("moved", "deleted", "hidden"), (False, "missed")),
        **dict.fromkeys(("final", "stays"), (True, None)),
    }
    with pytest.raises(ValueError, match="cannot resume"):
        tg.check_files(reference, "line", output="a.csv", resume=True)


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux tells of so short a visit")
def test_each_arrival_under_one_name_gets_a_row(reference, here):
    path = here / "line" / "a.png"

    def arrive():
        path.unlink(missing_ok=True)
        saved(path, good()[0])

    steps = [lambda: (arrive(), arrive()), arrive, lambda: saved(path, pitted(good()[0]))]
    assert [row["reason"] for row in watched(reference, steps)] == ["missed", None, None, "local"]


@pytest.mark.parametrize("is_told", [True, False])
def test_a_time_that_is_set_late_is_no_new_arrival(reference, here, monkeypatch, is_told):
    if not is_told:
        monkeypatch.setattr(arrivals.Arrivals, "on_any_event", lambda *_: None)
    monkeypatch.setattr(arrivals, "_SCAN_SECONDS", 0.05)
    monkeypatch.setattr(arrivals, "QUIET_OPEN", 0.1)
    path = saved(here / "line" / "a.png", good()[0])
    steps = [lambda: None, lambda: os.utime(path, (1e9, 1e9))]
    assert len(watched(reference, steps, output="a.csv")) == 1
    os.utime(path, (2e9, 2e9))
    assert watched(reference, [], output="a.csv") == []


def test_two_cameras_have_their_own_masks(reference, here):
    saved(here / "cam1" / "1.png", pitted(good()[0]))
    saved(here / "cam2" / "1.png", good()[0])
    with closing(tg.watch(reference, ["cam1", "cam2"], save_masks="masks")) as rows:
        assert len(list(islice(rows, 2))) == 2
    assert [tg.read_image(f"masks/cam{n}/1.png").any() for n in (1, 2)] == [True, False]


def test_a_folder_that_disappears_is_reported_and_watched_again(reference, here, monkeypatch):
    monkeypatch.setattr(arrivals, "_SCAN_SECONDS", 0.05)
    steps = [lambda: os.rmdir("line"), lambda: saved(here / "line" / "a.png", good()[0])]
    with pytest.warns(tg.FolderWarning) as caught:
        assert len(watched(reference, steps)) == 1
    assert [str(warning.message)[:31] for warning in caught] == [
        "the watched folder line has dis",
        "the watched folder line is back",
    ]


def test_tables_that_are_saved_and_sorted_meanwhile_lose_nothing(reference, here):
    def save_early_view():
        header, *lines = (here / "d.csv").read_text().splitlines(keepends=True)
        (here / "d.csv").write_text("".join([header, *lines[::-1]]))
        (here / "new").write_text((here / "a.csv").read_text().splitlines()[0] + ",note\n")
        os.replace("new", "a.csv")

    def arrive(*parts):
        return lambda: [saved(here / "line" / f"{n}.png", pitted(good()[n])) for n in parts]

    steps = [arrive(0, 1), save_early_view, arrive(2)]
    with pytest.warns(tg.TableWarning, match=r"is now a\.kept-1\.csv"):
        watched(reference, steps, output="a.csv", defects="d.csv")
    assert names(here / "a.csv") == names(here / "d.csv") == [f"line/{n}.png" for n in range(3)]
    assert [path.name for path in here.glob("*.kept-*")] == ["a.kept-1.csv"]


def test_it_resumes_and_keeps_the_rows_of_files_that_moved_on(reference, here):
    line, outputs = (
        here / "line",
        {"output": "a.csv", "defects": "d.csv", "save_masks": "line/masks"},
    )
    for name in "abc":
        saved(line / f"{name}.png", pitted(good()[0]))
    tifffile.imwrite(line / "z.tif", np.array([good()[1], pitted(good()[2])]), photometric="rgb")
    with closing(tg.watch(reference, "line", **outputs)) as rows:
        assert [next(rows)["page"] for _ in range(5)] == [0, 0, 0, 0, 1]
    (here / "a.csv").write_bytes(
        (here / "a.csv").read_bytes()[:-40]
    )  # It was killed while writing.
    (line / "a.png").unlink()
    saved(line / "b.png", good()[3])  # the camera used the name again
    assert [(r["file"], r["page"]) for r in watched(reference, [], **outputs)] == [
        ("line/b.png", 0)
    ]
    assert [name[5] for name in names(here / "a.csv")] == list("abczzb")
    assert [name[5] for name in names(here / "d.csv")] == list("abcz")
    assert tg.read_image(line / "masks" / "c.png").any()
    with pytest.raises(ValueError, match="other settings"):
        watched(reference, [], output="a.csv", max_defects=1)


@pytest.mark.parametrize("test", ["color", "contrast"])
def test_a_drift_is_told_before_parts_fail_by_it(reference, here, test):
    for n in range(40):
        change = {"color": {"shift": (0, 0.03 * n, 0)}, "contrast": {"contrast": 1 + 0.001 * n}}
        saved(here / "line" / f"{n}.png", surface(200 + n, **change[test]))
    with (
        pytest.warns(tg.DriftWarning, match=f"a drift in {test}") as caught,
        closing(tg.watch(reference, "line")) as rows,
    ):
        before = [row["reason"] for row in takewhile(lambda _: not len(caught), islice(rows, 40))]
    assert len(before) > 5
    assert before.count(test) <= 1


def test_steady_parts_and_single_rejects_are_no_drift(reference):
    model = reference.model.overall
    drift = Drift(model)
    for number in range(1500):
        photo = Photo(surface(300 + number), None, {})
        features = measure(photo, reference.framing).sample.features
        assert not drift.follow(model.change(features + 30 * (number % 50 == 0)))


@pytest.mark.skipif(os.name == "nt", reason="it sends a signal")
def test_the_command_prints_rows_until_it_is_stopped(reference, here):
    reference.save("a.ref")
    command = [sys.executable, "-m", "texgauge", "check", "a.ref", "--watch", "line"]
    with subprocess.Popen(
        command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True
    ) as run:
        try:
            assert run.stderr.readline().startswith("Watching line")
            saved(here / "line" / "a.png", pitted(good()[0]))
            assert next(csv.DictReader(run.stdout))["reason"] == "local"
            run.send_signal(signal.SIGINT)
            assert (run.wait(30), run.stderr.read().strip()) == (
                130,
                "0 passed, 1 failed: 1 local.",
            )
        finally:
            run.kill()
