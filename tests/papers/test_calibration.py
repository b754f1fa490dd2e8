import pytest

from texgauge.calibration.protocol import calibrate_all
from texgauge.descriptors.registry import PUBLISHED
from texgauge.papers import calibration

pytestmark = pytest.mark.slow

LBPS = ("CMA lab", "CMA sensor", "CCMA ciergb")


@pytest.fixture(scope="module")
def paper():
    return calibrate_all(PUBLISHED, "paper", rng=11, by_offset=True)


def test_the_findings_on_the_paper_scale(paper):
    def on(experiment, *names):
        return [paper[name].precision(experiment) for name in names]

    c2o = paper["C2O lab"]
    assert min(on("mean", "RC2O lab", "RC2O ciergb", "RC2O sensor")) > 0.99
    assert paper["CCMA ciergb"].precision("mean") > max(on("mean", "CMA lab", "CMA sensor"))
    assert min(on("hurst", "CMA lab", "CMA sensor")) > max(on("hurst", "CCMA ciergb", "C2O lab"))
    assert c2o.precision("covariance") > max(on("covariance", *LBPS, "RC2O lab"))
    assert c2o.precision("hurst") > paper["RC2O lab"].precision("hurst")
    assert c2o.by_distance("hurst")[1] > c2o.precision("hurst")
    for experiment in c2o.experiments:
        first, second = on(experiment, "C2O ciergb", "C2O sensor")
        assert first == pytest.approx(second, abs=0.002)
        angles = c2o.by_angle(experiment).values()
        assert max(angles) - min(angles) < 0.02
    for name in ("C2O lab", "RC2O lab", "CMA lab"):
        by_hurst = list(paper[name].by_hurst("hurst").values())
        assert sum(by_hurst[:3]) > sum(by_hurst[-3:]) + 0.2

    verdicts = {row["finding"]: row["holds"] for row in calibration.findings(paper)}
    assert verdicts["C2O beats RC2O on hurst"]
    assert not verdicts["C2O is flat over distances, within 2 points"]


def test_the_command_its_page_and_its_tables(cli, tmp_path, browse, monkeypatch):
    runs, run = [], calibration.run
    monkeypatch.setattr(calibration, "run", lambda **given: runs.append(run(**given)) or runs[0])
    assert cli("reproduce", "calibration", "--size", 24, "-o", tmp_path)[0] == 0
    (reproduction,) = runs
    tables = reproduction.tables
    assert len(tables["scores"]) == 9 * 4 * 2
    row = tables["scores"][6]
    assert (row["descriptor"], row["experiment"], row["published"]) == ("C2O lab", "all", 72.3)
    assert row["difference"] == pytest.approx(
        100 * reproduction.paper["C2O lab"].precision() - 72.3
    )
    published, imitated, clean = tables["means"][:3]
    assert imitated["error, ΔE"] == pytest.approx(published["error, ΔE"], abs=0.5)
    assert clean["error, ΔE"] < 0.01
    assert reproduction.clean["RC2O lab"].difference(reproduction.clean["C2O lab"]).interval[0] > 0

    page = browse(tmp_path / "calibration.html")
    assert "97.3" in page.inner_text("body")
    assert f"72.3 → {row['ours']:.1f}" in page.inner_text("body")
    assert page.locator("img").count() == 12 + 4
