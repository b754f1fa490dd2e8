import numpy as np
import pytest
from inspection_oracles import framed, good, pitted, saved, surface
from scipy import ndimage
from skimage.morphology import convex_hull_image

import texgauge as tg
from texgauge.batch.engine import Runner
from texgauge.core.color import ColorImage, encode_srgb, to_space
from texgauge.core.regions import convex_hull
from texgauge.inspection.choose_framing import choose_framing
from texgauge.inspection.part_finder import find_part
from texgauge.inspection.samples import GoodImage

pytestmark = pytest.mark.slow

DISC = np.hypot(*np.mgrid[:64, :64] - 31.5) < 30


def shaded(frame):
    return frame / 255 * (1 - np.square(np.mgrid[:117, :117] / 58 - 1).sum(axis=0) / 8)[..., None]


@pytest.mark.parametrize(
    ("background", "noise", "camera"),
    [
        (255, 0, None),
        (0, 0, None),
        (119, 1, None),
        ((30, 90, 200), 2, None),
        (205, 4, None),
        (205, 1, shaded),
        (205, 1, lambda frame: ndimage.gaussian_filter(frame, (1, 1, 0))),
        (205, 1, tg.to_gray),
    ],
)
def test_the_part_is_found_without_any_background(background, noise, camera):
    for seed in range(4):
        frame, place = framed(good()[seed], seed, background, noise)
        mask = find_part(ColorImage(camera(frame) if camera else frame))
        assert (mask & ~place).sum() <= 3
        assert mask.sum() > 0.8 * place.sum()


def test_a_large_frame_two_parts_and_a_hole():
    frame = np.full((900, 1600, 3), 220, np.uint8)
    frame[100:500, 100:500] = frame[300:, 900:1400] = 90  # the second touches the border
    frame[200:300, 200:300] = 220
    frame[700:720, 300:320] = 90  # dirt on the table
    mask = find_part(ColorImage(frame))
    assert mask[110:490, 110:490].all()
    assert mask[310:890, 910:1390].all()
    assert mask.sum() < 400 * 400 + 600 * 500


def test_a_surface_that_fills_the_frame_holds_no_part(reference):
    paint = np.random.default_rng(0).normal(0.6, 0.004, (117, 117, 3))
    assert all(
        find_part(ColorImage(image)) is None for image in [*good(), paint, shaded(255 * paint)]
    )
    assert reference.framing.part == "frame"


def test_a_part_that_moves_is_found_by_default(quick_learn):
    reference = quick_learn([framed(image, seed)[0] for seed, image in enumerate(good())])
    assert reference.framing.part == "find"
    frame, place = framed(surface(100), 100)
    verdict = reference.check(frame)
    assert verdict.passed
    assert not (verdict.region & ~place).any()
    assert reference.check(framed(surface(100, shift=(0, 3, 0)), 5)[0]).reason == "color"
    frame, place = framed(pitted(surface(100)), 6)
    spot = reference.check(frame).spot
    assert (spot.y, spot.x) == pytest.approx(np.argwhere(place)[0] + (32, 22), abs=3)
    empty = reference.check(np.where(place[..., None], 205, frame))
    assert (empty.reason, empty.message) == ("unusable", "no part was found on a plain background")
    small = reference.check(framed(surface(100, 40), 7)[0])
    assert (small.reason, "the size of the part is 38 pixels" in small.message) == ("capture", True)


def test_a_chip_in_the_outline_fails_unless_good_parts_have_one(quick_learn, tmp_path):
    def chipped(image, seed):
        frame, place = framed(image, seed)
        top, left = np.argwhere(place)[0]
        frame[top : top + 8, left + 20 : left + 30] = 205
        return frame

    quick_learn([framed(x, seed)[0] for seed, x in enumerate(good(19))]).save(tmp_path / "a.ref")
    assert tg.load_reference(tmp_path / "a.ref").check(chipped(good()[0], 0)).reason == "local"
    keyed = quick_learn([chipped(image, seed) for seed, image in enumerate(good(19))])
    verdict = keyed.check(frame := chipped(good()[0], 50))
    assert verdict.passed
    assert not (frame[verdict.region] == 205).all(axis=1).any()


