"""`score` and `models push` with what was fitted offline."""

import json

import numpy as np
import pandas as pd
import pytest
from click.testing import CliRunner

import streamforest as sf
from streamforest.cli.main import main
from streamforest.detectors.imitation import calibrate_forest
from streamforest.runtime.offline.model_files import load_processor
from tests.events import purchases
from tests.kafka_support import create_topic, eventually, produce, read_all, unique_name
from tests.service import Service
from tests.streams import Fleet, normal_rows, on


def invoke(*arguments, code=0):
    run = CliRunner().invoke(main, list(map(str, arguments)))
    assert run.exit_code == code, run.output
    return run.stderr if code else run.stdout


def make_frame(count, seed):
    return pd.DataFrame(normal_rows(count, 3, seed), columns=["a", "b", "c"])


TRAINING, FRESH = make_frame(2_000, 0), make_frame(300, 1)
ZONES = np.array(["north", "south", "east"])


@pytest.fixture
def score(tmp_path):
    def score(estimator, frame=FRESH):
        sf.save(estimator, tmp_path / "model.sf")
        frame[frame.columns[::-1]].to_parquet(tmp_path / "rows.parquet")
        lines = invoke("score", tmp_path / "model.sf", tmp_path / "rows.parquet").splitlines()
        return pd.DataFrame(map(json.loads, lines))

    return score


@pytest.mark.parametrize("kind", [sf.RandomForestClassifier, sf.BaggingClassifier, sf.DecisionTreeClassifier])
def test_a_classifier_answers_as_it_does_offline(score, kind):
    model = kind(random_state=0).fit(TRAINING, ZONES[np.digitize(TRAINING.a + TRAINING.b, [-1, 1])])
    results = score(model)
    assert results.prediction.tolist() == model.predict(FRESH).tolist()
    assert results.probability.tolist() == model.predict_proba(FRESH).max(axis=1).tolist()
    assert set(results.status) == {"scored"}


def test_a_regressor_does_too(score):
    model = sf.ExtraTreesRegressor(10).fit(TRAINING, TRAINING.a * 3)
    assert score(model).prediction.tolist() == model.predict(FRESH).tolist()


def test_its_answers_are_columns_of_a_processors_frame(score, tmp_path):
    expected = score(sf.DecisionTreeClassifier().fit(TRAINING, ZONES[np.digitize(TRAINING.a, [-1, 1])]))
    results = load_processor(tmp_path / "model.sf").process_frame(FRESH)
    members = ["prediction", "probability", "head"]
    assert results[members].to_dict("list") == expected[members].to_dict("list")


def test_models_with_categories_do_too(score):
    training = TRAINING.assign(zone=ZONES[np.digitize(TRAINING.c, [0, 2])])
    fresh = FRESH.assign(zone=["west", None, *ZONES[np.digitize(FRESH.c[2:], [0, 2])]])
    head = sf.RareEventClassifier(20).fit(training, (training.zone == "east") & (training.a > 0))
    assert score(head, fresh).probability.tolist() == pytest.approx(head.predict_proba(fresh)[:, 1])
    embedding = sf.RandomTreesEmbedding(8).fit(training)
    assert score(embedding, fresh).embedding.tolist() == embedding.apply(fresh).tolist()
    detector = sf.AnomalyForest().fit(training)
    assert score(detector, fresh).score.tolist() == pytest.approx(detector.anomaly_score(fresh))


def test_a_rare_event_classifier_flags_its_cases_and_says_why(score):
    training = TRAINING.assign(zone=ZONES[np.digitize(TRAINING.c, [0, 1])])
    head = sf.RareEventClassifier(20, random_state=0).fit(training, (training.zone == "east") & (training.a > 1))
    results = score(head, training)
    assert results.anomaly.tolist() == head.predict(training).tolist()
    reasons = [reason for each in results.reasons[results.anomaly] for reason in each]
    expected = [reason for each in head.explain(training[results.anomaly]) for reason in each]
    assert [(each["field"], each["value"]) for each in reasons] == [(each["field"], each["value"]) for each in expected]
    assert any(reason["text"].startswith("zone east, points to a rare event") for reason in reasons)


