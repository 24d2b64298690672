"""Say, once the batches lie together, which cells have a counterpart and which cell that is."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import scipy.sparse as sp

from dta._core.integration import Correction
from dta._core.integration.groups import Groups, group_count, squared_distances
from dta._core.model import Status
from dta._core.transport.simplex import dense_plan
from dta._progress import track

_GROUPS = 300
_CELLS_PER_GROUP = 25
_MEMBERSHIP_WIDTH = 0.1
#: A cell has no counterpart if other batches give at most this share of what their size and its surroundings suggest.
_SCARCE = 0.12
_BLOCK_CELLS = 100
_BRANCHES = 32
_NEIGHBORS = 10
_SHARED_NEIGHBORS = 4


@dataclass(frozen=True)
class Matching:
    """The coupling between cells of different batches, the inferred anchors as pairs of rows, and each status."""

    coupling: sp.csr_array
    anchors: np.ndarray
    status: np.ndarray


def match(correction: Correction, given: np.ndarray, rng: np.random.Generator) -> Matching:
    """Match the `given` pairs, then consistent mutual neighbours, then the rest by partial transport."""
    n_cells = len(correction.points)
    status = np.full(n_cells, Status.NO_COUNTERPART, np.int8)
    inferred, matched = [given[:0]], [given[:0]]
    for family in correction.families:
        rows = np.concatenate(list(family.values()))
        codes = np.repeat(np.arange(len(family)), [len(own) for own in family.values()])
        points = correction.leading[rows] - correction.leading[rows].mean(axis=0)
        shared = ~_is_private(points, codes, rng)
        status[rows[shared]] = Status.SURPLUS
        for block in track(list(_blocks(points, np.flatnonzero(shared & ~np.isin(rows, given)), rng)), "Matching"):
            distances = squared_distances(points[block], points[block])
            foreign = codes[block, None] != codes[block]
            anchors = _anchors(distances, foreign)
            free = np.setdiff1d(np.arange(len(block)), anchors)
            inferred.append(rows[block[anchors]])
            matched.append(rows[block[free[_transport(distances[free][:, free], codes[block[free]])]]])
    anchors = np.concatenate(inferred)
    pairs = np.concatenate([given, anchors, *matched])
    status[pairs] = Status.MATCHED
    status[np.concatenate([given, anchors])] = Status.ANCHOR
    coupling = sp.csr_array((np.ones(len(pairs), np.float32), pairs.T.astype(np.int32)), shape=(n_cells, n_cells))
    return Matching(coupling.maximum(coupling.T), anchors, status)


def _is_private(points: np.ndarray, codes: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    groups = Groups.of_sample(points, group_count(points, _GROUPS, _CELLS_PER_GROUP), rng)
    batches = np.split(points, np.flatnonzero(np.diff(codes)) + 1)
    counts = np.array([groups.memberships(own, _MEMBERSHIP_WIDTH).sum(axis=0) for own in batches])
    private = []
    for own, count in zip(batches, counts, strict=True):
        found, others = (groups.memberships(own, _MEMBERSHIP_WIDTH) @ np.c_[count, counts.sum(axis=0) - count]).T
        expected = found * min(1, (len(points) - len(own)) / len(own))
        # The added cell keeps a small batch's chance gaps from counting.
        private.append(others + 1 < _SCARCE * expected)
    return np.concatenate(private)


def _blocks(points: np.ndarray, rows: np.ndarray, rng: np.random.Generator) -> Iterator[np.ndarray]:
    """Split `rows` into compact sets that are small enough to compare all their pairs."""
    if len(rows) <= 2 * _BLOCK_CELLS:
        yield from [rows] if len(rows) > 1 else []
        return
    n_parts = min(len(rows) // _BLOCK_CELLS, _BRANCHES)
    labels = Groups.of(points[rows], n_parts, rng).labels
    if not labels.any():  # identical cells
        labels = rng.permutation(len(rows)) % n_parts
    for label in range(labels.max() + 1):
        yield from _blocks(points, rows[labels == label], rng)


def _anchors(distances: np.ndarray, foreign: np.ndarray) -> np.ndarray:
    """Find the mutual nearest neighbours across batches whose neighbourhoods overlap."""
    cells = np.arange(len(distances))
    partners = np.where(foreign, distances, np.inf).argmin(axis=1)
    mutual = (partners[partners] == cells) & (cells < partners) & foreign[cells, partners]
    pairs = np.column_stack([cells[mutual], partners[mutual]])
    around = distances[pairs]
    rank = min(_NEIGHBORS, len(cells) - 1)
    near = around <= np.partition(around, rank)[..., [rank]]
    return pairs[near.all(axis=1).sum(axis=1) >= _SHARED_NEIGHBORS + 2]


def _transport(distances: np.ndarray, codes: np.ndarray) -> np.ndarray:
    """Split the cells into two sides that have no batch in common, and match the smaller side whole."""
    sizes = np.bincount(codes)
    is_right, totals = np.zeros(len(sizes), bool), [0, 0]
    for code in np.argsort(-sizes, kind="stable")[: np.count_nonzero(sizes)]:
        is_right[code] = totals[1] < totals[0]
        totals[int(is_right[code])] += sizes[code]
    if not min(totals):
        return np.empty((0, 2), int)
    left, right = np.flatnonzero(~is_right[codes]), np.flatnonzero(is_right[codes])
    flow = dense_plan(distances[left][:, right], np.ones(len(left)), np.ones(len(right)), min(totals))
    sources, targets = np.nonzero(flow > 0.5)
    return np.column_stack([left[sources], right[targets]])
