import csv

import numpy as np
import pytest
import tifffile
from inspection_oracles import good, pitted, saved, surface

import texgauge as tg
from texgauge.core.color import from_lab
from texgauge.inspection.evaluation import auroc

pytestmark = pytest.mark.slow


def test_the_rate_holds_for_the_whole_verdict(quick_learn):
    pool, rng, rates = good(400, 32), np.random.default_rng(0), []
    for _ in range(12):
        order = rng.permutation(len(pool))
        reference = quick_learn([pool[i] for i in order[:49]], false_reject=0.2)
        rates += [not reference.check(pool[i]).passed for i in order[49:150]]
    assert 0.14 < np.mean(rates) < 0.24  # the standard error is 0.02


def test_too_few_images_are_told_how_many_are_needed(quick_learn):
    with pytest.raises(ValueError, match=r"at least 19 .* there are 12; add 7 more, .* of 0\.077"):
        quick_learn(good(12))
    assert quick_learn(good(12), false_reject=0.077).expected_rate == 1 / 13
    with pytest.raises(ValueError, match="at least 99"):
        quick_learn(good(), false_reject=0.01)
    with pytest.raises(ValueError, match="there are 0"):
        quick_learn([])


def test_groups_and_copies_count_once():
    with pytest.raises(ValueError, match=r"there are 13 \(among 39 images"):
        tg.learn(good(), groups=[number // 3 for number in range(39)])
    with pytest.raises(ValueError, match=r"there are 10 \(among 40 images"):
        tg.learn(good(10) * 4)


def test_a_group_stays_on_one_side(quick_learn):
    rng = np.random.default_rng(0)
    shots = [
        part + rng.normal(0, 1e-4, part.shape) for part in np.array(good(19)) / 255 for _ in "abc"
    ]
    grouped = quick_learn(shots, groups=np.repeat(range(19), 3))
    assert (grouped.images, grouped.parts) == (57, 19)
    assert grouped.interval == pytest.approx(quick_learn(good(19)).interval)

    def margin(reference):  # by how much the threshold clears the samples that the model has seen
        return reference.threshold / max(
            reference.check(shot).scores["local"] for shot in shots[::3]
        )

    assert margin(grouped) > 1.1 * margin(quick_learn(shots, groups=range(57)))


def test_order_threads_and_form_of_the_samples_do_not_matter(reference, tmp_path):
    for number, image in enumerate(good(59)):
        saved(tmp_path / f"{number}.png", image)
    for images in (reversed(good(59)), np.array(good(59)), tmp_path, list(tmp_path.iterdir())):
        other = tg.learn(images, threads=1)
        assert other.threshold == pytest.approx(reference.threshold, rel=1e-6)
        assert other.sensitivity == reference.sensitivity


def test_samples_unlike_the_rest_are_named_and_do_not_teach(quick_learn):
    images = list(good(59))
    images[7], images[20] = surface(7, shift=(0, 6, 0)), pitted(images[20], side=9)
    reference = quick_learn(images)
    assert {name for name, _ in reference.odd} == {"image 7", "image 20"}
    assert "image 7: the color is redder" in str(reference)
    assert reference.check(surface(100, shift=(0, 1.8, 0))).reason == "color"


def test_clean_samples_are_not_called_odd(reference):
    assert reference.odd == reference.left_out == ()


def test_a_blank_sample_is_left_out_and_an_unreadable_one_raises(quick_learn, tmp_path):
    with pytest.warns(UserWarning, match="image 39 was left out: it is blank"):
        assert quick_learn([*good(), np.full((64, 64), 90, np.uint8)]).images == 39
    (tmp_path / "cut.png").write_bytes(b"\x89PNG\r\n\x1a\n")
    with pytest.raises(ValueError, match=r"cut\.png"):
        quick_learn([*good(), tmp_path / "cut.png"])


def test_gray_images_of_several_sizes():
    sizes = np.random.default_rng(0).integers(48, 80, (45, 2))
    images = [0.5 + tg.fbm(size, 0.5, rng=seed) / 150 for seed, size in enumerate(sizes)]
    reference = tg.learn(images[:39])
    assert sum(reference.check(image).passed for image in images[39:]) >= 5
    assert reference.check(pitted(images[40])).reason == "local"
    assert reference.check(np.dstack([images[41]] * 3) * [1.05, 1, 1]).reason == "color"
    assert 1.02 < reference.sensitivity[1].amount < 1.15


@pytest.mark.parametrize("shape", [(10, 10), (7, 300), (129, 129)])
def test_there_is_no_least_side(shape):
    reference = tg.learn(good(19, shape))
    assert reference.check(good(19, shape)[0]).passed
    assert reference.check(surface(50, shape, shift=(0, 0, 4))).reason == "color"


def test_each_page_of_a_stack_is_a_sample(quick_learn, tmp_path):
    tifffile.imwrite(tmp_path / "stack.tif", np.array(good(19)), photometric="rgb")
    reference = quick_learn([tmp_path / "stack.tif"])
    assert reference.images == 19
    assert reference.check(tmp_path / "stack.tif", page=3).score == reference.check(good()[3]).score
    with pytest.raises(ValueError, match="19 pages"):
        reference.check(tmp_path / "stack.tif")


def test_the_stated_sensitivity_is_that_on_fresh_surfaces(reference):
    amounts = {(fault.kind, fault.size): fault.amount for fault in reference.sensitivity}

    def caught(change):
        return np.mean([not reference.check(change(seed)).passed for seed in range(100, 130)])

    def spotted(seed, depth):
        lab = tg.to_lab(surface(seed))
        lab[30:33, 25:28, 0] -= depth
        return from_lab(lab)

    for change in (
        lambda seed, k: surface(seed, shift=(k * amounts["color", None], 0, 0)),
        lambda seed, k: surface(seed, contrast=amounts["contrast", None] ** k),
        lambda seed, k: spotted(seed, k * amounts["spot", 3]),
    ):
        assert caught(lambda seed, change=change: change(seed, 1.1)) >= 0.8
        assert caught(lambda seed, change=change: change(seed, 0.3)) <= 0.4


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"false_reject": 5}, "false_reject=5"),
        ({"false_reject": 0}, "false_reject=0"),
        ({"groups": [1, 2]}, "2 entries for 39"),
        ({"mask": [np.ones((64, 64))] * 2}, "2 entries for 39"),
        ({"mask": np.ones((60, 64))}, r"\(64, 64\) and the mask's \(60, 64\)"),
        ({"crop": (1, 2, 3)}, "x, y, width, height"),
        ({"crop": (0, 0, 65, 10)}, "does not fit"),
        ({"gray_card": (60, 0, 8, 8)}, "does not fit"),
        ({"part": "left"}, "choose from"),
        ({"part": "find"}, "no part was found"),
    ],
)
def test_wrong_arguments_are_named(options, message):
    with pytest.raises(ValueError, match=message):
        tg.learn(good(), **options)


