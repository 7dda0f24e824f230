from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

from streamforest import Job, Processor, RandomTreesEmbedding, load, save
from streamforest.errors import InputError, ModelError
from streamforest.online.stored.models import JOB_KINDS, StoredModel, restore_processor, store_processor
from streamforest.packing import pack
from streamforest.runtime.offline.estimators import store_estimator
from streamforest.runtime.replica.rebuilds import RebuildThread

PLAIN = {"name": "test", "fields": {"a": None, "b": None, "kind": {"type": "category"}}, "window": {"size": 1_024}}
FLEET = {"entity": "host", "time": "ts", "fields": {"a": None, "total": {"type": "counter"}}}


def make_processor(output=None, **settings):
    return Processor(Job.from_dict(PLAIN | {"output": {"embedding": True} | (output or {})} | settings))


def make_records(n_rows, n_hosts=4):
    a, b = np.random.default_rng(0).standard_normal((2, n_rows))
    rounds, hosts = np.divmod(np.arange(n_rows), n_hosts)
    kinds = np.where(np.arange(n_rows) < 600, "early", np.where(a > 0, "high", "low"))
    columns = {"a": a + hosts % 4, "b": b, "kind": kinds, "host": hosts, "ts": 1.7e9 + 60 * rounds, "y": b > 0}
    return pd.DataFrame(columns | {"total": 10 * rounds + b}).to_dict("records")


def versions(results):
    return {result.get("embedding_version") for result in results if result.get("model")}


def leaves(results):
    return [result["embedding"] for result in results]


@pytest.mark.parametrize("settings", [{}, {"labels": {"field": "y"}}])
def test_every_scored_result_has_the_same_version(settings):
    processor = make_processor(**settings)
    records = make_records(3_000)
    results = processor.process(records)
    assert len({result.get("model") for result in results}) > 10
    assert versions(results) == {results[256]["embedding_version"]}
    assert leaves(processor.process(records[256:700])) == leaves(results[256:700])


def test_rebuild_embedding_gives_each_model_its_own():
    results = make_processor({"rebuild_embedding": True}).process(make_records(450))[256:]
    assert len(versions(results)) == len({result["model"] for result in results}) > 2


def test_publishing_changes_no_score_or_prediction():
    records = make_records(1_000)
    published = make_processor(labels={"field": "y"}).process(records)
    plain = make_processor({"embedding": False}, labels={"field": "y"}).process(records)
    assert [{name: each[name] for name in each if "embedding" not in name} for each in published] == plain


def test_it_waits_for_rows_that_have_their_rates():
    processor = make_processor(**FLEET)
    results = processor.process(make_records(900, n_hosts=400))
    assert 400 < ["embedding" in result for result in results].index(True) < 700
    assert set(processor.pipeline.learner.model.output_embedding.forest.splits.feature) == {0, 1}


def test_it_outlasts_a_lost_model_and_one_that_has_none():
    processor = make_processor()
    records = make_records(1_500)
    first = versions(processor.process(records[:800]))
    restarted = restore_processor(store_processor(processor)._replace(generation=None))
    assert versions(restarted.process(records[800:])) == first
    learner = processor.pipeline.learner
    learner.adopt(replace(learner.model, output_embedding=None))
    assert versions(processor.process(records[800:])) == first


def test_a_pinned_model_that_has_none_gains_one():
    records = make_records(900)
    source = make_processor({"embedding": False})
    source.process(records)
    rebuilder = RebuildThread(print)
    rebuilder.is_allowed = False
    processor = Processor(make_processor().job, rebuilder)
    processor.pipeline.learner.adopt(source.pipeline.learner.model)
    results = processor.process(records)[256:]
    assert len({(result["model"], result["embedding_version"]) for result in results}) == 1


def test_only_the_leading_replica_grows_one():
    leader = make_processor()
    follower = make_processor()
    follower.pipeline.assign([1], 2)
    records = make_records(900)
    first = versions(leader.process(records[:300]))
    assert versions(follower.process(records[300:600])) == {None}
    # It takes the leader's partition over before any model has been shared.
    follower.pipeline.assign([0, 1], 2)
    follower.pipeline.restore_shared(leader.pipeline.snapshot_shared())
    assert versions(follower.process(records[600:])) == first


def pull(processor, path):
    path.write_bytes(pack(StoredModel(processor.job, processor.pipeline.learner.model), JOB_KINDS))
    return load(path)


def test_a_pulled_model_gives_the_published_leaves(tmp_path):
    processor = make_processor()
    records = make_records(1_000)
    published = leaves(processor.process(records)[256:])
    model = pull(processor, tmp_path / "model.sf")
    assert model.transform(records[256:]).tolist() == published
    assert model.transform(pd.DataFrame(records[256:])).tolist() == published
    assert model.transform([]).shape == (0, 32)
    assert model.nearest(model.transform(records[300]), published)[0][0, 0] == 1


def test_transform_gives_the_leaves_of_a_pushed_embedding():
    records = make_records(300)
    estimator = RandomTreesEmbedding(5, random_state=0).fit(pd.DataFrame(records)[["b", "a"]])
    processor = restore_processor(store_estimator(estimator, "pushed", make_processor().job))
    assert processor.transform(records).tolist() == leaves(processor.process(records))


def test_transform_follows_baselines_and_rates_and_changes_nothing(tmp_path):
    processor = make_processor(**FLEET)
    records = make_records(900)
    processor.process(records[:600])
    save(processor, tmp_path / "before.sf")
    transformed = processor.transform(records[600:]).tolist()
    save(processor, tmp_path / "after.sf")
    assert (tmp_path / "before.sf").read_bytes() == (tmp_path / "after.sf").read_bytes()
    assert leaves(processor.process(records[600:])) == transformed
    with pytest.warns(UserWarning, match="a pulled model does not hold"):
        assert pull(processor, tmp_path / "model.sf").transform(records)[600:].tolist() == transformed


def test_transform_gives_a_row_for_each_bucket():
    processor = make_processor(time="ts", every="2m", fields=["a", "b"])
    records = make_records(800, n_hosts=1)
    processor.process(records[:700])
    transformed = processor.transform(records[700:]).tolist()
    assert leaves(processor.process(records[700:]) + processor.flush()) == transformed


def test_transform_says_why_it_cannot():
    with pytest.raises(ModelError, match=r"set `output\.embedding: true`"):
        make_processor({"embedding": False}).transform({"a": 1})
    processor = make_processor(where={"kind": "early"})
    with pytest.raises(ModelError, match="no embedding yet"):
        processor.transform({"a": 1})
    records = make_records(601)
    processor.process(records)
    with pytest.raises(InputError, match="record 1 has no leaves, since the job skips it"):
        processor.transform(records[599:])
    with pytest.raises(InputError, match="record 1 cannot be read"):
        processor.transform([b'{"a": 1, "kind": "early"}', b"{"])
