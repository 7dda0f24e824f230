"""Your own detector, feature function or head: what each must do, and the checks of that."""

from streamforest.plugins.checks import check_plugins
from streamforest.plugins.guard import PluginError
from streamforest.plugins.protocols import Classifier, Detector, FeatureFunction, Regressor

__all__ = ["Classifier", "Detector", "FeatureFunction", "PluginError", "Regressor", "check_plugins"]
