"""Telling a table of events, such as payments or logins: whose they are, and which of their details make a habit."""

from collections import Counter

from streamforest.runtime.offline.propose import words
from streamforest.runtime.offline.propose.clocks import Timing, is_steady
from streamforest.runtime.offline.propose.column import MOST, Column
from streamforest.runtime.offline.propose.entities import HOSTS, SERVICES, count_combinations, name_entities
from streamforest.runtime.offline.propose.series import Source, split_series

# Who acts, the best first. A device or an address is rather a detail of theirs.
_ACTORS = "card cardholder pan cc account acct user username userid uid sub login principal customer cust member "
_ACTORS += "wallet payer sender subscriber email actor caller key token client tenant"
_ACTOR_ENDINGS = [
    actor + ending
    for actor in _ACTORS.split()
    for ending in ("_id", "", "_name", "_number", "_num", "_no", "_hash", "_token", "_uuid", "_key", "_fingerprint")
]
_HABITS = words.vocabulary("device ip address addr merchant shop store agent browser city asn fingerprint terminal")
_MACHINES = [name for name in (*HOSTS, *SERVICES) if name != "device_id"]
_LEAST_MOMENTS = 10  # Distinct times, to tell a pace by.
_LEAST_ACTORS = 20  # Or half as many as there are records.
_LEAST_UNNAMED_ACTORS = 50
_MOST_VALUES_EACH = 1.5  # Of a column that goes with the actor, as a home country does.
_LEAST_RETURNS = 50  # Records of actors that have been seen before, to tell a habit by.
_LEAST_REPEATED_SHARE = 0.1  # Of those, with a value that the actor has had.


def choose_actor(columns: list[Column], entity: list[Column], timing: Timing, n_records: int) -> Column | None:
    """Whose events these are. None if they are no events, or if `entity` reports at a steady pace."""
    full = [column for column in columns if len(column.names) >= MOST * n_records]
    n_moments = len(set(timing.seconds.values()))
    if n_moments < _LEAST_MOMENTS:  # Only names can tell.
        is_of_hosts = any(words.has_ending(column.name, _MACHINES) for column in entity)
        return None if is_of_hosts else _find_named(full, n_records)
    if entity and _is_steady(entity, timing, n_records):
        return None
    actor = _find_named(full, n_records) or _find_unnamed(full, entity, n_records)
    return None if actor is None or _is_steady([actor], timing, n_records) else actor


def is_habit(column: Column, actor: Column) -> bool:
    """Whether an actor's records tend to repeat its values. In a large population, a sample may show too few."""
    rows = column.names.keys() & actor.names.keys()
    n_returns = len(rows) - len({actor.names[row] for row in rows})
    if n_returns < _LEAST_RETURNS:
        return words.mentions(column.name, _HABITS) or 2 * column.n_distinct <= len(column)
    n_repeats = len(rows) - len({(actor.names[row], column.names[row]) for row in rows})
    return n_repeats >= _LEAST_REPEATED_SHARE * n_returns


def _find_named(columns: list[Column], n_records: int) -> Column | None:
    candidates = [
        column
        for column in columns
        if words.has_ending(column.name, _ACTOR_ENDINGS)
        and (column.holds(str) or (column.is_whole and _holds_ids(column)))
        and column.n_distinct >= min(_LEAST_ACTORS, n_records / 2)
    ]
    # A key or a token may also be each record's own.
    candidates = [each for each in candidates if _repeats(each) or not words.ends_with(each.name, {"key", "token"})]
    return min(candidates, key=lambda column: words.rank_ending(column.name, _ACTOR_ENDINGS), default=None)


def _find_unnamed(columns: list[Column], entity: list[Column], n_records: int) -> Column | None:
    """The first column of many names that another goes with, or else the entity."""
    if len(entity) > 1:
        return None
    texts = [column for column in columns if column.holds(str) and column.n_distinct > 1]
    for column in texts:
        if words.mentions(column.name, _HABITS) or not _LEAST_UNNAMED_ACTORS <= column.n_distinct <= n_records / 2:
            continue
        others = (other for other in texts if other is not column)
        most = _MOST_VALUES_EACH * column.n_distinct
        if any(count_combinations([column, other], n_records) <= most for other in others):
            return column
    return next(iter(entity), None)


def _holds_ids(column: Column) -> bool:
    """Unlike the `user` of a processor's times, which is another number in each record."""
    return len(words.split_words(column.name)) > 1 or 2 * column.n_distinct <= len(column)


def _repeats(column: Column) -> bool:
    return max(Counter(column.names.values()).values()) > 1


def _is_steady(entity: list[Column], timing: Timing, n_records: int) -> bool:
    sources = dict(enumerate(map(Source, name_entities(entity, n_records))))
    return is_steady(split_series(dict.fromkeys(timing.seconds, 0.0), sources, timing.seconds), least_pace=0.0)
