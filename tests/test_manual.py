"""Every code block of the manual does what it says. `make docs` checks the links."""

import re
import shutil
import sys

import examples
import pytest
import tifffile
from skimage import data

import texgauge as tg
from texgauge import sklearn


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore::SyntaxWarning", "ignore::DeprecationWarning")
@pytest.mark.parametrize(
    "page",
    [page for page in examples.PAGES if examples.blocks_of(page)],
    ids=lambda page: f"{page.parent.name}/{page.stem}".removeprefix(
        examples.DOCS.parent.name + "/"
    ),
)
def test_page(page, tmp_path, monkeypatch, request):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", [*sys.path])  # calibrate adds the folder to it
    if page.stem != "studies":  # the page on workers; they take seconds to start
        request.getfixturevalue("without_workers")
    if page.stem == "networks":
        pytest.importorskip("transformers", reason="the oracle extra is not installed")
    if page.stem in ("station", "README") and not shutil.which("curl"):
        pytest.skip("curl is not installed")
    if page.stem == "README":  # its folders are those that these pages make
        for name in ("features", "lesions", "cells", "classify", "inspect"):
            exec(examples.blocks_of(examples.DOCS / "howto" / f"{name}.md")[0][1], {})
        size = {"resolution": (2e4, 2e4), "resolutionunit": "centimeter"}
        tifffile.imwrite("slide.svs", data.immunohistochemistry(), tile=(128, 128), **size)
    examples.run(page)


def test_the_reference_lists_every_public_name_once():
    page = (examples.DOCS / "reference" / "python.md").read_text(encoding="utf-8")
    listed = re.findall(r"`([\w.]+)`", page[page.index("## ") :])
    assert sorted(listed) == sorted([*tg.__all__, *(f"sklearn.{name}" for name in sklearn.__all__)])


def test_every_picture_is_made_by_an_example():
    made = [name for page in examples.PAGES for name in examples.pictures_of(page)]
    assert sorted(made) == sorted(path.name for path in (examples.DOCS / "pictures").iterdir())
