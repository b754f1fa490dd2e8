"""Known values, second opinions, and the promises made about estimates."""

from functools import cache, partial

import numpy as np
import pytest
from skimage import data

import texgauge as tg
from texgauge.entropy.espinosa_kernels import close_counter
from texgauge.entropy.estimators import Accuracy, block_estimate, shift_estimate
from texgauge.entropy.image import prepare
from texgauge.entropy.sample.matches import count_among
from texgauge.entropy.templates import Templates

GRASS = data.grass()
PHOTOGRAPHS = data.brick(), GRASS, data.camera()
CHECKERS = np.indices((12, 12)).sum(axis=0) % 2


@pytest.mark.parametrize(
    ("image", "distribution", "sample"),
    [
        (GRASS[:100, :100], 0.7801881314439554, 4.423116450469674),
        (data.brick()[:100, :100], 0.6398886878123411, 0.16623444584405775),
        (data.gravel()[:100, :100], 0.7796730834513745, 2.30444973883367),
        (CHECKERS, 0.1111056367147647, 0),
    ],
)
def test_known_values(image, distribution, sample):
    assert tg.distribution_entropy(image) == pytest.approx(distribution, abs=1e-12)
    assert tg.sample_entropy(image) == pytest.approx(sample, abs=1e-12)


def test_more_known_values():
    assert tg.sample_entropy(GRASS[:256, :256]) == pytest.approx(3.730096687269215, abs=1e-12)
    dequantized = tg.distribution_entropy(GRASS[:100, :100], binning="dequantized")
    assert dequantized == pytest.approx(0.9088627210647295, abs=1e-12)


