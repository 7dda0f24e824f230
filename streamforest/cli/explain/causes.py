"""Why one row opened no incident, in sentences."""

from collections.abc import Iterator
from datetime import UTC, datetime

import numpy as np

from streamforest.online.features.harmless import find_harmless_moves
from streamforest.online.incidents.rule import LEAST_MODEL_ROWS
from streamforest.online.series.times import DAY
from streamforest.online.verdicts.verdict import WORSE, Verdict
from streamforest.online.wording import printable, show_number
from streamforest.runtime.oncall.desk import find_standings
from streamforest.runtime.oncall.entity_trace import EntityTrace, Observation
from streamforest.runtime.phrases import phrase, phrase_alerts, phrase_time, phrase_verdict

_LEAST_TOLD_URGENCY = 0.005  # Which is shown as 1%.


def list_causes(trace: EntityTrace, observation: Observation) -> Iterator[str]:
    job = trace.processor.job
    if observation.read("is_muted"):
        mute = find_mute(trace, observation, datetime.fromtimestamp(observation.time, UTC))
        yield f"It was muted, so nothing was judged or learnt. {phrase_given(mute) if mute else ''}".rstrip()
    elif observation.is_alarmed and (dismissals := list_dismissals(trace, None)):
        yield f"It would have, for {phrase(observation.reasons, job) or 'an earlier record'}."
        yield f"But its like had been dismissed. {phrase_given(dismissals[-1])}"
        yield f"It pages again for another fault, a move over {WORSE:g} times as large, or one that lasts far longer."
    elif observation.read("is_unlearnt") and not observation.read("is_in_burst"):
        yield "It is new, and far from its peers. A start may be busy, so that pages only after half an hour."
    elif not observation.read("can_page"):
        yield (
            f"It was too new, with {trace.n_rows:,} records in this replay. A steady series can page from about "
            f"its 100th record, and other streams once the model has seen {LEAST_MODEL_ROWS:,}."
        )
        yield from _tell_of_head(trace, observation)
    else:
        yield from _weigh(trace, observation)


def find_mute(trace: EntityTrace, observation: Observation, time: datetime) -> Verdict | None:
    tags = trace.processor.pipeline.tags.read(observation.read("tags"))
    return next((mute for mute in _list_in_force(trace, "mute", time) if mute.covers(trace.entity, tags)), None)


def list_dismissals(trace: EntityTrace, sign: str | None) -> list[Verdict]:
    """With this sign or, without one, of any anomaly."""
    dismissals = _list_answers(trace, "dismiss")
    return [each for each in dismissals if (sign in each.signs if sign else each.moves)]


def phrase_given(verdict: Verdict) -> str:
    note = f" ({printable(verdict.note)})" if verdict.note else ""
    given = phrase_time(verdict.time.timestamp(), True)
    return f"Verdict {printable(verdict.id)}, of {given}: {phrase_verdict(verdict)}{note}."


def _list_answers(trace: EntityTrace, kind: str) -> list[Verdict]:
    in_force = _list_in_force(trace, kind, datetime.fromtimestamp(trace.moment, UTC))
    return [verdict for verdict in in_force if trace.entity in verdict.entities]


def _list_in_force(trace: EntityTrace, kind: str, time: datetime) -> list[Verdict]:
    given = [verdict for verdict in trace.processor.pipeline.book.given.values() if verdict.time <= time]
    standings = find_standings(given, time)
    return [verdict for verdict, standing in standings if standing == "in force" and verdict.kind == kind]


def _weigh(trace: EntityTrace, observation: Observation) -> Iterator[str]:
    job = trace.processor.job
    urgency = observation.read("urgencies")
    score = observation.read("scores")
    is_flagged = score >= job.threshold
    causes = list(_list_harmless(trace, observation))
    if observation.read("is_in_routine"):
        causes.append("It was in a routine: a move that it has made before, at about this time.")
    if urgency >= _LEAST_TOLD_URGENCY:
        what = phrase(observation.reasons, job) or "A field was a little unusual"
        causes.append(f"{what}.")
        if urgency < 1:
            causes.append(f"That is {urgency:.0%} of the evidence that a page needs. It grows if the fault holds.")
            causes.append("Each 3 more of `incidents.sensitivity` halve what is needed. Try it with `backtest`.")
        else:
            causes.append("That would be enough, but the series was still too new, or this belongs to its last page.")
    elif is_flagged:
        causes.append(f"The record was flagged, with a score of {score:.1f}: {phrase(observation.reasons, job)}.")
        if observation.read("is_relearning"):
            causes.append("But the model was catching up with a new normal, and its scores do not page meanwhile.")
        elif observation.read("is_event"):
            causes.append("But a flag is no page. That takes a score that chance gives only about once a week.")
        else:
            causes.append("But a flag is no page. That takes a run of them, which the entity's past does not explain.")
    causes += _tell_of_head(trace, observation)
    if not causes:
        causes.append(_tell_of_calm(trace, observation))
    if observation.read("is_series") and observation.read("ages") < DAY and observation.is_outside.any():
        causes.append("It had been followed for less than a day, in which a page needs more evidence.")
    yield from causes
    if accepts := _list_answers(trace, "accept"):
        yield f"What is normal for it had been changed. {phrase_given(accepts[-1])}"


def _tell_of_head(trace: EntityTrace, observation: Observation) -> Iterator[str]:
    job = trace.processor.job
    model = observation.step.model
    probability = observation.read("yes_probabilities")
    if not (job.labels and model and model.head and probability > 1 / 2):
        return
    if observation.read("is_head_flagged") and observation.read("scores") < job.threshold:
        yield f"The head flagged the record: {phrase(observation.reasons, job)}."
    yield f"The head gave {job.labels.field} a probability of {probability:.0%}, and {phrase_alerts(model.head, job)}."


def _tell_of_calm(trace: EntityTrace, observation: Observation) -> str:
    if not observation.read("is_series"):
        return f"Nothing was unusual: its score was under the threshold of {trace.processor.job.threshold:g}."
    outside = [trace.reader.names[index] for index in np.flatnonzero(observation.is_outside)]
    if outside:
        return f"{', '.join(outside)} lay outside the expected range, but not far enough past its own past to count."
    return "Nothing was unusual: no field was outside its expected range."


def _list_harmless(trace: EntityTrace, observation: Observation) -> Iterator[str]:
    reader = trace.reader
    least, most = (ends[reader.columns] for ends in find_harmless_moves(trace.processor.job))
    values, lows, highs = observation.point.cells[0]
    moves = values - (lows / 2 + highs / 2)
    is_outside = observation.is_outside
    if not observation.read("is_series"):  # Its range is only the typical value.
        is_outside &= observation.read("raw_scores") > observation.read("model_scores")
    for index in np.flatnonzero(is_outside & (least < moves) & (moves < most)).tolist():
        field = reader.fields[index]
        way = "up" if moves[index] > 0 else "down"
        is_wrong_way = field.direction not in ("both", way)
        setting = f"direction: {field.direction}" if is_wrong_way else f"min_change: {field.min_change:g}"
        move = show_number(float(abs(moves[index])))
        yield f"{reader.names[index]} was {way} by {move}, which the job calls harmless with `{setting}`."
