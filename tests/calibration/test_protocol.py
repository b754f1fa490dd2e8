import dataclasses
import itertools
from concurrent.futures import ThreadPoolExecutor

import imagecodecs
import numpy as np
import pytest
import scipy.stats

import texgauge as tg
from texgauge.batch.journal import Journal
from texgauge.batch.workers import Workers
from texgauge.calibration import samples
from texgauge.calibration.job import Describer
from texgauge.calibration.protocol import calibrate_all, calibrations
from texgauge.calibration.scales import SCALES

#: The built-in grid of 400 images, at a size that costs nothing.
GRID = dataclasses.replace(SCALES["fine"], size=8, method="spectral")
SMALL = tg.Scale([(40, 0, 9), (70, 9, 0)], np.diag([16, 4, 4]), [0.2, 0.8], size=24, per_class=3)
CHANCE = {"mean": 20, "covariance": 10, "hurst": 50, "all": 400}


def mean_color(image):
    return image.mean(axis=(0, 1))


class ByPosition:
    """Tries to read the class from an image's place in the stack."""

    def describe(self, image):
        return np.zeros(1)

    def divergence(self, a, b):
        return np.abs(np.subtract.outer(np.arange(len(a)), np.arange(len(b))))


@pytest.fixture(scope="module")
def blind():
    draws, calls = np.random.default_rng(0), itertools.count()
    descriptors = {
        "constant": lambda image: [1.0],
        "random": lambda image: draws.random(4),
        "coin": lambda image: draws.integers(2),
        "call order": lambda image: next(calls),
        "position": ByPosition(),
    }
    return calibrate_all(descriptors, GRID, repeats=2)


@pytest.mark.parametrize(("experiment", "images"), CHANCE.items())
def test_a_constant_descriptor_scores_exactly_chance(blind, experiment, images):
    score = blind["constant"].score(experiment)
    assert score.chance == pytest.approx((1 + 16 / (images - 1)) / 5)
    assert score.precision == score.chance == score.interval[0] == score.interval[1]
    assert score.map == score.map_chance


@pytest.mark.parametrize("name", ["random", "coin", "call order", "position"])
@pytest.mark.parametrize("experiment", CHANCE)
def test_neither_ties_nor_order_flatter(blind, name, experiment):
    score = blind[name].score(experiment)
    margin = 0.006 if experiment == "all" else 0.025
    assert score.precision == pytest.approx(score.chance, abs=margin)
    assert score.map == pytest.approx(score.map_chance, abs=margin)


def test_each_experiment_varies_only_its_parameter():
    exact = dataclasses.replace(GRID, spread="image")
    found = calibrate_all(
        {
            "mean": lambda lab: lab.mean(axis=(0, 1)).round(1),
            "covariance": lambda lab: lab[..., 0].std().round(1),
        },
        exact,
        input="lab",
    )
    for sees, experiment in itertools.product(found, ("mean", "covariance", "hurst")):
        score = found[sees].score(experiment)
        assert score.precision == (1 if sees == experiment else score.chance)
    for query, mistaken, share in found["mean"].confused():
        assert query[:5] == mistaken[:5]
        assert share == pytest.approx(5 / 99)


def test_images_are_made_once_for_all_descriptors(monkeypatch):
    made, load = [], samples.Fractal.load
    monkeypatch.setattr(samples.Fractal, "load", lambda self: made.append(self) or load(self))
    found = calibrate_all(["c2o", "cma", mean_color, mean_color], SMALL, robustness=True)
    assert list(found) == ["C2O lab", "CMA lab", "mean_color", "mean_color (2)"]
    assert len(made) == len(set(made)) == len(SMALL)


@pytest.mark.parametrize("form", ["float", "uint8", "lab"])
def test_every_descriptor_gets_its_own_copy_of_the_same_clipped_image(form):
    vivid = dataclasses.replace(SMALL, means=[(35, 63, -9), (50, 0, 0)])
    seen, buffer = [], np.zeros(3)

    def spoil(image):
        buffer[:] = mean_color(image)
        image[...] = 0
        return buffer

    def watch(image):
        seen.append(image)
        return mean_color(image)

    found = calibrate_all([spoil, watch], vivid, input=form)
    assert found["spoil"].score() == found["watch"].score()
    convert = {
        "float": np.asarray,
        "uint8": lambda x: np.rint(255 * x).astype("u1"),
        "lab": tg.to_lab,
    }
    expected = [convert[form](image) for _, image in vivid.images()]
    assert {image.tobytes() for image in seen} == {image.tobytes() for image in expected}


