"""The figures of the entropy page."""

import numpy as np
import pytest
import tifffile

import texgauge as tg
from texgauge.report import entropy

MOVIE = np.random.default_rng(23).integers(0, 256, (3, 12, 12), np.uint8)


@pytest.fixture
def figures(monkeypatch):
    """Collect the figures of a page, by the title of their x axis."""
    drawn = {}

    def collect(figure):
        drawn[figure.axes[0].get_xlabel()] = figure
        return "data:,"

    monkeypatch.setattr(entropy, "figure_uri", collect)
    return drawn


@pytest.mark.parametrize("axes", ["TYX", "ZYX"])
def test_only_a_time_series_has_a_time_axis(tmp_path, figures, axes):
    tifffile.imwrite(tmp_path / "a.tif", MOVIE, imagej=True, metadata={"axes": axes})
    rows = tg.measure_files(tmp_path / "a.tif", "dispersion", report=tmp_path / "r.html")
    assert ("time point" in figures) == (axes == "TYX")
    if axes == "TYX":
        (line,) = figures["time point"].axes[0].lines
        assert line.get_xydata().tolist() == [[row["time"], row["value"]] for row in rows]


def test_the_titles_of_the_control_figure_stay_on_it(tmp_path, figures):
    for name, image in zip(("treated_with_compound", "untreated_control"), MOVIE, strict=False):
        (tmp_path / name).mkdir()
        np.save(tmp_path / name / "a.npy", image)
    tg.measure_files(tmp_path, "dispersion", shuffled=True, report=tmp_path / "r.html")
    figure = figures["the same, shuffled"]
    figure.draw_without_rendering()
    drawn = figure.get_tightbbox()
    assert (drawn.min >= 0).all()
    assert (drawn.max <= figure.get_size_inches()).all()
