"""Working with frames: fit a detector and explain a row, and then backtest a job.

The saved model serves `streamforest score` and `streamforest models push`.
"""

import numpy as np
import pandas as pd

from streamforest import AnomalyForest, backtest, save

random = np.random.default_rng(0)
history = pd.DataFrame({"time": pd.date_range("2026-01-01", periods=10_000, freq="min")})
history["requests"] = random.uniform(100, 900, len(history))
history["cpu"] = history["requests"] / 10 + random.normal(0, 1, len(history))
history["region"] = random.choice(["eu", "us"], len(history), p=[0.7, 0.3])

detector = AnomalyForest(random_state=0).fit(history.drop(columns="time"))
today = pd.DataFrame({"requests": [500, 200, 500], "cpu": [50, 80, 50], "region": ["eu", "eu", "test"]})
print(today.assign(score=detector.anomaly_score(today)))
print(detector.explain(today.tail(2)))
save(detector, "model.sf")

history.loc[8_000:8_030, "cpu"] += 60
job = {"name": "web", "time": "time", "fields": {"requests": None, "cpu": None, "region": {"type": "category"}}}
found = backtest(job, history)  # In a notebook, `found` shows its plots.
print(found.incidents[["opened", "closed", "text"]].to_string())
print(history.join(found.scores["score"]).nlargest(3, "score"))
found.save_report("report.html")
