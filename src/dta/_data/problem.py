"""Recover what a stored alignment was given, so that it can be repeated."""

from dataclasses import fields

import numpy as np

from dta._core.checks import checked_view
from dta._core.model import Link, Settings, Status, View
from dta._core.predict.holdout import MAX_CELLS, Problem
from dta._data.cells import annotation
from dta._data.matrices import graph_of
from dta._data.result import Result, Side


def trusted_links(result: Result) -> list[Link]:
    """Give the anchors that were not set aside."""
    trusted = result.anchors[~result.anchors["suspect"].to_numpy(bool)]
    return [
        Link((first, second), own[["row1", "row2"]].to_numpy(np.intp), source, agreement=own["agreement"].to_numpy())
        for (first, second, source), own in trusted.groupby(["side1", "side2", "source"], observed=True)
    ]


def known_pairs(result: Result, first: Side, second: Side, *, inferred: bool = False) -> np.ndarray:
    """Give the trusted anchors between two sides as pairs of rows, with the `inferred` ones if wanted."""
    views = result.index(first), result.index(second)
    links = [
        link for link in trusted_links(result) if set(link.views) == set(views) and (inferred or link.source == "given")
    ]
    return np.concatenate([np.empty((0, 2), np.intp), *(np.column_stack(list(map(link.end, views))) for link in links)])


def anchors_were_given(result: Result) -> bool:
    """Tell whether some anchors are known pairs, and not inferred from shared labels or features."""
    return "given" in result.record.get("anchor_source", "given")


def read_problem(result: Result, rng: np.random.Generator, max_cells: int = MAX_CELLS) -> Problem:
    """Assemble a sample of the representations, with the trusted anchors and the settings of an alignment."""
    params, links = result.record["params"], trusted_links(result)
    for place, side in enumerate(result.sides):
        if not any(place in link.views for link in links):
            raise ValueError(f"No anchor is left among the cells of {side.cells.owner}. Use the whole alignment.")
    settings = Settings(**{field.name: params[field.name] for field in fields(Settings) if field.name in params})
    shared = [side.status != Status.NO_COUNTERPART for side in result.sides]
    return Problem.sampled([_view(result, side) for side in result.sides], links, settings, shared, max_cells, rng)


def _view(result: Result, side: Side) -> View:
    params = {} if "reference" in result.record else result.record["params"]
    neighbors_key, weights_key = (params.get(name, {}).get(side.mod) for name in ("neighbors_key", "weights_key"))
    weights = None if weights_key is None else annotation(result.data, side.mod, weights_key)
    return checked_view(side.points, side.empty, graph_of(side.adata, side.mod, neighbors_key), weights, side.cells)
