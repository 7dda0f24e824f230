import json

import msgpack
import numpy as np
import pytest

from streamforest.records.encode import RecordIds, encode_results, make_results
from tests.streams import items


def test_ids_follow_changes_of_partition():
    ids = RecordIds("a.b", np.array([0, 0, 7, 0], np.int32), np.array([4, 9, 2**40, 10]))
    assert list(ids) == [ids[row] for row in range(4)] == ["a.b/0/4", "a.b/0/9", f"a.b/7/{2**40}", "a.b/0/10"]


@pytest.mark.parametrize(("format", "load"), [("json", json.loads), ("msgpack", msgpack.unpackb)])
@pytest.mark.parametrize("texts", [[], ["plain", 'line\nbreak "quoted" é', ""]])
def test_each_result_is_one_whole_value(format, load, texts):
    results = make_results({"id": range(len(texts)), "prediction": texts})
    decoded = [load(value) for value in items(encode_results(results, format))]
    assert decoded == [{"id": index, "prediction": text} for index, text in enumerate(texts)]
