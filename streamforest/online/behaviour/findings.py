"""What the behaviour stage finds of an event, from which its reasons are made."""

import numpy as np

FAR, NEW, RARE = range(3)

BURST = np.dtype(
    [
        ("surprise", "f4"),
        ("full_surprise", "f4"),  # As it would be if such bursts were not the entity's habit.
        ("evidence", "f4"),
        ("n_records", "i4"),
        ("seconds", "f4"),  # From the first of them to this one.
        ("gap", "f4"),  # Since the entity's last record, or NaN.
        ("usual_gap", "f4"),
    ]
)

# Of one field. Only `surprise` is always set, and a category has only `kind` besides.
ODDITY = np.dtype(
    [
        ("surprise", "f4"),
        ("kind", "i4"),
        ("size", "f4"),  # The logarithm of the value's,
        ("mean", "f4"),  # what was expected of that,
        ("deviation", "f4"),
        ("deviations", "f4"),  # and how far out its run is. NaN if that cannot be said.
        ("nonpositive", "f4"),  # The chance that was expected of that.
    ]
)
