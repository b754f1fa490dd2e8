"""Parts with holes and several pieces, panels with a label, and boards on a belt."""

import json
import zipfile

import numpy as np
import pytest
from inspection_oracles import pitted, surface
from scipy import ndimage

import texgauge as tg
from texgauge.batch.engine import Runner
from texgauge.inspection.choose_framing import choose_framing
from texgauge.inspection.framing import UnusableError
from texgauge.inspection.samples import GoodImage

SIDE = 112
HOLES = (-16 - 8j, 14 - 9j, 4 + 10j)


def framing_of(images):
    items = [GoodImage(str(k), image) for k, image in enumerate(images)]
    return choose_framing(items, Runner(), None, None, "auto", None)


def on_table(seed, inside, level=215):
    table = np.random.default_rng(seed).normal(level, 1, (SIDE, SIDE, 3))
    return np.rint(np.where(inside[..., None], surface(seed, SIDE), table)).astype("u1")


def places(seed):
    """Each pixel's place on a part that is moved, turned, and every second time flipped."""
    rng = np.random.default_rng([seed, 4])
    place = np.indices((SIDE, SIDE)).T @ [1, 1j] - complex(*rng.uniform(52, 60, 2))
    return (place.conj() if seed % 2 else place) * np.exp(1j * rng.uniform(0, 7))


def plate(seed, holes=HOLES, tab=True, disc=False):
    """A drilled plate, with a small second piece beside it."""
    z = places(seed)
    inside = abs(z) < 31 if disc else (abs(z.real) < 32) & (abs(z.imag) < 23)
    for hole in holes:
        inside &= abs(z - hole) > 4
    return on_table(seed, inside | (tab & (abs(z - 6 - 41j) < 7)))


def pixel_at(seed, place):
    return np.unravel_index(abs(places(seed) - place).argmin(), (SIDE, SIDE))


@pytest.fixture(scope="module")
def plates(quick_learn, tmp_path_factory):
    path = tmp_path_factory.mktemp("layout") / "plates.ref"
    quick_learn([plate(seed) for seed in range(19)]).save(path)
    return path


def test_every_piece_is_inspected_but_not_its_holes(plates):
    reference = tg.load_reference(plates)
    verdicts = {seed: reference.check(plate(seed)) for seed in range(100, 108)}
    assert sum(map(bool, verdicts.values())) >= 6
    for seed, verdict in verdicts.items():
        assert verdict.region[pixel_at(seed, 6 + 41j)]
        assert plate(seed)[verdict.region].min(axis=1).max() < 205
    row, col = pixel_at(100, 6 + 41j)
    assert reference.check(pitted(plate(100), row - 2, col - 2, 4)).mask[row, col]


@pytest.mark.parametrize(
    ("change", "kind", "place"),
    [
        ({"holes": HOLES[1:]}, "missing hole", HOLES[0]),
        ({"holes": (HOLES[0] + 4j, *HOLES[1:])}, "misplaced or misshapen hole", HOLES[0] - 2j),
        ({"tab": False}, "missing piece", 6 + 41j),
    ],
)
def test_a_feature_that_is_out_of_place_fails_there(plates, change, kind, place):
    reference = tg.load_reference(plates)
    for seed in range(100, 104):
        verdict = reference.check(plate(seed, **change), max_size=500)
        assert (verdict.reason, verdict.defects[0].kind) == ("local", kind)
        assert verdict.message.startswith(f"a {kind} at x=")
        assert verdict.score > verdict.threshold
        assert verdict.mask[pixel_at(seed, place)]


def test_a_hole_too_many_is_a_defect(plates):
    verdict = tg.load_reference(plates).check(plate(100, (*HOLES, -18 + 10j)))
    assert verdict.mask[pixel_at(100, -18 + 10j)]


def test_a_disc_is_aligned_by_its_holes_though_one_sample_lacks_one():
    def disc(seed, holes=HOLES):
        return plate(seed, holes, tab=False, disc=True)

    framing = framing_of([disc(0, HOLES[1:]), *map(disc, range(1, 9))])
    for seed in range(100, 104):
        assert not framing.cut(disc(seed))[1]
        assert [flaw.kind for flaw in framing.cut(disc(seed, HOLES[:2]))[1]] == ["missing hole"]
    chipped = np.where((places(100).real > 25)[..., None], 215, disc(100)).astype("u1")
    assert [flaw.kind for flaw in framing.cut(chipped)[1]] == ["wrong outline"]


