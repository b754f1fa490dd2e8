import numpy as np
import pytest

from texgauge.entropy.maps import MappedChannel, all_maps
from texgauge.entropy.registry import configured
from texgauge.report.maps import map_figure


@pytest.mark.parametrize("masked", [False, True])
def test_colors_span_the_specimen_and_not_the_glass(masked):
    rng, tissue = np.random.default_rng(0), np.zeros((120, 160), bool)
    tissue[20:100, 30:130] = True
    image = np.where(
        tissue, rng.integers(40, 200, tissue.shape), rng.integers(240, 242, tissue.shape)
    )
    inside = tissue if masked else None
    maps = all_maps(image, configured("distribution"), 16, 4, False, inside, complete=False)
    panel = MappedChannel("gray", image, inside, (None, 0.002, 0.002), None, False, maps)
    plain, overlaid, _ = map_figure("a", [panel], (16, 16), (4, 4), "distribution").axes
    within = maps["value"][6:21, 9:28]
    low, high = overlaid.images[1].get_clim()
    assert within.min() - 0.02 < low < np.median(within) < high < within.max() + 0.02
    assert plain.artists[0].txt_label.get_text() == "50 µm"


def test_a_long_name_is_wrapped_to_its_panel():
    image = np.random.default_rng(1).integers(0, 256, (24, 24), np.uint8)
    maps = all_maps(image, configured("dispersion"), 16, 4)
    panel = MappedChannel("DAPI", image, None, (None,) * 3, None, False, maps)
    name = "2024-03-01_wild_type_mouse_12_left_kidney_section_3_position_07.ome.tif"
    figure = map_figure(name, [panel], (16, 16), (4, 4), "dispersion")
    figure.draw_without_rendering()
    plain = figure.axes[0]
    assert name in plain.get_title().replace("\n", "")
    assert plain.title.get_window_extent().width < plain.get_window_extent().width
