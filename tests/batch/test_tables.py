"""People may open, sort, annotate and save a table at any time."""

import csv
import os
import shutil
import warnings
from pathlib import Path

import numpy as np
import pytest

import texgauge as tg
from texgauge.batch.journal import Journal


@pytest.fixture(autouse=True)
def study(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(Journal, "COMMIT_SECONDS", 0)
    for number in range(8):
        Path(f"in/{'ab'[number // 4]}").mkdir(parents=True, exist_ok=True)
        np.save(f"in/{'ab'[number // 4]}/{number}", tg.mix2d(20, 0.5, rng=number))


def run(output="t.csv", meanwhile=None, **options):
    """Measure the study, and call `meanwhile` once, when the table has three rows."""
    steps = [meanwhile] if meanwhile else []

    def on_progress(done, total):
        if done >= 4 and steps:
            steps.pop()()

    return tg.measure_files("in", "permutation", output=output, on_progress=on_progress, **options)


def undisturbed(name="fresh.csv"):
    run(name, overwrite=True)
    return Path(name).read_bytes()


def resave(change, *, in_place=False):
    with open("t.csv", newline="") as file:
        header, *rows = csv.reader(file)
    with open("t.csv" if in_place else "saving", "w", newline="") as file:
        csv.writer(file).writerows(change(header, rows))
    if not in_place:
        os.replace("saving", "t.csv")


def interrupt():
    raise KeyboardInterrupt


@pytest.mark.parametrize("in_place", [False, True])
@pytest.mark.parametrize("change", [lambda h, rows: [h, *rows[::-1]], lambda h, rows: [h, rows[0]]])
def test_sorting_or_saving_an_early_view_loses_nothing_and_leaves_no_copy(change, in_place):
    with warnings.catch_warnings(action="error"):
        run(meanwhile=lambda: resave(change, in_place=in_place))
    assert Path("t.csv").read_bytes() == undisturbed()
    assert not list(Path().glob("*.kept-*"))


def test_deleting_the_table_loses_nothing():
    run(meanwhile=lambda: os.remove("t.csv"))
    assert Path("t.csv").read_bytes() == undisturbed()


def test_notes_are_kept_under_another_name_during_a_run_and_after_it():
    def annotate():
        resave(lambda header, rows: [[*header, "note"], [*rows[0], "blurred"], *rows[1:]])

    with pytest.warns(tg.TableWarning, match=r"is now t\.kept-1\.csv"):
        run(meanwhile=annotate)
    with open("t.csv", "a") as file:
        file.write("a last line without its end")
    with pytest.warns(tg.TableWarning, match=r"is now t\.kept-2\.csv"):
        run(resume=True)
    assert "blurred" in Path("t.kept-1.csv").read_text()
    assert Path("t.kept-2.csv").read_text().endswith("without its end")
    assert Path("t.csv").read_bytes() == undisturbed()


@pytest.mark.parametrize("blocked", ["open", "replace"])
def test_a_table_that_another_program_holds_is_completed_later(monkeypatch, blocked):
    """Windows lets nobody write to what a spreadsheet has open, or replace what anyone has."""
    allowed = getattr(Path, blocked)

    def refusing(path, *arguments, **keywords):
        if "t.csv" in (path.name, getattr(arguments[0], "name", None)) and arguments[0] != "rb":
            raise PermissionError(13, "Permission denied")
        return allowed(path, *arguments, **keywords)

    with monkeypatch.context() as patch:

        def hold():
            resave(lambda header, rows: [header, *rows[::-1]])
            patch.setattr(Path, blocked, refusing)

        with (
            pytest.warns(tg.TableWarning, match="once it is closed"),
            pytest.raises(PermissionError, match="no row is lost"),
        ):
            run(meanwhile=hold)
    with pytest.raises(ValueError, match="--resume"):
        tg.compare_groups("t.csv")
    expected = undisturbed()
    monkeypatch.setattr("texgauge.entropy.job.EntropyJob.process", None)  # All work was kept.
    run(resume=True)
    assert Path("t.csv").read_bytes() == expected


def test_resumed_rows_equal_fresh_ones_in_value_and_type():
    fresh = run(patch=8, shuffled=True)
    resave(lambda header, rows: [header, *([cell.upper() for cell in row] for row in rows)])
    with pytest.warns(tg.TableWarning):
        resumed = run(patch=8, shuffled=True, resume=True)
    assert repr(resumed) == repr(fresh)


def test_groups_takes_only_a_finished_table(cli):
    with pytest.raises(KeyboardInterrupt):
        run(meanwhile=interrupt)
    status, _, err = cli("groups", "t.csv")
    assert (status, "--resume" in err) == (2, True)
    refusals = []
    run(resume=True, meanwhile=lambda: refusals.append(cli("groups", "t.csv")[0]))
    shutil.copy("t.csv", "copy.csv")
    assert refusals == [2]
    assert cli("groups", "t.csv") == cli("groups", "copy.csv")
    resave(lambda header, rows: [header, *rows[1:]])
    status, _, err = cli("groups", "t.csv")
    assert (status, "has 7 of the 8 rows" in err) == (0, True)


def test_a_table_without_its_journal_is_refused_and_left_as_it_is():
    whole = undisturbed()
    shutil.copy("fresh.csv", "t.csv")
    with pytest.raises(ValueError, match=r"cannot resume t\.csv: it has no journal"):
        run(resume=True)
    assert (Path("t.csv").read_bytes(), os.path.exists(".t.csv.journal")) == (whole, False)


def test_whoever_deletes_a_table_can_start_afresh_with_other_settings():
    run()
    for options in ({"delay": 2}, {"delay": 3, "resume": True}):
        os.remove("t.csv")
        assert {row["delay"] for row in run(**options)} == {options["delay"]}


def test_a_study_moves_with_its_journal(tmp_path, monkeypatch):
    rows = run()
    shutil.copytree(".", moved := tmp_path.with_name(f"{tmp_path.name}-moved"))
    monkeypatch.chdir(moved)
    monkeypatch.setattr("texgauge.entropy.job.EntropyJob.process", None)
    assert run(resume=True) == rows


@pytest.mark.parametrize("role", ["image", "mask"])
def test_an_input_changes_with_the_file_behind_its_header(role):
    header = "NDims = 2\nDimSize = 20 20\nElementType = MET_UCHAR\nElementDataFile = a.raw\n"
    Path("a.mhd").write_text(f"ObjectType = Image\n{header}")
    inputs = {"paths": "a.mhd"} if role == "image" else {"paths": "in/a/0.npy", "mask": "a.mhd"}
    values = []
    for seed in range(2):
        np.random.default_rng(seed).choice(np.uint8([0] + [255] * 9), 400).tofile("a.raw")
        os.utime("a.raw", (seed, seed))
        (row,) = tg.measure_files(**inputs, measure="permutation", output="t.csv", resume=True)
        assert [row] == tg.measure_files(**inputs, measure="permutation")
        values.append(row["value"])
    assert values[0] != values[1]


def test_rows_are_handed_on_in_place_of_being_kept():
    seen = []
    assert run(on_row=seen.append) == []
    assert seen == run(resume=True)


def test_jobs_is_a_keyword_and_excludes_an_executor():
    with pytest.raises(ValueError, match="jobs and executor each say where"):
        run(jobs=1, executor=object())
    assert run(jobs=1) == run("fresh.csv")
