import numpy as np
import pytest
from scipy import stats
from sklearn.metrics import roc_auc_score

from texgauge.inspection.conformal import HeldOut, parts_needed
from texgauge.inspection.evaluation import auroc, evaluate


def alone(scores, rate, refused=()):
    count = len(scores)
    held_out = HeldOut(
        np.array(scores, float),
        np.arange(count),
        np.isin(range(count), refused),
        np.zeros(count, bool),
    )
    return held_out.cutoff(rate)


@pytest.mark.parametrize(("rate", "needed"), [(0.05, 19), (0.01, 99), (0.1, 9), (0.03, 33)])
def test_parts_needed(rate, needed):
    assert parts_needed(rate) == needed


@pytest.mark.parametrize(("count", "rank"), [(19, 1), (38, 1), (39, 2), (99, 5), (100, 5)])
def test_the_threshold_is_an_order_statistic(count, rank):
    threshold, rate, interval = alone(range(count), 0.05)
    assert (threshold, rate) == (count - rank, rank / (count + 1))
    assert interval == pytest.approx(stats.beta(rank, count + 1 - rank).interval(0.9))


def test_the_rate_and_its_interval_hold_for_uniform_scores():
    rng = np.random.default_rng(0)
    cutoffs = [alone(rng.random(59), 0.05) for _ in range(3000)]
    true = 1 - np.array([cutoff.threshold for cutoff in cutoffs])
    low, high = cutoffs[0].interval
    assert true.mean() == pytest.approx(0.05, abs=0.002)
    assert np.mean((low < true) & (true < high)) == pytest.approx(0.9, abs=0.02)


def test_repeated_photographs_of_a_part_count_once():
    parts = np.repeat(np.arange(39), np.arange(39) % 5 + 1)
    actual, expected = (
        HeldOut(parts * 1.0, parts, parts < 0, parts < 0).cutoff(0.05),
        alone(range(39), 0.05),
    )
    assert (*actual[:2], *actual.interval) == pytest.approx((*expected[:2], *expected.interval))


def test_refused_samples_use_up_the_rate_and_never_raise_the_threshold_past_the_scores():
    assert alone(range(99), 0.05, refused=[3, 4])[:2] == (96, 0.05)
    assert alone(range(19), 0.05, refused=[3, 4])[:2] == (18, 0.15)


def test_auroc_equals_scikit_learn_with_ties():
    rng = np.random.default_rng(0)
    good, bad = rng.integers(0, 9, 50), rng.integers(3, 12, 30)
    assert auroc(good, bad) == pytest.approx(roc_auc_score([0] * 50 + [1] * 30, [*good, *bad]))


def test_evaluation_by_kind():
    rows = evaluate([0.1, 0.2, 0.6, 1.5], {"crack": [2, 3], "dent": [0.5, 1.0]}, 1.0)
    assert [(row["samples"], row["failed"], row["auroc"]) for row in rows] == [
        ("good", 1, None),
        ("defective", 2, 13 / 16),
        ("defective: crack", 2, 1),
        ("defective: dent", 0, 5 / 8),
    ]
    exact = stats.binomtest(1, 4).proportion_ci(0.9)
    assert (rows[0]["low"], rows[0]["high"]) == pytest.approx(tuple(exact))
