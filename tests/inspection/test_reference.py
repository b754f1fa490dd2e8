import numpy as np
import pytest
from inspection_oracles import good, pitted, saved, surface
from scipy import ndimage

import texgauge as tg
from texgauge.inspection.verdict import Tolerances


@pytest.mark.parametrize(
    ("reason", "change", "words"),
    [
        ("color", {"shift": (0, 0, -2)}, "the color is bluer, by ΔE"),
        ("contrast", {"contrast": 1.2}, "the contrast of fine detail is × 1."),
        ("contrast", {"contrast": 0.8}, "the contrast of fine detail is × 0."),
        ("roughness", {"hurst": 0.3}, "rougher: H -0."),
        ("roughness", {"hurst": 0.7}, "smoother: H +0."),
    ],
)
def test_global_changes_fail_with_their_reason(reference, reason, change, words):
    verdicts = [reference.check(surface(seed, **change)) for seed in range(100, 120)]
    assert all(not v.passed and not v and v.score > v.threshold for v in verdicts)
    assert sum(v.reason == reason and words in v.message for v in verdicts) >= 17


def test_sizes_are_in_known_units(reference):
    change = reference.check(surface(100, shift=(3, -4, 0), contrast=1.5)).change
    assert change.delta_e == pytest.approx(5, abs=0.5)
    assert change.delta_lab == pytest.approx((3, -4, 0), abs=0.6)
    assert change.detail_ratio == pytest.approx(1.5, abs=0.05)
    assert reference.check(surface(100, hurst=0.3)).change.delta_h == pytest.approx(-0.2, abs=0.06)


def test_a_good_surface_passes(reference):
    verdict = reference.check(surface(100))
    assert verdict
    assert (verdict.passed, verdict.reason, verdict.message) == (True, None, "")
    assert verdict.score == max(verdict.scores.values()) <= verdict.threshold
    assert verdict.heatmap.shape == (64, 64)
    assert verdict.heatmap.max() == pytest.approx(verdict.scores["local"])


def test_a_rough_patch_is_local_although_it_moves_the_global_statistics(reference):
    inside = np.zeros((64, 64), bool)
    inside[12:24, 36:48] = True
    for seed in range(100, 108):
        image = np.where(inside[..., None], surface(seed + 50, hurst=0.2), surface(seed))
        verdict = reference.check(image)
        assert verdict.scores["contrast"] > verdict.threshold
        assert verdict.reason == "local"
        assert inside.flat[verdict.heatmap.argmax()]


@pytest.mark.parametrize(
    ("kind", "place", "color", "size"),
    [
        ("dark spot", np.s_[20:30, 40:50], (0, 0, 0), 10),
        ("light line", np.s_[30, 10:40], (200, 180, 165), 30),
        ("colored spot", np.s_[40:45, 15:20], (40, 130, 160), 5),
    ],
)
def test_a_spot_is_named_placed_and_measured(reference, kind, place, color, size):
    image, marked = surface(100), np.zeros((64, 64), bool)
    image[place], marked[place] = color, True
    verdict = reference.check(image)
    assert (verdict.reason, verdict.spot.kind) == ("local", kind)
    assert verdict.spot.size == pytest.approx(size, rel=0.2)
    assert ndimage.binary_dilation(marked, iterations=2)[verdict.spot.y, verdict.spot.x]
    true = np.linalg.norm(tg.to_lab(image)[marked].mean(axis=0) - (50, 5, 10))
    assert verdict.spot.delta_e == pytest.approx(true, abs=10)


def test_a_spot_does_not_hide_a_wrong_color(reference):
    verdict = reference.check(pitted(surface(100, shift=(0, 5, 0))))
    assert verdict.reason == "color"
    assert "also, a dark spot" in verdict.message


