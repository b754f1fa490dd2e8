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
    monkeypatch.setattr(arrivals, "UNTOLD", 0.2)
    monkeypatch.setattr(arrivals, "UNREADABLE", 0.6)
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
    monkeypatch.setattr(arrivals, "_SEARCH_SECONDS", 0.1)
    steps = [lambda: None, lambda: saved(here / "line" / "a.png", good()[0])]
    assert [row["passed"] for row in watched(reference, steps)] == [True]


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
    (here / "a.csv").write_bytes((here / "a.csv").read_bytes()[:-40])  # killed in the last row
    (line / "a.png").unlink()
    saved(line / "b.png", good()[3])  # the camera used the name again
    assert [(r["file"], r["page"]) for r in watched(reference, [], **outputs)] == [
        ("line/b.png", 0),
        ("line/z.tif", 1),
    ]
    assert [name[5] for name in names(here / "a.csv")] == list("abczbz")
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
