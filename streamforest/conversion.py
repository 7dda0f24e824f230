"""Bringing a fitted scikit-learn tree or forest onto our kernels."""

from typing import Any

import numpy as np
from numpy.typing import NDArray
from sklearn import ensemble, tree
from sklearn.base import is_classifier
from sklearn.utils.validation import check_is_fitted

from streamforest.detectors.depth import DepthModel, average_path_length
from streamforest.detectors.estimators.isolation_forest import IsolationForest
from streamforest.embed.embedding import RandomTreesEmbedding
from streamforest.errors import ModelError
from streamforest.heads.bags import arrange_features
from streamforest.heads.ensemble import TreeEnsemble
from streamforest.heads.estimators import bagging, decision_trees, forests
from streamforest.heads.leaf_statistics import LeafStatistics
from streamforest.heads.leaf_values import LeafValues
from streamforest.sklearn_trees import ReadTree, copy_attributes, make_twin, read_tree
from streamforest.trees.forest import Forest, find_leaf_depths, join_splits
from streamforest.trees.tables import Floats

_TREES = {
    tree.DecisionTreeClassifier: decision_trees.DecisionTreeClassifier,
    tree.DecisionTreeRegressor: decision_trees.DecisionTreeRegressor,
    tree.ExtraTreeClassifier: decision_trees.DecisionTreeClassifier,
    tree.ExtraTreeRegressor: decision_trees.DecisionTreeRegressor,
}
_FORESTS = {
    ensemble.RandomForestClassifier: forests.RandomForestClassifier,
    ensemble.RandomForestRegressor: forests.RandomForestRegressor,
    ensemble.ExtraTreesClassifier: forests.ExtraTreesClassifier,
    ensemble.ExtraTreesRegressor: forests.ExtraTreesRegressor,
}
_BAGGING = {ensemble.BaggingClassifier: bagging.BaggingClassifier, ensemble.BaggingRegressor: bagging.BaggingRegressor}


def from_sklearn(estimator: Any) -> Any:
    """One of our estimators that gives the same answers as a fitted one of scikit-learn's, and that `save` can store.

    scikit-learn rounds X to float32 before it compares. The thresholds are moved so that the outcome is the same for
    every float64.

    Parameters
    ----------
    estimator : fitted scikit-learn estimator
        A decision tree or extra tree, a random forest, extra trees, bagged trees, an `IsolationForest` or a
        `RandomTreesEmbedding`. It is not changed.

    Returns
    -------
    estimator
        Ours of the same name, with the same parameters, classes and `feature_names_in_`.

    Raises
    ------
    ModelError
        For any other class, a subclass included.

    Examples
    --------
    >>> from sklearn.ensemble import RandomForestClassifier
    >>> theirs = RandomForestClassifier(10, bootstrap=False).fit([[0], [1]], ["low", "high"])
    >>> from_sklearn(theirs).predict([[0.1], [0.9]]).tolist()
    ['low', 'high']
    """
    convert = _CONVERTERS.get(type(estimator))
    if convert is None:
        known = ", ".join(sorted(kind.__name__ for kind in _CONVERTERS))
        raise ModelError(f"cannot convert a {_name(estimator)}. These of scikit-learn's can be converted: {known}")
    check_is_fitted(estimator)
    return convert(estimator)


def _name(estimator: Any) -> str:
    return f"{type(estimator).__module__.partition('.')[0]}.{type(estimator).__name__}"


def _convert_tree(theirs: Any) -> Any:
    ours = _make_supervised(theirs, _TREES[type(theirs)])
    ours._model = _read_supervised(theirs, np.arange(ours.n_features_in_), ours)
    return ours


def _convert_forest(theirs: Any) -> Any:
    ours = _make_supervised(theirs, _FORESTS[type(theirs)], oob_score=bool(theirs.oob_score))
    columns = np.arange(ours.n_features_in_)
    ours._model = TreeEnsemble.join([_read_supervised(member, columns, ours) for member in theirs.estimators_])
    ours._bags = []
    return ours


def _convert_bagging(theirs: Any) -> Any:
    first = theirs.estimators_[0]
    if type(first) not in _TREES or is_classifier(first) != is_classifier(theirs):
        raise ModelError(f"cannot convert a {_name(theirs)} of {_name(first)}: only bagged trees can be converted")
    _check_criterion(first)
    template = None if theirs.estimator is None else make_twin(theirs.estimator_, _TREES[type(first)])
    ours = _make_supervised(theirs, _BAGGING[type(theirs)], estimator=template)
    ours.n_outputs_ = first.n_outputs_
    members = zip(theirs.estimators_, theirs.estimators_features_, strict=True)
    ours._model = TreeEnsemble.join([_read_supervised(member, columns, ours) for member, columns in members])
    ours._bags = []
    counts = [np.bincount(columns, minlength=ours.n_features_in_) for columns in theirs.estimators_features_]
    ours._converted_features = [arrange_features(each) for each in counts]
    return ours


