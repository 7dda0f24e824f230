import numpy as np
import pytest

from streamforest import Processor
from streamforest.plugins import PluginError
from tests.plugins.support import command, labelled, plugin, records, write_job, write_lines
from tests.streams import as_records, make_job, normal_rows

ODD = {"f0": 0, "f1": 0, "f2": 12, "f3": 0}
SMALL = {"size": 2_048}


@pytest.mark.parametrize(
    "detector",
    [
        plugin("Projections"),
        plugin("Projections", scale=1e-9),
        "sklearn.mixture:GaussianMixture",
        "pyod.models.pca:PCA",
    ],
    ids=["own", "tiny scores", "scikit-learn", "PyOD"],
)
def test_a_detector_is_calibrated_and_gets_reasons_and_incidents(detector):
    processor = Processor(make_job(detector=detector, window=SMALL))
    scores = np.array([result["score"] for result in processor.process(records(3_000))[1_000:]])
    assert 0.07 < np.mean(scores >= 1) < 0.13
    odd = processor.process([ODD | {"f2": 12 + number / 10} for number in range(30)])[0]
    assert odd["score"] > 4
    assert odd["reasons"][0]["field"] == "f2"
    assert [event["reasons"][0]["field"] for event in processor.take_events()] == ["f2"]


def test_batches_change_no_score():
    job = make_job(detector=plugin("Projections"))
    stream = records(600)
    cut = Processor(job)
    in_parts = [result for start in range(0, 600, 37) for result in cut.process(stream[start : start + 37])]
    whole = Processor(job).process(stream)
    assert [each["score"] for each in in_parts] == pytest.approx([each["score"] for each in whole])


@pytest.mark.parametrize("allow_nan", [False, True])
def test_a_detector_sees_nan_only_if_it_asks(allow_nan):
    processor = Processor(make_job(detector=plugin("TakesMissing" if allow_nan else "CountsMissing")))
    processor.process(records(400))
    assert processor.process({"f0": 0.5, "f1": 0.5, "f2": 0.5})["anomaly"] == allow_nan
    assert processor.process(b'{"f0": Infinity, "f1": 0, "f2": 0, "f3": 0}')["anomaly"]


def test_a_sign_that_cannot_be_known_is_refused():
    with pytest.raises(PluginError, match="does not say whether high is unusual"):
        Processor(make_job(detector=plugin("Ambiguous"))).process(records(300))


def test_a_classifier_predicts_by_the_labels_names():
    X = normal_rows(1_000)
    names = np.array(["low", "middle", "high"])[np.digitize(X[:, 1], [-0.5, 0.5])].tolist()
    processor = Processor(make_job(labels={"field": "y", "estimator": "sklearn.tree:DecisionTreeClassifier"}))
    results = processor.process(as_records(X, y=names))
    assert (
        np.mean([result["prediction"] == name for result, name in zip(results[500:], names[500:], strict=True)]) > 0.95
    )
    head = processor.pipeline.learner.model.head
    assert head.importances.argmax() == 1
    assert 0.95 < head.quality <= 1


def test_a_heads_quality_is_of_rows_that_it_has_not_seen():
    noise = (np.random.default_rng(5).random(600) < 0.5).tolist()
    processor = Processor(make_job(labels={"field": "y", "estimator": "sklearn.tree:DecisionTreeClassifier"}))
    processor.process(as_records(normal_rows(600), y=noise))
    assert 0.4 < processor.pipeline.learner.model.head.quality < 0.6


def test_a_regressor_predicts():
    X = normal_rows(400)
    labels = {"field": "y", "task": "regression", "estimator": "sklearn.linear_model:LinearRegression"}
    results = Processor(make_job(labels=labels)).process(as_records(X, y=(100 + 3 * X[:, 0]).tolist()))
    assert [result["prediction"] for result in results[300:]] == pytest.approx(100 + 3 * X[300:, 0])


def test_a_rare_head_earns_its_flags_and_gives_reasons():
    labels = {"field": "y", "task": "rare", "estimator": "sklearn.tree:DecisionTreeClassifier"}
    processor = Processor(make_job(labels=labels, window=SMALL))
    processor.process(labelled(2_000, above=1.8))
    result = processor.process({"f0": 0, "f1": 2.1, "f2": 0, "f3": 0})
    assert result["anomaly"]
    assert result["score"] < 3
    assert (result["reasons"][0]["field"], result["reasons"][0]["kind"]) == ("f1", "predicted")


def test_the_report_shows_what_a_head_relies_on(tmp_path):
    job = write_job(tmp_path, labels={"field": "y", "estimator": plugin("NearestMean")})
    report = tmp_path / "report.html"
    result = command("backtest", job, write_lines(tmp_path / "data.jsonl", labelled(300)), "--report", report)
    assert result.exit_code == 0
    page = report.read_text()
    assert page.rindex(">f1<") < page.rindex(">f0<")


def test_probabilities_are_corrected_for_the_windows_extra_rare_rows():
    labels = {"field": "y", "task": "rare", "estimator": "sklearn.dummy:DummyClassifier"}
    processor = Processor(make_job(labels=labels, window={"size": 1_024}))
    probability = processor.process(labelled(6_000, above=2.05))[-1]["probability"]
    assert processor.pipeline.learner.model.head.model.y.mean() > 0.08
    assert probability == pytest.approx(0.02, rel=0.4)
