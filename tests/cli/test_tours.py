"""The demo and the entropy paper. The calibration paper's command is tested with its results."""

import csv
import io

import pytest

pytestmark = pytest.mark.slow


@pytest.fixture(autouse=True)
def here(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def test_the_demo_shows_every_job_and_keeps_an_earlier_page(cli, browse, tmp_path):
    (tmp_path / "texgauge-demo.html").write_text("mine")
    status, out, _ = cli("demo")
    assert (status, (tmp_path / "texgauge-demo.html").read_text()) == (0, "mine")
    assert "0.7802" in out
    page = browse(tmp_path / "texgauge-demo-2.html")
    assert page.locator("h2").all_inner_texts() == [
        "Measure irregularity",
        "Measure a volume",
        "Calibrate descriptors",
        "Inspect surfaces",
        "List the defects",
    ]
    _, volumes, _, _, defects = (
        [row.split("\t") for row in table.locator("tr").all_inner_texts()[1:]]
        for table in page.locator("table").all()
    )
    (flat, cubes), (flat_shuffled, cubes_shuffled) = (map(float, row[1:]) for row in volumes)
    assert abs(flat_shuffled - flat) < 0.01 < 0.05 < cubes_shuffled - cubes
    assert sorted(row[1] for row in defects) == ["colored spot", "dark spot", "light line"]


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