def test_another_classifiers_yes_is_no_anomaly(score):
    assert not score(sf.DecisionTreeClassifier().fit(TRAINING, TRAINING.a > 1)).anomaly.any()


def test_an_isolation_forest_keeps_its_order_and_gains_a_scale_and_reasons(score):
    model = sf.IsolationForest(random_state=0).fit(make_frame(8_000, 2))
    fresh = make_frame(3_000, 3)
    fresh.loc[0] = [7, -7, 0]
    results = score(model, fresh).assign(offline=-model.score_samples(fresh))
    assert results.sort_values("offline").score.is_monotonic_increasing
    assert 0.005 < (results.score >= 2).mean() < 0.02
    assert {reason["field"] for reason in results.reasons[0][:2]} == {"a", "b"}


@pytest.mark.parametrize("kind", [sf.AnomalyForest, sf.IsolationForest])
def test_a_detector_flags_as_it_does_offline_however_the_rows_are_sorted(score, kind):
    model = kind(contamination=0.05, random_state=0).fit(TRAINING)
    rows = pd.concat([make_frame(1_000, 4).sort_values("a"), make_frame(500, 5) + 30], ignore_index=True)
    assert np.mean(score(model, rows).anomaly == (model.predict(rows) == -1)) > 0.998


def test_padded_categories_are_the_same_in_a_frame_and_in_parquet(score):
    frame = TRAINING.assign(country=np.where(TRAINING.a > 0, "FR ", "DEU"))
    assert score(sf.AnomalyForest(random_state=0).fit(frame), frame).anomaly.mean() < 0.01


def test_a_forest_without_training_scores_is_scaled_by_rows_that_its_trees_imply():
    X = normal_rows(8_000, 6) * np.geomspace(1e-3, 1e3, 6) + 50
    detector = calibrate_forest(sf.IsolationForest(random_state=0).fit(X)._model, None)
    assert 0.002 < np.mean(detector.score(X) >= 2) < 0.05
    assert (np.abs(detector.typical - 50) < 0.3 * X.std(axis=0)).all()


@pytest.mark.parametrize(
    ("fit", "problem"),
    [
        (lambda: sf.DecisionTreeRegressor().fit(TRAINING, TRAINING[["a", "b"]]), "several outputs"),
        (lambda: sf.DecisionTreeRegressor().fit(TRAINING.rename(columns={"c": "d"}), TRAINING.a), "reads 'd'"),
        (lambda: sf.DecisionTreeRegressor().fit(normal_rows(9, 5), range(9)), "5 unnamed columns"),
        (lambda: sf.RandomTreesEmbedding(2).fit(TRAINING.assign(c="x")), "'c' must be a category in both"),
        (lambda: sf.DecisionTreeRegressor().fit(TRAINING.assign(total=1), TRAINING.a), "turns 'total' into a rate"),
        (lambda: sf.IsolationForest().fit(TRAINING[["b", "a", "c"]]), "in the job's order"),
    ],
)
def test_a_model_that_does_not_suit_the_job_is_refused(tmp_path, fit, problem):
    (tmp_path / "job.yaml").write_text("{name: any, fields: {a: , b: , c: , total: {type: counter}}}")
    sf.save(fit(), tmp_path / "model.sf")
    assert problem in invoke("models", "push", tmp_path / "job.yaml", tmp_path / "model.sf", code=1)


def read_results(broker, service):
    return [json.loads(message.value()) for message in read_all(broker, f"{service.name}.scores")]


