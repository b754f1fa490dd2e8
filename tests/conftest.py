import gc
import os
import shutil
import signal
from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings

# Idle BLAS threads spin, and the collector walks all the libraries' objects again and again. Both
# cost processor time and test nothing. NumPy is not yet imported here.
os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
os.environ.setdefault("OMP_NUM_THREADS", "1")
gc.set_threshold(50_000, 20, 100)

settings.register_profile(
    "seeded",
    derandomize=True,
    database=None,
    deadline=None,
    max_examples=60,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("seeded")
# A shell starts a background job with Ctrl-C ignored, which commands under test would inherit.
signal.signal(signal.SIGINT, signal.default_int_handler)


def pytest_collection_modifyitems(items):
    for item in items:
        if {"data", "browse"} & set(item.fixturenames):
            item.add_marker("slow")


@pytest.fixture(scope="session")
def data():
    """The folder of public test images, which is not part of the project."""
    folder = Path(os.environ.get("TEXGAUGE_DATA", Path(__file__).parents[2] / "shared" / "data"))
    if not folder.is_dir():
        pytest.skip("the public test images are absent; set TEXGAUGE_DATA to their folder")
    return folder


@pytest.fixture
def quick_learning(monkeypatch):
    """Without the search for the smallest local faults, which takes two thirds of the time."""
    monkeypatch.setattr("texgauge.inspection.sensitivity.local_faults", lambda *_: [])


@pytest.fixture
def without_workers(monkeypatch):
    """Commands start worker processes, which take seconds, only if they ask for two or more."""
    monkeypatch.setattr(
        "texgauge.cli.running.worker_count", lambda jobs, _: None if jobs == 1 else jobs
    )


@pytest.fixture
def cli(capsys, without_workers):
    """Run the command line in this process; returns (status, stdout, stderr)."""
    from texgauge.cli.app import main

    def run(*arguments):
        capsys.readouterr()
        with pytest.raises(SystemExit) as stop:
            main([str(argument) for argument in arguments])
        return (stop.value.code or 0, *capsys.readouterr())

    return run


@pytest.fixture
def browser():
    """Headless Chromium."""
    executable = shutil.which("chromium") or shutil.which("chromium-browser")
    if executable is None:
        pytest.skip("Chromium is not installed")
    from playwright.sync_api import sync_playwright

    with (
        sync_playwright() as playwright,
        playwright.chromium.launch(executable_path=executable) as own,
    ):
        yield own


@pytest.fixture
def browse(browser):
    """Open a page, which must load nothing else and show every image."""

    def open_page(path):
        page = browser.new_page(offline=True)
        requests, errors = [], []
        page.on("request", lambda request: requests.append(request.url))
        page.on("pageerror", lambda error: errors.append(error))
        page.goto(Path(path).as_uri())
        assert [url for url in requests if not url.startswith("data:")] == [page.url]
        assert not errors
        assert page.evaluate("[...document.images].every(image => image.naturalWidth > 0)")
        return page

    return open_page
