"""`Processor.process` on frames against the same records as dicts, in CPU time."""

import time

import numpy as np
import pandas as pd
import polars as pl

from streamforest import Job, Processor

HOSTS = 100
FIELDS = [f"f{number}" for number in range(8)]
JOB = Job.from_dict({"name": "hosts", "time": "ts", "entity": "host", "fields": FIELDS})
WARM_UP_ROWS = 20_000
CALLS = {1: 100, 100: 100, 10_000: 10, 200_000: 1}  # By the rows in each.
REPEATS = 3
FORMS = {"dicts": lambda frame: frame.to_dict("records"), "pandas": lambda frame: frame, "polars": pl.from_pandas}


def make_frame(n_rows: int) -> pd.DataFrame:
    rows = np.arange(n_rows)
    frame = pd.DataFrame(np.random.default_rng(0).standard_normal((n_rows, len(FIELDS))), columns=FIELDS)
    return frame.assign(ts=1_767_225_600 + 60 * (rows // HOSTS), host=[f"web-{row % HOSTS}" for row in rows])


def time_call(form: str, size: int) -> float:
    """The mean, in seconds. The model is frozen, so that no rebuild counts."""
    frame = make_frame(WARM_UP_ROWS + size * CALLS[size])
    processor = Processor(JOB)
    process = processor.process if form == "dicts" else processor.process_frame
    process(FORMS[form](frame[:WARM_UP_ROWS]))
    processor.learns = False
    calls = [FORMS[form](frame[first : first + size]) for first in range(WARM_UP_ROWS, len(frame), size)]
    started = time.process_time()
    for records in calls:
        process(records)
    return (time.process_time() - started) / len(calls)


def main() -> None:
    print(f"| rows in a call | {' | '.join(FORMS)} |")
    print("| --- " * (1 + len(FORMS)) + "|")
    for size in CALLS:
        best = [min(time_call(form, size) for _ in range(REPEATS)) for form in FORMS]
        print(f"| {size:,} | " + " | ".join(f"{1_000 * seconds:.3g} ms" for seconds in best) + " |")


if __name__ == "__main__":
    main()
