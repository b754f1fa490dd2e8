"""No command loses finished work, or writes over an input."""

import csv
import os
import shutil
import sys
import tempfile
import time
from contextlib import chdir, suppress
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

import texgauge as tg

RNG = np.random.default_rng(11)
MOVABLE = ["in/a", "in/b", "in/a/0.npy", "in/b/1.npy", "masks/a", "masks/b/0.npy", "in", "masks"]


@pytest.fixture(autouse=True)
def here(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    os.mkdir("B")
    for name in ("q", "B/one", "B/two", "B/three"):
        Image.fromarray(RNG.integers(0, 256, (32, 32, 3), np.uint8)).save(f"{name}.png")


def contents():
    return {path: path.read_bytes() for path in Path().rglob("*") if path.is_file()}


def stopping_after(count):
    def update(done, total):
        if done >= count:
            raise KeyboardInterrupt

    return update


@pytest.mark.slow
@given(st.lists(st.sampled_from(MOVABLE) | st.integers(1, 9), max_size=12))
def test_no_order_of_interrupting_hiding_and_resuming_loses_a_row(steps):
    def run(output="t.csv", **options):
        tg.measure_files("in", "permutation", masks="masks", output=output, **options)

    def finished():
        with suppress(FileNotFoundError), open("t.csv", newline="") as file:
            return {tuple(row.values()) for row in csv.DictReader(file) if row["status"] == "ok"}
        return set()

    def toggle(path):
        """Hide a path, or bring it back. A hidden folder stays, empty, as a mount point does."""
        away = "away-" + path.replace("/", "-")
        if os.path.exists(away):
            shutil.rmtree(path, ignore_errors=True)
            os.renames(away, path)
            hidden.remove(path)
        else:
            os.rename(path, away)
            hidden.append(path)
            if os.path.isdir(away):
                os.mkdir(path)

    hidden = []
    with tempfile.TemporaryDirectory() as folder, chdir(folder):
        for group, number in [(g, n) for g in "ab" for n in range(2)]:
            for kind, array in (("in", RNG.random((2, 8, 8))), ("masks", np.tri(8))):
                os.makedirs(f"{kind}/{group}", exist_ok=True)
                np.save(f"{kind}/{group}/{number}", array)
        for step in steps:
            before = finished()
            if isinstance(step, int):
                with suppress(KeyboardInterrupt, ValueError):
                    run(resume=True, on_progress=stopping_after(step))
            elif not any(
                other != step and (step.startswith(other) or other.startswith(step))
                for other in hidden
            ):
                toggle(step)
            assert before <= finished()
        for path in hidden[::-1]:
            toggle(path)
        run(resume=True)
        run("fresh.csv")
        assert Path("t.csv").read_bytes() == Path("fresh.csv").read_bytes()


@pytest.mark.parametrize("gone", ["B/two.png", "M/two.png"])
def test_missing_inputs_are_refused_until_they_are_given_up(cli, gone):
    os.mkdir("M")
    for name in os.listdir("B"):
        Image.fromarray(np.tri(32, dtype=bool)).save(f"M/{name}")
    command = ["entropy", "B", "--masks", "M", "-o", "t.csv", "--resume"]
    cli(*command)
    os.remove(gone)
    before = contents()
    status, _, err = cli(*command)
    assert (status, "--drop-missing" in err, contents()) == (2, True, before)
    cli(*command, "--drop-missing")
    assert Path("t.csv").read_text().count(",ok,") == 2


@pytest.mark.slow
@pytest.mark.parametrize(
    "command",
    [
        "entropy Typo -o t.csv",
        "entropy B Typo -o t.csv",
        "entropy Typo --report r.html",
        "entropy B --masks Typo -o t.csv",
        "entropy B -o link.csv",
        "entropy B --report link.html",
        "search q.png B -o B/one.png",
        "search q.png B -o q.png",
        "compare q.png B/one.png -o link.csv",
        "map q.png --mask B/two.png -o B/two.png",
        "learn B -o link.csv",
        "learn B --masks . -o q.png",
        "groups t.csv -o table.html",
    ],
)
def test_overwrite_destroys_neither_inputs_nor_results_for_nothing(cli, command):
    cli("entropy", "B", "-o", "t.csv", "--report", "r.html")
    os.link("B/one.png", "link.csv")
    os.symlink("B/one.png", "link.html")
    os.link("t.csv", "table.html")
    shutil.copy2("q.png", "B/q.png")
    before = contents()
    assert cli(*command.split(), "--overwrite")[0] == 2
    assert contents() == before


def test_a_search_may_replace_its_own_sheet_among_the_images(cli):
    for _ in range(2):
        status, out, _ = cli("search", "q.png", "B", "-o", "B/sheet.png", "--overwrite")
        assert (status, "sheet" in out) == (0, False)


def test_resume_replaces_only_its_own_page(cli):
    command = ["entropy", "B", "-o", "t.csv", "--resume", "--report"]
    assert cli(*command, "own.html")[0] == cli(*command, "own.html")[0] == 0
    cli("compare", "q.png", "B/one.png", "-o", "compare.html")
    cli("entropy", "q.png", "-o", "other.csv", "--report", "other.html")
    before = contents()
    assert cli(*command, "compare.html")[0] == cli(*command, "other.html")[0] == 2
    assert contents() == before


def test_an_interrupted_search_is_kept_until_told():
    with pytest.raises(KeyboardInterrupt):
        tg.search_files("q.png", "B", output="s.csv", on_progress=stopping_after(3))
    os.rename("B/one.png", "one.png")
    before = contents()
    with pytest.raises(FileExistsError, match="--resume"):
        tg.search_files("q.png", "B", output="s.csv")
    with pytest.raises(ValueError, match="--drop-missing"):
        tg.search_files("q.png", "B", output="s.csv", resume=True)
    assert contents() == before
    assert len(tg.search_files("q.png", "B", output="s.csv", overwrite=True)) == 2


def test_leaving_workers_waits_unless_an_exception_passes():
    with tg.Workers(1) as workers:
        futures = [workers.submit(time.sleep, 0.05) for _ in range(6)]
    assert [future.result(0) for future in futures] == [None] * 6
    with suppress(KeyError), tg.Workers(1) as workers:
        endless = workers.submit(time.sleep, 10**6)
        raise KeyError
    assert endless.exception(0)


def test_windows_gets_no_more_workers_than_it_allows(monkeypatch):
    asked = []
    monkeypatch.setattr("texgauge.batch.workers.cores", lambda: 128)
    monkeypatch.setattr(tg.Workers, "_start", lambda self: asked.append(self._max_workers))
    with monkeypatch.context() as patch:
        patch.setattr(sys, "platform", "win32")
        tg.Workers()
    tg.Workers()
    assert asked == [61, 128]
