"""However a run ends, resuming it gives the table of an undisturbed run."""

import os
import signal
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import psutil
import pytest
import tifffile
from skimage import data

import texgauge as tg
from texgauge.entropy.job import EntropyJob

pytestmark = pytest.mark.slow

GRASS = data.grass()
posix = pytest.mark.skipif(os.name != "posix", reason="uses signals and resource limits")


@pytest.fixture(autouse=True)
def images(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    os.mkdir("in")
    for number, name in enumerate(["a", 'b,"\n', "d"]):
        np.save(f"in/{name}.npy", GRASS[number * 20 :][:20, :20])
    tifffile.imwrite("in/c.tif", GRASS[:60, :20].reshape(3, 20, 20), photometric="minisblack")


@pytest.fixture
def measured(monkeypatch):
    """The pages that get measured."""
    pages, rows = [], EntropyJob.process

    def recording(self, entry, page):
        pages.append((entry.name, page.number))
        return rows(self, entry, page)

    monkeypatch.setattr(EntropyJob, "process", recording)
    return pages


def run(output="t.csv", paths="in", **options):
    tg.measure_files(paths, "distribution,permutation", output=output, **options)
    return Path(output).read_bytes()


@pytest.mark.parametrize("name", ["t.csv", "t.jsonl"])
def test_a_table_cut_anywhere_is_completed_without_repeating_work(name, measured):
    whole = run(name, resume=True)
    line_ends = [i + 1 for i, byte in enumerate(whole) if byte == ord("\n")]
    for length in sorted({*range(0, len(whole), 97), *line_ends}):
        Path(name).write_bytes(whole[:length])
        measured.clear()
        assert run(name, resume=True) == whole
        assert not measured
    assert not list(Path().glob("*.kept-*"))


def test_changed_new_and_vanished_files(measured):
    run()
    np.save("in/a.npy", GRASS[:20, 50:70])
    os.utime("in/a.npy", (1, 1))
    np.save("in/b0.npy", GRASS[:22, :22])
    os.remove("in/d.npy")
    measured.clear()
    resumed = run(resume=True, drop_missing=True)
    assert measured == [("in/a.npy", 0), ("in/b0.npy", 0)]
    assert resumed == run("fresh.csv")


def test_a_changed_mask_is_measured_again():
    np.save("m.npy", np.ones((20, 20)))
    before = run(mask="m.npy")
    np.save("m.npy", np.tri(20, dtype=bool))
    assert before != run(mask="m.npy", resume=True) == run("fresh.csv", mask="m.npy")


@pytest.mark.parametrize("options", [{"bins": 64}, {"scales": 2}, {"paths": "in/a.npy"}])
def test_other_settings_or_inputs_are_refused(options):
    whole = run()
    with pytest.raises(ValueError, match="cannot resume"):
        run(resume=True, **options)
    assert Path("t.csv").read_bytes() == whole


@pytest.mark.parametrize("name", ["t.csv", "t.jsonl"])
@pytest.mark.parametrize("text", ["my,own\n1,2\n", "no line end", '{"file": "x"}\n'])
def test_a_foreign_file_is_never_touched(name, text):
    Path(name).write_text(text)
    with pytest.raises(ValueError, match="cannot resume"):
        run(name, resume=True)
    assert Path(name).read_text() == text


def test_any_number_of_workers_gives_one_table():
    expected = run()
    with tg.Workers(3) as processes, ThreadPoolExecutor(4) as threads:
        assert run(executor=processes, overwrite=True) == expected
        assert run(executor=threads, overwrite=True) == expected
    assert sorted(os.listdir()) == [".t.csv.journal", "in", "t.csv"]


def start(*arguments, **settings):
    command = [sys.executable, "-m", "texgauge", "entropy", *arguments]
    return subprocess.Popen(command, stderr=subprocess.PIPE, text=True, **settings)


def wait_for(condition):
    deadline = time.monotonic() + 180
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.02)


@posix
@pytest.mark.parametrize("stop", ["interrupt", "kill"])
def test_stopping_keeps_the_rows_behind_a_slow_file_and_leaves_no_worker(cli, stop):
    np.save("in/0.npy", np.random.default_rng(0).random((2000, 2000)))  # hours, if exact
    arguments = ["in", "--error", "0", "--jobs", "2", "-o", "t.csv"]
    with start(*arguments, start_new_session=True) as process:
        try:
            wait_for(
                lambda: os.path.exists("t.csv") and Path("t.csv").read_text().count(",ok,") == 6
            )
            status, _, err = cli("entropy", *arguments, "--resume")
            assert (status, "another run" in err) == (2, True)
            workers = psutil.Process(process.pid).children()
            if stop == "interrupt":
                os.killpg(process.pid, signal.SIGINT)
                assert "Traceback" not in process.communicate(timeout=60)[1]
                assert process.returncode == 130
        finally:
            process.kill()
    wait_for(lambda: not any(w.is_running() and w.status() != "zombie" for w in workers))
    assert Path("t.csv").read_text().count(",ok,") == 6
    np.save("in/0.npy", GRASS[:30, :30])
    assert cli("entropy", *arguments, "--resume")[0] == 0
    tg.measure_files("in", error=0, output="fresh.csv")
    assert Path("t.csv").read_bytes() == Path("fresh.csv").read_bytes()


@posix
def test_a_split_computation_answers_an_interrupt():
    np.save("large.npy", np.random.default_rng(0).random((1000, 1000)))
    with start("large.npy", "--error", "0", "--split", start_new_session=True) as process:
        try:
            parent = psutil.Process(process.pid)
            wait_for(lambda: any(child.cpu_times().user > 2 for child in parent.children()))
            os.killpg(process.pid, signal.SIGINT)
            assert (process.communicate(timeout=60)[1], process.returncode) == ("", 130)
        finally:
            process.kill()


@posix
def test_a_full_disk(cli):
    import resource

    tg.measure_files("in", output="fresh.csv")
    for number in range(300):
        np.save(f"in/e{number}.npy", GRASS[number:][:20, :20])
    tg.measure_files("in", output="fresh.csv", resume=True)
    limit = (150_000, 150_000)  # The journal's log passes this after a few commits.
    process = start(
        "in", "-o", "t.csv", preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, limit)
    )
    err = process.communicate(timeout=180)[1]
    assert (process.returncode, "--resume" in err, "Traceback" in err) == (1, True, False)
    assert Path("t.csv").read_text().count(",ok,") < 306
    assert cli("entropy", "in", "-o", "t.csv", "--resume")[0] == 0
    assert Path("t.csv").read_bytes() == Path("fresh.csv").read_bytes()