def test_the_hull_equals_scikit_images():
    for seed in range(30):
        part = ndimage.binary_dilation(np.random.default_rng(seed).random((30, 40)) < 0.01)
        assert (convex_hull(part) == convex_hull_image(part, offset_coordinates=False)).all()


def test_what_is_outside_the_region_has_no_effect(quick_learn, tmp_path):
    reference = quick_learn(good(), mask=saved(tmp_path / "disc.png", DISC))
    image = surface(100) / 255
    expected = reference.check(image)
    wild, hidden = np.where(DISC[..., None], image, 1e9), np.where(DISC[..., None], image, np.nan)
    for verdict in (reference.check(wild), reference.check(hidden, np.ones((64, 64)))):
        assert verdict.score == expected.score
        assert (verdict.region == DISC).all()
        assert not verdict.heatmap[~DISC].any()
    assert reference.check(pitted(image, 0, 0)).score == expected.score
    assert reference.check(pitted(image)).reason == "local"
    assert reference.check(image, np.zeros((64, 64))).reason == "unusable"
    assert reference.check(surface(100, 80)).reason == "capture"
    with pytest.raises(ValueError, match=r"\(3, 3\)"):
        reference.check(image, np.ones((3, 3)))


def test_a_mask_for_each_image_and_a_crop_see_the_same_pixels(quick_learn):
    frames, places = zip(*(framed(image, seed) for seed, image in enumerate(good())), strict=True)
    masked = quick_learn(frames, mask=places)
    pads = ((5, 9), (20, 1), (0, 0))
    cropped = quick_learn([np.pad(image, pads) for image in good()], crop=(20, 5, 64, 64))
    expected = quick_learn(good()).check(image := pitted(surface(100)))
    assert masked.check(*framed(image, 3)).score == pytest.approx(expected.score)
    verdict = cropped.check(np.pad(image, pads))
    assert verdict.score == pytest.approx(expected.score)
    assert (verdict.spot.x, verdict.spot.y) == (expected.spot.x + 20, expected.spot.y + 5)
    with pytest.raises(ValueError, match="a mask for each image"):
        masked.check(frames[0])


def test_a_gray_card_corrects_the_lighting(quick_learn):
    def photograph(image, light=(1, 1, 1)):
        scene = np.hstack([image, np.full((64, 16, 3), 150, np.uint8)])
        return encode_srgb(to_space(scene, "sensor") * light).clip(0, 1)

    lights = np.random.default_rng(0).uniform(0.8, 1.2, (39, 3))
    card = (64, 0, 16, 64)
    reference = quick_learn(map(photograph, good(), lights), gray_card=card)
    steady = quick_learn(map(photograph, good()), crop=(0, 0, 64, 64))
    warm = photograph(surface(100), (1.4, 1, 0.6))
    assert reference.check(warm).passed
    assert not reference.check(warm).region[:, 64:].any()
    assert steady.check(warm).reason == "color"
    off = reference.check(photograph(surface(100, shift=(0, 2, 0)), (0.6, 0.6, 0.7)))
    assert (off.reason, off.change.delta_e) == ("color", pytest.approx(2, abs=0.5))
    assert "gray card is saturated" in reference.check(photograph(surface(100), (4, 1, 1))).message


def turned_part(seed, shape, cut=None):
    """A part anywhere and at any angle on a table; `cut` says where a piece is missing."""
    rng = np.random.default_rng([seed, 2])
    place = np.indices((128, 128)).T @ [1, 1j] - complex(*rng.uniform(56, 72, 2))
    turned = place * np.exp(1j * rng.uniform(0, 7))
    inside = shape(turned.real, turned.imag) & ~(cut(turned.real, turned.imag) if cut else False)
    table = np.rint(rng.normal(205, 1, (128, 128, 3))).astype("u1")
    return np.where(inside[..., None], surface(seed, 128), table)


