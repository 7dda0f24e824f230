import numpy as np
import pandas as pd
import pytest

from tests import events
from tests.runtime.offline.propose.test_jobs import propose_for, settings_of

CATEGORY = {"type": "category"}


@pytest.mark.parametrize("make", [lambda: events.purchases(0, 200), lambda: events.logins(0, 200)])
def test_the_job_is_the_one_that_would_be_written_by_hand(make):
    stream = make()
    proposal = propose_for({"id": f"e{number}"} | record for number, record in enumerate(stream.records))
    assert proposal.entity == [stream.job["entity"]]
    assert settings_of(proposal) == {name: settings or {} for name, settings in stream.job["fields"].items()}
    assert proposal.kept == ["id"]


@pytest.mark.parametrize("seconds", [3, 3_000])
def test_names_tell_where_the_sample_has_hardly_any_card_twice(seconds):
    random = np.random.default_rng(0)
    cards = random.integers(10**7, size=3_000)
    frame = pd.DataFrame(
        {
            "timestamp": events.START + np.sort(random.integers(seconds, size=len(cards))),
            "device_id": [f"d{card}" for card in cards],
            "card_type": np.where(cards % 2, "debit", "credit"),
            "card_id": cards,
            "merchant_id": random.integers(1_000, size=len(cards)),
            "note": [f"order {card} of {number}" for number, card in enumerate(cards)],
            "amount": random.lognormal(3, 1, len(cards)).round(2),
        }
    )
    proposal = propose_for(frame)
    assert proposal.entity == ["card_id"]
    assert settings_of(proposal) == dict.fromkeys(["device_id", "card_type", "merchant_id"], CATEGORY) | {"amount": {}}


def test_an_actor_without_a_telling_name_is_found_by_what_goes_with_it():
    records = events.purchases(0, 200).records
    renamed = [{"shop": record["shop"], "inhaber": record.pop("card"), **record} for record in records]
    assert propose_for(renamed).entity == ["inhaber"]
