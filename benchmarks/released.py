"""Released versions, taken from the repository's history, as peers."""

import io
import os
import subprocess
import sys
import tarfile
from pathlib import Path

COMMITS = {"0.1.0": "7554c03", "0.2.0": "46ff405"}
ROOT = Path(__file__).parents[1]


def environment(version):
    """Variables under which Python imports a version. Its copy is kept, with its kernels."""
    folder = ROOT / ".venv" / f"texgauge-{version}"
    if not folder.exists():
        archive = subprocess.check_output(["git", "archive", COMMITS[version], "src"], cwd=ROOT)
        with tarfile.open(fileobj=io.BytesIO(archive)) as files:
            files.extractall(folder, filter="data")
    return os.environ | {"PYTHONPATH": str(folder / "src")}


def seconds_of(setup, call, version="0.1.0"):
    """`timing.seconds` of a call on a version, in a process of its own."""
    code = "import texgauge as tg; from benchmarks.images import *; "
    code += f"from benchmarks.timing import seconds; {setup}; print(seconds(lambda: {call}))"
    return float(
        subprocess.check_output([sys.executable, "-c", code], env=environment(version), cwd=ROOT)
    )
