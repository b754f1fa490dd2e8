"""How the program starts: its early worker, its imports, and its word on compiling."""

import os
import subprocess
import sys
from contextlib import suppress

import numpy as np
import pytest
from inspection_oracles import good, saved

import texgauge as tg

pytestmark = [pytest.mark.slow, pytest.mark.skipif(os.name != "posix", reason="it needs POSIX")]

#: Every Python process runs this first. It records its start, and dies on a file named ``crash``.
SITE = """
import os, sys
with open("started", "a") as log:
    print("worker" if "--multiprocessing-fork" in sys.orig_argv else "other", file=log)
sys.addaudithook(lambda event, given: event == "open" and "crash.png" in str(given[0])
                 and "--multiprocessing-fork" in sys.orig_argv and os._exit(1))
"""


@pytest.fixture
def program(tmp_path):
    (tmp_path / "sitecustomize.py").write_text(SITE)
    paths = os.pathsep.join(filter(None, [str(tmp_path), os.environ.get("PYTHONPATH")]))

    def run(*words, stderr=subprocess.PIPE, **variables):
        (tmp_path / "started").unlink(missing_ok=True)
        done = subprocess.run(
            [sys.executable, "-m", "texgauge", *words],
            env=os.environ | {"PYTHONPATH": paths, **variables},
            cwd=tmp_path,
            stdout=subprocess.PIPE,
            stderr=stderr,
            text=True,
        )
        return done, (tmp_path / "started").read_text().count("worker")

    return run


def test_one_file_starts_one_worker_and_help_none(program, tmp_path):
    np.save(tmp_path / "a.npy", tg.mix2d(20, 0.5, rng=0))
    done, workers = program("entropy", "a.npy")
    assert (done.returncode, done.stderr, workers) == (0, "1 row(s): 1 ok.\n", 1)
    assert program("entropy", "--help")[1] == 0


def test_small_samples_are_learned_here_unless_one_crashes_its_decoder(program, tmp_path):
    for number, image in enumerate(good(4)):
        saved(tmp_path / "good" / f"{number}.png", image)
    command = "learn", "good", "-o", "a.ref", "--false-reject", "0.25", "--overwrite"
    done, workers = program(*command)
    assert (done.returncode, workers) == (0, 1), done.stderr
    saved(tmp_path / "good" / "crash.png", image)
    done, _ = program(*command[:5], "0.4", "--overwrite", "--part", "frame", "--bits", "8")
    assert "crash.png: the worker crashed" in done.stdout


def test_a_terminal_is_told_once_of_a_worker_that_compiles(program, tmp_path):
    import pty

    np.save(tmp_path / "a.npy", np.eye(20, dtype=np.uint8))
    for expected in (1, 0):
        screen, terminal = pty.openpty()
        cache = {"NUMBA_CACHE_DIR": str(tmp_path / "cache")}
        program("entropy", "a.npy", "--measure", "permutation", stderr=terminal, **cache)
        os.close(terminal)
        shown = b""
        with suppress(OSError):  # Linux ends a terminal's output with an error.
            while chunk := os.read(screen, 4096):
                shown += chunk
        os.close(screen)
        assert shown.count(b"Compiling for this processor") == expected
