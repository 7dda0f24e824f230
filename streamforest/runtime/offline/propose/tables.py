"""A job for flat records, such as a row for each host and minute, or payments. Each is judged by itself."""

import re
from itertools import pairwise
from typing import Any

import numpy as np

from streamforest.job import MAX_FIELDS
from streamforest.records.units import CURRENCIES, SPACE, UNIT
from streamforest.runtime.offline.propose import words
from streamforest.runtime.offline.propose.clocks import Timing, is_clock
from streamforest.runtime.offline.propose.column import MOST, NEARLY_ALL, Column
from streamforest.runtime.offline.propose.entities import choose_for_table, name_entities
from streamforest.runtime.offline.propose.events import choose_actor, is_habit
from streamforest.runtime.offline.propose.proposal import Proposal
from streamforest.runtime.offline.propose.series import (
    LEAST_TELLING_STEPS,
    Series,
    Source,
    falls,
    is_named_like_counter,
    join_steps,
    only_rises,
    split_series,
)

_MOST_CATEGORIES = 200
_LEAST_RECORDS_PER_CATEGORY = 5
_MOST_LABEL_CLASSES = 20
_LONGEST_VECTOR = 1_024
_LONGEST_CHANCE_COUNT = 20  # So many numbers in a row may each be one more than the last without being an id.
_LEAST_LONG_ID = 1e15  # Nothing that is measured, and that rises and falls, has so many digits.

_NUMBER_WITH_UNIT = re.compile(rf"-?([{CURRENCIES}] ?-?[\d.,]+|[\d.,]+{SPACE}({UNIT}))")
_IN_ARRAY = re.compile(r"\[\d+\]\.")
_CODE = words.vocabulary("code status port type kind version zip mcc asn")
_LABEL_ENDS = words.vocabulary("label labels y target class truth outage incident")  # Only as a name's last word.
_LABEL = words.vocabulary("anomaly anomalous outlier fraud fraudulent attack changepoint malicious intrusion")

_TOO_VARIED = _AN_ID, _FREE_TEXT, _MANY_VALUES = "an id", "free text", "an id, or too many values"

_Verdict = tuple[dict[str, Any] | None, str]  # A field's settings, or None to leave it out; and why.


def propose_for_table(columns: list[Column], timing: Timing, n_records: int) -> Proposal:
    entity = choose_for_table(columns, timing, n_records)
    actor = choose_actor(columns, entity, timing, n_records)
    if actor is not None:
        entity = [actor]
    proposal = Proposal(entity=[column.name for column in entity])
    sources = dict(enumerate(map(Source, name_entities(entity, n_records))))
    for column in columns:
        if column.name in proposal.entity:
            continue
        settings, remark = _classify(column, sources, timing)
        if actor is not None and remark in _TOO_VARIED and is_habit(column, actor):
            settings = {"type": "category"}
            remark = f"{column.n_distinct:,} values, of which each entity tends to keep to a few"
        if settings is None and actor is not None and not proposal.kept and _names_records(column, n_records):
            proposal.kept.append(column.name)
        elif settings is None:
            proposal.left_out[column.name] = remark
        elif len(proposal.fields) == MAX_FIELDS:
            proposal.left_out[column.name] = "past the limit of fields"
        else:
            proposal.add(column.name, None, settings, remark)
    return proposal


def _classify(column: Column, sources: dict[int, Source], timing: Timing) -> _Verdict:
    if not len(column):
        return None, "always empty"
    if _IN_ARRAY.search(column.name):
        return None, "in a list of objects, whose order may mean nothing"
    if column.holds(list):
        return _classify_lists([value for value in column.values.values() if isinstance(value, list)])
    if _is_label(column):
        return None, "a label; see `labels` in the manual"
    if _is_id(column):
        return None, _AN_ID
    if column.is_numeric:
        return _classify_numbers(column, split_series(column.numbers, sources, timing.seconds))
    if column.holds(str, int, float):
        return _classify_texts(column)
    return None, "of mixed types"


def _names_records(column: Column, n_records: int) -> bool:
    return _is_id(column) and column.n_distinct >= NEARLY_ALL * n_records


def _is_label(column: Column) -> bool:
    """It holds a few classes, and is named like the answer. A `fraud_score`, or a `y` of fractions, is no label."""
    is_telling = words.mentions(column.name, _LABEL) and not words.ends_with(column.name, words.AMOUNT)
    if not (is_telling or words.ends_with(column.name, _LABEL_ENDS)):
        return False
    if column.is_numeric:
        return column.is_whole and column.n_distinct <= _MOST_LABEL_CLASSES
    return column.n_distinct <= (_MOST_CATEGORIES if is_telling else _MOST_LABEL_CLASSES)


def _is_id(column: Column) -> bool:
    """Fractions are measured, even in a `heat_index` or a `clock_offset`."""
    if not column.is_numeric:
        return words.ends_with(column.name, words.ID)
    if not column.is_whole:
        return False
    numbers = list(column.numbers.values())
    if words.ends_with(column.name, words.ID):
        return min(numbers) >= -1  # Which often stands for none.
    if len(numbers) <= _LONGEST_CHANCE_COUNT:
        return False
    counts_rows = all(number == last + 1 for last, number in pairwise(numbers))
    is_long = min(numbers) >= _LEAST_LONG_ID and not words.mentions(column.name, words.AMOUNT)
    return counts_rows or (is_long and column.n_distinct == len(numbers) and numbers != sorted(numbers))


def _classify_lists(lists: list[list[Any]]) -> _Verdict:
    sizes = set(map(len, lists))
    is_numeric = all(isinstance(element, int | float | None) for elements in lists for element in elements)
    if is_numeric and len(sizes) == 1 and 0 < max(sizes) <= _LONGEST_VECTOR:
        return {"type": "vector", "size": max(sizes)}, "an array of numbers"
    return None, "a list, but not of so many numbers"


def _classify_numbers(column: Column, series: list[Series]) -> _Verdict:
    if words.ends_with(column.name, _CODE) and column.is_whole and column.n_distinct <= _MOST_CATEGORIES:
        return {"type": "category"}, f"a code, with {column.n_distinct} values"
    if is_clock(column.name, series):
        return None, "a clock"
    steps = join_steps(each.values for each in series)
    if len(steps) > _LONGEST_CHANCE_COUNT and (steps == 1).all():
        return None, _AN_ID
    if only_rises(steps):
        return {"type": "counter"}, "it only rises, so its rate is judged"
    is_one_tick = len(steps) < LEAST_TELLING_STEPS <= len(series)
    if is_one_tick and not falls(steps) and (is_named_like_counter(column.name) or column.name.endswith("_total")):
        return {"type": "counter"}, "check this: it is named like a counter, but the sample is too short to tell"
    numbers = column.numbers.values()
    return {}, f"{min(numbers):g} to {max(numbers):g}"


def _classify_texts(column: Column) -> _Verdict:
    texts = list(map(str, column.values.values()))
    if np.mean([bool(_NUMBER_WITH_UNIT.fullmatch(text)) for text in texts]) > MOST:
        return None, "numbers with a unit, which only a table may have: write them as plain numbers"
    n_distinct = len(set(texts))
    repeats = n_distinct <= 2 or n_distinct * _LEAST_RECORDS_PER_CATEGORY <= len(texts)
    if repeats and n_distinct <= _MOST_CATEGORIES:
        return {"type": "category"}, f"{n_distinct} values" if n_distinct > 1 else "one value so far"
    has_spaces = np.mean([" " in text for text in texts]) > 0.5
    return None, _FREE_TEXT if has_spaces else _MANY_VALUES
