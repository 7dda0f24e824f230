"""Estimators on frames whose columns are not all numbers."""

import pickle
from dataclasses import replace
from datetime import time
from decimal import Decimal

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from scipy import sparse
from sklearn.base import clone
from sklearn.compose import make_column_transformer
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder

from streamforest import AnomalyForest, BaggingClassifier, Job, RareEventClassifier, load, save
from streamforest.errors import ModelError
from streamforest.records.decode import Decoder
from streamforest.records.inputs import as_batch
from tests.estimators import NAMES, answers, make

TAKE_CATEGORIES = ["AnomalyForest", "RareEventClassifier", "RandomTreesEmbedding"]
DETECTORS = ["AnomalyForest", "IsolationForest", "RareEventClassifier"]


def make_frame(n_rows=600):
    """Its cases are the large amounts in "ap"."""
    random = np.random.default_rng(0)
    frame = pd.DataFrame(
        {
            "amount": random.standard_normal(n_rows),
            "region": pd.Series(
                random.choice(["eu", "us", "ap", None], n_rows, p=[0.5, 0.25, 0.15, 0.1]), dtype=object
            ),
            "is_new": pd.Series(random.choice([True, False, None], n_rows), dtype=object),
        }
    )
    return frame, ((frame["region"] == "ap") & (frame["amount"] > 0)).to_numpy()


@pytest.mark.parametrize("name", TAKE_CATEGORIES)
def test_every_way_to_hold_the_columns_gives_one_model(name, tmp_path):
    frame, y = make_frame()
    fitted = make(name).fit(frame, y)
    expected = answers(fitted, frame)
    assert [(category.column, category.commonest) for category in fitted.categories_] == [(1, "eu")]
    polars = pl.DataFrame(frame.to_dict("list"))
    for table in (
        frame.convert_dtypes(),
        frame.convert_dtypes(dtype_backend="pyarrow"),
        frame.astype({"region": pd.CategoricalDtype(["us", "unused", "ap", "eu"]), "is_new": float}),
        frame.astype({"region": pd.ArrowDtype(pa.dictionary(pa.int8(), pa.string()))}),
        frame.fillna({"region": ""}),
        polars,
        polars.cast({"region": pl.Categorical}),
        pl.concat([polars[:9], polars[9:]], rechunk=False).cast({"region": pl.Enum(["us", "ap", "eu"])}),
    ):
        np.testing.assert_array_equal(answers(clone(fitted).fit(table, y), table), expected)
        np.testing.assert_array_equal(answers(fitted, table[5:8]), expected[5:8])

    save(fitted, tmp_path / "model.sf")
    for copy in (load(tmp_path / "model.sf"), pickle.loads(pickle.dumps(fitted))):
        np.testing.assert_array_equal(answers(copy, frame), expected)
    with pytest.warns(UserWarning, match="feature names"):
        np.testing.assert_array_equal(answers(fitted, frame.to_numpy().tolist()), expected)
    lacking = frame[:3].assign(region=None)
    np.testing.assert_array_equal(answers(fitted, lacking), answers(fitted, lacking.assign(region=np.nan)))
    assert fitted.fit(frame[["amount"]], y).categories_ == ()


def test_hashes_are_those_of_a_job():
    codes = [200, "200", 200.0, 404, "é", True, None, " a "]
    job = Job.from_dict({"name": "web", "fields": {"x": None, "code": {"type": "category"}}})
    hashes = (
        Decoder(job).decode(as_batch([{"x": 1, "code": code} for code in codes], "web", 0, job.paths)).numbers[:, 1]
    )
    (category,) = AnomalyForest().fit(pd.DataFrame({"code": codes})).categories_
    np.testing.assert_array_equal(category.hashes[:-1], np.unique(hashes[~np.isnan(hashes)]))


def test_an_unseen_value_is_flagged_and_named():
    frame, _ = make_frame(3_000)
    frame["band"] = pd.cut(frame["amount"], [-9, 0, 9])
    forest = AnomalyForest(random_state=0).fit(frame)
    odd = frame[frame["amount"].abs() < 1][:20].assign(region="mars")
    assert (forest.predict(odd) == -1).all()
    assert [reasons[0] for reasons in forest.explain(odd)] == [
        {"field": "region", "value": "mars", "typical": "eu"}
    ] * 20


@pytest.mark.parametrize("names", [["amount", "region"], ["amount"]])
def test_polars_columns_are_known_by_name(names):
    frame = pl.from_pandas(make_frame(50)[0][names]).with_columns(size=1.0)
    forest = AnomalyForest().fit(frame)
    assert forest.feature_names_in_.tolist() == [*names, "size"]
    with pytest.raises(ValueError, match="feature names"):
        forest.predict(frame.select("size", *names))


