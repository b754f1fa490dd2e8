"""Clocks, memory and the lines that every suite prints."""

import contextlib
import subprocess
import sys
import time
import warnings


def seconds(call, *, budget=1.0, warm=True):
    """The best time of as many calls as fit in `budget` seconds, after one to warm up."""
    if warm:
        call()
    times = []
    while sum(times) < budget:
        start = time.perf_counter()
        call()
        times.append(time.perf_counter() - start)
    return min(times)


def peak_megabytes(code):
    """The peak resident memory of a fresh interpreter that runs `code` (Linux)."""
    probe = "\nprint(open('/proc/self/status').read().split('VmHWM:')[1].split()[0])"
    done = subprocess.run([sys.executable, "-c", code + probe], check=True, capture_output=True)
    return int(done.stdout.split()[-1]) * 1024 / 1e6


def duration(value):
    return f"{value:.3g} s" if value >= 1 else f"{value * 1e3:.3g} ms"


def show(work, figure, target=""):
    print(f"{work:<58} {figure}" + (f"  [{target}]" if target else ""), flush=True)


def against(work, ours, peer, target=""):
    """Show how many times quicker `ours` is than `peer`, with default threads and with one."""
    with contextlib.redirect_stdout(None), warnings.catch_warnings(action="ignore"):
        theirs = seconds(peer, warm=False)
    default, single = seconds(ours), seconds(lambda: ours(threads=1))
    ratios = f"{theirs / default:,.0f}×; one thread {theirs / single:,.0f}×"
    show(work, f"{ratios} ({duration(default)} against {duration(theirs)})", target)
