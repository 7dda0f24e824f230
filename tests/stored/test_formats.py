"""Files that a release wrote must open, whole, in every later one. A release adds a folder, and changes none."""

import json
from pathlib import Path

import numpy as np
import pytest

from streamforest import load
from tests.estimators import NAMES, answers, make_data
from tests.stored.histories import FUTURE, fleet_records, plain_records
from tests.stored.judging import assert_fleet_goes_on, assert_plain_job_goes_on, count_parts
from tests.stored.shaped import SHAPED

FOLDERS = sorted(Path(__file__).parent.glob("format-*"))
in_each_format = pytest.mark.parametrize("folder", FOLDERS, ids=lambda folder: folder.name)
after_format_1 = pytest.mark.parametrize("folder", FOLDERS[1:], ids=lambda folder: folder.name)


@pytest.mark.parametrize("name", NAMES)
@in_each_format
def test_an_estimator_gives_the_answers_that_it_gave(folder, name):
    expected = json.loads((folder / "expected.json").read_text())[name]
    np.testing.assert_allclose(answers(load(folder / f"{name}.sf"), make_data(60)[0][:4]), expected, rtol=1e-3)


@in_each_format
def test_a_job_goes_on_with_its_model_and_every_part_of_its_state(folder):
    expected, processor = json.loads((folder / "expected.json").read_text())["job"], load(folder / "job.sf")
    assert count_parts(processor) == expected["sizes"]
    assert [incident.id for incident in processor.pipeline.ledger.open.values()] == expected["incidents"]
    processor.learns = False
    result = processor.process(expected["record"])
    for member, value in expected["result"].items():
        assert result[member] == (pytest.approx(value, rel=1e-3) if isinstance(value, float) else value)


def go_on(folder, name, records):
    """Gives the results, the events, and the id of the incident that was open."""
    processor = load(folder / name)
    results = processor.process(records)
    return results, processor.take_events(), json.loads((folder / "open-incidents.json").read_text())[name]


@in_each_format
def test_a_fleet_goes_on_with_its_seasons_counters_and_open_incident(folder):
    records = fleet_records(FUTURE)
    assert_fleet_goes_on(records, *go_on(folder, "fleet.sf", records))


@in_each_format
def test_a_job_without_entities_goes_on_with_its_open_incident(folder):
    assert_plain_job_goes_on(*go_on(folder, "plain.sf", plain_records(FUTURE)))


@after_format_1
@pytest.mark.parametrize("name", SHAPED)
def test_events_spans_buckets_and_verdicts_go_on(folder, name):
    shaped = SHAPED[name]()
    processor = load(folder / f"{name}.sf")
    shaped.assert_goes_on(processor.process(shaped.future), processor.take_events())
