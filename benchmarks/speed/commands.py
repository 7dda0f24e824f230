"""Each command on a small and a large file, as whole processes, beside a script of pandas and scikit-learn."""

import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import polars as pl

from benchmarks.common import print_header, print_row
from benchmarks.pipelines import FIELDS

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
import resource, subprocess, sys
subprocess.run(sys.argv[1:], stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL, check=True)
print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss / 1e3)
"""


def run(folder, *arguments, **environment):
    """Seconds by the wall clock, and peak megabytes. Any library may use every core."""
    environment |= {name: value for name, value in os.environ.items() if not name.endswith("_NUM_THREADS")}
    command, started = [sys.executable, "-S", "-c", _MEASURE, sys.executable, *arguments], time.perf_counter()
    megabytes = float(subprocess.run(command, cwd=folder, env=environment, stdout=subprocess.PIPE, check=True).stdout)
    return time.perf_counter() - started, megabytes


def compare(targets):
    with tempfile.TemporaryDirectory() as folder:
        frame = pl.DataFrame(np.random.default_rng(2).lognormal(3, 0.5, (1_000_000, len(FIELDS))).round(3), FIELDS)
        frame.head(1_000).write_csv(Path(folder, "1,000.csv"))
        for millions in (1, 5, 10):
            pl.concat([frame] * millions).write_parquet(Path(folder, f"{millions}M.parquet"))
        pl.concat([frame] * 5).write_csv(Path(folder, "5M.csv"))
        Path(folder, "job.yaml").write_text(f"name: a\nfields: {FIELDS}")

        def ours(command, file=None, **environment):
            arguments = {
                "fit": ["job.yaml", file, "-o", "model.sf"],
                "backtest": ["job.yaml", file],
                "score": ["model.sf", file],
            }
            return run(
                folder, "-m", "streamforest", command, *arguments.get(command, filter(None, [file])), **environment
            )

        ours("backtest", "1M.parquet")  # Fills numba's cache.
        print_header("command", "rows", "seconds", "MB", "script's seconds", "ratio")
        ratios = {}
        for file in ("1,000.csv", "5M.csv", "5M.parquet"):
            for command in ("fit", "score") if "parquet" in file else ("init", "backtest", "fit", "score"):
                seconds, megabytes = ours(command, file)
                theirs = np.nan if command == "init" else run(folder, "-c", SCRIPT, command, file)[0]
                ratios[command, file] = theirs / seconds
                peer = ("", "") if command == "init" else (f"{theirs:.1f}", f"{theirs / seconds:.1f}x")
                print_row(command, file, f"{seconds:.1f}", f"{megabytes:.0f}", *peer)
        print_header("start-up", "seconds")
        print_row("--help", f"{(help_seconds := min(ours('--help')[0] for _ in range(3))):.2f}")
        for name in ("streamforest", "sklearn.ensemble"):
            print_row(
                f"from {name} import IsolationForest",
                f"{run(folder, '-c', f'from {name} import IsolationForest')[0]:.2f}",
            )
        print_row("demo, with all compilation", f"{(cold := ours('demo', NUMBA_CACHE_DIR=f'{folder}/cache')[0]):.0f}")
        growth = max(
            ours(command, "10M.parquet")[1] - ours(command, "1M.parquet")[1] for command in ("score", "backtest")
        )
    targets.at_least(
        "score on five million rows, worst ratio", min(ratios["score", "5M.csv"], ratios["score", "5M.parquet"]), 3
    )
    targets.at_least("any command, worst ratio", np.nanmin(list(ratios.values())), 1)
    targets.at_most("MB gained from one to ten million rows", growth, 50)
    targets.at_most("--help, seconds", help_seconds, 0.3)
    targets.at_most("first demo, seconds", cold, 60)
