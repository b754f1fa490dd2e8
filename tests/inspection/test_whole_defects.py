"""A defect is outlined from end to end, and no size limit passes it on a fragment."""

from dataclasses import replace

import numpy as np
import pytest
from inspection_oracles import disc, marked
from scipy import ndimage

import texgauge as tg
from texgauge.core.color import quantize

SHAPE = 64, 160
ROWS, COLS = np.indices(SHAPE)


def grainy(seed):
    noise = ndimage.gaussian_filter(np.random.default_rng(seed).normal(0, 4, SHAPE), 0.5)
    return quantize(tg.from_lab(noise[..., None] * [1, 0, 0] + (55, 5, 15)))


def crack(start, stop, bend=0.0):
    return (np.rint(20 + bend * (COLS - 80) ** 2) == ROWS) & (start <= COLS) & (stop > COLS)


def darkened(seed, depths):
    return marked(grainy(seed), depths, (-1, 0, 0))


@pytest.fixture(scope="module")
def plain(quick_learn):
    return quick_learn([grainy(seed) for seed in range(19)])


@pytest.mark.parametrize("bend", [0, 0.003])
def test_a_crack_that_is_deep_in_one_place_is_measured_to_its_faint_ends(plain, bend):
    for seed in range(100, 104):
        image = darkened(seed, 10 * crack(15, 145, bend) + 35 * crack(70, 90, bend))
        verdict = plain.check(image, max_size=40, max_defects=1)
        (defect,) = verdict.defects
        assert (verdict.reason, defect.length) == ("local", pytest.approx(130, rel=0.1))


def test_a_short_crack_is_not_drawn_out(plain):
    for seed in range(100, 108):
        verdict = plain.check(darkened(seed, 20 * crack(70, 90)), max_size=24)
        assert (verdict.passed, len(verdict.defects)) == (True, 1)


def test_the_length_repeats_when_the_part_moves(plain):
    image = darkened(100, 7 * crack(30, 130) + 35 * crack(70, 90))
    moved = [np.roll(image, shift, (0, 1)) for shift in ((0, 0), (2, 0), (0, 2), (-2, -2), (1, 1))]
    lengths = [plain.check(part).defects[0].length for part in moved]
    assert lengths == pytest.approx([100] * 5, rel=0.07)


def test_a_lesser_crack_counts_beside_a_pit_that_fails_the_part(plain):
    scratch, pit = 10 * crack(30, 130), 60 * disc(SHAPE, 50, 80, 8)
    # At this threshold the crack would pass alone.
    lenient = replace(plain, threshold=1.1 * plain.check(darkened(100, scratch)).score)
    assert lenient.check(darkened(100, scratch)).defects == ()
    assert lenient.check(darkened(100, pit), max_size=40).passed
    verdict = lenient.check(darkened(100, scratch + pit), max_size=40)
    assert verdict.reason == "local"
    assert [d.length for d in verdict.defects] == pytest.approx([9, 100], rel=0.15)
    assert verdict.defects[1].score < verdict.threshold


def test_a_line_that_leaves_the_frame_has_no_known_length(plain):
    assert plain.check(darkened(100, 30 * crack(4, 24)), max_size=40).passed
    cut = darkened(100, 30 * crack(0, 20))
    verdict = plain.check(cut, max_size=40)
    assert (verdict.reason, "runs out of the image" in verdict.message) == ("local", True)
    assert plain.check(cut, max_defects=1).passed


def test_a_crease_is_local_and_whole_though_the_image_is_softer(plain):
    across = (ROWS - 25 - COLS / 10) / 2
    for seed in range(100, 104):
        soft = ndimage.gaussian_filter(grainy(seed), (0.5, 0.5, 0))
        verdict = plain.check(marked(soft, across * np.exp(-(across**2) / 2), (8, 0, 0)))
        assert verdict.reason == "local"
        assert verdict.defects[0].length > 120
        assert verdict.defects[0].delta_e > 3  # its lit and its shaded side do not cancel


def test_the_message_and_the_row_give_the_same_delta_e(plain):
    stain = 40 * np.exp(-((ROWS - 30) ** 2 + (COLS - 60) ** 2) / 32)
    verdict = plain.check(darkened(100, stain))
    assert f"ΔE {verdict.spot.delta_e:.0f} from" in verdict.message