@pytest.mark.parametrize(
    ("shape", "cut"),
    [
        (lambda x, y: (abs(x) < 38) & (abs(y) < 28), lambda x, y: x + y > 56),
        (lambda x, y: (abs(x) < 32) & (abs(y) < 32), lambda x, y: x - y > 44),
        (lambda x, y: np.hypot(x, y) < 40, lambda x, y: x > 35),
        (lambda x, y: (abs(x) < 36) & (abs(y) < 30) & ((x < 5) | (y < 0)), lambda x, y: y - x > 55),
    ],
    ids=["rectangle", "square", "disc", "L"],
)
def test_a_corner_that_is_cut_off_fails(quick_learn, shape, cut, tmp_path):
    quick_learn([turned_part(seed, shape) for seed in range(19)]).save(tmp_path / "a.ref")
    reference = tg.load_reference(tmp_path / "a.ref")
    whole = [turned_part(seed, shape)[:: (-1) ** seed] for seed in range(100, 110)]
    assert sum(reference.check(image).passed for image in whole) >= 8
    for seed in range(100, 106):
        verdict = reference.check(image := turned_part(seed, shape, cut))
        lost = (image != turned_part(seed, shape)).any(axis=2)
        assert (verdict.reason, (verdict.mask & lost).any()) == ("local", True)


def test_a_highlight_is_not_a_part(quick_learn):
    def dark_part(seed):
        frame = np.random.default_rng(seed).normal(0.1, 0.01, (160, 160, 3))
        frame[20:140, 30:130] += 0.035
        frame[65:95, 60:100] += 0.3
        return frame

    images = [dark_part(seed) for seed in range(19)]
    assert 0.03 < find_part(ColorImage(images[0])).mean() < 0.1
    reference = quick_learn(images)
    assert (reference.framing.part, reference.inspected) == ("frame", pytest.approx(1))
    with pytest.raises(ValueError, match="only a highlight"):
        quick_learn(images, part="find")


def web(seed, backdrop=250, left=None):
    """Cloth with a selvage on the left, whose edge wanders; and where its body is."""
    rng = np.random.default_rng([seed, 3])
    edge = (left or rng.uniform(30, 60)) + 5 * np.sin(np.arange(96) / 30 + rng.uniform(0, 7))
    inward = np.arange(768) - edge[:, None]
    cloth = rng.normal(120, 8, inward.shape) - 14 * (inward < 18)
    image = np.where(inward < 0, rng.normal(backdrop, 1, inward.shape), cloth)
    return np.rint(image).astype("u1"), inward >= 18


@pytest.mark.parametrize("turns", [0, 1])
def test_backdrop_and_selvage_are_not_surface(quick_learn, turns, tmp_path):
    quick_learn([np.rot90(web(seed)[0], turns) for seed in range(19)]).save(tmp_path / "a.ref")
    reference = tg.load_reference(tmp_path / "a.ref")
    assert reference.framing.edges == (("left",), ("bottom",))[turns]
    assert "That is 9" in str(reference)
    for seed, options in enumerate([{}, {"backdrop": 115}, {"left": 90}], 100):
        image, body = web(seed, **options)
        image[40:46, 130:136] = 40
        verdict = reference.check(np.rot90(image, turns))
        region, mask = (np.rot90(plane, -turns) for plane in (verdict.region, verdict.mask))
        assert not (region & ~body).any()
        assert region.sum() > 0.97 * body.sum()
        assert (verdict.reason, len(verdict.defects), mask[42, 132]) == ("local", 1, True)
    assert "the width of the web" in reference.check(np.rot90(web(0, left=250)[0], turns)).message


def test_light_that_falls_off_is_no_backdrop():
    falloff = 0.7 - 0.3 * np.linspace(-1, 1, 600) ** 4
    images = np.random.default_rng(0).normal(falloff, 0.02, (9, 64, 600))
    with pytest.raises(ValueError, match="no plain backdrop"):
        tg.learn(images, part="web")


def test_real_frames(data):
    def framing(name):
        items = [
            GoodImage(p.name, p) for p in sorted((data / "surfaces" / name / "train").iterdir())
        ]
        return choose_framing(items, Runner(), None, None, "auto", None)

    assert [framing(name).part for name in ("tire", "solar-mono", "commutator")] == ["frame"] * 3
    cloth = framing("web")
    for name, selvage_ends in {"broken_end/0017_002_02": 355, "nep/0088_030_02": 450}.items():
        box = cloth.surface(tg.read_image(data / f"surfaces/web/defective/{name}.jpg")).box
        assert selvage_ends <= box[1].start < selvage_ends + 40