def test_ids_are_no_news_in_training_rows_or_fresh_ones_and_are_bounded():
    random = np.random.default_rng(0)
    frame = pd.DataFrame({"amount": random.standard_normal(80_000), "id": np.arange(80_000).astype(str)})
    forest = AnomalyForest(random_state=0).fit(frame[:70_000])
    assert np.mean(forest.predict(frame[:10_000]) == -1) < 0.004
    assert np.mean(forest.predict(frame[70_000:]) == -1) < 0.004
    assert len(forest.categories_[0].hashes) == 65_537


def test_a_rare_event_is_told_by_its_category():
    frame, y = make_frame(3_000)
    head = RareEventClassifier(50, random_state=0).fit(frame, y)
    rows = pd.DataFrame({"amount": 1.0, "region": ["ap", "us", "mars"], "is_new": True})
    like_it, *others = head.predict_proba(rows)[:, 1]
    assert like_it > 0.8 > 0.2 > others[0]
    assert {"field": "region", "value": "ap", "typical": "eu"} in head.explain(rows)[0]


@pytest.mark.parametrize("name", NAMES)
def test_times_are_seconds_whatever_their_unit(name, tmp_path):
    frame, y = make_frame(200)
    seconds = pd.DataFrame({"amount": frame["amount"], "took": (frame["amount"] * 99).round(), "at": 1.7e9 + 9.0 * y})
    seconds.loc[3, ["took", "at"]] = np.nan
    times = seconds.assign(took=pd.to_timedelta(seconds["took"], "s"), at=pd.to_datetime(seconds["at"], unit="s"))
    if name in DETECTORS:
        for table in (times, pl.from_pandas(times)):
            with pytest.raises(ValueError, match="'at' holds dates"):
                make(name).fit(table, y)
        seconds = seconds.drop(columns="at")
        times = times.drop(columns="at")
    plain = make(name).fit(seconds, y)
    save(make(name).fit(times, y), tmp_path / "model.sf")
    fitted = load(tmp_path / "model.sf")
    for unit in ("ms", "ns"):
        table = times.assign(**{key: times[key].dt.as_unit(unit) for key in times.columns[1:]})
        for each in (table, pl.from_pandas(table)):
            np.testing.assert_array_equal(answers(fitted, each), answers(plain, seconds))
            with pytest.raises(ValueError, match="'took' holds durations, but did not at fit"):
                answers(plain, each)


def test_other_types_of_numbers_and_times():
    y = [0, 1]
    for X, numbers in (
        (pd.DataFrame({0: [Decimal("1.5"), None]}), [1.5, np.nan]),
        (pd.DataFrame({0: [time(0, 1), time(1)]}), [60, 3_600]),
        (pd.DataFrame({0: pd.to_datetime(["1970-01-01T01:00+01:00", "1970-01-01T01:01+01:00"])}), [0, 60]),
        (pd.DataFrame({0: np.array([True, 2.5], object)}), [1, 2.5]),
        (pd.DataFrame({0: ["1.5", "2"]}), [1.5, 2]),
        (np.array([[1_000], [2_500]], "timedelta64[ms]"), [1, 2.5]),
        (np.array([["1970-01-02"], ["NaT"]], "datetime64[D]"), [86_400, np.nan]),
    ):
        read, _ = make("DecisionTreeClassifier")._check_training(X, y)
        np.testing.assert_array_equal(read[:, 0], numbers)


def test_a_column_that_cannot_be_used_is_named():
    frame, y = make_frame(10)
    for cell in ([1, 2], {"a": 1}, b"\xff", 1j, pd.Period("2026-01"), object()):
        with pytest.raises(ValueError, match="the column 'odd' cannot be used"):
            AnomalyForest().fit(frame.assign(odd=[cell] * 10))
    for cell in ([1, 2], {"a": 1}, object()):
        with pytest.raises(ValueError, match="the column 'odd' cannot be used"):
            AnomalyForest().fit(pl.DataFrame({"odd": [cell] * 10}))
    with pytest.raises(ValueError, match="'region' holds text"):
        make("RandomForestClassifier").fit(frame, y)
    forest = AnomalyForest().fit(frame)
    with pytest.raises(ValueError, match="'amount' holds text"):
        forest.predict(frame.assign(amount="much"))
    with pytest.raises(ValueError, match="feature names"):
        forest.predict(frame[["region", "amount", "is_new"]])
    with pytest.raises(ValueError, match="sparse"):
        AnomalyForest().fit(frame.set_axis(range(3), axis=1)).predict(sparse.eye_array(3))


