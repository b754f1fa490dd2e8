"""Version 0.1.0, taken from the repository's history, as a peer."""

import io
import os
import subprocess
import sys
import tarfile
from pathlib import Path

COMMIT = "7554c03"
ROOT = Path(__file__).parents[1]


def environment():
    """Variables under which Python imports 0.1.0. Its copy is kept, with its compiled kernels."""
    folder = ROOT / ".venv" / f"texgauge-{COMMIT}"
    if not folder.exists():
        archive = subprocess.check_output(["git", "archive", COMMIT, "src"], cwd=ROOT)
        with tarfile.open(fileobj=io.BytesIO(archive)) as files:
            files.extractall(folder, filter="data")
    return os.environ | {"PYTHONPATH": str(folder / "src")}


def seconds_of(setup, call):
    """`timing.seconds` of a call on 0.1.0, in a process of its own."""
    code = "import texgauge as tg; from benchmarks.images import *; "
    code += f"from benchmarks.timing import seconds; {setup}; print(seconds(lambda: {call}))"
    return float(subprocess.check_output([sys.executable, "-c", code], env=environment(), cwd=ROOT))
