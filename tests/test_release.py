"""The built package works outside the checkout, also where it is read-only."""

import os
import shutil
import subprocess
import sys
import zipfile
from pathlib import Path

import pytest

import texgauge as tg

ROOT = Path(__file__).parents[1]


@pytest.mark.slow
def test_a_read_only_wheel_built_from_the_sdist_keeps_its_kernels(tmp_path):
    build = [sys.executable, "-m", "build", "--no-isolation", "-o", tmp_path / "dist", ROOT]
    subprocess.run(build, check=True, capture_output=True)
    site = tmp_path / "site"
    with zipfile.ZipFile(next((tmp_path / "dist").glob("*.whl"))) as wheel:
        wheel.extractall(site)
    source = {p.relative_to(ROOT / "src") for p in (ROOT / "src" / "texgauge").rglob("*.*")}
    assert all((site / path).is_file() for path in source if "__pycache__" not in path.parts)
    # A file in the place of each cache folder blocks writing, even for root.
    for folder in [path.parent for path in site.rglob("__init__.py")]:
        (folder / "__pycache__").touch()
    nowhere = str(site / "texgauge" / "py.typed")
    environment = {k: v for k, v in os.environ.items() if not k.startswith("NUMBA")}
    environment |= {"PYTHONPATH": str(site), "HOME": nowhere, "XDG_CACHE_HOME": nowhere}
    environment["TMPDIR"] = str(tmp_path)
    code = (
        "import texgauge as tg; print(tg.__file__, tg.distribution_entropy(tg.mix2d(20, 1, rng=0)))"
    )
    done = subprocess.run(
        [sys.executable, "-c", code], env=environment, cwd=tmp_path, capture_output=True, text=True
    )
    expected = tg.distribution_entropy(tg.mix2d(20, 1, rng=0))
    assert done.stdout.strip() == f"{site / 'texgauge' / '__init__.py'} {expected}", done.stderr
    (cache,) = tmp_path.glob("texgauge-kernels*")
    assert list(cache.rglob("*.nbc"))
    # A folder that others can write to is not trusted.
    cache.chmod(0o777)
    shutil.rmtree(next(cache.iterdir()))
    kept = set(cache.rglob("*"))
    again = [sys.executable, "-c", code]
    assert subprocess.check_output(again, env=environment, cwd=tmp_path, text=True) == done.stdout
    assert set(cache.rglob("*")) == kept


def test_the_version_is_the_same_everywhere():
    for name, prefix in {
        "pyproject.toml": 'version = "',
        "CITATION.cff": "version: ",
        "CHANGELOG.md": "## ",
    }.items():
        assert f"\n{prefix}{tg.__version__}" in (ROOT / name).read_text(encoding="utf-8")


@pytest.mark.slow
def test_a_kernel_is_compiled_again_when_only_what_it_calls_has_changed(tmp_path):
    package = tmp_path / "texgauge"
    shutil.copytree(
        ROOT / "src" / "texgauge", package, ignore=shutil.ignore_patterns("__pycache__")
    )
    start = "from texgauge.core.jit import kernel\n"
    (package / "outer.py").write_text(
        f"{start}from texgauge.inner import one\n@kernel\ndef two(): return 2 * one()"
    )
    code = "from texgauge.outer import two; print(two(), len(two.stats.cache_hits))"
    environment = {k: v for k, v in os.environ.items() if not k.startswith("NUMBA")}
    environment |= {"PYTHONPATH": str(tmp_path), "PYTHONDONTWRITEBYTECODE": "1"}
    for value, expected in ((1, "2 0"), (1, "2 1"), (5, "10 0")):
        (package / "inner.py").write_text(f"{start}@kernel\ndef one(): return {value}")
        done = subprocess.run([sys.executable, "-c", code], env=environment, capture_output=True)
        assert done.stdout.decode().strip() == expected, done.stderr


@pytest.mark.slow
@pytest.mark.skipif(os.name != "posix", reason="it needs a limit on the size of files")
def test_a_kernel_runs_though_its_cache_cannot_be_filled(tmp_path):
    code = (
        "import resource, texgauge as tg; resource.setrlimit(resource.RLIMIT_FSIZE, (100, 100));"
        "print(tg.dispersion_entropy(tg.mix2d(20, 1, rng=0)))"
    )
    environment = os.environ | {"NUMBA_CACHE_DIR": str(tmp_path), "PYTHONDONTWRITEBYTECODE": "1"}
    done = subprocess.run([sys.executable, "-c", code], env=environment, capture_output=True)
    assert done.stdout.decode().strip() == str(tg.dispersion_entropy(tg.mix2d(20, 1, rng=0)))


@pytest.mark.slow
def test_processes_that_start_together_compile_a_kernel_once(tmp_path):
    (tmp_path / "kernels.py").write_text(
        "from texgauge.core.jit import kernel\n@kernel\ndef total(a): return a.sum()"
    )
    code = "import numpy, kernels; print(flush=True); input(); kernels.total(numpy.ones(3));"
    code += "print(len(kernels.total.stats.cache_misses))"
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True, "cwd": tmp_path}
    environment = os.environ | {"NUMBA_CACHE_DIR": str(tmp_path)}
    processes = [
        subprocess.Popen([sys.executable, "-c", code], env=environment, **pipes) for _ in "ab"
    ]
    for process in processes:
        process.stdout.readline()
    for process in processes:
        print(file=process.stdin, flush=True)
    assert sorted(process.communicate()[0].strip() for process in processes) == ["0", "1"]
