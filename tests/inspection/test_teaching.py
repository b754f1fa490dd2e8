"""Bad samples among the good, repeats of a part, and what a reference can be taught."""

from pathlib import Path

import numpy as np
import pytest
from inspection_oracles import good, saved, surface

import texgauge as tg
from texgauge.inspection.conformal import HeldOut

pytestmark = pytest.mark.slow


def marked(seed, kind, depth=45):
    """Return a surface with a dark spot, a light one or a dark line, at a place of its own."""
    image = surface(seed)
    rows, cols = np.indices(image.shape[:2]) - np.random.default_rng(seed).integers(
        16, 48, (2, 1, 1)
    )
    inside = (rows == 0) & (abs(cols) < 14) if kind == "line" else np.hypot(rows, cols) <= 2.5
    shift = depth * (1 if kind == "light" else -1) * inside[..., None]
    return (image + shift).clip(0, 255).astype(np.uint8)


def failed(reference, make, seeds=range(200, 210)):
    return sum(not reference.check(make(seed)) for seed in seeds)


@pytest.fixture(scope="module")
def spoiled():
    return [*good(34), *(marked(seed, "dark") for seed in range(100, 106))]


def test_bad_samples_are_set_aside_and_raise_the_rate_but_not_the_threshold(
    quick_learn, spoiled, tmp_path
):
    quick_learn(spoiled).save(tmp_path / "a.ref")
    reference, clean = tg.load_reference(tmp_path / "a.ref"), quick_learn(good(34))
    assert {remark.name for remark in reference.set_aside} == {f"image {n}" for n in range(34, 40)}
    assert reference.threshold == pytest.approx(clean.threshold, rel=0.2)
    assert reference.expected_rate == pytest.approx(7 / 41)
    assert failed(reference, lambda seed: marked(seed, "dark")) == 10
    assert "6 sample(s) look bad, and were set aside" in str(reference)


def test_kept_samples_set_the_threshold(quick_learn, spoiled):
    reference = quick_learn(spoiled, keep_all=True)
    assert (len(reference.odd), reference.set_aside) == (6, ())
    assert reference.threshold == np.sort(reference.held_out.scores)[-2]


def test_the_cutoff_is_that_of_the_kept_samples():
    scores, none = np.arange(44.0), np.zeros(44, bool)
    threshold, rate, _ = HeldOut(scores, np.arange(44), none, scores >= 39).cutoff(0.05)
    assert (threshold, rate) == (37, 7 / 45)


def test_a_rare_color_of_the_product_is_not_bad(quick_learn):
    reference = quick_learn([*good(36), *(surface(seed, shift=(0, 8, 0)) for seed in (50, 51, 52))])
    assert reference.set_aside == ()
    assert failed(reference, lambda seed: surface(seed, shift=(0, 8, 0))) <= 3
    assert failed(reference, lambda seed: surface(seed, shift=(0, 4, 0))) == 10


def test_undeclared_photographs_of_a_part_count_once(quick_learn):
    rng = np.random.default_rng(0)
    shots = [
        (np.roll(part, rng.integers(-2, 3, 2), (0, 1)) + rng.normal(0, 2, part.shape)) / 255
        for part in good(6)
        for _ in range(4)
    ]
    with pytest.raises(ValueError, match=r"there are 6 \(among 24 images.* say so with groups"):
        quick_learn(shots)
    assert quick_learn(shots, groups=range(24)).parts == 24


def test_three_parts_are_enough_for_a_trial(quick_learn):
    with pytest.raises(ValueError, match=r"there are 3; .* --false-reject 0\.25"):
        tg.learn(good(3))
    references = [quick_learn(good(3, first=first), false_reject=0.25) for first in range(0, 30, 3)]
    assert references[0].expected_rate == 0.25
    assert sum(failed(each, surface) for each in references) <= 35  # of 100, which scatter by 7
    assert failed(tg.learn(good(3), false_reject=0.25), lambda seed: marked(seed, "dark", 90)) == 10


