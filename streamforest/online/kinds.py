"""How each part of a model is stored. These names are the file format: renaming one needs a migration."""

from streamforest.detectors.calibration import Calibration
from streamforest.detectors.depth import DepthModel
from streamforest.detectors.distances import Distances
from streamforest.detectors.joint import Blend, JointModel
from streamforest.detectors.scales import Scales
from streamforest.heads.bags import Bags
from streamforest.heads.ensemble import TreeEnsemble
from streamforest.heads.leaf_values import LeafValues
from streamforest.heads.rare import RareModel
from streamforest.packing import Kind
from streamforest.trees.forest import Forest, Splits
from streamforest.trees.sampling import Draws

MODEL_KINDS = (
    Kind.of("splits", Splits, "tree_start", "feature", "threshold", "missing_right", "left_splits"),
    Kind.of("forest", Forest, "splits", "n_features"),
    Kind.of("depth", DepthModel, "forest", "path_lengths", "sample_size"),
    Kind.of("scales", Scales, "typical", "low", "high", "scale", "surprise_if_missing", "surprise_if_moved"),
    Kind.of("distances", Distances, "order", "neighbours", "mean", "precision", "residual_limits"),
    Kind.of("blend", Blend, "nearest_weight", "mahalanobis_weight", "slope", "offset", "residual_offset"),
    Kind.of("calibration", Calibration, "raw", "scores", "tail_start", "tail_scale"),
    Kind.of("joint", JointModel, "scales", "distances", "depth", "blend", "calibration"),
    Kind.of("leaf_values", LeafValues, "start", "column", "value", "n_columns"),
    Kind.of("ensemble", TreeEnsemble, "forest", "values", "decrease"),
    Kind.of("rare", RareModel, "ensemble", "prior_weight", "slope", "intercept"),
    Kind.of("draws", Draws, "n_items", "n_draws", "replace", "chances"),
    Kind.of("bags", Bags, "seed", "members", "rows", "features"),
)
