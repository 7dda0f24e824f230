"""What `streamforest demo` shows."""

from io import BytesIO

import numpy as np
from numpy.typing import NDArray
from rich.console import Console
from rich.table import Table

from streamforest.cli.fleet import FIELDS, HOSTS, INCIDENTS, MINUTES, generate_fleet, host_name
from streamforest.job import Job
from streamforest.runtime.replay import replay


def show_demo() -> None:
    console, job = Console(highlight=False), Job("demo", list(FIELDS))
    console.print(f"Generated data: {HOSTS} web servers report each minute for {MINUTES // 1_440} days.")
    console.print(f"{len(INCIDENTS)} incidents are injected. The detector is told only the names of the fields.\n")
    batches: list[NDArray[np.float64]] = []
    with console.status("Streaming (the first run also compiles the kernels)"):
        replay(job, BytesIO(generate_fleet()), None, lambda _, outcome: batches.append(outcome.scores))
    scores = np.concatenate(batches)
    flagged = scores >= job.threshold

    table = Table("incident", "host", "starts", "caught", "flagged", "top score", box=None, pad_edge=False)
    for incident in INCIDENTS:
        hits = np.flatnonzero(flagged[incident.rows()])
        day, minute = divmod(incident.start, 1_440)
        table.add_row(
            incident.story,
            host_name(incident.host),
            f"day {day + 1} {minute // 60:02d}:{minute % 60:02d}",
            f"[green]in minute {hits[0] + 1}" if len(hits) else "[red]missed",
            f"{len(hits)} of {incident.minutes}",
            f"{scores[incident.rows()].max():.1f}",
        )
    console.print(table)

    normal = np.delete(flagged, np.concatenate([incident.rows() for incident in INCIDENTS]))
    console.print(f"\nOf the other {len(normal):,} records, {normal.sum():,} were flagged ({normal.mean():.2%}).")
    console.print(
        f"A score of {job.threshold:g} means that one normal record in {10**job.threshold:,.0f} scores as high."
    )
    console.print("Next, try your own records: streamforest backtest --help")
