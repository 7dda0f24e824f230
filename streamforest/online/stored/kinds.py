"""How each part of a model is stored. These names are the file format: renaming one needs a migration."""

from typing import Any, NamedTuple

from streamforest.detectors.blend import Blend
from streamforest.detectors.calibrated import CalibratedDetector
from streamforest.detectors.calibration import Calibration
from streamforest.detectors.depth import DepthModel
from streamforest.detectors.distances import Distances
from streamforest.detectors.joint import JointDetector
from streamforest.detectors.neighbours import Neighbours
from streamforest.detectors.scales import Scales
from streamforest.errors import ModelError
from streamforest.heads.bags import Bags
from streamforest.heads.ensemble import TreeEnsemble
from streamforest.heads.leaf_statistics import LeafStatistics, narrow
from streamforest.heads.leaf_values import LeafValues
from streamforest.heads.rare import RareModel
from streamforest.packing import Kind
from streamforest.trees.forest import Forest, Splits
from streamforest.trees.sampling import Draws


class _DetectorParts(NamedTuple):
    """Both of our detectors are stored as these parts. The one that goes by depth alone has no blend or neighbours."""

    scales: Scales
    distances: Distances
    depth: DepthModel
    blend: Blend | None
    calibration: Calibration
    neighbours: Neighbours | None = None  # Format 1 has none either, and measured against those of `distances`.


_check_detector_parts = Kind.of("joint", _DetectorParts).make


def _make_detector(**members: Any) -> CalibratedDetector:
    scales, distances, depth, blend, calibration, neighbours = _check_detector_parts(**members)
    if blend is None:
        return CalibratedDetector(depth, calibration, scales, distances)
    detector = JointDetector(scales, distances, depth, neighbours or Neighbours.euclidean(distances.neighbours), blend)
    return CalibratedDetector(detector, calibration, scales, distances)


def _describe_detector(model: CalibratedDetector) -> dict[str, Any]:
    match model.detector:
        case JointDetector(depth=depth, blend=blend, neighbours=neighbours):
            return _DetectorParts(model.scales, model.distances, depth, blend, model.calibration, neighbours)._asdict()
        case DepthModel() as depth:
            return _DetectorParts(model.scales, model.distances, depth, None, model.calibration)._asdict()
    raise ModelError(f"a {type(model.detector).__name__} cannot be saved in this format, which holds no code")


def _narrowed(kind: Kind, *attributes: str) -> Kind:
    """These hold small whole numbers, which the model's constructor widens again."""

    def describe(value: Any) -> dict[str, Any]:
        return {**kind.describe(value), **{name: narrow(getattr(value, name)) for name in attributes}}

    return kind._replace(describe=describe)


MODEL_KINDS = (
    _narrowed(
        Kind.of("splits", Splits, "tree_start", "feature", "threshold", "missing_right", "left_splits"),
        "feature",
        "left_splits",
    ),
    Kind.of("forest", Forest, "splits", "n_features"),
    Kind.of("depth", DepthModel, "forest", "path_lengths", "sample_size"),
    Kind.of("scales", Scales, "typical", "low", "high", "scale", "surprise_if_missing", "surprise_if_moved"),
    Kind.of("distances", Distances, "order", "neighbours", "mean", "precision", "residual_limits"),
    Kind.of("neighbours", Neighbours, "rows", "weights", "clips", "extremes", "components"),
    Kind.of(
        "blend",
        Blend,
        "nearest_weight",
        "mahalanobis_weight",
        "slope",
        "offset",
        "residual_offset",
        "residual_slope",
        "least_residual",
        "event_offset",
        "least_ratio",
    ),
    Kind.of("calibration", Calibration, "raw", "scores", "tail_start", "tail_scale"),
    Kind("joint", CalibratedDetector, _make_detector, _describe_detector),
    _narrowed(Kind.of("leaf_values", LeafValues, "start", "column", "value", "n_columns"), "column"),
    Kind.of("leaf_statistics", LeafStatistics, "n_rows", "weight", "impurity"),
    Kind.of("ensemble", TreeEnsemble, "forest", "values", "decrease", "statistics"),
    Kind.of("rare", RareModel, "ensemble", "prior_weight", "slope", "intercept"),
    Kind.of("draws", Draws, "n_items", "n_draws", "replace", "chances"),
    Kind.of("bags", Bags, "seed", "members", "rows", "features"),
)
