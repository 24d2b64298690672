"""Recover what a stored alignment was given, so that it can be repeated."""

from dataclasses import fields

import numpy as np

from dta._core.checks import checked_domain
from dta._core.model import Domain, Settings
from dta._core.predict.holdout import Problem
from dta._data.cells import annotation
from dta._data.representation import graph_of
from dta._data.result import Result, Side


def trusted_anchors(result: Result) -> np.ndarray:
    """Give the pairs of rows of the anchors that were not set aside."""
    anchors = result.anchors
    pairs = anchors[["row1", "row2"]].to_numpy(np.intp)
    return pairs[~anchors["suspect"].to_numpy(bool)] if "suspect" in anchors else pairs


def anchors_were_given(result: Result) -> bool:
    """Tell known pairs from those that were inferred from shared labels or features."""
    return result.record.get("anchor_source", "given") == "given"


def read_problem(result: Result) -> Problem:
    """Assemble the representations, trusted anchors and settings of an alignment."""
    params = result.record["params"]
    settings = Settings(**{field.name: params[field.name] for field in fields(Settings) if field.name in params})
    first, second = (_domain(result, side) for side in result.sides)
    return Problem((first, second), trusted_anchors(result), settings)


def _domain(result: Result, side: Side) -> Domain:
    params = result.record["params"]
    neighbors_key, weights_key = (params.get(name, {}).get(side.mod) for name in ("neighbors_key", "weights_key"))
    weights = None if weights_key is None else annotation(result.data, side.mod, weights_key)
    return checked_domain(side.points, side.empty, graph_of(side.adata, side.mod, neighbors_key), weights, side.cells)