def test_bagging_leaves_text_to_another_estimator():
    frame, y = make_frame()
    X = frame[["amount", "region"]].fillna("none")
    member = make_pipeline(
        make_column_transformer((OneHotEncoder(), [1]), remainder="passthrough"), LogisticRegression()
    )
    assert BaggingClassifier(member, n_estimators=2, random_state=0).fit(X, y).score(X, y) > 0.9


def test_bagging_leaves_dates_beside_text_as_they_are():
    frame, y = make_frame(10)
    X = frame[["region"]].assign(at=pd.Timestamp("2026-01-01"))
    for table in (X, pl.from_pandas(X)):
        read, _ = BaggingClassifier(LogisticRegression())._check_training(table, y)
        assert read[0, 1].year == 2026


def test_an_embedding_names_what_places_a_row(tmp_path):
    frame, _ = make_frame()
    save(make("RandomTreesEmbedding").fit(frame[["amount", "region"]]), tmp_path / "model.sf")
    rows = pd.DataFrame({"amount": [3, frame["amount"].median()], "region": ["eu", "ap"]})
    (far,), (foreign, *_) = load(tmp_path / "model.sf").explain(rows)
    assert far == {"field": "amount", "value": 3, "typical": pytest.approx(0, abs=0.2)}
    assert foreign == {"field": "region", "value": "ap", "typical": "eu"}


def test_a_stored_category_must_be_of_one_of_the_columns(tmp_path):
    forest = AnomalyForest().fit(make_frame(50)[0])
    forest._categories = (replace(forest.categories_[0], column=3),)
    save(forest, tmp_path / "model.sf")
    with pytest.raises(ModelError, match="do not belong together"):
        load(tmp_path / "model.sf")


def test_amounts_that_one_stray_word_has_made_text_are_refused_unless_they_are_declared_categories():
    frame = pd.DataFrame({"amount": [*map(str, np.arange(599) / 4), "?"]})
    with pytest.raises(ValueError, match="'amount' holds numbers as text"):
        AnomalyForest().fit(frame)
    for codes in (frame.astype("category"), pd.DataFrame({"zip": list(map(str, range(10_000, 10_600)))})):
        (category,) = AnomalyForest().fit(codes).categories_
        assert category.commonest is None  # It would be one record's own.


def test_numbers_are_refused_where_the_fit_had_times():
    frame = pd.DataFrame({"wait": pd.to_timedelta(np.arange(300), "s")})
    with pytest.raises(ValueError, match="'wait' held times at fit"):
        AnomalyForest().fit(frame).predict(frame.astype("int64"))


def test_dates_and_durations_do_not_stand_in_for_each_other(tmp_path):
    waits = pd.DataFrame({"when": pd.to_timedelta(np.arange(30), "s")})
    dates = waits + pd.Timestamp("2026-01-01")
    for fitted, given, kind in ((waits, dates, "dates"), (dates, waits, "durations")):
        save(make("DecisionTreeRegressor").fit(fitted, np.arange(30)), tmp_path / "model.sf")
        for table in (given, pl.from_pandas(given)):
            with pytest.raises(ValueError, match=f"'when' holds {kind}, but did not at fit"):
                load(tmp_path / "model.sf").predict(table)


@pytest.mark.parametrize("name", ["IsolationForest", "RandomForestClassifier"])
def test_integer_labels_may_differ_from_those_at_fit_but_not_be_shuffled(name, tmp_path):
    frame = pd.DataFrame(np.random.default_rng(0).random((50, 3)))
    save(make(name).fit(frame, frame[0] > 0.5), tmp_path / "model.sf")
    fitted = load(tmp_path / "model.sf")
    with pytest.raises(ValueError, match=r"order at fit: \[0, 1, 2\], not \[2, 0, 1\]"):
        fitted.predict(frame[[2, 0, 1]])
    np.testing.assert_array_equal(fitted.predict(frame.set_axis([4, 5, 6], axis=1)), fitted.predict(frame.to_numpy()))
    fitted.fit(frame.to_numpy(), frame[0] > 0.5).predict(frame[[2, 0, 1]])


def test_a_stray_number_among_dates_is_not_taken_for_one():
    frame = pd.DataFrame({"at": pd.Series([pd.Timestamp("2026-01-01"), 5], dtype=object)})
    with pytest.raises(ValueError, match="the column 'at' cannot be used"):
        make("DecisionTreeRegressor").fit(frame, [0, 1])