def test_dequantizing_removes_the_effect_of_darkness():
    results = [tg.measure(GRASS[:100, :100] // divisor) for divisor in (1, 2, 4)]
    assert np.ptp([result.dequantized for result in results]) < 0.02
    assert np.ptp([result.value for result in results]) > 0.2


def test_dequantized_needs_sixteen_levels_and_equals_range_off_a_grid():
    few = tg.measure(GRASS[:40, :40] // 20)
    assert few.status == "ok"
    assert np.isnan(few.dequantized)
    assert tg.measure(GRASS[:40, :40] // 20, binning="dequantized").status == "undefined"
    smooth = tg.measure(np.sqrt(GRASS[:40, :40].astype(float)))
    assert smooth.dequantized == smooth.value


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize(("m", "delay"), [(2, 1), ((2, 3), 2)])
@pytest.mark.parametrize("floats", [False, True])
def test_second_opinions(m, delay, floats):
    import EntropyHub
    import ordpy

    image = data.gravel()[:26, :29] + floats * np.random.default_rng(0).random((26, 29))
    theirs, ours = {"m": m, "tau": delay}, {"m": m, "delay": delay}
    rows, cols = np.broadcast_to(m, 2).tolist()
    entropy, complexity = ordpy.complexity_entropy(image, dx=cols, dy=rows, taux=delay, tauy=delay)
    pairs = [
        (
            tg.sample_entropy(image, r=0.9, **ours),
            EntropyHub.SampEn2D(image, r=0.9 * image.std(), **theirs)[0],
        ),
        (
            tg.fuzzy_entropy(image, **ours),
            EntropyHub.FuzzEn2D(image / image.std(), r=(0.2, 2), **theirs),
        ),
        (tg.dispersion_entropy(image, **ours), EntropyHub.DispEn2D(image, Norm=True, **theirs)[0]),
        (
            tg.espinosa_entropy(image, tolerance=20, **ours),
            EntropyHub.EspEn2D(image, r=20, **theirs),
        ),
        (tg.permutation_entropy(image, **ours), entropy),
        (tg.measure(image, "permutation", **ours).complexity, complexity),
    ]
    if floats:  # on integers, EntropyHub splits the distances that lie on a bin's edge
        observed = tg.distribution_entropy(image, binning="observed", **ours)
        pairs.append((observed, EntropyHub.DistEn2D(image, Bins=512, **theirs)))
    np.testing.assert_allclose(*np.transpose(pairs), atol=1e-9)


def test_base_and_normalize():
    image = GRASS[:30, :30]
    for name in ("sample", "fuzzy", "espinosa"):
        bits = tg.measure(image, name, m=1, base=2).value
        assert bits == pytest.approx(tg.measure(image, name, m=1).value / np.log(2))
    for name, most in {"distribution": 512, "dispersion": 81, "permutation": 24}.items():
        bits = tg.measure(image, name, normalize=False, base=2).value
        assert bits == pytest.approx(tg.measure(image, name, base=2).value * np.log2(most))


@cache
def trial_image(number):
    """Photographs, noise, and the patterns that would trip a careless sampler."""
    rng = np.random.default_rng(number)
    top, left = rng.integers(0, 400, 2)
    rows, cols = rng.integers(50, 80, 2)
    photograph = PHOTOGRAPHS[number % 3][top : top + rows, left : left + cols]
    kinds = (
        lambda: photograph,
        lambda: photograph + rng.random(photograph.shape),
        lambda: tg.mix2d((rows, cols), rng.uniform(0, 0.5), rng=rng),
        lambda: np.where(np.arange(cols) < cols // 2, 0, photograph),
        lambda: (rng.random((rows, cols)) < rng.choice([0.002, 0.16])) * 1,
        lambda: rng.normal(size=(rows, cols)),
        lambda: np.tile(rng.integers(0, 256, (3, 7)), (rows, cols))[:rows, :cols],
    )
    return kinds[number % len(kinds)]()


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("distribution", {"error": 2e-3}),
        ("distribution", {"error": 5e-3, "binning": "observed"}),
        ("sample", {"error": 0.03, "r": 0.8}),
        ("fuzzy", {"error": 0.03}),
        ("espinosa", {"error": 0.02}),
    ],
)
def test_estimates_keep_their_bound(name, options):
    ratios = []
    for number in range(200):
        image = trial_image(number)
        estimate = tg.measure(image, name, **options)
        if estimate.status == "estimated":
            assert 0 < estimate.error <= options["error"]
            truth = tg.measure(image, name, **options | {"error": 0}).value
            ratios.append(abs(estimate.value - truth) / estimate.error)
    assert len(ratios) > 150
    # At 99.7 %, four or more misses in 200 have a chance of 0.3 %. The bound is not idle, either.
    assert np.sum(np.array(ratios) > 1) <= 3
    assert max(ratios) > 0.4


def test_an_estimate_from_a_part_of_the_templates_keeps_its_bound():
    """These have 160,000 templates, and the error calls for fewer pairs than half of that."""
    ratios = []
    for seed in range(60):
        image = np.random.default_rng(seed).gamma(2, 20, (400, 400)).astype("u2")
        estimate, exact = (tg.measure(image, m=1, error=error) for error in (4e-3, 0))
        assert 1.5e-3 < estimate.error <= 4e-3
        ratios.append(abs(estimate.value - exact.value) / estimate.error)
    assert 0.1 < max(ratios) < 1


def test_large_images_are_estimated_the_same_way_every_time():
    assert tg.measure(GRASS[:257, :257]).status == "ok"
    image = GRASS[:258, :257]
    estimate, truth = tg.measure(image), tg.measure(image, error=0)
    assert (estimate.status, truth.status, truth.error) == ("estimated", "ok", 0)
    assert abs(estimate.value - truth.value) < estimate.error <= 1e-4
    assert abs(estimate.dequantized - truth.dequantized) < estimate.error
    assert tg.measure(image, threads=1) == estimate
    assert tg.measure(image, "sample").status == "ok"


@pytest.mark.slow
@pytest.mark.parametrize("name", ["fuzzy", "espinosa"])
def test_the_default_error_in_nats_starts_past_65536_templates(name):
    side = 257 + (name == "fuzzy")
    exact, estimate = (tg.measure(GRASS[:rows, :side], name) for rows in (side, side + 1))
    assert (exact.status, estimate.status) == ("ok", "estimated")
    assert 1e-4 < estimate.error <= 1e-3


@pytest.mark.slow
def test_sample_entropy_is_estimated_past_a_million_templates():
    noise = np.random.default_rng(3).integers(0, 8, (1027, 1026), np.uint8)
    image = np.tile(GRASS // 2, (3, 3))[:1027, :1026] + noise
    sample = partial(tg.measure, measure="sample", r=0.5)
    exact, estimate, truth = sample(image[:1026]), sample(image), sample(image, error=0)
    assert (exact.status, estimate.status, truth.status) == ("ok", "estimated", "ok")
    assert abs(estimate.value - truth.value) < estimate.error <= 1e-3
    assert pytest.approx(truth.B, rel=0.01) == estimate.B
    assert sample(image, threads=1) == estimate


@pytest.mark.parametrize("in_blocks", [False, True])
def test_a_template_meets_no_more_than_its_share(in_blocks):
    """So the time is linear where matches are too rare for the error."""
    templates = Templates(prepare(GRASS[:100, :100], None), (2, 2), 1, enlarged=True)
    accuracy = Accuracy(1e-3, exact_templates=1200)

    def spread(totals, pairs):
        return 1e9, 1.0

    if in_blocks:
        estimate = block_estimate(templates, partial(count_among, 4, 9, 255), accuracy, spread)
    else:
        estimate = shift_estimate(templates, close_counter(9, 9), accuracy, spread)
    assert estimate.pairs == pytest.approx(templates.count * 600, rel=0.01)
    assert estimate.error > 1


def test_the_levels_of_a_large_float_image():
    image = np.sqrt(np.random.default_rng(4).integers(0, 50_000, (1500, 1500)))
    assert tg.measure(image, "permutation").levels_used == len(np.unique(image))