def test_wrong_images_are_named():
    with pytest.raises(ValueError, match="is one image"):
        tg.learn(good()[0])
    for place in (0, 1):  # one that is previewed for a part, and one that is not
        with pytest.raises(ValueError, match=rf"image {place}: .* divide 8-bit values by 255"):
            tg.learn([*good()[:place], good()[0] * 1.0, *good()])


def test_magnetic_tiles(quick_learn, data):
    folder = data / "magnetic-tile"
    with (folder / "split.csv").open(newline="") as file:
        rows = list(csv.DictReader(file))[::3]
    learned = [row for row in rows if row["use"] == "learn"]
    reference = quick_learn(
        [folder / r["file"] for r in learned], groups=[r["tile"] for r in learned]
    )
    scores = {"good": [], "defective": []}
    for row in (row for row in rows if row["use"] == "check"):
        scores[row["file"].split("/")[0]].append(reference.check(folder / row["file"]).score)
    assert auroc(*scores.values()) > 0.8
    assert np.mean(np.array(scores["good"]) > reference.threshold) < 0.12


@pytest.mark.parametrize("ending", ["png", "jpg"])
def test_flipped_and_turned_copies_are_one_part(tmp_path, ending):
    for number, image in enumerate(good(5, (61, 67))):
        for turn in range(8):
            saved(
                tmp_path / f"{number}_{turn}.{ending}",
                np.rot90(image, turn)[:: (-1) ** (turn // 4)],
            )
    with pytest.raises(ValueError, match=r"there are 5 \(among 40 images.* flipped or turned"):
        tg.learn(tmp_path)


def test_the_shared_cases(quick_learn, data):
    folder = data / "cases" / "flipped-copies"
    with pytest.raises(ValueError, match="there are 5 "):
        tg.learn(folder / "good")
    assert quick_learn(folder / "distinct").parts == 40
    folder = data / "cases" / "twelve-bit-camera"
    twelve, sixteen = (tg.learn(folder / name) for name in ("good", "good_x16"))
    assert (twelve.threshold, twelve.sensitivity) == (sixteen.threshold, sixteen.sensitivity)
    assert [twelve.check(folder / "new" / f"{n}.png").reason for n in ("good", "spot")] == [
        None,
        "local",
    ]


@pytest.mark.parametrize("bits", [10, 12, 14])
def test_a_camera_that_fills_part_of_16_bits(quick_learn, bits, tmp_path):
    def shot(image):
        return image.astype(np.uint16) << (bits - 8)

    quick_learn(map(shot, good(19))).save(tmp_path / "a.ref")
    reference = tg.load_reference(tmp_path / "a.ref")
    assert f"as {bits}-bit data" in str(reference)
    verdict = reference.check(shot(pitted(surface(100))))
    assert (verdict.reason, verdict.defects[0].delta_e) == ("local", pytest.approx(20, abs=6))
    assert f"past the {bits} bits" in reference.check(good()[0].astype(np.uint16) * 257).message


def test_samples_that_cannot_be_used_count_against_the_rate(quick_learn):
    blank = np.full((64, 64), 90, np.uint8)
    with pytest.warns(UserWarning, match="left out"):
        reference = quick_learn([*good(33), *[blank] * 6])
    assert (reference.parts, reference.expected_rate) == (33, pytest.approx(7 / 40))
    assert reference.interval[0] > 0.05
    assert reference.threshold == reference.held_out.scores.max()


def test_the_threshold_moves_without_learning_again(quick_learn, reference):
    learned, moved = quick_learn(good(59), false_reject=0.25), reference.at_rate(0.25)
    assert (moved.threshold, moved.interval) == (learned.threshold, learned.interval)
    assert (
        reference.check(good()[0], false_reject=0.25).threshold
        == moved.threshold
        < reference.threshold
    )
    assert "smallest faults" not in str(moved)
    with pytest.raises(ValueError, match=r"at least 99 parts.* use 0\.017 or more"):
        reference.check(good()[0], false_reject=0.01)