def test_built_ins_score_the_same_through_their_public_methods():
    class Wrapped(tg.C2O):
        def describe(self, image):
            return tg.RC2O().describe(image)

    found = calibrate_all({"own": Wrapped(), "rc2o": "rc2o", "c2o": "c2o"}, SMALL)
    assert found["own"].score() == found["rc2o"].score() != found["c2o"].score()


def test_metric_and_standardize():
    draws = np.random.default_rng(0)

    def drowned(image):
        return [*mean_color(image), 1000 * draws.random()]

    def precision(**options):
        return tg.calibrate(drowned, SMALL, **options).score("mean").precision

    assert precision() < 0.8
    assert precision(standardize=True) == precision(metric=lambda a, b: abs(a[0] - b[0])) == 1


def test_repeats_give_a_paired_student_interval():
    found = calibrate_all(["rc2o", "c2o", "rc2o"], SMALL, repeats=6)
    ahead, behind, twin = found.values()
    each = [[draw["all"].precision.mean() for draw in c.results] for c in (ahead, behind)]
    expected = scipy.stats.ttest_rel(*each).confidence_interval()
    assert ahead.difference(behind).interval == pytest.approx(tuple(expected))
    assert ahead.difference(behind).significant
    assert not ahead.difference(twin).significant
    with pytest.raises(ValueError, match="different images"):
        ahead.difference(tg.calibrate("c2o", SMALL, repeats=6, rng=1))


def test_the_interval_has_the_width_of_the_spread_between_classes(blind):
    shares = list(blind["random"].by_class("covariance").values())
    low, high = blind["random"].score("covariance").interval
    assert high - low == pytest.approx(2 * 1.96 * np.std(shares) / 80**0.5, rel=0.15)


def test_breakdowns_equal_separate_runs():
    scale = dataclasses.replace(SMALL, hurst=[0.4, 0.5, 0.6], per_class=5)
    found = tg.calibrate(tg.C2O(), scale, by_offset=True)
    assert found.by_distance()[7] == tg.calibrate(tg.C2O(distances=7), scale).precision()
    assert found.by_angle()[45] == tg.calibrate(tg.C2O(angles=45), scale).precision()
    assert found.score().baseline == tg.calibrate("six-numbers", scale).precision()
    shares = found.by_class()
    both = (shares["mean1-cov1-H0.5"] + shares["mean2-cov1-H0.5"]) / 2
    assert found.by_hurst()[0.5] == pytest.approx(both)


def test_robustness_finds_each_weakness():
    scale = tg.Scale([(50, 0, 0), (55, 0, 0)], np.diag([4, 1, 1]), [0.3, 0.9], size=64, per_class=4)
    found = calibrate_all([mean_color, "cma"], scale, robustness=True)
    color, patterns = found["mean_color"].robustness("mean"), found["CMA lab"].robustness("hurst")
    assert [name for name, cost in color.items() if cost.value] == ["exposure +⅓ stop"]
    assert patterns["noise 1 %"].value < -0.1
    assert patterns["exposure +⅓ stop"].value == pytest.approx(0, abs=0.03)


@pytest.mark.slow
def test_any_executor_gives_the_same_result():
    def tables(executor):
        found = calibrate_all(["cma", tg.RC2O()], SMALL, robustness=True, executor=executor, rng=3)
        return [(c.rows(), c.robustness(), c.confusion().tolist()) for c in found.values()]

    with ThreadPoolExecutor(3) as pool, Workers(2) as workers:
        assert tables(None) == tables(pool) == tables(workers)


def test_a_journal_keeps_finished_work_for_the_same_settings(tmp_path):
    calls = []

    def interrupted(image):
        calls.append(image)
        if len(calls) == 10:
            raise KeyboardInterrupt
        return mean_color(image)

    def run(rng=0):
        with Journal(tmp_path / "journal") as journal:
            describer = Describer([interrupted], journal=journal)
            results = calibrations(describer, SMALL, rng=rng, by_offset=False, robustness=False)
            return results["interrupted"]

    with pytest.raises(KeyboardInterrupt):
        run()
    with pytest.raises(ValueError, match="another run"), Journal(tmp_path / "journal"):
        run()
    assert run().score() == tg.calibrate(mean_color, SMALL).score()
    assert len(calls) == 10 + len(SMALL) - 8
    run(rng=1)
    assert len(calls) == 10 + 2 * len(SMALL) - 8