def test_loose_pieces_are_counted():
    def pair(seed, both=True):
        rows, cols = np.indices((SIDE, SIDE))
        small = np.hypot(rows - 15 - 9 * seed, cols - 88 - 3 * (seed % 4)) < 7
        return on_table(seed, (np.hypot(rows - 48 - 2 * seed, cols - 40) < 32) | (small & both))

    framing = framing_of(map(pair, range(9)))
    assert framing.surface(pair(4)).region((SIDE, SIDE))[51, 88]
    with pytest.raises(UnusableError, match="missing 1 of its 2 pieces"):
        framing.surface(pair(4, both=False))


@pytest.mark.parametrize(
    "entry", [{"layout": [[False, [[0, 0]], 2]]}, {"pieces": [-1]}, {"belt": [0, [0, 0, 0], 1, 1]}]
)
def test_a_damaged_framing_is_refused(plates, entry, tmp_path):
    with zipfile.ZipFile(plates) as old, zipfile.ZipFile(tmp_path / "a.ref", "w") as new:
        for name in old.namelist():
            data = old.read(name)
            new.writestr(name, json.dumps(json.loads(data) | entry) if "json" in name else data)
    with pytest.raises(ValueError, match="damaged"):
        tg.load_reference(tmp_path / "a.ref")


def test_a_part_that_never_moves_still_needs_its_holes():
    framing = framing_of(plate(0) + np.uint8(k) for k in range(9))
    assert framing.part == "panel"
    assert not framing.cut(plate(0))[1]
    assert [flaw.kind for flaw in framing.cut(plate(0, HOLES[1:]))[1]] == ["missing hole"]


def panel(seed, left=30):
    image = np.random.default_rng(seed).normal(190, 1.5, (96, 96, 3))
    image[40:64, left : left + 36] -= (150, 110, 30)
    return np.rint(image).astype("u1")


def test_a_label_does_not_hide_its_panel(quick_learn, tmp_path):
    quick_learn([panel(seed) for seed in range(19)]).save(tmp_path / "a.ref")
    reference, image = tg.load_reference(tmp_path / "a.ref"), panel(100)
    assert sum(reference.check(panel(seed)).passed for seed in range(100, 106)) >= 4
    image[15, 20:70] -= 20
    assert reference.check(image).mask[15, 45]
    assert not reference.check(panel(100, left=38)).passed
    assert (
        framing_of(panel(seed, 22 + 2 * seed) for seed in range(9)).surface(image).area == 96 * 96
    )


def board(seed, left=None, gap=(0, 0)):
    """A board that lies a little aslant on a dirty belt, without the rows of `gap`."""
    rng = np.random.default_rng([seed, 5])
    rows, cols = np.indices((SIDE, SIDE))
    across = cols - (left or rng.uniform(12, 20)) - rng.uniform(-0.03, 0.03) * rows
    inside = (across > 0) & (across < 80) & ((rows < gap[0]) | (rows >= gap[1]))
    image = on_table(seed, inside, level=20)
    image[rng.integers(SIDE, size=3), 3:6] = 200
    return ndimage.gaussian_filter(image, (0.5, 0.5, 0)), inside


@pytest.mark.parametrize("turns", [0, 1])
def test_the_belt_is_no_part_of_a_board(turns):
    framing = framing_of(np.rot90(board(seed)[0], turns) for seed in range(9))
    for options in ({"left": 8}, {"left": 28}, {"gap": (70, 112)}, {"gap": (40, 65)}):
        image, inside = (np.rot90(plane, turns) for plane in board(100, **options))
        region = framing.surface(image).region((SIDE, SIDE))
        assert not (region & ~inside).any()
        assert region[ndimage.binary_erosion(inside, iterations=5)].all()
    with pytest.raises(UnusableError, match="no part"):
        framing.surface(board(100, gap=(0, SIDE))[0])


def test_a_chip_and_a_break_in_a_board_fail(quick_learn, tmp_path):
    quick_learn([board(seed)[0] for seed in range(19)]).save(tmp_path / "a.ref")
    reference, image = tg.load_reference(tmp_path / "a.ref"), board(100, left=16)[0]
    assert reference.check(np.roll(image, 7, 1)).score == reference.check(image).score
    image[50:62, :28] = 20
    assert reference.check(image).mask[55, 25]
    assert reference.check(board(100, gap=(50, 53))[0]).mask[51, 56]
    image[:, 75:] = 20
    assert "the width" in reference.check(image).message
