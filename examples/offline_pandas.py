"""Fitting on a frame. The saved model serves `streamforest score` and `streamforest models push`."""

import numpy as np
import pandas as pd

from streamforest import AnomalyForest, save

random = np.random.default_rng(0)
last_month = pd.DataFrame({"requests": random.uniform(100, 900, 20_000)})
last_month["cpu"] = last_month["requests"] / 10 + random.normal(0, 1, len(last_month))

detector = AnomalyForest(random_state=0).fit(last_month)
today = pd.DataFrame({"requests": [500, 200], "cpu": [50, 80]})
print(today.assign(score=detector.anomaly_score(today)))
print(detector.explain(today.tail(1)))
save(detector, "model.sf")
