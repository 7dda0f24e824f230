"""A file as users save it gives the results of the clean one, or a message that names the cause."""

import gzip
import re
from pathlib import Path

import msgpack
import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

from streamforest.errors import InputError
from streamforest.records.numbers import NumberReader
from streamforest.runtime.offline.files import sorting, tables
from tests.streams import normal_rows

FRAME = pd.DataFrame((normal_rows(600, 2) * [5, 900] + [20, 2_000]).round(2), columns=["cpu.busy", "net_rx"]).assign(
    ts=pd.date_range("2026-03-12", periods=600, freq="5min"), host=["web", "dé"] * 300
)
FRAME.loc[500, "net_rx"] = np.nan
CLEAN = FRAME.to_csv(index=False)
RECORDS = FRAME.astype({"ts": str}).to_dict("records")


def dated(spelling):
    return FRAME.to_csv(index=False, date_format=spelling)


FORMS = {
    "tabs": FRAME.to_csv(index=False, sep="\t"),
    "decimal commas": FRAME.to_csv(index=False, sep=";", decimal=","),
    "quoted decimal commas": FRAME.to_csv(index=False, decimal=","),
    "thousands": FRAME.to_csv(index=False, float_format="{:,.2f}".format),
    "windows": "\ufeff" + CLEAN.replace("\n", "\r\n"),
    "a header of two lines": FRAME.assign(**{"a\nnote": 1}).to_csv(index=False),
    "quoted": FRAME.to_csv(index=False, quoting=1),
    "empty rows": CLEAN.replace("\n", "\n\n,,,\n  \n", 5) + "\n\n",
    "title": "Exported by: ops, March\nHosts,,,\n\n" + CLEAN,
    "comments": "# exported, by, the, tool\n" * 40 + CLEAN,
    "backslashes and quotes": CLEAN.replace("net_rx", r'"\\net\""rx"""'),
    "undefined": FRAME.to_csv(index=False, na_rep="undefined"),
    "units": FRAME.assign(**{"cpu.busy": FRAME["cpu.busy"].map("{}%".format)}).to_csv(index=False),
    "one series after another": FRAME.sort_values(["host", "ts"]).to_csv(index=False),
    "newest first": FRAME[::-1].to_json(orient="records", lines=True, date_format="iso"),
    "header": " CPU.Busy ,Net RX,TS,Host\n" + CLEAN.partition("\n")[2],
    "braces": FRAME.rename(index="{{AB-{}}}".format).to_csv(),
    "notes": FRAME.assign(note="a, b\nc").to_csv(index=False),
    "padded": CLEAN.replace(",", " , "),
    "NA": FRAME.to_csv(index=False, na_rep="N/A"),
    "day first": dated("%d/%m/%Y %H:%M"),
    "month first": dated("%m/%d/%y %I:%M %p"),
    "dotted": dated("%d.%m.%Y %H:%M:%S"),
    "named month": dated("%d %b %Y %H:%M"),
    "JSON Lines": FRAME.to_json(orient="records", lines=True, date_format="iso"),
    "gzip": gzip.compress(CLEAN.encode()),
    "Parquet": FRAME.to_parquet(),
    "nested Parquet": FRAME.drop(columns="cpu.busy")
    .assign(cpu=[{"busy": each} for each in FRAME["cpu.busy"]])
    .to_parquet(),
    "MessagePack": b"".join(map(msgpack.packb, RECORDS)),
}


@pytest.fixture
def backtest(command):
    def run(content, **options):
        Path("job.yaml").write_text("name: a\ntime: ts\nentity: host\nfields: [cpu.busy, net_rx]")
        result = command("backtest", "job.yaml", "-", "--output", "out", input=content, **options)
        return result.stderr, result.exit_code or Path("out").read_text(), re.findall(r"\n +0 .*", result.stdout)

    return run


@pytest.mark.parametrize("form", FORMS)
def test_each_form_gives_the_clean_results(backtest, form):
    assert backtest(FORMS[form]) == backtest(CLEAN)


