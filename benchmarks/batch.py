"""The batch engine, local workers and Dask."""

import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import psutil
from distributed import Client, LocalCluster
from PIL import Image

import texgauge as tg
from benchmarks.images import texture
from benchmarks.timing import duration, seconds, show
from texgauge.batch import engine


def make(folder, count, side):
    grass, rng = texture(512), np.random.default_rng(count)
    folder.mkdir()
    for number in range(count):
        top, left = rng.integers(0, 512 - side, 2)
        Image.fromarray(grass[top : top + side, left : left + side]).save(
            folder / f"{number}.png", compress_level=1
        )
    return folder


def command(folder, *flags):
    table = folder.with_suffix(".csv")
    return [sys.executable, "-m", "texgauge", "entropy", folder, "-o", table, "--overwrite", *flags]


def together(*commands):
    for process in [subprocess.Popen(c, stderr=subprocess.DEVNULL) for c in commands]:
        assert process.wait() == 0


def time_and_memory(arguments):
    """Seconds, and the peak of the memory of the command and its workers together."""
    start, peak = time.perf_counter(), 0
    process = psutil.Popen(arguments, stderr=subprocess.DEVNULL)
    while process.poll() is None:
        try:
            peak = max(peak, sum(p.memory_info().rss for p in (process, *process.children())))
        except psutil.NoSuchProcess:
            continue
        time.sleep(0.05)
    assert process.returncode == 0
    return time.perf_counter() - start, peak / 1e6


def plain_loop(folder):
    """A program that reads and measures each file on one thread."""
    code = "import sys, pathlib, texgauge as tg\n"
    code += "for path in pathlib.Path(sys.argv[1]).iterdir():\n"
    code += "    tg.measure(tg.read_image(path), threads=1)"
    return [sys.executable, "-c", code, folder]


def best(*commands):
    return min(seconds(lambda: together(*commands), budget=1e-9, warm=False) for _ in range(3))


def run():
    with tempfile.TemporaryDirectory() as scratch:
        root = Path(scratch)
        few, many = make(root / "few", 2000, 64), make(root / "many", 20_000, 64)
        together(command(few))
        small, large = time_and_memory(command(few)), time_and_memory(command(many))
        figure = f"{large[0] / small[0]:.1f}× the time ({duration(small[0])}, {duration(large[0])})"
        show("20,000 images against 2,000", figure, "at most 11×")
        figure = f"{large[1] / small[1]:.2f}× the memory ({small[1]:.0f}, {large[1]:.0f} MB)"
        show("20,000 images against 2,000", figure, "at most 1.5×")

        for folder, count in ((few, 2000), (many, 20_000)):
            ratio = best(command(folder, "--jobs", "1", "--threads", "1")) / best(
                plain_loop(folder)
            )
            show(
                f"the command with one worker against a plain loop, {count:,}",
                f"{ratio:.2f}× the time",
                "at most 1.2×",
            )
        two_workers(root, few)


def two_workers(root, few):
    (root / "large").mkdir()
    halves = [make(root / "large" / name, 600, 200) for name in "ab"]
    local = best(command(root / "large", "--jobs", "2"))
    share = best(*map(plain_loop, halves)) / local
    show(
        "--jobs 2 against two plain loops, 1,200 of 200²",
        f"{share:.0%} of the speed",
        "at least 90 %",
    )

    settings = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0", "silence_logs": 40}
    with (
        LocalCluster(n_workers=2, threads_per_worker=1, **settings) as cluster,
        Client(cluster) as client,
    ):
        ratio = best(command(root / "large", "--scheduler", cluster.scheduler_address)) / local
        show("two Dask workers against --jobs 2", f"{ratio:.2f}× the time", "at most 1.3×")
        # The scheduler and the client share this process, so its CPU time is the cost of both.
        executor, start = client.get_executor(pure=False), time.process_time()
        for _ in range(250):
            for future in [executor.submit(os.getpid) for _ in range(4)]:
                future.result()
        show("scheduler and client, per task", duration((time.process_time() - start) / 1000))
    start = time.process_time()
    with tg.Workers(2) as workers:
        tg.measure_files(few, output=root / "rows.csv", executor=workers)
    show("client, per image", duration((time.process_time() - start) / 2000))
    show("work in a task", duration(engine.CHUNK_SECONDS))
