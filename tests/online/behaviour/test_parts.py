"""The kernels' parts, against slow and obvious versions."""

import math
from collections import Counter

import numpy as np
import pytest
from scipy import stats

from streamforest.online.behaviour import bursts, categories, numbers, tails


def blank(dtype):
    return np.zeros(1, dtype)[0]


@pytest.mark.parametrize("distribution", [stats.halfnorm(), stats.expon(), stats.expon(scale=4)])
def test_a_tail_gives_the_share_that_reach_a_statistic(distribution):
    tail = blank(tails.TAIL)
    for statistic in distribution.rvs(20_480, random_state=0):
        tails.count_statistic(tail, statistic, 1.0, 1 / 300)
    for surprise, tolerance in ((0.5, 0.05), (1, 0.06), (2, 0.15), (4, 0.9)):
        measured = tails.measure_rarity(tail, distribution.isf(10**-surprise), 10.0)
        assert measured == pytest.approx(surprise, abs=tolerance)


def test_a_bursts_evidence_is_a_likelihood_ratio():
    rhythm, usual, gaps = blank(bursts.RHYTHM), 10_000.0, np.array([50.0, 20, 80, 35])
    evidence = [bursts.extend_burst(rhythm, gap, usual) for gap in gaps][-1]
    ratio = stats.expon.logpdf(gaps, scale=gaps.mean()) - stats.expon.logpdf(gaps, scale=usual / 2)
    assert evidence == pytest.approx(ratio.sum() / math.log(10))
    assert bursts.extend_burst(rhythm, usual, usual) == 0
    assert rhythm["burst_gaps"] == 0


def test_sizes_are_predicted_as_a_hierarchical_normal_model_would():
    random, population = np.random.default_rng(0), blank(numbers.POPULATION_NUMBER)
    deviations = []
    for level in random.normal(3, 1, 2_000):
        number = blank(numbers.NUMBER)
        for size in random.normal(level, 0.3, 5):
            expected = numbers.expect_size(number, population)
            deviations.append((size - expected.mean) / expected.deviation)
            numbers.learn_size(number, population, size, expected, False)
    assert np.reshape(deviations, (-1, 5))[200:].std(axis=0) == pytest.approx(1, abs=0.08)
    assert expected.deviation == pytest.approx(0.3 * math.sqrt(1 + 1 / 4), rel=0.2)


def test_a_category_counts_its_values_and_keeps_the_commonest():
    random, population = np.random.default_rng(0), blank(categories.POPULATION_CATEGORY)
    category, seen = blank(categories.CATEGORY), Counter()
    for code in [*random.geometric(0.5, 200).clip(max=5).tolist(), *range(100, 120)]:
        category["is_fresh"] = False
        place = categories.find_code(category, code)
        assert categories.is_new(category, place) == (code not in seen)
        if seen.total() > 100 and code in seen and seen[code] < max(seen.values()):
            rarer = sum(count for count in seen.values() if count <= seen[code]) / seen.total()
            assert 10 ** -categories.measure_surprise(category, population, place) == pytest.approx(rarer, abs=0.15)
        categories.learn_code(category, population, code, place)
        seen[code] += 1
    kept = dict(zip(category["codes"].tolist(), category["counts"].tolist(), strict=True))
    assert kept == {code: seen[code] for code in (1, 2, 3, 4, 5, 117, 118, 119)}