def on_one_image(bad):
    target = list(SMALL.images())[4][1]
    return lambda image: bad() if np.array_equal(image, target) else [0.5, 1]


@pytest.mark.parametrize(
    ("bad", "message"),
    [
        (lambda: 1 / 0, r"ZeroDivisionError.*test_protocol\.py, line"),
        (lambda: [np.nan, 1], "NaN"),
        (lambda: [np.inf, 1], "infinity"),
        (lambda: None, "returned None"),
        (lambda: [1, 2, 3], "same length"),
    ],
)
def test_errors_name_the_image(bad, message):
    with pytest.raises(ValueError, match=message) as error:
        tg.calibrate(on_one_image(bad), SMALL)
    assert "custom/mean1-cov1-H0.8/2 " in str(error.value)


def test_a_bad_divergence_names_the_image():
    class Broken(ByPosition):
        def divergence(self, a, b):
            if a.min() == 0:
                raise ArithmeticError("no")
            return a @ b.T

    broken = Broken()
    broken.describe = on_one_image(lambda: [0, 0])
    with pytest.raises(ValueError, match=r"H0\.8/2 .*ArithmeticError"):
        tg.calibrate(broken, SMALL)
    with pytest.raises(ValueError, match=r"NaN between .*H0\.8/2 "):
        tg.calibrate(broken.describe, SMALL, metric="cosine")
    broken.divergence = lambda a, b: np.zeros(len(a))
    with pytest.raises(ValueError, match=r"return \(12, 12\)"):
        tg.calibrate(broken, SMALL)


@pytest.mark.parametrize(
    ("descriptor", "options", "message"),
    [
        ("c2o", {"metric": "cosine"}, "plain functions"),
        (mean_color, {"metric": "near"}, "'near' is unknown"),
        (mean_color, {"metric": "mahalanobis"}, "standardize"),
        (mean_color, {"input": "hsv"}, "float, uint8, lab"),
        (mean_color, {"repeats": 0}, "repeats=0"),
        (mean_color, {"rng": -1}, "rng=-1"),
        (mean_color, {"folder": "."}, "pass it alone"),
    ],
)
def test_refusals(descriptor, options, message):
    with pytest.raises(ValueError, match=message):
        tg.calibrate(descriptor, SMALL, **options)


@pytest.fixture
def photos(tmp_path):
    """Classes of 2 and 3 images, of several sizes, in gray, color and with a transparent corner."""
    draws = np.random.default_rng(0)
    for name, level, shape in (
        ("dark/1", 40, (20, 20)),
        ("dark/deep/2", 40, (24, 30, 3)),
        ("light/1", 200, (20, 20, 3)),
        ("light/2", 200, (21, 20, 4)),
        ("light/3", 200, (20, 25, 3)),
    ):
        pixels = draws.integers(level, level + 30, shape, np.uint8)
        pixels[:4, :4] = 0 if shape[-1] == 4 else pixels[:4, :4]
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / f"{name}.png").write_bytes(imagecodecs.png_encode(pixels))
    (tmp_path / "notes.txt").write_text("not an image")
    return tmp_path


def test_a_folder_with_uneven_classes(photos):
    found = calibrate_all([mean_color, "six-numbers"], folder=photos, robustness=True)["mean_color"]
    assert (found.classes, found.experiments) == (["dark", "light"], ("all",))
    assert found.score().precision == 1
    assert found.score().chance == pytest.approx((2 * (1 + 1 / 4) / 2 + 3 * (1 + 4 / 4) / 3) / 5)


def test_folder_faults_are_named(photos):
    whole = (photos / "light/3.png").read_bytes()
    (photos / "light/3.png").write_bytes(whole[: len(whole) // 2])
    with pytest.raises(OSError, match=r"3\.png"):
        tg.calibrate("c2o", folder=photos)
    (photos / "light/3.png").rename(photos / "stray.png")
    with pytest.raises(ValueError, match=r"stray\.png has no class"):
        tg.calibrate("c2o", folder=photos)
    (photos / "stray.png").unlink()
    (photos / "light/2.png").unlink()
    with pytest.raises(ValueError, match=r"'light'.*one image"):
        tg.calibrate("c2o", folder=photos)


def test_vistex(data):
    found = calibrate_all(["c2o", "cma", "ccma-ciergb"], folder=data / "vistex54")
    assert [c.precision() for c in found.values()] == pytest.approx(
        [0.778, 0.859, 0.824], abs=0.005
    )
