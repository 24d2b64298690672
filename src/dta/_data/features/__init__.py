"""Match the features of data sets that were measured separately."""

from dta._data.features.annotation import GeneAnnotation
from dta._data.features.links import link_features
from dta._data.features.matching import find_features, match_features, why_features_differ
from dta._data.features.peaks import are_peaks

__all__ = [
    "GeneAnnotation",
    "are_peaks",
    "find_features",
    "link_features",
    "match_features",
    "why_features_differ",
]
