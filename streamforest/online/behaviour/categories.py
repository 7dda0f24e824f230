"""Whether a category's value is new or rare for its entity.

How surprising a new value is follows from how often the entity, and others of its age, have brought one, and
from how few entities have this one.
"""

import math
from typing import Any

import numpy as np

from streamforest.jit import inline

_KEPT_VALUES = 8  # The entity's commonest. One with more brings values that seem new so often that they are no news.
_MOST_RECORDS = 255  # Then the counts are halved, so old habits fade.
_N_AGES = 8  # By the logarithm of the entity's number of records.
_POPULATION_MEMORY = 32_768  # Records of each age.
_PRIOR_RECORDS = 32.0  # The population's share of new values counts as so many of the entity's own records.
_YOUNGER_RECORDS = 64.0  # And that of the age before as so many of the population's.
_CODES = 2**16 - 1
_N_CELLS = 512  # Values share these, so among thousands none is rare overall.
_MOST_HOLDERS = 8_192  # Then their counts are halved.
_UNSEEN_HOLDERS = 2.0  # Added to each count, so that chance among few holders is no news.

CATEGORY = np.dtype(
    [
        ("codes", "u2", (_KEPT_VALUES,)),  # The latest to be added first. 0 is none.
        ("counts", "u1", (_KEPT_VALUES,)),
        ("n_records", "u1"),
        ("n_new", "u1"),  # Of those, apart from the very first.
        ("is_fresh", "?"),  # Whether the first value has come only in this visit, so that it is still new.
        ("has_forgotten", "?"),
    ]
)
POPULATION_CATEGORY = np.dtype(
    [
        ("n_records", "f8", (_N_AGES,)),
        ("n_new", "f8", (_N_AGES,)),
        ("holders", "f4", (_N_CELLS,)),  # How many entities have taken up each value,
        ("n_holders", "f8"),  # the sum of that,
        ("squares", "f8"),  # and of its squares.
    ]
)
NOT_KEPT = -1


@inline
def make_code(value_hash: float) -> int:
    return 1 + int(value_hash) % _CODES


@inline
def find_code(category: Any, code: int) -> int:
    for place in range(_KEPT_VALUES):
        if category.codes[place] == code:
            return place
    return NOT_KEPT


@inline
def is_new(category: Any, place: int) -> bool:
    return bool(place == NOT_KEPT or (place == 0 and category.is_fresh))


@inline
def measure_surprise(category: Any, population: Any, place: int) -> float:
    """From the chance of a value that is new, or no commoner than this one."""
    if category.n_records == 0:
        return 0.0
    rarer = commoner = 0
    own_count = 0 if is_new(category, place) else category.counts[place]
    for count in category.counts:
        if count <= own_count:
            rarer += count
        else:
            commoner += count
    if commoner == 0:
        return 0.0
    chance_of_new = _expect_new(category, population)
    return -math.log10(chance_of_new + (1 - chance_of_new) * rarer / (rarer + commoner))


@inline
def measure_overall_rarity(population: Any, code: int) -> float:
    """By how many powers of ten fewer entities have this value than have a usual one."""
    usual = population.squares / max(population.n_holders, 1.0)
    ratio = usual / (population.holders[code % _N_CELLS] + _UNSEEN_HOLDERS)
    return math.log10(ratio) if ratio > 1 else 0.0


@inline
def learn_code(category: Any, population: Any, code: int, place: int) -> None:
    if place == 0 and category.is_fresh:
        return
    if category.n_records > 0:
        _learn_from_peer(population, _find_age(category), place == NOT_KEPT)
    if category.n_records == _MOST_RECORDS:
        _halve(category)
    if place == NOT_KEPT:
        _add(category, code)
        _count_holder(population, code)
    else:
        category.counts[place] += 1
    category.n_records += 1


@inline
def _expect_new(category: Any, population: Any) -> float:
    everyone = 0.5
    prior_records = 2.0
    for age in range(_find_age(category) + 1):
        everyone = (population.n_new[age] + prior_records * everyone) / (population.n_records[age] + prior_records)
        prior_records = _YOUNGER_RECORDS
    n_new = max(category.n_new - category.is_fresh, 0)
    chance = (n_new + _PRIOR_RECORDS * everyone) / (category.n_records - 1 + _PRIOR_RECORDS)
    return float(min(max(chance, 1 / _POPULATION_MEMORY), 1.0))


@inline
def _find_age(category: Any) -> int:
    age = 0
    while category.n_records >> (age + 1):
        age += 1
    return age


@inline
def _learn_from_peer(population: Any, age: int, was_new: bool) -> None:
    keep = 1 - 1 / _POPULATION_MEMORY
    population.n_records[age] = keep * population.n_records[age] + 1
    population.n_new[age] = keep * population.n_new[age] + was_new


@inline
def _count_holder(population: Any, code: int) -> None:
    if population.n_holders >= _MOST_HOLDERS:
        population.n_holders /= 2
        population.squares /= 4
        for cell in range(_N_CELLS):
            population.holders[cell] /= 2
    population.n_holders += 1
    population.squares += 2 * population.holders[code % _N_CELLS] + 1
    population.holders[code % _N_CELLS] += 1


@inline
def _halve(category: Any) -> None:
    category.n_records = (category.n_records + 1) // 2
    category.n_new //= 2
    for place in range(_KEPT_VALUES):
        category.counts[place] = (category.counts[place] + 1) // 2


@inline
def _add(category: Any, code: int) -> None:
    """In place of the oldest of the rarest."""
    rarest = 0
    for place in range(_KEPT_VALUES):
        if category.counts[place] <= category.counts[rarest]:
            rarest = place
    category.has_forgotten |= category.counts[rarest] > 0
    for place in range(rarest, 0, -1):
        category.codes[place] = category.codes[place - 1]
        category.counts[place] = category.counts[place - 1]
    category.codes[0] = code
    category.counts[0] = 1
    category.is_fresh = category.n_records > 0
    category.n_new += category.is_fresh
