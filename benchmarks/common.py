"""Timing, data and reporting."""

import argparse
import sys
import time
from pathlib import Path

import numpy as np
from sklearn.model_selection import train_test_split


def data_folder(description):
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("data", type=Path, help="the folder that docs/benchmarks.md describes")
    return parser.parse_args().data


def load(path):
    with np.load(path) as file:
        return file["X"].astype(np.float64), file["y"]


def tabular_splits(path):
    """Three seeds, each with a 70/30 split by class of at most 10,000 shuffled rows."""
    for seed in range(3):
        X, y = load(path)
        if len(X) > 10_000:
            X, _, y, _ = train_test_split(X, y, train_size=10_000, stratify=y, random_state=seed)
        yield seed, *train_test_split(X, y, test_size=0.3, stratify=y, random_state=seed)


def race(calls, rounds=5, repeats=1):
    """The least CPU seconds that each call takes. They take turns, so that a busy spell falls on all of them."""
    best = dict.fromkeys(calls, np.inf)
    for _ in range(rounds):
        for name, call in calls.items():
            started = time.process_time()
            for _ in range(repeats):
                call()
            best[name] = min(best[name], (time.process_time() - started) / repeats)
    return best


def print_row(*cells):
    print("|", " | ".join(map(str, cells)), "|", flush=True)


def print_header(*cells):
    print()
    print_row(*cells)
    print_row(*["---"] * len(cells))


class Targets:
    def __init__(self):
        self._lines, self._missed = [], False

    def at_least(self, name, value, target):
        self._note(name, value, f"at least {target:.4g}", value >= target)

    def at_most(self, name, value, target):
        self._note(name, value, f"at most {target:.4g}", value <= target)

    def _note(self, name, value, target, is_met):
        self._lines.append(f"{'met   ' if is_met else 'MISSED'} {name}: {value:.4g} ({target})")
        self._missed |= not is_met

    def finish(self):
        print("", *self._lines, sep="\n")
        sys.exit(int(self._missed))
