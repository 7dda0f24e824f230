"""Files of payments, access logs and line protocol, each with its job and a script that a user might write instead.

The scripts shape the records with polars, and score the rows with one `IsolationForest`. They find no incidents.
"""

from collections.abc import Callable
from itertools import islice
from typing import NamedTuple

import numpy as np
import polars as pl

from benchmarks import producer_messages

_RECORDS_PER_CARD = 50
_COUNTRIES = np.array(["DE", "FR", "GB", "US", "ES", "PL"])

_PAYMENTS = """
card = pl.col("amount").log()
time = (1e3 * pl.col("ts")).cast(pl.Int64).cast(pl.Datetime("ms")).alias("ts")
rows = pl.read_ndjson(path).with_columns(time).select(
    amount=card - (card.cum_sum() / card.cum_count()).over("card"),
    recent=pl.col("amount").is_not_null().cast(pl.Int32).rolling_sum_by("ts", "10m").over("card"),
    country=pl.col("country").cum_count().over("card", "country") / card.cum_count().over("card"),
    device=pl.col("device").cum_count().over("card", "device") / card.cum_count().over("card"),
)
"""
_LOGS = """
minute = pl.col("time").str.to_datetime("%+").dt.truncate("1m")
rows = pl.scan_ndjson(path).group_by("service", minute).agg(
    requests=pl.len(), errors=(pl.col("status") >= 500).mean(), latency=pl.col("request_time").quantile(0.95)
).drop("service", "time").collect()
"""
_LINES = """
parts = pl.scan_csv(path, separator=" ", has_header=False, quote_char=None, new_columns=["tags", "fields", "time"])
def shape(start, field, by):
    own = parts.filter(pl.col("tags").str.starts_with(start)).select(
        host=pl.col("tags").str.extract("host=([^,]+)"),
        by=pl.col("tags").str.extract(by + "=([^,]+)"),
        minute=pl.col("time") // (60 * 10**9),
        value=pl.col("fields").str.extract("(?:^|,)" + field + "=([-0-9.e]+)").cast(pl.Float64),
    )
    return own.group_by("host", "by", "minute").agg(pl.col("value").mean()).sort("minute")
fields = [
    shape("cpu,cpu=cpu-total", "usage_user", "host"),
    shape("mem", "used_percent", "host"),
    shape("disk", "used_percent", "path"),
    shape("net", "bytes_recv", "interface").with_columns(pl.col("value").diff().over("host", "by")),
]
value = pl.col("value")
standard = [field.select((value - value.mean().over("host", "by")) / value.std()) for field in fields]
rows = pl.concat(pl.collect_all(standard)).fill_nan(0).fill_null(0)
"""
_SCRIPT = """
import sys, joblib, polars as pl
from sklearn.ensemble import IsolationForest
path = sys.argv[1]
{shaping}
X = rows.to_numpy()
with joblib.parallel_backend("threading", n_jobs=-1):
    IsolationForest(n_jobs=-1).fit(X).score_samples(X)
"""


class History(NamedTuple):
    write: Callable  # Takes a path and a number of records.
    job: dict
    script: str
    entity: str  # To be explained.


def _write_payments(path, count):
    """Over 30 days."""
    random = np.random.default_rng(0)
    cards = random.integers(count // _RECORDS_PER_CARD, size=count)
    columns = {
        "ts": (producer_messages.START + 30 * 86_400 * np.sort(random.random(count))).round(3),
        "card": cards,
        "amount": ((10 + cards % 90) * random.lognormal(0, 0.4, count)).round(2),
        "country": _COUNTRIES[(cards + (random.random(count) < 0.01)) % len(_COUNTRIES)],
    }
    names = {"card": pl.format("card-{}", "card"), "device": pl.format("phone-{}", "card")}
    pl.DataFrame(columns).with_columns(**names).write_ndjson(path)


def _write_logs(path, count):
    with path.open("wb") as file:
        file.writelines(value + b"\n" for _, value in islice(producer_messages.json(np.random.default_rng(0)), count))


def _write_lines(path, count):
    with path.open("w") as file:
        file.writelines(value for _, value in islice(producer_messages.influx(np.random.default_rng(0)), count))


_CARD_FIELDS = {
    "amount": {"direction": "up"},
    "country": {"type": "category"},
    "device": {"type": "category"},
    "recent": {"take": "count", "over": "10m"},
}
HISTORIES = {
    "payments": History(
        _write_payments,
        {"time": "ts", "entity": "card", "fields": _CARD_FIELDS},
        _SCRIPT.format(shaping=_PAYMENTS),
        "card-1",
    ),
    "logs": History(
        _write_logs, producer_messages.JOBS["json"] | {"every": "1m"}, _SCRIPT.format(shaping=_LOGS), "service-1"
    ),
    "lines": History(
        _write_lines,
        producer_messages.JOBS["influx"] | {"every": "1m", "input": {"format": "influx"}},
        _SCRIPT.format(shaping=_LINES),
        "web-1",
    ),
}
