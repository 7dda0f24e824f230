"""Each command on a small and a large file, as whole processes, beside a script on scikit-learn."""

import json
import os
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import NamedTuple

import numpy as np
import polars as pl

from benchmarks.common import print_header, print_row
from benchmarks.pipelines import FIELDS
from benchmarks.speed.histories import HISTORIES

SCRIPT = """
import sys, joblib, pandas as pd
from sklearn.ensemble import IsolationForest
command, path = sys.argv[1:]
frame = pd.read_parquet(path) if path.endswith("parquet") else pd.read_csv(path, engine="pyarrow")
forest = joblib.load("peer.joblib") if command == "score" else IsolationForest(n_jobs=-1).fit(frame)
if command == "fit":
    joblib.dump(forest, "peer.joblib")
    sys.exit()
with joblib.parallel_backend("threading", n_jobs=-1):
    scores = -forest.score_samples(frame)
if command == "score":
    results = pd.DataFrame({"id": frame.index, "score": scores, "anomaly": scores > 0.6})
    results.to_json(sys.stdout, orient="records", lines=True)
"""
# A process's peak memory starts at its parent's, so a small parent measures it.
_MEASURE = """
import resource, subprocess, sys, time
started = time.perf_counter()
subprocess.run(sys.argv[1:], stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL, check=True)
usage = resource.getrusage(resource.RUSAGE_CHILDREN)
print(time.perf_counter() - started, usage.ru_utime + usage.ru_stime, usage.ru_maxrss / 1e3)
"""
_HISTORY_SIZES = 20_000, 2_000_000
_AFTER_THE_END = "2026-03-01T00:00"  # So `explain` replays all of a history.


class Cost(NamedTuple):
    seconds: float  # By the wall clock.
    cpu_seconds: float
    megabytes: float  # At the peak.


def run(folder, *arguments, **environment):
    """Any library may use every core."""
    environment |= {name: value for name, value in os.environ.items() if not name.endswith("_NUM_THREADS")}
    command = [sys.executable, "-S", "-c", _MEASURE, sys.executable, *arguments]
    output = subprocess.run(command, cwd=folder, env=environment, stdout=subprocess.PIPE, check=True).stdout
    return Cost(*map(float, output.split()))


def run_ours(folder, *arguments, **environment):
    return run(folder, "-m", "streamforest", *arguments, **environment)


def compare(targets):
    with tempfile.TemporaryDirectory() as folder:
        _write_tables(folder)
        _run_on_table(folder, "backtest", "1M.parquet")  # Fills numba's cache.
        _compare_tables(folder, targets)
        _time_start_up(folder, targets)


def compare_histories(targets):
    """`init` and `explain` have no peer."""
    print_header("command", "file", "records", "seconds", "CPU", "MB", "script's seconds", "CPU", "MB")
    ratios = []
    for name, history in HISTORIES.items():
        for size in _HISTORY_SIZES:
            with tempfile.TemporaryDirectory() as folder:
                history.write(Path(folder, name), size)
                Path(folder, "job.yaml").write_text(json.dumps({"name": name, **history.job}))
                commands = {
                    "init": [name],
                    "backtest": ["job.yaml", name],
                    "explain": ["job.yaml", name, "--entity", history.entity, "--at", _AFTER_THE_END],
                }
                for command, arguments in commands.items():
                    if size == min(_HISTORY_SIZES):
                        run_ours(folder, command, *arguments)  # Fills numba's cache.
                    ours = run_ours(folder, command, *arguments)
                    peer_cells = "", "", ""
                    if command == "backtest":
                        theirs = run(folder, "-c", history.script, name)
                        ratios.append(theirs.seconds / ours.seconds)
                        peer_cells = _describe(theirs)
                    print_row(command, name, f"{size:,}", *_describe(ours), *peer_cells)
    targets.at_least("backtest of a history, worst ratio", min(ratios), 1)


def _describe(cost):
    return f"{cost.seconds:.1f}", f"{cost.cpu_seconds:.1f}", f"{cost.megabytes:.0f}"


def _write_tables(folder):
    frame = pl.DataFrame(np.random.default_rng(2).lognormal(3, 0.5, (1_000_000, len(FIELDS))).round(3), FIELDS)
    frame.head(1_000).write_csv(Path(folder, "1,000.csv"))
    for millions in (1, 5, 10):
        pl.concat([frame] * millions).write_parquet(Path(folder, f"{millions}M.parquet"))
    pl.concat([frame] * 5).write_csv(Path(folder, "5M.csv"))
    Path(folder, "job.yaml").write_text(f"name: a\nfields: {FIELDS}")


def _run_on_table(folder, command, file):
    arguments = {
        "init": [file],
        "backtest": ["job.yaml", file],
        "fit": ["job.yaml", file, "-o", "model.sf"],
        "score": ["model.sf", file],
    }
    return run_ours(folder, command, *arguments[command])


def _compare_tables(folder, targets):
    print_header("command", "rows", "seconds", "MB", "script's seconds", "ratio")
    ratios = {}
    for file in ("1,000.csv", "5M.csv", "5M.parquet"):
        for command in ("fit", "score") if "parquet" in file else ("init", "backtest", "fit", "score"):
            ours = _run_on_table(folder, command, file)
            peer_cells = "", ""
            if command != "init":
                theirs = run(folder, "-c", SCRIPT, command, file)
                ratios[command, file] = theirs.seconds / ours.seconds
                peer_cells = f"{theirs.seconds:.1f}", f"{ratios[command, file]:.1f}x"
            print_row(command, file, f"{ours.seconds:.1f}", f"{ours.megabytes:.0f}", *peer_cells)
    growth = max(
        _run_on_table(folder, command, "10M.parquet").megabytes - _run_on_table(folder, command, "1M.parquet").megabytes
        for command in ("score", "backtest")
    )
    worst_scoring = min(ratios["score", "5M.csv"], ratios["score", "5M.parquet"])
    targets.at_least("score on five million rows, worst ratio", worst_scoring, 3)
    targets.at_least("any command, worst ratio", min(ratios.values()), 1)
    targets.at_most("MB gained from one to ten million rows", growth, 50)


def _time_start_up(folder, targets):
    print_header("start-up", "seconds")
    help_seconds = min(run_ours(folder, "--help").seconds for _ in range(3))
    print_row("--help", f"{help_seconds:.2f}")
    for name in ("streamforest", "sklearn.ensemble"):
        statement = f"from {name} import IsolationForest"
        print_row(statement, f"{run(folder, '-c', statement).seconds:.2f}")
    cold_seconds = run_ours(folder, "demo", NUMBA_CACHE_DIR=f"{folder}/cache").seconds
    print_row("demo, with all compilation", f"{cold_seconds:.0f}")
    targets.at_most("--help, seconds", help_seconds, 0.3)
    targets.at_most("first demo, seconds", cold_seconds, 60)
