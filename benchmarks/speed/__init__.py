"""Each feature, through each interface, beside its fastest peer. No input here was tuned to."""