def test_tolerances_replace_the_learned_limits(reference):
    off = surface(100, shift=(0, 2, 0))
    assert reference.check(off).reason == "color"
    assert reference.check(off, max_delta_e=3).passed
    tight = reference.check(surface(100), max_delta_e=0.05)
    assert (tight.reason, tight.score > tight.threshold) == ("color", True)
    assert tight.message.endswith("past the tolerance of ΔE 0.05")
    stronger = surface(100, contrast=1.15)
    assert reference.check(stronger, max_contrast=1.2).passed
    assert reference.check(stronger, max_contrast=1.1).reason == "contrast"
    assert reference.check(surface(100), max_delta_h=1e-5).reason == "roughness"
    assert reference.check(pitted(off), max_delta_e=3).reason == "local"
    assert reference.outside(Tolerances(max_delta_e=0.001)) == 59
    assert reference.outside(Tolerances(max_delta_e=3)) == 0
    with pytest.raises(ValueError, match=r"max_contrast=0\.2"):
        reference.check(off, max_contrast=0.2)


@pytest.mark.parametrize(
    ("image", "words"),
    [
        (np.full((64, 64, 3), (134, 116, 102), np.uint8), "blank"),
        (np.full((64, 64), 0.5), "blank"),
        (np.zeros((64, 64), np.uint8), "black"),
        (np.full((64, 64), 65535, np.uint16), "saturated"),
        (np.clip(good()[0] * 3.0 / 255, 0, 1), "saturated"),
        (np.full((64, 64), np.nan), "empty"),
        (good()[0][:1], "too small"),
    ],
)
def test_what_shows_no_surface_never_passes(reference, image, words):
    verdict = reference.check(image, max_delta_e=1000, max_contrast=1000, max_delta_h=9)
    assert (verdict.passed, verdict.reason) == (False, "unusable")
    assert words in verdict.message
    assert verdict.threshold < verdict.score < np.inf
    assert verdict.heatmap.shape == image.shape[:2]


def test_unreadable_files_never_pass(reference, data, tmp_path):
    np.save(tmp_path / "levels.npy", good()[0] * 1.0)
    bad = [*(data / "variants" / "bad").iterdir(), tmp_path / "gone.png", tmp_path / "levels.npy"]
    for path in bad:
        verdict = reference.check(path)
        assert (verdict.reason, path.name in verdict.message) == ("unusable", True)


def test_every_form_of_a_picture_gets_one_score(reference, tmp_path):
    image = surface(100)
    read_only = image.copy()
    read_only.flags.writeable = False
    forms = [
        read_only,
        image / 255,
        (image / 255).tolist(),
        (image.astype(np.uint16) * 257).astype(">u2"),
        (image.astype(np.int32) * 257 - 32768).astype(np.int16),
        np.asfortranarray(image),
        np.pad(image, ((3, 3), (3, 3), (0, 0)))[3:-3, 3:-3],
        saved(tmp_path / "opaque.png", np.dstack([image, np.full((64, 64), 255, np.uint8)])),
    ]
    expected = reference.check(image).score
    assert [reference.check(form).score for form in forms] == pytest.approx(
        [expected] * 8, rel=1e-4
    )
    assert (image == surface(100)).all()


def test_the_variants_of_a_file_get_one_score(quick_learn, data):
    plain = tg.read_image(data / "variants" / "color" / "plain.png")
    rng = np.random.default_rng(0)
    reference = quick_learn([plain / 255 + rng.normal(0, 0.01, plain.shape) for _ in range(19)])
    expected = reference.check(plain).change.delta_lab
    for path in (data / "variants" / "color").iterdir():
        assert reference.check(path).change.delta_lab == pytest.approx(expected, abs=0.1), path.name


@pytest.mark.slow
def test_threads_change_nothing(quick_learn):
    rng = np.random.default_rng(0)
    images = [rng.integers(100, 140, (70, 600, 3), dtype=np.uint8) for _ in range(10)]
    reference = quick_learn(images[:9], false_reject=0.1)
    one, four = (reference.check(pitted(images[9], x=509), threads=n) for n in (1, 4))
    assert (one.score, one.message, one.reason) == (four.score, four.message, "local")
    assert (one.heatmap == four.heatmap).all()
