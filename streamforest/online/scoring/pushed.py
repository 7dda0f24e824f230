"""Classifiers, regressors and embeddings that were fitted offline, and run beside the job's own model.

They read the fields' own values, not features, so they answer as they do offline, from the first record on.
"""

from dataclasses import dataclass
from typing import Any, Literal

import numpy as np

from streamforest.errors import ModelError
from streamforest.job import Job
from streamforest.online.rows import Indices
from streamforest.online.step import Reason, Step
from streamforest.records.encode import Column, Constant
from streamforest.records.layout import Layout
from streamforest.trees.leaves import Leaves
from streamforest.trees.tables import Floats

FLAGGING_PROBABILITY = 0.5  # Above which the estimator's own `predict` says yes.

Role = Literal["head", "embedding"]


@dataclass(frozen=True, eq=False)
class Pushed:
    """Its members are the stored format. scikit-learn is imported only by a job that has one."""

    id: str
    estimator: Any

    def __post_init__(self) -> None:
        if not (isinstance(self.id, str) and hasattr(self.estimator, "_model")):
            raise ModelError("a pushed model needs an id and a fitted estimator")

    @property
    def role(self) -> Role:
        return "head" if hasattr(self.estimator, "predict") else "embedding"


class PushedModel:
    """One that has been matched with a job's fields."""

    def __init__(self, pushed: Pushed, job: Job) -> None:
        self.pushed = pushed
        self._columns = match_columns(pushed.estimator, job)
        if getattr(pushed.estimator, "n_outputs_", 1) != 1:
            raise ModelError("the model predicts several outputs, and a result has room for one")
        layout = Layout.of(job)
        self._names = [layout.names[column] for column in self._columns]
        self._categories = layout.find("category")
        self._label = job.labels.field if job.labels else "a rare event"
        # Only a RareEventClassifier's yes is known to be an anomaly. It is the one classifier that gives reasons.
        is_silenced = job.labels and job.labels.alerts == "none"
        self.may_flag = pushed.role == "head" and hasattr(pushed.estimator, "explain") and not is_silenced
        self._answer(np.zeros((1, len(self._columns))))  # Compiles its kernels.

    def describe(self, step: Step) -> dict[str, Column]:
        """The members that it gives the rows' results."""
        if self.may_flag:  # It has predicted already.
            return self._describe_shares(np.column_stack([1 - step.yes_probabilities, step.yes_probabilities]))
        return self._answer(step.values.take(self._columns, axis=1))

    def predict_yes(self, step: Step) -> Floats:
        """Each row's probability, from one that may flag."""
        from streamforest.estimator import Hashed

        shares: Floats = self.pushed.estimator.predict_proba(Hashed(step.values.take(self._columns, axis=1)))
        return shares[:, 1]

    def explain(self, step: Step, places: Indices) -> list[list[Reason]]:
        """Why it has flagged the rows at these places."""
        from streamforest.estimator import Hashed

        estimator = self.pushed.estimator
        values = step.values[places]
        texts: dict[float, str] = {}
        if step.rows.texts is not None:
            hashes = values[:, self._categories].ravel().tolist()
            texts = dict(zip(hashes, step.rows.texts[places].ravel().tolist(), strict=True))
        explained: list[list[Reason]] = estimator.explain(Hashed(values.take(self._columns, axis=1), texts))
        names = dict(zip(estimator._list_names(), self._names, strict=True))
        for reasons, probability in zip(explained, step.yes_probabilities[places].tolist(), strict=True):
            for reason in reasons:
                reason.update(
                    field=names[reason["field"]], kind="predicted", label=self._label, probability=probability
                )
        return explained

    def find_leaves(self, values: Floats) -> Leaves:
        """Of an embedding, for rows of the job's fields."""
        from streamforest.estimator import Hashed

        leaves: Leaves = self.pushed.estimator.apply(Hashed(values.take(self._columns, axis=1)))
        return leaves

    def _answer(self, values: Floats) -> dict[str, Column]:
        from streamforest.estimator import Hashed

        estimator = self.pushed.estimator
        rows = Hashed(values)
        if self.pushed.role == "embedding":
            return {"embedding": estimator.apply(rows).tolist(), "embedding_version": Constant(self.pushed.id)}
        if not hasattr(estimator, "classes_"):
            return {"prediction": estimator.predict(rows).tolist(), "head": Constant(self.pushed.id)}
        return self._describe_shares(estimator.predict_proba(rows))

    def _describe_shares(self, shares: Floats) -> dict[str, Column]:
        estimator = self.pushed.estimator
        is_yes_or_no = estimator.classes_.tolist() == [0, 1]
        return {
            "prediction": estimator.classes_[shares.argmax(axis=1)].tolist(),
            "probability": (shares[:, 1] if is_yes_or_no else shares.max(axis=1)).tolist(),
            "head": Constant(self.pushed.id),
        }


def match_columns(estimator: Any, job: Job) -> Indices:
    """For each of an estimator's columns, the job's: by name or, if it was fitted on an array, by place."""
    layout = Layout.of(job)
    names = list(getattr(estimator, "feature_names_in_", layout.names))
    if len(names) != estimator.n_features_in_:
        raise ModelError(f"the model has {estimator.n_features_in_} unnamed columns, and the job {len(names)} fields")
    places = {name: place for place, name in enumerate(layout.names)}
    categories = {category.column for category in estimator._categories}
    for column, name in enumerate(names):
        if name not in places:
            raise ModelError(f"the model reads {name!r}, which is not among the job's fields")
        if column in estimator._time_columns:
            raise ModelError(f"the model reads {name!r} as a date or a duration: fit it on numbers instead")
        field = layout.fields[places[name]]
        if field.type == "counter" or (field.function and not field.of):
            raise ModelError(f"the job turns {name!r} into a rate or a function's result, unlike the model")
        if (column in categories) != (field.type == "category"):
            raise ModelError(f"{name!r} must be a category in both the model and the job, or in neither")
    return np.array([places[name] for name in names], np.intp)
