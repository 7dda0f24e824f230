import numpy as np
import pytest

from tests.streams import Stream, as_records, make_job, normal_rows, share_flagged


@pytest.mark.parametrize(
    ("values", "odd", "shown"),
    [(["eu", "eu", "us"], "mars", ("mars", "eu")), ([200, "200", 200.0, 404], 500, ("500", "200"))],
)
def test_an_unseen_category_is_unusual_however_many_share_its_batch(values, odd, shown):
    stream = Stream(make_job(fields={"f0": None, "kind": {"type": "category"}}))
    kinds = np.resize(np.array(values, object), 12_000).tolist()
    assert share_flagged(stream.results(as_records(normal_rows(12_000, 1), kind=kinds))[2_000:]) < 0.002
    for result in stream.results(as_records(0.1 * np.random.default_rng(0).random((50, 1)), kind=[odd] * 50)):
        assert result["reasons"] == [{"field": "kind", "value": shown[0], "typical": shown[1]}]


def test_categories_that_are_all_new_are_no_news_and_take_bounded_memory():
    stream = Stream(make_job(fields={"f0": None, "id": {"type": "category"}}))
    assert share_flagged(stream.results(as_records(normal_rows(80_000, 1), id=range(80_000)))[10_000:]) < 0.002
    assert stream.learner.rejections == 0
    (
        stream.feed(as_records(normal_rows(1, 1), id=[0])),
        stream.feed(as_records(normal_rows(20_000, 1), id=range(20_000))),
    )
    stream.feed(as_records(normal_rows(1, 1), id=[0]))
    assert len(stream.learner.memory.texts.by_hash) < 60_000
