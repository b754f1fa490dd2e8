"""Run the named suites, or all of them."""

import importlib
import os
import platform
import sys

SUITES = ("entropy", "toolbox", "color", "multiscale", "inspection", "files", "groups", "batch")

if __name__ == "__main__":
    print(f"{platform.machine()}, {os.cpu_count()} cores, Python {platform.python_version()}")
    for name in sys.argv[1:] or SUITES:
        print(f"\n## {name}", flush=True)
        importlib.import_module(f"benchmarks.{name}").run()
