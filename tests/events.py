"""Made-up streams of events, with attacks among honest people who travel, change devices and have busy spells."""

from collections import defaultdict
from typing import NamedTuple

import numpy as np

from streamforest import Job, Processor

START, HOUR, DAY = 1_767_225_600, 3_600, 86_400
COUNTRIES = np.array(["DE", "FR", "GB", "US", "ES", "PL", "BR", "IN", "NG", "VN"])
COUNTRY_SHARES = np.array([30, 20, 15, 15, 8, 6, 3, 2, 0.5, 0.5]) / 100


class Events(NamedTuple):
    records: list  # In order of time.
    attacks: list  # For each, the kind of attack that it belongs to, or None.
    job: dict


def in_order(events, job):
    events.sort(key=lambda event: event[0]["ts"])
    return Events([record for record, _ in events], [attack for _, attack in events], job)


def waking_times(random, count, days):
    """Mostly by day, and in the evening."""
    hours = np.where(random.random(count) < 0.6, random.normal(13, 3, count), random.normal(20, 2, count)) % 24
    return START + DAY * random.integers(days, size=count) + HOUR * hours


def elsewhere(random, home):
    return str(random.choice(COUNTRIES[home != COUNTRIES]))


def purchases(seed, n_cards=1_500, days=30, n_victims=20, first_attack_day=10):
    """Cards of very different activity. Some purchases come in pairs, some are refunds, and shops are many."""
    random, events = np.random.default_rng(seed), []
    homes = random.choice(COUNTRIES, n_cards, p=COUNTRY_SHARES).tolist()
    levels, spreads = random.lognormal(3.3, 0.8, n_cards), random.uniform(0.25, 0.7, n_cards)
    shops = random.zipf(1.3, (n_cards, 12)) % 3_000

    def add(time, card, attack=None, factor=1.0, **changed):
        amount = round(factor * levels[card] * random.lognormal(0, spreads[card]), 2)
        shop = shops[card, random.geometric(0.3) % 12] if random.random() < 0.8 else random.integers(3_000)
        usual = {"card": f"c{card}", "amount": amount, "country": homes[card], "device": f"d{card}", "shop": f"s{shop}"}
        events.append(({"ts": round(float(time), 3), **usual, **changed}, attack))

    for card in range(n_cards):
        replaced_at, left_at = START + DAY * random.uniform(0, [400, 250])
        abroad = elsewhere(random, homes[card])
        for time in waking_times(random, random.poisson(days * random.lognormal(0.2, 0.6)), days):
            changed = {"device": f"d{card}-2"} if time > replaced_at else {}
            changed |= {"country": abroad} if 0 < time - left_at < 5 * DAY else {}
            add(time, card, factor=-1 if random.random() < 0.01 else 1, **changed)
            if random.random() < 0.04:
                add(time + random.exponential(300), card, **changed)
    for number, card in enumerate(random.permutation(n_cards)[: 3 * n_victims].tolist()):
        time = START + DAY * random.uniform(first_attack_day, days - 1)
        if number % 3 == 0:
            for delay in random.exponential(15, 7).cumsum():
                add(time + delay, card, "card testing", 0.6)
        elif number % 3 == 1:
            stolen = {"country": elsewhere(random, homes[card]), "device": f"x{number}"}
            for delay in random.exponential(1_800, 3).cumsum():
                add(time + delay, card, "takeover", 1.5, **stolen)
        else:
            for delay in random.exponential(4 * HOUR, 2).cumsum():
                add(time + delay, card, "large amounts", 20)
    category = {"type": "category"}
    fields = {"amount": None, "country": category, "device": category, "shop": category}
    return in_order(events, {"name": "payments", "time": "ts", "entity": "card", "fields": fields})


