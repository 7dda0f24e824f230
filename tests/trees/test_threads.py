import time

import pytest

from streamforest.trees.threads import map_on_threads


@pytest.mark.parametrize("n_threads", [1, 2, 5])
def test_each_task_runs_once_and_results_keep_their_order(n_threads):
    done = []

    def square(number):
        time.sleep(0.001 * (number % 3))
        done.append(number)
        return number**2

    assert map_on_threads(square, range(20), n_threads) == [number**2 for number in range(20)]
    assert sorted(done) == list(range(20))


@pytest.mark.parametrize("failing", [0, 19])
def test_a_failure_reaches_the_caller(failing):
    with pytest.raises(ZeroDivisionError):
        map_on_threads(lambda number: 1 / (number - failing), range(20), 2)