def test_a_pushed_head_and_embedding_answer_until_they_are_unpinned(broker, tmp_path):
    def send():
        total = service.metric("records_total") + len(FRESH)
        produce(broker, topic, [json.dumps({"host": "h", **record}) for record in FRESH.to_dict("records")])
        service.wait_for(total)
        return pd.DataFrame(read_results(broker, service)[-len(FRESH) :])

    head = sf.RandomForestClassifier(10).fit(TRAINING[["c", "a"]], TRAINING.a > 1)
    embedding = sf.RandomTreesEmbedding(5).fit(TRAINING)
    topic = create_topic(broker)
    with Service(tmp_path, broker, topic, entity="host", fields=["a", "b", "c"]) as service:
        service.wait_for(0)
        for model in (sf.DecisionTreeRegressor().fit(TRAINING, TRAINING.b), head, embedding):
            sf.save(model, tmp_path / "model.sf")
            version = invoke("models", "push", service.job_file, tmp_path / "model.sf").strip()
        eventually(lambda: "embedding" in send())
        results = send()
        assert results.probability.tolist() == head.predict_proba(FRESH[["c", "a"]])[:, 1].tolist()
        assert results.embedding.tolist() == embedding.apply(FRESH).tolist()
        assert set(results.embedding_version) == {version}
        assert results.score.notna().all()  # The job's own model goes on beside them.
        assert invoke("models", "list", service.job_file).count("pushed") == 2

        invoke("models", "pull", service.job_file, "--output", tmp_path / "pulled.sf")
        pulled = sf.load(tmp_path / "pulled.sf").process({"host": "h", **FRESH.iloc[0]})
        assert (pulled["probability"], pulled["embedding"]) == (results.probability[0], results.embedding[0])
        invoke("models", "unpin", service.job_file)
        eventually(lambda: not {"prediction", "embedding"} & set(send()))


def test_a_pinned_detector_publishes_an_embedding_that_can_be_pulled(broker, tmp_path):
    def pull():
        invoke("models", "pull", service.job_file, "--output", tmp_path / "pulled.sf")
        return sf.load(tmp_path / "pulled.sf")

    sf.save(sf.AnomalyForest().fit(TRAINING), tmp_path / "model.sf")
    records = TRAINING.sample(300, replace=True, random_state=0)
    topic = create_topic(broker)
    with Service(tmp_path, broker, topic, fields=["a", "b", "c"], output={"embedding": True}) as service:
        service.wait_for(0)
        model = invoke("models", "push", service.job_file, tmp_path / "model.sf", "--pin").strip()
        eventually(lambda: service.metric("model_pinned"))
        produce(broker, topic, list(map(json.dumps, records.to_dict("records"))))
        service.wait_for(len(records))
        eventually(lambda: pull().pipeline.learner.embedding.current)
        results = pd.DataFrame(read_results(broker, service)[256:])
        assert set(results.model) == {model}
        assert results.embedding.tolist() == pull().transform(records[256:]).tolist()
        assert len(invoke("models", "list", service.job_file).splitlines()) == 2


def tell_of_hosts():
    fleet = Fleet(6)
    records = fleet.records(300) + fleet.records(20, on("web-2", cpu=60))
    return records, {"time": "ts", "entity": "host", "fields": ["cpu", "load"]}


def tell_of_cards():
    events = purchases(0, n_cards=100, n_victims=2)
    fields = events.job["fields"] | {"spent": {"take": "sum", "from": "amount", "over": "2d"}}
    return [json.dumps(each).encode() for each in events.records], {"time": "ts", "entity": "card", "fields": fields}


@pytest.mark.parametrize("tell", [tell_of_hosts, tell_of_cards])
def test_a_model_from_fit_brings_its_baselines_so_live_scores_equal_offline_ones(broker, tmp_path, tell):
    records, settings = tell()
    topic, name = create_topic(broker), unique_name()
    job = {"name": name, "kafka": {"bootstrap_servers": broker}, "input": {"topic": topic}, **settings}
    (tmp_path / "job.yaml").write_text(json.dumps(job))
    (tmp_path / "past.jsonl").write_bytes(b"\n".join(records[:-300]))
    (tmp_path / "next.jsonl").write_bytes(b"\n".join(records[-300:]))
    invoke("fit", tmp_path / "job.yaml", tmp_path / "past.jsonl", "--output", tmp_path / "model.sf")
    offline = list(map(json.loads, invoke("score", tmp_path / "model.sf", tmp_path / "next.jsonl").splitlines()))
    invoke("models", "push", tmp_path / "job.yaml", tmp_path / "model.sf", "--pin")
    for total, part in ((3, records[-300:-297]), (297, records[-297:])):  # Most entities first come after a restart.
        produce(broker, topic, part)
        with Service(tmp_path, broker, topic, name, **settings) as service:
            service.wait_for(total)
            assert service.stop() == 0
    assert [each["score"] for each in read_results(broker, service)] == [each["score"] for each in offline]