def test_bad_rows_are_reported_by_line_across_blocks(backtest, monkeypatch):
    monkeypatch.setattr(tables, "_BLOCK_BYTES", 1_000)
    lines = ["A title", *CLEAN.splitlines(), "1,2"]
    lines[4], lines[99], lines[100], lines[300] = "", "high,low,2026-03-12,web", "1,2,3,4,5", "1,2,soon,web"
    errors, results, _ = backtest("\n".join(lines))
    assert [line.split(":")[0] for line in errors.splitlines()] == ["line 100", "line 101", "line 301", "line 603"]
    assert len(results.splitlines()) == 600 - 4


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (FRAME[:100].to_csv(index=False, date_format="%d/%m/%Y %H:%M"), "day_first"),
        ('cpu.busy,net_rx,ts,host\n1,"1,234",5,a\n', "decimals or thousands"),
        (FRAME.assign(ts=46_000 + FRAME.index / 288).to_csv(), "spreadsheet"),
        (FRAME.assign(note=["ok"] * 300 + ["!full"] + ["ok"] * 299).to_csv().replace("!", '"'), "line 302 a quote"),
        (CLEAN.replace(",web", ',"web', 1), "quote"),
        (FRAME.to_csv(date_format="%Y%m%d%H%M%S"), "20260102030405"),
        (CLEAN.replace("net_rx", "rx"), "no column 'net_rx'"),
        (CLEAN.replace("host", "Net RX").replace("net_rx", "NET_RX"), "more than one column"),
        (CLEAN.encode("utf-16"), "not UTF-8"),
        (CLEAN.encode("utf-16-be"), "not UTF-8"),
        (CLEAN.encode("utf-32-le"), "not UTF-8"),
        (CLEAN.encode("latin-1"), "not UTF-8"),
        (CLEAN.replace("dé", "db").replace("net_rx", "net_rx °").encode("cp1252"), "header on line 1 is not UTF-8"),
        (FORMS["gzip"][:-20], "truncated"),
        (FORMS["Parquet"][:-20], "truncated"),
        (FORMS["Parquet"].replace(b"host", b"ho\x80t"), "damaged"),
        (FRAME.to_parquet(compression=None).replace(b"web", b"w\x80b"), "damaged"),
        (FORMS["MessagePack"][:-2], "middle of record 600"),
        (FRAME.to_json(orient="records", date_format="iso"), "one JSON array"),
        (CLEAN.partition("\n")[0], "no records"),
        ("", "no records"),
        ('{"a": 1}\n' * 1_050, "50 more"),
    ],
    ids=lambda value: value if isinstance(value, str) and 0 < len(value) < 25 else "",
)
def test_what_cannot_be_read_names_its_cause(backtest, content, cause):
    assert cause in backtest(content, exit_code=1)[0]


def test_only_numbers_decide_the_decimal_mark_and_it_never_changes():
    cells = ["1.234.567"], ["12,5"], ["01.01.2026"], ["10.0.0.1"]
    read = NumberReader().read(list(map(pa.array, cells)))
    assert [numbers[0] for numbers, wrong in read if not wrong] == [1_234_567, 12.5]
    reader = NumberReader()
    reader.read([pa.array(["1.234"])])
    with pytest.raises(InputError, match="come before decimal commas"):
        reader.read([pa.array(["5,5"])])


@pytest.mark.parametrize(
    ("cells", "numbers"),
    [
        (["900 MiB", "1.5 GiB", "12 B", "2kB"], [900 * 2**20, 1.5 * 2**30, 12, 2_000]),
        (["250 ms", "1.5 s", "2 mins", "500 µs", "undefined"], [0.25, 1.5, 120, 0.0005, np.nan]),
        (["24,5 kb/s", "1,25 Mb/s", "-3\xa0°C"], [24_500, 1_250_000, -3]),
        (["$1,234.50", "-$4", "7 €", "12.5%", "1.5K req/s"], [1_234.5, -4, 7, 12.5, 1_500]),
    ],
)
def test_units_lose_their_prefixes(cells, numbers):
    ((read, wrong),) = NumberReader().read([pa.array([*cells, "5 apples", "3f", "ms"])])
    np.testing.assert_allclose(read[:-3], numbers)
    assert wrong == [len(cells), len(cells) + 1, len(cells) + 2]


def test_a_sorted_file_still_reports_bad_rows_by_line(backtest, monkeypatch):
    monkeypatch.setattr(tables, "_BLOCK_BYTES", 4_000)
    lines = FORMS["one series after another"].splitlines()
    lines[399] = "1,2,3,4,5"
    lines[499] = "high,low,2026-03-12,web"
    errors, results, _ = backtest("\n".join(lines))
    assert re.findall(r"line \d+: \w+", errors) == ["line 500: wrong", "line 400: expected"]
    assert len(results.splitlines()) == 600 - 2


def test_only_a_file_out_of_order_is_held_to_the_limit_on_sorting(backtest, monkeypatch):
    monkeypatch.setattr(sorting, "MAX_SORTED_BYTES", 1_000)
    assert "sort it, oldest first" in backtest(FORMS["newest first"], exit_code=1)[0]
    one_wrong_clock = FRAME.assign(ts=FRAME["ts"] + pd.Timedelta("300D") * (FRAME.index % 10 == 0).astype(int))
    assert len(backtest(one_wrong_clock.to_csv())[1].splitlines()) == 600
