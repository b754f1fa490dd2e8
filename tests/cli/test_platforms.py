"""Terminals and file names of other systems."""

import os
import subprocess
import sys

import numpy as np
import pytest
from PIL import Image

from texgauge.cli.app import COMMANDS


def test_output_in_a_windows_code_page():
    code = "import contextlib, sys\nfrom texgauge.cli.app import main\nfor name in sys.argv[1:]:\n"
    code += "    with contextlib.suppress(SystemExit): main([name, '--help'])\nprint('ΔE 試')"
    env = os.environ | {"PYTHONIOENCODING": "cp1252"}
    done = subprocess.run([sys.executable, "-c", code, *COMMANDS], env=env, capture_output=True)
    assert (done.returncode, done.stderr) == (0, b"")
    assert done.stdout.decode("cp1252").strip().endswith("dE \\u8a66")


@pytest.mark.slow
@pytest.mark.skipif(sys.platform != "linux", reason="other systems refuse such names")
def test_names_that_are_not_unicode_are_drawn(cli, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    rng, odd = np.random.default_rng(0), os.fsdecode(b"caf\xe9")
    for name in (f"{odd}/{kind}{odd}/{odd}{n}.png" for kind in "ab" for n in range(2)):
        os.makedirs(os.path.dirname(name), exist_ok=True)
        Image.fromarray(rng.integers(0, 256, (40, 40), np.uint8)).save(name)
    for command in (
        ["map", name, "--step", 4, "-o", "m.png"],
        ["calibrate", "six-numbers", "--folder", odd, "--jobs", 1, "--no-robustness"],
        ["compare", name, name, "-o", "c.png", "-o", "c.html"],
        ["search", name, odd, "-o", "s.png", "-o", "s.html", "--jobs", 1],
        ["entropy", odd, "--scales", 2, "-o", "t.csv", "--report", "r.html", "--jobs", 1],
        ["groups", "t.csv", "-o", "g.html"],
    ):
        assert cli(*command)[0] == 0, command