def _convert_isolation_forest(theirs: Any) -> IsolationForest:
    ours: IsolationForest = make_twin(theirs, IsolationForest)
    trees = []
    sizes = []
    for member, drawn in zip(theirs.estimators_, theirs.estimators_features_, strict=True):
        # A tree that drew every column is given X as it is, whatever the order of the draws.
        columns = np.sort(drawn) if len(drawn) == ours.n_features_in_ else drawn
        trees.append(read_tree(member.tree_, columns))
        sizes.append(member.tree_.n_node_samples[trees[-1].leaf_nodes])
    forest = _join(trees, ours.n_features_in_)
    path_lengths = find_leaf_depths(forest) + average_path_length(np.concatenate(sizes))
    ours._model = DepthModel(forest, path_lengths, int(theirs._max_samples))
    ours.offset_ = float(theirs.offset_)
    return ours


def _convert_embedding(theirs: Any) -> RandomTreesEmbedding:
    ours: RandomTreesEmbedding = make_twin(theirs, RandomTreesEmbedding, splitter="random")
    trees = [read_tree(member.tree_, np.arange(ours.n_features_in_)) for member in theirs.estimators_]
    for each, encoded in zip(trees, theirs.one_hot_encoder_.categories_, strict=True):
        if not np.array_equal(each.leaf_nodes, encoded):
            raise ModelError(
                f"cannot convert this {_name(theirs)}: its columns are not its leaves from left to right, "
                "as happens with max_leaf_nodes"
            )
    ours._model = _join(trees, ours.n_features_in_)
    copy_attributes(theirs, ours, "_sklearn_output_config")
    return ours


def _join(trees: list[ReadTree], n_features: int) -> Forest:
    return Forest(join_splits([each.splits for each in trees]), n_features)


def _check_criterion(theirs: Any) -> None:
    if not isinstance(getattr(theirs, "criterion", ""), str):
        raise ModelError(f"cannot convert a {_name(theirs)} whose criterion is an object: give the criterion's name")


def _make_supervised(theirs: Any, kind: type, **changes: Any) -> Any:
    _check_criterion(theirs)
    ours = make_twin(theirs, kind, **changes)
    copy_attributes(theirs, ours, "n_outputs_", "classes_", "oob_score_")
    return ours


def _read_supervised(member: Any, columns: NDArray[np.intp], owner: Any) -> TreeEnsemble:
    """One tree of `owner`, which is ours."""
    nodes = member.tree_
    splits, split_nodes, leaf_nodes = read_tree(nodes, columns)
    weight = nodes.weighted_n_node_samples
    error = nodes.impurity * weight
    children_error = error[nodes.children_left[split_nodes]] + error[nodes.children_right[split_nodes]]
    decrease = np.maximum(error[split_nodes] - children_error, 0) / weight[0]
    if is_classifier(member):
        values = LeafValues.from_shares(_read_shares(member, leaf_nodes, sum(owner._count_classes())))
        impurity = np.zeros(len(leaf_nodes))
    else:
        values = LeafValues.from_dense(nodes.value[leaf_nodes, :, 0])
        impurity = np.maximum(nodes.impurity[leaf_nodes], 0)
    statistics = LeafStatistics.of(nodes.n_node_samples[leaf_nodes], weight[leaf_nodes], impurity)
    return TreeEnsemble(Forest(splits, owner.n_features_in_), values, decrease, statistics)


def _read_shares(member: Any, leaf_nodes: NDArray[np.int64], n_columns: int) -> Floats:
    """(n_leaves, n_columns), with the classes of each output after those of the last."""
    nodes = member.tree_
    is_class = np.arange(nodes.max_n_classes) < nodes.n_classes[:, None]
    own: Floats = nodes.value[leaf_nodes][:, is_class]
    if own.shape[1] == n_columns:
        return own
    shares = np.zeros((len(own), n_columns))  # Its bag lacked a class. Its classes are the ensemble's, by number.
    shares[:, member.classes_] = own
    return shares


_CONVERTERS = {
    **dict.fromkeys(_TREES, _convert_tree),
    **dict.fromkeys(_FORESTS, _convert_forest),
    **dict.fromkeys(_BAGGING, _convert_bagging),
    ensemble.IsolationForest: _convert_isolation_forest,
    ensemble.RandomTreesEmbedding: _convert_embedding,
}
