"""Run the named suites, or all of them."""

import importlib
import os
import platform
import subprocess
import sys

SUITES = (
    *("entropy", "large", "volumes", "estimates", "methods", "color", "multiscale", "inspection"),
    *("features", "materials", "slides", "files", "groups", "batch", "recovery", "station"),
    *("start", "everything"),
)
#: These run twice: compiled for AVX2, where most users' processors stop, and for the one at hand.
TWICE = ("entropy", "large", "volumes")
AVX2 = {
    "NUMBA_CPU_NAME": "haswell",
    "NUMBA_CPU_FEATURES": "+avx,+avx2,+fma,+bmi,+bmi2,+popcnt,+lzcnt,+f16c,+movbe,+sse4.2",
    "NPY_DISABLE_CPU_FEATURES": "X86_V4 AVX512_ICL AVX512_SPR",
}

if __name__ == "__main__":
    print(f"{platform.machine()}, {os.cpu_count()} cores, Python {platform.python_version()}")
    for name in sys.argv[1:] or SUITES:
        if name in TWICE and platform.machine() in ("x86_64", "AMD64"):
            print(f"\n## {name}, for AVX2", flush=True)
            code = f"from benchmarks import {name}; {name}.run()"
            subprocess.run([sys.executable, "-c", code], env=os.environ | AVX2, check=True)
        print(f"\n## {name}", flush=True)
        importlib.import_module(f"benchmarks.{name}").run()
