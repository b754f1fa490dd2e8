import csv
import io
import json
import sys

import numpy as np
import pytest
from multiscale_oracles import small_textures
from PIL import Image

from texgauge import compare

A, B = small_textures(2)
NAMES = ("=1+1.png", "<b>$x^$.png")


@pytest.fixture(autouse=True)
def images(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name, image in zip(
        (*NAMES, "flat.png"), (A, B, np.full((40, 40), 9, np.uint8)), strict=True
    ):
        Image.fromarray(image).save(name)


def test_a_pipe_gets_the_numbers_in_full(cli):
    status, out, _ = cli("compare", *NAMES, "--rotation-invariant")
    (row,) = csv.DictReader(io.StringIO(out))
    assert (status, row.pop("a"), row.pop("b")) == (0, "'=1+1.png", NAMES[1])
    expected = compare(A, B, rotation_invariant=True).row()
    assert {name: float(cell) for name, cell in row.items()}.items() <= expected.items()


def test_a_terminal_gets_known_units(cli, monkeypatch):
    monkeypatch.setattr(sys.stdout, "isatty", lambda: True)
    found, out = compare(A, B), cli("compare", *NAMES)[1]
    for words in (f"ΔE {found.delta_e:.2f}", f"× {found.contrast_ratio:.3g}", "ΔH"):
        assert words in out


def test_the_page_the_figure_and_the_table(cli, tmp_path, browse):
    assert cli("compare", *NAMES, "-o", "c.html", "-o", "c.png", "-o", "c.jsonl")[:2] == (0, "")
    page, found = browse(tmp_path / "c.html"), compare(*NAMES)
    assert json.loads((tmp_path / "c.jsonl").read_text()) == found.row()
    assert Image.open("c.png").width > 900
    for words in (*NAMES, f"{found.divergence:.1f}", f"ΔE {found.delta_e:.2f}"):
        assert words in page.inner_text("body")
    assert page.locator("b").count() == 0


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("other", ["flat.png", NAMES[0]])
def test_a_flat_image_has_no_contrast_ratio_or_hurst(cli, tmp_path, other):
    status, out, _ = cli("compare", "flat.png", other, "-o", "c.html")
    (row,) = csv.DictReader(io.StringIO(out))
    assert (status, row["contrast_ratio"], row["delta_h"]) == (0, "", "")
    assert "an image is flat" in (tmp_path / "c.html").read_text()


@pytest.mark.parametrize(
    ("arguments", "status", "message"),
    [
        (["missing.png"], 1, "missing.png"),
        (["missing.png", "-o", NAMES[1]], 2, "exists"),
        ([NAMES[1], "-o", NAMES[1], "--overwrite"], 2, "named twice"),
        ([NAMES[1], "-o", "c.doc"], 2, "end the name in"),
        ([NAMES[1], "--page-b", "1"], 2, "past the end"),
    ],
)
def test_refusals_change_nothing(cli, tmp_path, arguments, status, message):
    before = {path: path.read_bytes() for path in tmp_path.iterdir()}
    found = cli("compare", NAMES[0], *arguments)
    assert found[:2] == (status, "")
    assert message in found[2]
    assert {path: path.read_bytes() for path in tmp_path.iterdir()} == before
