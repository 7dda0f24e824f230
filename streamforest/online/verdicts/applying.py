"""What verdicts do to the incidents that are open when they take effect."""

import numpy as np

from streamforest.online.entities.names import NO_SLOT
from streamforest.online.entities.registry import Registry
from streamforest.online.incidents.events import Hold, Incident
from streamforest.online.incidents.ledger import Ledger
from streamforest.online.incidents.signs import find_main_sign
from streamforest.online.verdicts.book import ACCEPTED, INTERRUPTED, UNACCEPTED, Book
from streamforest.online.verdicts.holds import find_hold, make_hold
from streamforest.online.verdicts.verdict import Verdict

_ROUNDING = 1e-3  # Seconds. Events give their times in microseconds.


def apply_verdicts(book: Book, ledger: Ledger, registry: Registry, now: float, given_by: float) -> None:
    """Call it between steps. It can be repeated, as it is after a restart."""
    new, undone = book.advance(now, given_by)
    for verdict in undone:
        if verdict.kind == "accept":
            slots = registry.look_up(verdict.entities) if registry.has_entities else registry.slots
            book.answer(np.setdiff1d(slots[slots != NO_SLOT], ledger.slots), UNACCEPTED)
    for slot, incident in ledger.list_open():
        answers = [verdict for verdict in new if _answers(verdict, incident)]
        mute = book.find_mute(incident.entity, incident.tags)
        if any(verdict.kind == "accept" for verdict in answers):
            ledger.close(slot, incident.kind, now, "accepted")
            book.answer(np.array([slot]), ACCEPTED)
        elif mute and incident.kind == "anomaly":
            ledger.close(slot, incident.kind, now, "muted")
            book.answer(np.array([slot]), INTERRUPTED)
        elif incident.hold:
            if not book.is_in_force(incident.hold.verdict):
                ledger.hold_or_release(slot, incident.kind, now, find_hold(book, incident))
        elif mute:
            ledger.hold_back(slot, incident.kind, now, "muted", Hold(mute.id))
        elif dismissals := [verdict for verdict in answers if verdict.kind == "dismiss"]:
            ledger.hold_back(
                slot, incident.kind, now, "dismissed", make_hold(dismissals[0], incident, is_answered=True)
            )


def _answers(verdict: Verdict, incident: Incident) -> bool:
    """Not by its id, which a backtest of a file does not share."""
    is_old_enough = verdict.opened_by is not None and incident.opened <= verdict.opened_by.timestamp() + _ROUNDING
    is_alike = find_main_sign(incident.reasons, incident.kind) in verdict.signs
    return is_old_enough and is_alike and incident.entity in verdict.entities
