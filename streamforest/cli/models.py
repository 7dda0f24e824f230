"""What `streamforest models` does."""

from collections.abc import Iterator
from contextlib import contextmanager
from datetime import UTC, datetime
from pathlib import Path

import click

from streamforest.errors import BrokerError, ModelError
from streamforest.job import Job
from streamforest.online.generation import Generation
from streamforest.runtime.catalogue import Catalogue, Entry
from streamforest.runtime.kafka.connection import connect
from streamforest.runtime.kafka.sink import KafkaReceipt
from streamforest.runtime.model_files import load_generation
from streamforest.writing import write_atomically

_PATIENCE_SECONDS = 30


def list_models(job: Job) -> None:
    with _open(job) as catalogue:
        click.echo(f"{'model':14}{'published (UTC)':21}{'rows':>9}")
        first_times = {entry.id: entry.time for entry in sorted(catalogue.entries, key=lambda entry: -entry.time)}
        latest = reversed({entry.id: entry for entry in catalogue.entries}.values())
        for entry in sorted(latest, key=lambda entry: -first_times[entry.id]):
            notes = {
                "current": entry == catalogue.current,
                "pinned": entry.kind == "pin",
                "other fields": entry.fingerprint != catalogue.fingerprint,
            }
            published = f"{datetime.fromtimestamp(first_times[entry.id], UTC):%Y-%m-%d %H:%M:%S}"
            click.echo(f"{entry.id:14}{published:21}{entry.n_rows:9,}  {', '.join(filter(notes.get, notes))}".rstrip())


def pull_model(job: Job, name: str | None, output: Path) -> None:
    with _open(job) as catalogue:
        entry = _find(catalogue, name)
        write_atomically(output, catalogue.read(entry))
    click.echo(f"wrote the model {entry.id} to {output}", err=True)


def push_model(job: Job, file: Path, *, pin: bool) -> None:
    generation = load_generation(file, job)
    with _open(job) as catalogue:
        _confirm(catalogue.publish(generation, catalogue.epoch)[1])
        if pin:
            _pin(catalogue, generation)
        elif catalogue.current and catalogue.current.kind == "pin":
            click.echo(f"the pinned model {catalogue.current.id} stays in use until it is unpinned", err=True)
    click.echo(generation.id)


def pin_model(job: Job, name: str | None) -> None:
    """Without a name, unpin."""
    with _open(job) as catalogue:
        entry = _find(catalogue, name) if name else None
        if entry and entry.fingerprint != catalogue.fingerprint:
            raise ModelError(f"the model {name} was built for other fields than the job's")
        _pin(catalogue, catalogue.load(entry) if entry else None)


def _pin(catalogue: Catalogue, generation: Generation | None) -> None:
    if generation:
        _confirm(catalogue.publish(generation, catalogue.epoch, "pin")[1])
    _confirm(catalogue.erase([entry for entry in catalogue.entries if entry.kind == "pin"]))


@contextmanager
def _open(job: Job) -> Iterator[Catalogue]:
    with connect(job) as cluster:
        catalogue = Catalogue(job, cluster)
        catalogue.refresh(to_end=True)
        yield catalogue


def _find(catalogue: Catalogue, name: str | None) -> Entry:
    if entry := next((each for each in catalogue.entries if each.id == name), None) if name else catalogue.current:
        return entry
    raise ModelError(
        f"the model {name} is not kept; see `streamforest models list`" if name else "the job has no model yet"
    )


def _confirm(receipt: KafkaReceipt) -> None:
    if not receipt.acknowledged(_PATIENCE_SECONDS):
        raise BrokerError("could not write to the models topic: no answer in time")
