import numpy as np
import pytest

from streamforest.online.learning.window import Sample, Window, find_most_chance, find_priority


def rows(offsets, half_life=np.inf, partition=0):
    values = offsets[:, None] * 1.0
    partitions = np.full(len(offsets), partition, np.int32)
    return Sample.of(values, np.isnan(values), offsets + (partition << 47), offsets / half_life, partitions)


@pytest.mark.parametrize("step", [7, 1_000, 20_000])
def test_the_window_holds_the_rows_of_lowest_priority(step):
    everything, window = rows(np.arange(20_000), 3_000), Window(500, Sample.empty(1, 1))
    for start in range(0, 20_000, step):
        window.add(everything.take(np.arange(everything.size)[start : start + step]))
    assert sorted(window.rows.values[:, 0]) == sorted(np.argsort(everything.priorities)[:500])


def test_each_half_life_halves_a_rows_chance():
    kept = Sample.merge([rows(np.arange(400_000), 100_000)], 8_000).values[:, 0]
    counts = np.histogram(kept, 4, (0, 400_000))[0]
    np.testing.assert_allclose(counts[1:] / counts[:-1], 2, rtol=0.12)


def test_hash_order_says_nothing_of_age_or_priority():
    kept = Sample.merge([rows(np.arange(100_000), 30_000)], 8_000)
    assert np.abs(np.corrcoef([np.arange(8_000), kept.values[:, 0], kept.priorities])[0, 1:]).max() < 0.04


def test_a_replayed_record_does_not_enter_twice():
    window = Window(1_000, Sample.empty(1, 1))
    for partition in (0, 0, 1):
        window.add(rows(np.arange(300), partition=partition))
    assert window.rows.size == 600


def test_windows_of_partitions_merge_into_the_window_of_all():
    parts = [rows(np.arange(5_000), 2_000, partition) for partition in range(3)]
    merged = Sample.merge([Sample.merge([part], 400) for part in parts], 400)
    np.testing.assert_array_equal(merged.hashes, Sample.merge(parts, 400).hashes)


def test_no_row_that_is_passed_over_for_its_chance_could_have_entered():
    chances = np.geomspace(1e-12, 0.999, 200)
    for cutoff, half_lives in (-14_005.0, 20_200.0), (-3.0, 0.0), (1.0, 0.5):
        most = find_most_chance(cutoff, half_lives)
        is_entering = np.array([find_priority(chance, half_lives) < cutoff for chance in chances])
        assert is_entering.any()
        assert (chances[is_entering] <= most).all()
