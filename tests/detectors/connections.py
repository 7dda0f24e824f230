"""Generated records of network connections: nearly constant columns, very heavy tails, and rates piled at 0 and 1."""

import numpy as np

# Columns that are 0 in most records: the share that are not, and the Pareto shape of their values (None for a flag).
RARE = [(1e-4, None), (1e-4, 2), (1e-3, 2), (2e-3, None), (1e-3, 3), (6e-4, 3), (5e-3, 0.5), (6e-3, 0.5), (3e-3, 1)]
RARE += [(5e-3, 3), (1.3e-2, None), (1.6e-2, 0.9), (2e-5, None), (0, None), (0, None), (3e-4, 1), (4e-4, None)]
RATES = ["syn", "service_syn", "host_syn", "host_service_syn", "reject", "service_reject", "host_reject"]
RATES += ["host_service_reject", "other_service", "other_host", "host_other_service", "same_port", "host_other_host"]


def some(random, n_rows, share):
    return random.random(n_rows) < share


def ordinary_columns(random, n_rows):
    is_web = some(random, n_rows, 0.57)
    is_lookup = ~is_web & some(random, n_rows, 0.4)
    is_rejected = some(random, n_rows, 0.04)
    is_unanswered = some(random, n_rows, 0.005)
    has_data = ~is_rejected & ~is_unanswered

    columns = {rate: some(random, n_rows, 0.04) * random.beta(0.35, 2, n_rows) for rate in RATES}
    for rate in RATES[:2]:
        columns[rate][is_unanswered] = 1
    for rate in RATES[2:4]:
        columns[rate][is_unanswered] = random.beta(0.3, 0.6, is_unanswered.sum())
    for rate in RATES[4:6]:
        columns[rate][is_rejected] = 1
    for rate in RATES[6:8]:
        columns[rate][is_rejected] = random.beta(0.8, 0.25, is_rejected.sum())
    columns["other_host"] = some(random, n_rows, 0.35) * random.beta(0.5, 0.9, n_rows)
    columns["same_port"] = random.beta(0.15, 1, n_rows)

    columns["seconds"] = some(random, n_rows, 0.12) * np.minimum(random.lognormal(2, 3, n_rows), 40_000).round()
    columns["sent"] = has_data * np.exp(5.4 + 1.1 * random.standard_t(5, n_rows)).round()
    columns["received"] = has_data * ~is_lookup * np.exp(7 + 1.2 * random.standard_t(8, n_rows)).round()
    columns["logged_in"] = has_data & ~is_lookup
    count = np.minimum(np.ceil(random.lognormal(np.where(is_lookup, 3.6, 1.4), 1.2)), 511)
    columns["count"] = count
    columns["service_count"] = np.minimum(count + random.poisson(3, n_rows), 511)
    columns["same_service"] = 1 - np.minimum(1, 4 * columns["other_service"])
    columns["host_count"] = np.minimum(random.exponential(220, n_rows), 255).round()
    columns["host_same_service"] = np.where(is_web, 1, random.beta(0.5, 0.35, n_rows))
    columns["host_service_count"] = (255 * columns["host_same_service"] * random.beta(1, 0.15, n_rows)).round()

    is_odd = some(random, n_rows, 0.01)  # Harmless, but each has a few columns that look like an attack's.
    for name, value in {"same_service": 0.1, "host_same_service": 0, "host_service_count": 1, "count": 200}.items():
        columns[name] = np.where(is_odd & some(random, n_rows, 0.7), value, columns[name])
    for rate in [*RATES[8:], *RATES[2:4], *RATES[6:8]]:
        columns[rate] = np.where(is_odd & some(random, n_rows, 0.35), random.beta(1, 0.6, n_rows), columns[rate])
    return columns


def flood(random, n_rows):
    """Connections that are never completed. No value is one that normal records lack."""
    return dict.fromkeys(RATES[:4], 1) | {
        "count": random.integers(80, 300, n_rows),
        "service_count": random.integers(1, 25, n_rows),
        "same_service": random.uniform(0, 0.2, n_rows),
        "other_service": random.uniform(0.05, 0.08, n_rows),
    }


def scan(random, n_rows):
    """Rejected connections to many ports of one host."""
    rates = [*RATES[4:8], "other_service", "host_other_service"]
    return {rate: random.beta(4, 0.4, n_rows) for rate in rates} | {
        "count": random.integers(1, 511, n_rows),
        "service_count": 1,
        "same_service": random.uniform(0, 0.1, n_rows),
    }


def connections(n_rows, seed, attack=None):
    """(n_rows, 40): normal records, or those of `flood` or `scan`."""
    random = np.random.default_rng(seed)
    columns = ordinary_columns(random, n_rows)
    rare = np.zeros((len(RARE), n_rows))
    if attack:
        columns |= dict.fromkeys([*RATES, "seconds", "sent", "received", "logged_in"], 0)
        columns["host_count"] = 255
        columns["host_service_count"] = random.integers(1, 25, n_rows)
        columns["host_same_service"] = columns["host_service_count"] / 255
        columns |= attack(random, n_rows)
    else:
        is_admin = some(random, n_rows, 0.002)  # Their rare values come together.
        for values, (share, shape) in zip(rare, RARE, strict=True):
            sizes = np.floor(1 + random.pareto(shape, n_rows)) if shape else 1
            values[:] = some(random, n_rows, np.where(is_admin, min(0.7, 200 * share), share)) * sizes
    return np.column_stack([*np.broadcast_arrays(*columns.values()), *rare]).astype(float).round(2)
