"""Runs that are killed at random moments, and a watch with a long table. This needs Linux."""

import multiprocessing
import re
import shutil
import statistics
import tempfile
import time
from contextlib import chdir, closing
from pathlib import Path

import numpy as np
from PIL import Image

import texgauge as tg
from benchmarks.batch import make
from benchmarks.timing import duration, show
from texgauge.batch.options import RunOptions
from texgauge.batch.pages import PageResult
from texgauge.batch.tables import PageRows, TableJournal, TableOutputs
from texgauge.inspection.job import CheckJob
from texgauge.io import arrivals
from texgauge.io.discovery import Entry

KILLS = 100
PARTS = 30
#: The one cell in which two runs differ.
CHECKED_AT = re.compile(rb"[\d-]{10}T[\d:.]{12}\+00:00")


def part(seed, spotted=False):
    image = np.random.default_rng(seed).normal(128, 10, (96, 96, 3))
    image[40:46, 40:46] -= 80 * spotted
    return Image.fromarray(image.clip(0, 255).astype(np.uint8))


def lines(path):
    return Path(path).read_bytes().count(b"\n") if Path(path).exists() else 0


def measure():
    tg.measure_files("in", "distribution,dispersion", output="out/t.csv", resume=True, threads=1)


def watch(reference):
    outputs = {"output": "out/t.csv", "defects": "out/d.csv", "threads": 1}
    list(tg.watch(reference, "line", **outputs, until=lambda: lines("out/t.csv") > PARTS))


def survivals(name, work):
    """Kill forks of this process, which skip the start, and resume each here."""

    def outputs():
        return {
            path.name: CHECKED_AT.sub(b"", path.read_bytes()) for path in Path("out").glob("[!.]*")
        }

    for _ in range(2):  # The first run compiles.
        shutil.rmtree("out", ignore_errors=True)
        start = time.perf_counter()
        work()
        seconds, expected = time.perf_counter() - start, outputs()
    equal = partial = 0
    for moment in np.random.default_rng(0).uniform(0, seconds, KILLS):
        shutil.rmtree("out")
        process = multiprocessing.get_context("fork").Process(target=work)
        process.start()
        time.sleep(moment)
        process.kill()
        process.join()
        partial += 1 < lines("out/t.csv") < expected["t.csv"].count(b"\n")
        work()
        equal += outputs() == expected
    figure = f"{equal} equal an undisturbed run; {partial} were killed with some rows"
    show(f"{KILLS} kills of {name}, resumed", figure, "all")


def latency(reference, earlier_rows):
    """Return the median time from a closed file to its row, after so many earlier rows."""
    folder, table = Path(f"line{earlier_rows}"), f"line{earlier_rows}.csv"
    folder.mkdir()
    job, (row,) = CheckJob(reference=reference), tg.check_files(reference, "line/0.png")
    journal = TableJournal(job, TableOutputs(table), RunOptions())
    with journal.opened(lambda row: None):
        journal.start()
        for number in range(earlier_rows):
            name = f"{folder}/old{number}.png"
            result = PageResult(0, 0, 1, PageRows([row | {"file": name}], []), "1:1")
            journal.add_result(Entry(name, str(Path(name).absolute()), ""), result, "content")
    times = []
    with closing(tg.watch(reference, folder, output=table)) as rows:
        for number in range(101):
            part(number).save(folder / f"{number}.png")
            start = time.perf_counter()
            next(rows)
            times.append(time.perf_counter() - start)
    assert lines(table) == 1 + earlier_rows + len(times)
    return statistics.median(times[1:]), times[0]


def run():
    with tempfile.TemporaryDirectory() as scratch, chdir(scratch):
        make(Path("in"), 200, 64)
        survivals("entropy", measure)
        reference = tg.learn([np.array(part(seed)) for seed in range(1000, 1020)])
        Path("line").mkdir()
        for number in range(PARTS):
            part(number, spotted=number % 3 == 1).save(f"line/{number}.png")
        usual_wait, arrivals.QUIET_UNKNOWN = arrivals.QUIET_UNKNOWN, 0.01
        survivals("a watch", lambda: watch(reference))
        arrivals.QUIET_UNKNOWN = usual_wait
        (empty, _), (long, restart) = latency(reference, 0), latency(reference, 100_000)
        figure = f"{long / empty:.2f}× the time ({duration(long)}, {duration(empty)})"
        show("a watch's row after 100,000, against after none", figure, "at most 1.5×")
        show("restarting that watch, to its first row", duration(restart))
