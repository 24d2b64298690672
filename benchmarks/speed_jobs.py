"""Single measurements. Each is meant for a fresh process, and warms up on a small input before the clock starts."""

import resource
import sys
import time
from collections.abc import Callable
from pathlib import Path

import numpy as np
from mudata import MuData, read_h5mu
from speed_data import choose_anchors, sparse_counts, views

import dta
from dta._core.graph.neighbors import nearest
from dta._core.graph.search import exact_search
from dta._core.model import Link, Settings, View
from dta._core.paper import published
from dta._core.transport.cost import ALL, PointCost
from dta._mudata import new_mudata, quietly

Row = dict[str, float | str]

NEIGHBORS = 30
_WARM_UP_CELLS = 2_000
_RECALL_QUERIES = 1_000


def align_views(n: int, m: int, n_anchors: int | None = None, trajectory: bool = False) -> Row:
    """Align simulated 30-dimensional views."""
    return _align(views(n, m, trajectory=trajectory), n_anchors, use_rep="X")


def align_counts(n: int, n_genes: int, n_peaks: int) -> Row:
    """Align simulated sparse counts, preprocessing included."""
    return _align(sparse_counts(n, n_genes, n_peaks))


def align_file(path: Path, share: float, options: dict) -> Row:
    """Align a share of the cells of a paired file that holds components, each side shuffled."""
    with quietly():
        source, rng = read_h5mu(path), np.random.default_rng(0)
    cells = rng.permutation(source.obs_names.to_numpy())[: round(share * source.n_obs)]
    mdata = new_mudata({name: source[name][rng.permutation(cells)].copy() for name in ("rna", "atac")})
    row = _align(mdata, use_rep="X", **options)
    return {**row, "projection FOSCTTM": dta.metrics.foscttm(mdata, space="projection")}


def dense_transport(n: int, refine: bool) -> Row:
    """Time one dense `ot.emd` on the cost, already formed, that `align` transports at this size."""
    import ot

    mdata = views(n, n)
    names, sides = choose_anchors(mdata), list(mdata.mod.values())
    anchors = np.column_stack([side.obs_names.get_indexer(names) for side in sides])
    if refine:
        dta.tl.align(mdata, anchors=names, use_rep="X")
        cost = PointCost(*(side.obsm["X_dta"] for side in sides))
    else:
        cost = published.compare(
            [View(side.X) for side in sides], [Link((0, 1), anchors)], Settings(), np.random.default_rng(0)
        ).cost(0, 1)
    costs = cost.subset(*(np.delete(np.arange(n), rows) for rows in anchors.T)).block(ALL, ALL, np.float64)
    ones = np.ones(len(costs))
    (_, log), row = _measure(lambda: ot.emd(ones, ones, costs, numItermax=2**31 - 1, log=True))
    if log["warning"]:
        raise RuntimeError(log["warning"])
    return {"cells": f"{n:,}", **row}


def neighbour_graphs(library: str, n: int) -> Row:
    """Build both sides' 30-neighbour graphs, and compare some cells' neighbours with the true ones."""
    search = LIBRARIES[library]
    search(views(_WARM_UP_CELLS, 1)["rna"].X)
    sides = [side.X for side in views(n, n).mod.values()]
    graphs, row = _measure(lambda: [search(points) for points in sides])
    truth = exact_search(sides[0], sides[0][:_RECALL_QUERIES], NEIGHBORS)
    recall = (truth[:, :, None] == graphs[0][:_RECALL_QUERIES, None, :]).any(axis=2).mean()
    return {"cells": f"{n:,}", **row, "recall": float(recall)}


def _align(mdata: MuData, n_anchors: int | None = None, **options: object) -> Row:
    small = views(_WARM_UP_CELLS, _WARM_UP_CELLS)
    dta.tl.align(small, anchors=choose_anchors(small), use_rep="X")
    anchors = choose_anchors(mdata, n_anchors)
    _, row = _measure(lambda: dta.tl.align(mdata, anchors=anchors, **options))
    record = mdata.uns["dta"]
    return {
        "cells": " and ".join(dict.fromkeys(f"{side.n_obs:,}" for side in mdata.mod.values())),
        "anchors": f"{len(anchors):,}",
        **row,
        "FOSCTTM": dta.metrics.foscttm(mdata),
        "mass": record["mass"],
        "solver": record["solver"]["name"],
        "cost": record["solver"]["cost"],
        "gap": record["solver"]["gap"],
    }


def _measure(work: Callable) -> tuple:
    """Run `work`; the peak is that of the whole process so far, imports and input included."""
    start = time.perf_counter()
    result = work()
    seconds = time.perf_counter() - start
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * (1 if sys.platform == "darwin" else 1024)
    return result, {"seconds": seconds, "peak GB": peak / 1e9}


def _ours(points: np.ndarray) -> np.ndarray:
    return nearest(points, NEIGHBORS, points).indices


def _pynndescent(points: np.ndarray) -> np.ndarray:
    from pynndescent import NNDescent

    return NNDescent(points, n_neighbors=NEIGHBORS).neighbor_graph[0]


LIBRARIES = {"dta": _ours, "pynndescent": _pynndescent}