def logins(seed, n_users=1_000, days=30, n_victims=20, first_attack_day=10):
    """People mistype and try again, have a few addresses that change, and use up to three browsers."""
    random, events = np.random.default_rng(seed), []
    homes = random.choice(COUNTRIES, n_users, p=COUNTRY_SHARES).tolist()
    browsers = random.zipf(1.5, (n_users, 3)) % 40

    def add(time, user, attack, ok, ip, country, browser):
        record = {"user": f"u{user}", "ok": ok, "ip": ip, "country": country, "browser": f"b{browser}"}
        events.append(({"ts": int(time), **record}, attack))

    for user in range(n_users):
        clumsiness, roaming, left_at = random.beta(1, 12), random.beta(1, 6), START + DAY * random.uniform(0, 250)
        abroad = elsewhere(random, homes[user])
        for time in waking_times(random, random.poisson(days * random.lognormal(0.4, 0.7)), days):
            is_away = 0 < time - left_at < 5 * DAY
            place = random.integers(10, 1_000) if is_away or random.random() < roaming else random.integers(2)
            source = f"10.{user}.{place}", abroad if is_away else homes[user], browsers[user, random.geometric(0.8) % 3]
            while random.random() < clumsiness:
                add(time, user, None, False, *source)
                time += 3 + random.exponential(10)
            add(time, user, None, True, *source)
    for number, user in enumerate(random.permutation(n_users)[: 2 * n_victims].tolist()):
        time = START + DAY * random.uniform(first_attack_day, days - 1)
        if number % 2:
            for delay in random.exponential(20, 20).cumsum():
                add(time + delay, user, "guessing", False, f"198.{number}", homes[user], browsers[user, 1])
        else:
            source = f"198.{number}", elsewhere(random, homes[user]), 40 + number % 5
            for delay in random.exponential(1_800, 2).cumsum():
                add(time + delay, user, "stolen password", True, *source)
    fields = {"ok": None} | {name: {"type": "category"} for name in ("ip", "country", "browser")}
    return in_order(events, {"name": "logins", "time": "ts", "entity": "user", "fields": fields})


def api_calls(seed, n_keys=200, days=4, n_victims=15, first_attack_day=2):
    """Sessions of calls, from keys whose activity spans a factor of a thousand. Sizes have a heavy tail."""
    random, events = np.random.default_rng(seed), []
    sizes, paths = random.lognormal(8, 1.5, n_keys), random.integers(30, size=(n_keys, 4))
    sessions = np.minimum(random.lognormal(1.8, 1.2, n_keys), 300)

    def add(time, key, attack=None, factor=1.0, path=None):
        size = int(factor * sizes[key] * np.exp(0.4 * random.standard_t(6)))
        path = paths[key, random.geometric(0.6) % 4] if path is None else path
        events.append(({"ts": round(float(time), 3), "key": f"k{key}", "bytes": size, "path": f"/{path}"}, attack))

    for key in range(n_keys):
        for time in waking_times(random, random.poisson(days * sessions[key]), days):
            for delay in random.exponential(8, random.geometric(1 / 5)).cumsum():
                add(time + delay, key)
    for number, key in enumerate(random.permutation(n_keys)[: 2 * n_victims].tolist()):
        time = START + DAY * random.uniform(first_attack_day, days - 0.1)
        if number % 2:
            for delay in random.exponential(0.5, 150).cumsum():
                add(time + delay, key, "scraping")
        else:
            for delay in random.exponential(60, 3).cumsum():
                add(time + delay, key, "export", 100, path=99)
    fields = {"bytes": None, "path": {"type": "category"}}
    return in_order(events, {"name": "calls", "time": "ts", "entity": "key", "fields": fields})


class Figures(NamedTuple):
    flagged: dict  # By kind of attack, the share of victims.
    paged: dict
    honest_flagged: float  # The share of records, in the second half.
    false_pages: int


def run_events(events, **settings):
    processor = Processor(Job.from_dict(events.job | settings))
    return processor.process(events.records), processor.take_events()


def measure(events, results, incidents):
    opened = {event["record"] for event in incidents if event["event"] == "open" and event["kind"] != "fleet"}
    flagged, paged, honest = defaultdict(dict), defaultdict(dict), []
    for number, (attack, result) in enumerate(zip(events.attacks, results, strict=True)):
        if attack:
            victim = result["entity"]
            flagged[attack][victim] = flagged[attack].get(victim, False) or result["anomaly"]
            paged[attack][victim] = paged[attack].get(victim, False) or result["id"] in opened
            opened.discard(result["id"])
        elif 2 * number >= len(results):
            honest.append(result["anomaly"])

    def shares(found):
        return {attack: float(np.mean(list(found[attack].values()))) for attack in sorted(found)}

    return Figures(shares(flagged), shares(paged), float(np.mean(honest)), len(opened))
