"""Inspection: learning and checking against version 0.2.0, how it scales, and ``--watch``."""

import subprocess
import sys
import tempfile
import time
from functools import partial
from pathlib import Path

import numpy as np
import psutil
from PIL import Image

import texgauge as tg
from benchmarks import released
from benchmarks.detection import DATA, surface
from benchmarks.timing import duration, peak_megabytes, seconds, show

SETS = ("leather", "fabric-02", "commutator", "solar-mono", "tire", "wood")
#: Each makes `reference` and `images`, in either version.
_REAL = """
import glob, warnings; warnings.simplefilter('ignore')
found = lambda pattern: sorted(glob.glob({folder!r} + '/' + pattern))
learn = lambda: tg.learn(found('train/*')[:40], false_reject=0.1, threads=1)
reference, images = learn(), found('good/*')[:10] + found('defective/*/*')[:10]
"""
_LARGE = """
import numpy as np
photograph = lambda seed: np.random.default_rng(seed).integers(110, 140, (3000, 4000, 3), 'u1')
reference = tg.learn(map(photograph, range(9)), false_reject=0.1)
images = [photograph(0), photograph(9)]
images[1][1000:1200, 2000:2200] //= 2
"""


def against_release(work, setup):
    exec(setup, names := {"tg": tg})
    calls = [("check", "[reference.check(image, threads=1) for image in images]", 1.2)]
    for name, call, limit in calls + [("learn", "learn()", 0.7)] * ("learn" in names):
        ours = seconds(partial(eval, call, names))
        theirs = released.seconds_of(f"exec({setup!r})", call, "0.2.0")
        figure = f"{ours / theirs:.2f}× 0.2.0 ({duration(ours)})"
        show(f"{name} {work}, one thread", figure, f"at most {limit}×")
    return names


def watching(folder, count=10_000):
    """From a closed file to its row, beside a cold check; and the memory over many files."""
    rng, line = np.random.default_rng(0), folder / "line"
    shots = [rng.integers(110, 140, (256, 256, 3), dtype=np.uint8) for _ in range(20)]
    tg.learn(shots[:19]).save(folder / "a.ref")
    Image.fromarray(shots[0]).save(folder / "a.png")
    line.mkdir()
    command = [sys.executable, "-m", "texgauge", "check", folder / "a.ref"]
    cold = seconds(
        lambda: subprocess.run([*command, folder / "a.png"], capture_output=True), budget=6
    )
    data, delays, memory = (folder / "a.png").read_bytes(), [], []
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    with subprocess.Popen([*command, "--watch", line], **pipes) as watch:
        watch.stderr.readline()
        for number in range(count):
            (line / f"{number}.png").write_bytes(data)
            start = time.perf_counter()
            while b".png" not in watch.stdout.readline():
                pass
            delays.append(time.perf_counter() - start)
            if number in (count // 10, count - 1):
                memory.append(psutil.Process(watch.pid).memory_info().rss / 1e6)
        watch.kill()
    median, late = np.quantile(delays, [0.5, 0.99])
    figure = f"{median / cold:.3f}× a cold check ({duration(median)}; 99 % within {duration(late)})"
    show("--watch, from a closed 256² file to its row", figure, "at most 0.1×")
    show(
        f"--watch, memory after {count // 10:,} and {count:,} files",
        "{:.0f} and {:.0f} MB".format(*memory),
    )


def run():
    rng = np.random.default_rng(0)
    good = [surface(rng)[0] for _ in range(1000)]
    few, many = (seconds(lambda n=n: tg.learn(good[:n], threads=1)) for n in (100, 1000))
    show("learn from 100 images of 128²", duration(few))
    show("learn from 1,000, against 100", f"{many / few:.1f}× the time", "at most 12×")
    for name in SETS if DATA.is_dir() else ():
        against_release(name, _REAL.format(folder=str(DATA / "surfaces" / name)))
    large = against_release("12 megapixels, one good and one spotted", _LARGE)
    with tempfile.TemporaryDirectory() as folder:
        stored, pixels = Path(folder, "large.ref"), Path(folder, "large.npy")
        large["reference"].save(stored)
        np.save(pixels, large["images"][1])
        code = f"import texgauge; texgauge.load_reference({str(stored)!r}).check({str(pixels)!r})"
        show("check 12 megapixels, peak memory", f"{peak_megabytes(code):.0f} MB", "under 1,500")
        watching(Path(folder))
