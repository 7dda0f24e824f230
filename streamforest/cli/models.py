"""What `streamforest models` does."""

from collections.abc import Iterator
from contextlib import closing, contextmanager
from dataclasses import replace
from datetime import UTC, datetime
from pathlib import Path

import click

from streamforest.errors import BrokerError, JobError, ModelError
from streamforest.job import Job
from streamforest.online.scoring.generation import Generation
from streamforest.online.stored.models import StoredModel
from streamforest.runtime.kafka.connection import connect, open_reader
from streamforest.runtime.kafka.sink import KafkaReceipt
from streamforest.runtime.kafka.topics import MissingTopicError
from streamforest.runtime.offline.model_files import load_model, pack_model
from streamforest.runtime.replica.catalogue import Catalogue, Entry, EntryKind, ModelList
from streamforest.writing import write_atomically

_PATIENCE_SECONDS = 30  # For a write: a person is waiting.
_UNLISTED_KINDS = "baselines", "own-embedding"  # They only go with models.


def list_models(job: Job) -> None:
    header = f"{'model':14}{'published (UTC)':21}{'rows':>9}"
    try:
        models = _read(job)
    except MissingTopicError as error:
        click.echo(header)
        click.echo(f"{error}, so the job has no model yet", err=True)
        return
    # A model that was pinned or published again has several entries. The first gives its time, and the last its state.
    first_times: dict[str, int] = {}
    last_entries: dict[str, Entry] = {}
    for entry in (each for each in models.entries if each.kind not in _UNLISTED_KINDS):
        first_times[entry.id] = min(entry.time, first_times.get(entry.id, entry.time))
        last_entries[entry.id] = entry
    click.echo(header)
    oldest_first = sorted(last_entries.values(), key=lambda entry: first_times[entry.id])
    for entry in reversed(oldest_first):
        published = f"{datetime.fromtimestamp(first_times[entry.id], UTC):%Y-%m-%d %H:%M:%S}"
        click.echo(f"{entry.id:14}{published:21}{entry.n_rows:9,}  {_describe(entry, models)}".rstrip())


def _describe(entry: Entry, models: ModelList) -> str:
    notes = {
        "current": entry == models.current,
        "pinned": entry.kind == "pin",
        f"pushed {entry.kind}": entry.kind in ("head", "embedding"),
        "other fields": entry.fingerprint != models.fingerprint,
    }
    return ", ".join(note for note, applies in notes.items() if applies)


def pull_model(job: Job, name: str | None, output: Path) -> None:
    """Without a name, all that is in use."""
    models = _read(job)
    pushed = [] if name else models.pushed
    entry = pushed[0] if pushed and models.current is None else _find(models, name)
    stored = models.load_whole(entry)
    if job.output.embedding and stored.generation and not stored.generation.output_embedding:
        stored = stored._replace(generation=replace(stored.generation, output_embedding=models.load_own_embedding()))
    if pushed:
        stored = stored._replace(pushed=tuple(each for one in pushed for each in models.load_whole(one).pushed))
    write_atomically(output, pack_model(stored))
    click.echo(f"wrote the model {entry.id} to {output}", err=True)


def push_model(job: Job, file: Path, *, pin: bool) -> None:
    stored = load_model(file, job)
    with _open(job) as catalogue:
        for pushed in stored.pushed:
            _replace(catalogue, pushed.role, StoredModel(job, None, pushed=(pushed,)), pushed.id)
            click.echo(f"the {pushed.role} is in use until another is pushed, or `models unpin`", err=True)
        if stored.generation:
            _push_generation(catalogue, stored, stored.generation, pin=pin)
    click.echo((stored.generation or stored.pushed[0]).id)


def _push_generation(catalogue: Catalogue, stored: StoredModel, generation: Generation, *, pin: bool) -> None:
    """Its baselines go first, so that no record is scored without them."""
    baselines = stored._replace(generation=None, calls=None, pushed=()) if stored.partitions else None
    pinned = None if pin else catalogue.find_latest("pin")
    if pinned is None:
        _replace(catalogue, "baselines", baselines, generation.id)
    _, receipt = catalogue.publish(generation, catalogue.epoch)
    _confirm(receipt)
    if pin:
        _pin(catalogue, generation)
    elif pinned:
        click.echo(f"the pinned model {pinned.id} stays in use, with its baselines, until it is unpinned", err=True)


def _replace(catalogue: Catalogue, kind: EntryKind, stored: StoredModel | None, name: str) -> None:
    if stored:
        _confirm(catalogue.add(stored, kind, name))
    _confirm(catalogue.erase([entry for entry in catalogue.entries if entry.kind == kind]))


def pin_model(job: Job, name: str | None) -> None:
    """Without a name, unpin."""
    with _open(job) as catalogue:
        entry = _find(catalogue, name) if name else None
        if entry and entry.fingerprint != catalogue.fingerprint:
            raise ModelError(f"the model {name} was built for other fields than the job's")
        _pin(catalogue, catalogue.load(entry) if entry else None)
        if entry is None:
            _confirm(catalogue.erase([each for each in catalogue.entries if each.kind in ("head", "embedding")]))


def _pin(catalogue: Catalogue, generation: Generation | None) -> None:
    if generation:
        _, receipt = catalogue.publish(generation, catalogue.epoch, "pin")
        _confirm(receipt)
    _confirm(catalogue.erase([entry for entry in catalogue.entries if entry.kind == "pin"]))


@contextmanager
def _open(job: Job) -> Iterator[Catalogue]:
    with connect(job) as cluster:
        catalogue = Catalogue(job, cluster)
        catalogue.refresh(to_end=True)
        yield catalogue


def _read(job: Job) -> ModelList:
    """Creates no topic, and needs only the right to read this one."""
    if not job.kafka.get("bootstrap_servers"):
        raise JobError("a job's models are kept on Kafka, so it needs `kafka.bootstrap_servers`")
    with closing(open_reader(job, job.model_topic)) as tail:
        models = ModelList(job, tail)
        models.refresh(to_end=True)
    return models


def _find(models: ModelList, name: str | None) -> Entry:
    """Without a name, the current one."""
    if not name:
        if models.current is None:
            raise ModelError("the job has no model yet")
        return models.current
    for entry in models.entries:
        if entry.id == name and entry.kind not in _UNLISTED_KINDS:
            return entry
    raise ModelError(f"the model {name} is not kept; see `streamforest models list`")


def _confirm(receipt: KafkaReceipt) -> None:
    if not receipt.acknowledged(_PATIENCE_SECONDS):
        raise BrokerError("could not write to the models topic: no answer in time")