def test_a_taught_mark_passes_anywhere_and_others_still_fail(reference, tmp_path):
    taught = [marked(seed, "light") for seed in (100, 101, 102)]
    assert failed(reference, lambda seed: marked(seed, "light")) == 10
    reference.save(tmp_path / "old.ref")
    tg.learn(taught, update=tmp_path / "old.ref", output=tmp_path / "new.ref")
    new = tg.load_reference(tmp_path / "new.ref")
    assert (new.threshold, new.images, new.set_aside) == (reference.threshold, 62, ())
    assert all(map(new.check, taught))
    assert failed(new, lambda seed: marked(seed, "light")) <= 2
    assert failed(new, lambda seed: marked(seed, "dark")) == 10
    assert failed(new, lambda seed: marked(seed, "line")) == 10
    assert failed(new, lambda seed: surface(seed, shift=(0, 3, 0))) == 10

    both = marked(100, "light")
    both[4:9, 50:55] -= 40
    assert new.check(both).defects[0].kind == "dark spot"


def test_a_taught_spot_excuses_neither_a_line_nor_a_much_stronger_spot(reference):
    new = tg.learn([marked(seed, "dark", 25) for seed in (100, 101, 102)], update=reference)
    assert failed(new, lambda seed: marked(seed, "dark", 25)) <= 2
    assert failed(new, lambda seed: marked(seed, "dark", 90)) == 10
    assert failed(new, lambda seed: marked(seed, "line")) == 10


def test_a_taught_color_passes_and_the_colors_beside_it_do_not(reference):
    new = tg.learn([surface(seed, shift=(0, 6, 0)) for seed in (100, 101)], update=reference)
    counts = [failed(new, lambda seed, a=a: surface(seed, shift=(0, a, 0))) for a in (0, 3, 6, 9)]
    assert counts[1::2] == [10, 10]
    assert max(counts[::2]) <= 2


def test_an_update_keeps_the_settings_and_needs_a_new_reference(reference):
    with pytest.raises(ValueError, match="leave out crop"):
        tg.learn(good(1), update=reference, crop=(0, 0, 9, 9))
    with pytest.raises(ValueError, match="format 2 cannot be updated; learn it again"):
        tg.learn(good(1), update=Path(__file__).with_name("version2.ref"))
    with pytest.raises(ValueError, match=r"no usable image .* it is blank"):
        tg.learn([np.full((64, 64), 90, np.uint8)], update=reference)


def test_known_defects_name_the_kinds_and_are_never_samples(cli, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for folder, kind in (("=pit", "dark"), ("scratch", "line")):
        Path("parts/known", folder).mkdir(parents=True)
        for seed in (100, 101, 102):
            saved(
                Path("parts/known", folder, f"{seed}.png"), marked(seed + len(kind + folder), kind)
            )
    for number, image in enumerate(good(19)):
        saved(Path("parts", f"{number}.png"), image)
    status, out, _ = cli("learn", "parts", "--defective", "parts/known", "-o", "a.ref")
    reference = tg.load_reference("a.ref")
    assert (status, reference.images, len(reference.known_scores)) == (0, 19, 6)
    assert "Escapes: 0 of 6" in out
    kinds = [reference.check(marked(200, kind)).defects[0].kind for kind in ("dark", "line")]
    assert kinds == ["=pit", "scratch"]


def test_known_defects_lessen_the_escapes_of_their_kind(quick_learn, reference, tmp_path):
    def faint(seed):
        return marked(seed, "line", 5)

    quick_learn(good(59), defective=[*map(faint, range(100, 105))]).save(tmp_path / "a.ref")
    taught, seeds = tg.load_reference(tmp_path / "a.ref"), range(200, 240)
    assert failed(taught, faint, seeds) > failed(reference, faint, seeds)
    assert failed(taught, surface, seeds) <= 5
    assert failed(taught, lambda seed: marked(seed, "light")) == 10
    # With a negative weight, a second defect could make a part pass.
    assert taught.model.local[0].discriminant.min() == 0


def test_many_clear_defects_raise_the_threshold_to_the_highest_good_score(quick_learn, reference):
    taught = quick_learn(good(59), defective=[marked(seed, "dark") for seed in range(100, 119)])
    assert taught.threshold == taught.held_out.scores.max() > reference.threshold
    assert taught.expected_rate == pytest.approx(1 / 60)
