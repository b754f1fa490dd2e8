"""The demo and the entropy paper. The calibration paper's command is tested with its results."""

import csv
import io
import math
import sys

import pytest

from texgauge.api import demo
from texgauge.cli.help import QUESTIONS

pytestmark = pytest.mark.slow


@pytest.fixture(autouse=True)
def here(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def test_the_demo_answers_each_question_and_keeps_an_earlier_page(
    cli, browse, tmp_path, monkeypatch
):
    (tmp_path / "texgauge-demo.html").write_text("mine")
    assert (cli("demo")[0], (tmp_path / "texgauge-demo.html").read_text()) == (0, "mine")
    page = browse(tmp_path / "texgauge-demo-2.html")
    assert page.locator("h2").all_inner_texts() == list(QUESTIONS)[1:]
    links = [link.get_attribute("href") for link in page.locator("a").all()]
    assert len(links) == 5
    assert all((tmp_path / link).is_file() for link in links)
    tests, areas, verdicts, scores = (
        {
            row.split("\t")[0]: row.split("\t")[1:]
            for row in table.locator("tr").all_inner_texts()[1:]
        }
        for table in page.locator("table").all()
    )
    assert [name for name, row in tests.items() if row[-1] != "different"] == ["intensity_mean"]
    assert float(areas["gravel"][1]) == pytest.approx(math.pi * 70**2 / 256**2, abs=0.04)
    assert [name for name, row in verdicts.items() if row[0] == "True"] == ["sound"]
    assert "2 more" in verdicts["damaged"][1]
    assert max(scores, key=lambda name: float(scores[name][-1])) == "Multiscale"

    # The commands on the page are the ones that made it.
    monkeypatch.chdir(tmp_path / "texgauge-demo-2-files")
    for line in "\n".join(page.locator("pre").all_inner_texts()).split("\n"):
        if line and line.split()[1] not in ("serve", "learn"):
            words = line.split()[1:]
            assert cli(*words, "--overwrite")[0] == (words[0] == "check")


def test_without_scikit_learn_the_demo_searches(tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "sklearn", None)
    section = demo._materials(tmp_path)
    assert "pip install 'texgauge[sklearn]'" in section.answer
    assert {row["material"] for row in section.rows} == {"gravel"}


def test_the_entropy_paper_says_what_it_could_not_run(cli, browse, tmp_path):
    status, out, _ = cli("reproduce", "entropy", "--draws", 2, "-o", "out")
    results = {row["published"]: row["result"] for row in csv.DictReader(io.StringIO(out))}
    assert status == 0
    assert (
        results["Distribution entropy is unchanged."]
        == results["It is never undefined."]
        == "holds"
    )
    assert results["Entropy rises with p."] == "differs"  # at m = 4
    assert results["The classes do not overlap."] == "not run"
    assert browse(tmp_path / "out" / "entropy.html").locator("h2").count() == 10
    assert cli("reproduce", "entropy", "-o", "out")[0] == 2
