"""The parameters and attributes that supervised estimators share, for `document`."""

from streamforest.docstrings import UNSUPPORTED, Entry

_TREE_PARAMETERS = {
    "splitter": Entry("{'best', 'random'}", "Whether to try every threshold of a feature, or one at random."),
    "max_features": Entry(
        "int, float, {'sqrt', 'log2'} or None",
        "How many features to try at each split: a count, a share, a function of their number, or None for all.",
    ),
    "min_weight_fraction_leaf": Entry("float", "The least share of a tree's total weight in a leaf."),
    "max_leaf_nodes": Entry("int or None", "The most leaves in a tree. The best splits are kept first."),
    "min_impurity_decrease": Entry("float", "The least fall in a tree's impurity for which a node is split."),
    "ccp_alpha": Entry("float", "The cost of a leaf. Subtrees that lower impurity by less than they cost are pruned."),
    "monotonic_cst": Entry("None", UNSUPPORTED),
}
_ENSEMBLE_PARAMETERS = {
    "bootstrap": Entry("bool", "Whether each member draws its rows with replacement."),
    "max_samples": Entry(
        "int, float or None",
        "How many rows each member draws: a count, a share of the total weight, or None for as many as X has.",
    ),
    "oob_score": Entry(
        "bool or callable",
        "Whether to score each training row by the members that left it out. A function is given (y, predictions).",
    ),
}
_CLASSIFIER_PARAMETERS = {
    "criterion": Entry("{'gini', 'entropy', 'log_loss'}", "The measure of impurity. The last two are the same."),
    "class_weight": Entry(
        "dict, list of dicts, str or None",
        "Each class's weight, with a dict for each output. 'balanced' makes the classes weigh the same. "
        "In a forest, 'balanced_subsample' does so within each tree's sample.",
    ),
}
_REGRESSOR_PARAMETERS = {
    "criterion": Entry(
        "{'squared_error', 'friedman_mse', 'absolute_error', 'poisson'}",
        "The measure of impurity. The first two are the same. With 'absolute_error', leaves predict medians. "
        "'poisson' is for counts, which may not be negative.",
    )
}

# Each class takes from these what its constructor names.
CLASSIFIER_PARAMETERS = _TREE_PARAMETERS | _ENSEMBLE_PARAMETERS | _CLASSIFIER_PARAMETERS
REGRESSOR_PARAMETERS = _TREE_PARAMETERS | _ENSEMBLE_PARAMETERS | _REGRESSOR_PARAMETERS
BAGGING_PARAMETERS = _ENSEMBLE_PARAMETERS | {
    "estimator": Entry("estimator or None", "Each member is a copy of it. None stands for our decision tree."),
    "n_estimators": Entry("int", "The number of members."),
    "max_features": Entry("int or float", "How many columns each member draws: a count, or a share."),
    "bootstrap_features": Entry("bool", "Whether each member draws its columns with replacement."),
    "voting": Entry("{'soft', 'hard'}", "Whether to average the members' probabilities, or to count their votes."),
}

REGRESSOR_ATTRIBUTES = {
    "n_outputs_": Entry("int", "The number of columns in y at fit."),
    "feature_importances_": Entry("ndarray of shape (n_features,)", "Each one's share of the trees' fall in impurity."),
}
CLASSIFIER_ATTRIBUTES = {
    "classes_": Entry("ndarray of shape (n_classes,)", "The labels, sorted. With several outputs, a list of those."),
    "n_classes_": Entry("int", "Their number. With several outputs, a list."),
} | REGRESSOR_ATTRIBUTES
TREE_ATTRIBUTES = {
    "tree_": Entry("Tree", "A copy in scikit-learn's form. `apply` counts leaves, and does not index it."),
    "max_features_": Entry("int", "How many features were tried at each split."),
}
_ENSEMBLE_ATTRIBUTES = {
    "estimator_": Entry("estimator", "The unfitted estimator that the members are copies of."),
    "estimators_": Entry("tuple", "The fitted members."),
    "estimators_samples_": Entry("list of ndarray", "The rows that each member drew, with repeats."),
    "oob_score_": Entry("float", "With `oob_score`: what `score`, or the given function, makes of left-out rows."),
}
ENSEMBLE_CLASSIFIER_ATTRIBUTES = {
    **CLASSIFIER_ATTRIBUTES,
    **_ENSEMBLE_ATTRIBUTES,
    "oob_decision_function_": Entry(
        "ndarray of shape (n_rows, n_classes)",
        "With `oob_score`: each training row's probabilities, or NaN if no member left it out.",
    ),
}
ENSEMBLE_REGRESSOR_ATTRIBUTES = {
    **REGRESSOR_ATTRIBUTES,
    **_ENSEMBLE_ATTRIBUTES,
    "oob_prediction_": Entry(
        "ndarray of shape (n_rows,) or (n_rows, n_outputs)",
        "With `oob_score`: each training row's prediction, or NaN if no member left it out.",
    ),
}
BAGGING_ATTRIBUTES = {"estimators_features_": Entry("list of ndarray", "The columns of X that each member drew.")}
