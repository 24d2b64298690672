"""How well labels and features carry over from one side to the other."""

from collections.abc import Sequence

import numpy as np
import scipy.sparse as sp
from mudata import MuData
from numpy.typing import ArrayLike

from dta._core.checks import check_count
from dta._core.graph.neighbors import nearest
from dta._data.cells import annotation
from dta._data.known_labels import label_codes
from dta.metrics._inputs import (
    Space,
    as_matrix,
    coordinates,
    free_rows,
    hidden_pairs,
    matched_arrays,
    placed,
    read_pair,
)


def label_transfer_accuracy(
    data: MuData | ArrayLike,
    labels: str | ArrayLike,
    reference: ArrayLike | None = None,
    reference_labels: ArrayLike | None = None,
    *,
    mods: Sequence[str] | None = None,
    source: str | None = None,
    space: Space = "embedding",
    n_neighbors: int = 10,
    key: str = "dta",
) -> float:
    """Measure how often a vote among a cell's nearest cells of the other side gives its own label.

    The sides need not hold the same cells. Cells with a missing label, or one such as `"unknown"`, neither vote nor
    count. A tie for first place shares the credit.

    Parameters
    ----------
    data
        A MuData after :func:`dta.tl.align`; anchors neither vote nor count. Or the cells to classify, in any space.
    labels
        For a MuData, an `.obs` column that both modalities have. For an array, its cells' true labels.
    reference, reference_labels
        With an array, the cells that vote, in the same space, and their labels.
    mods
        Two of the aligned modalities; the first two by default.
    source
        For a MuData, the modality that votes. By default the mean of both directions is given.
    space
        For a MuData: the joint embedding, or the barycentric projection among the voting cells. A cell without a
        projection counts as wrong.
    n_neighbors
        The number of voters.
    key
        The `key_added` of the alignment.

    Returns
    -------
    The share of cells that are labelled correctly.

    Examples
    --------
    >>> import dta
    >>> mdata = dta.datasets.multiome(300)
    >>> dta.tl.align(mdata, anchors=mdata.obs_names[::5])
    >>> dta.metrics.label_transfer_accuracy(mdata, "cell_type", source="rna") > 0.9
    True
    """
    check_count("n_neighbors", n_neighbors)
    if not isinstance(data, MuData):
        queries, voters = as_matrix(data, "data"), as_matrix(reference, "reference")
        if queries.shape[1] != voters.shape[1]:
            raise ValueError(f"`data` has {queries.shape[1]} columns and `reference` {voters.shape[1]}; use one space.")
        truth = _labels(labels, "labels", len(queries))
        return _vote(queries, truth, voters, _labels(reference_labels, "reference_labels", len(voters)), n_neighbors)

    result, _ = read_pair(data, key, mods, source, reference=reference, reference_labels=reference_labels)
    if not isinstance(labels, str):
        raise ValueError("For a MuData, `labels` is the name of an `.obs` column.")
    scores = []
    for voting in result.sides if source is None else [result.side(source)]:
        sides = result.opposite(voting), voting
        queries, voters = coordinates(result, sides[0], space)
        asked, able = (free_rows(result, side) for side in sides)
        truth, votes = (annotation(data, side.mod, labels).to_numpy(object) for side in sides)
        scores.append(_vote(queries[asked], truth[asked], voters[able], votes[able], n_neighbors))
    return float(np.mean(scores))


def feature_mapping_error(
    data: MuData | ArrayLike,
    other: ArrayLike | None = None,
    *,
    mods: Sequence[str] | None = None,
    target: str | None = None,
    relative: bool = False,
    key: str = "dta",
) -> float:
    """Measure the mean squared error of features that were predicted from the other side.

    Parameters
    ----------
    data
        A MuData after :func:`dta.tl.align`, in which a name in both modalities is truly the same cell. Its barycentric
        projection is scored against the aligned representation, without the anchors; a cell without a projection is
        given the mean. Or an array of predictions, such as those of :func:`dta.tl.impute` or of a regression.
    other
        With an array, the measured values.
    mods
        Two of the aligned modalities; the first two by default.
    target
        For a MuData, the modality that is predicted; the second by default.
    relative
        Divide by the variance of the measured values, so that 1 is no better than predicting their mean.
    key
        The `key_added` of the alignment.

    Returns
    -------
    The mean over cells and features.

    Examples
    --------
    >>> import dta
    >>> dta.metrics.feature_mapping_error([[0, 0], [2, 2]], [[0, 0], [2, 4]])
    1.0
    """
    if isinstance(data, MuData):
        result, first = read_pair(data, key, mods, target, other=other)
        side = first if target is None else result.opposite(result.side(target))
        projection, points = coordinates(result, side, "projection")
        rows, partners = hidden_pairs(result, side)
        predicted, measured = projection[rows].astype(np.float64), points[partners]
        predicted[~placed(predicted)] = points.mean(axis=0)
    else:
        predicted, measured = matched_arrays(data, other)
    scale = measured.var(axis=0).mean() if relative else 1
    if not scale:
        raise ValueError("The measured values are constant, so there is no relative error. Use `relative=False`.")
    return float(np.mean((predicted - measured) ** 2) / scale)


def _labels(values: ArrayLike | None, name: str, n_cells: int) -> np.ndarray:
    labels = np.asarray(values, dtype=object)
    if labels.shape != (n_cells,):
        raise ValueError(f"`{name}` must hold one label for each of {n_cells} cells, not shape {labels.shape}.")
    return labels


def _vote(queries: np.ndarray, truth: np.ndarray, voters: np.ndarray, votes: np.ndarray, n_neighbors: int) -> float:
    own, theirs = np.split(label_codes(np.concatenate([truth, votes]))[0], [len(truth)])
    if (own < 0).all() or (theirs < 0).all():
        raise ValueError("Both sides need labelled cells other than the anchors.")
    if not np.intersect1d(own[own >= 0], theirs).size:
        raise ValueError("The sides have no label in common. Spell the labels alike on both.")
    asked = (own >= 0) & placed(queries)
    if not asked.any():
        return 0.0
    ballots = theirs[theirs >= 0][nearest(voters[theirs >= 0], n_neighbors, queries[asked]).indices]
    cells = np.repeat(np.arange(len(ballots)), ballots.shape[1])
    tally = sp.csr_array((np.ones(ballots.size), (cells, ballots.ravel())))
    most = np.maximum.reduceat(tally.data, tally.indptr[:-1])
    n_winners = np.add.reduceat(tally.data == np.repeat(most, np.diff(tally.indptr)), tally.indptr[:-1], dtype=int)
    won = (ballots == own[asked, None]).sum(axis=1) == most
    return float(np.sum(won / n_winners) / np.sum(own >= 0))
