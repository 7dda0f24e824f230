"""What `streamforest fit` does."""

from pathlib import Path

import click

from streamforest.cli.sources import Reporter, open_input
from streamforest.errors import InputError
from streamforest.job import Job
from streamforest.online.learning.learner import FIRST_MODEL_ROWS
from streamforest.online.learning.rebuilding import Rebuilder
from streamforest.online.processor import Processor
from streamforest.runtime.offline.model_files import save_processor
from streamforest.runtime.offline.replay import read_labels, read_records, replay_batches, schedule_labels

# Of the window, between rebuilds. Models before the last only keep incidents out of it, so they need not be as fresh.
_LEAST_CHANGE = 0.5


def fit_model(job: Job, path: str, output: Path, labels: Path | None) -> None:
    processor = Processor(job, Rebuilder(_LEAST_CHANGE))
    reporter = Reporter(processor)
    if labels:
        with labels.open("rb") as file:
            schedule_labels(processor, read_labels(job, file))
    with open_input(path, "Fitting") as file:
        replay_batches(processor, read_records(job, file), None, reporter.observe)
    reporter.finish()
    processor.pipeline.finish_learning()
    model = processor.pipeline.learner.model
    if model is None:
        raise InputError(f"a model needs {FIRST_MODEL_ROWS} readable records")
    save_processor(processor, output)
    click.echo(f"wrote the model {model.id}, of {model.n_rows:,} rows, to {output}", err=True)
