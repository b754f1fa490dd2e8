"""What a user waits for before any work is done: compiling, importing and starting workers."""

import os
import resource
import subprocess
import sys
import tempfile
import time
from contextlib import chdir
from pathlib import Path

import numpy as np
from PIL import Image

import texgauge as tg
from benchmarks import released
from benchmarks.images import texture
from benchmarks.timing import duration, seconds, show


def processor_seconds(environment, *commands):
    """Run commands, and return the processor time of all their processes."""
    before = resource.getrusage(resource.RUSAGE_CHILDREN)
    for command in commands:
        words = [sys.executable, "-m", "texgauge", *command.split()]
        subprocess.run(words, env=environment, check=True, capture_output=True)
    after = resource.getrusage(resource.RUSAGE_CHILDREN)
    return after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime


def show_ratio(work, ours, other, target):
    show(work, f"{ours / other:.2f}× ({duration(ours)} against {duration(other)})", target)


def run():
    versions = os.environ, released.environment("0.2.0")
    learn = "learn good -o a.ref --overwrite"
    with tempfile.TemporaryDirectory() as folder, chdir(folder):
        for name in ("good", "large"):
            Path(name).mkdir()
        for number in range(20):
            surface = np.clip(128 + 6 * tg.fbm(128, 0.3, rng=number), 0, 255)
            Image.fromarray(surface.astype(np.uint8)).save(f"good/{number}.png")
        for number in range(2):
            Image.fromarray(np.rot90(texture(512), number)).save(f"large/{number}.png")

        def with_cache(name):
            return [
                own | {"NUMBA_CACHE_DIR": f"{folder}/{name}{n}", "NUMBA_CACHE_LOCATOR_CLASSES": ""}
                for n, own in enumerate(versions)
            ]

        check = "check a.ref good/0.png good/1.png"
        times = [processor_seconds(own, learn, check) for own in with_cache("learn")]
        show_ratio("the first learn and check, processor time against 0.2.0", *times, "0.33×")
        for files in ("large", "large/0.png"):
            command = f"entropy {files} --measure all"
            times = [processor_seconds(own, command) for own in with_cache(Path(files).stem)]
            show_ratio(f"the first {command}, the same", *times, "0.5×")
        times = [
            seconds(lambda own=own: processor_seconds(own, "entropy large/0.png"), budget=4)
            for own in with_cache("large")
        ]
        show_ratio("entropy of one 512² file, warm, against 0.2.0", *times, "0.6×")
        tg.learn("good")
        start = time.process_time()
        tg.learn("good")
        call = time.process_time() - start
        command = processor_seconds(with_cache("learn")[0], learn)
        show_ratio(
            "learn of 20 images of 128², processor time against the call", command, call, "3×"
        )
