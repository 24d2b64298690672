"""Score an alignment on its own anchors, by hiding them."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd
from mudata import MuData

from dta._core.checks import FEWEST_ANCHORS, check_count
from dta._core.predict.holdout import MAX_CELLS, Problem, Trial
from dta._core.predict.regression import ridge
from dta._data.edits import Edit, apply
from dta._data.labels import labelled_side, read_labels
from dta._data.problem import anchors_were_given, read_problem
from dta._data.result import read_alignment
from dta._progress import track
from dta.metrics._ranks import count_closer

_SHARES = (1 / 8, 1 / 4, 1 / 2, 1)
_SCORED_ANCHORS = 400
_FEWEST_ANCHORS = 5
_FEWEST_CELLS = 100


def cross_validate(
    mdata: MuData,
    labels_key: str | None = None,
    *,
    source: str | None = None,
    max_cells: int = MAX_CELLS,
    key: str = "dta",
    rng: int | np.random.Generator | None = 0,
) -> pd.DataFrame:
    """Find out how far an alignment can be trusted, and whether more paired cells would improve it.

    A fifth of the trusted anchors is hidden in turn, and the cells are aligned again, with the same settings, from an
    eighth, a quarter, half and all of the rest. The hidden pairs are then scored. The baseline, scored in the same
    way, is a ridge regression from one representation to the other, fitted on the same anchors.

    Parameters
    ----------
    mdata
        A MuData after :func:`dta.tl.align`.
    labels_key
        An `.obs` column of labels in either modality, to score their transfer as well.
    source
        The modality whose labels are transferred and which the baseline predicts; as in :func:`dta.tl.transfer_labels`.
    max_cells
        A larger modality is sampled down to this many cells, up to two thirds of them anchors, to bound the time.
    key
        The `key_added` of the alignment.
    rng
        A seed or a generator.

    Returns
    -------
    A row for each `method`, `dta` or `ridge`, and each number of anchors used, `n_anchors`. The table is also stored
    as `mdata.uns["dta"]["cross_validation"]`, for :func:`dta.pl.summary`.

    `foscttm`
        The share of cells that lie closer to a hidden anchor than its partner does: 0 is perfect and 0.5 chance.
    `label_accuracy`
        With `labels_key`, the share of hidden anchors that get their partner's label. No label counts as wrong.
    `foscttm_se`, `label_accuracy_se`, `n_scored`
        Standard errors, and the number of hidden pairs.

    Examples
    --------
    >>> import dta
    >>> mdata = dta.datasets.multiome(200)
    >>> dta.tl.align(mdata, anchors=mdata.obs_names[::5])
    >>> scores = dta.tl.cross_validate(mdata, "cell_type")
    >>> scores.query("method == 'dta'")["n_anchors"].is_monotonic_increasing
    True
    """
    result = read_alignment(mdata, key)
    if mdata.is_view:
        raise ValueError("This MuData is a view of another, so the scores would be lost. Call `.copy()` on it first.")
    if not anchors_were_given(result):
        raise ValueError(
            "The anchors of this alignment were inferred, so hiding them would test it against its own guesses. "
            "Align from some cells that are known to be paired."
        )
    check_count("max_cells", max_cells)
    if max_cells < _FEWEST_CELLS:
        raise ValueError(f"`max_cells` must be at least {_FEWEST_CELLS}, not {max_cells}.")
    voting = labelled_side(result, labels_key or "", source)
    side = result.index(voting)
    generator = np.random.default_rng(rng)
    problem, rows = read_problem(result).sample(max_cells, generator)
    codes = None if labels_key is None else read_labels(result, voting, labels_key).codes[rows[side]].astype(np.intp)
    if len(problem.anchors) < _FEWEST_ANCHORS:
        raise ValueError(
            f"Hiding anchors takes at least {_FEWEST_ANCHORS} trusted ones, and this alignment has "
            f"{len(problem.anchors)}. Give more known pairs."
        )
    table = _summarize(pd.concat(_scores(problem, side, codes, generator)))
    apply([Edit(mdata, "uns", key, {**result.record, "cross_validation": table.rename(index=str)})])
    return table


def _scores(
    problem: Problem, source: int, codes: np.ndarray | None, rng: np.random.Generator
) -> Iterator[pd.DataFrame]:
    """Score each hidden pair, for each method and number of anchors."""
    folds = list(problem.folds(_SCORED_ANCHORS))
    most = min(len(used) for used, _ in folds)
    sizes = sorted({max(round(share * most), FEWEST_ANCHORS + 1) for share in _SHARES})
    runs = [(rng.permutation(used), hidden) for used, hidden in folds]
    for used, hidden in track([(used[:size], hidden) for used, hidden in runs for size in sizes], "Hiding anchors"):
        trials = {"dta": problem.trial(used, hidden, rng), "ridge": _regression(problem, used, hidden, source)}
        for method, trial in trials.items():
            scores: dict[str, Any] = {"method": method, "n_anchors": len(used), "foscttm": _foscttm(trial, used)}
            if codes is not None:
                scores["label_accuracy"] = _labelled_right(trial, source, codes)
            yield pd.DataFrame(scores)


def _regression(problem: Problem, used: np.ndarray, hidden: np.ndarray, source: int) -> Trial:
    own, other = problem.domains[source].points, problem.domains[1 - source].points
    predicted = ridge(other[used[:, 1 - source]], own[used[:, source]], other)
    points = (predicted, own) if source else (own, predicted)
    return Trial(points, (np.ones(len(points[0]), bool), np.ones(len(points[1]), bool)), hidden)


def _foscttm(trial: Trial, used: np.ndarray) -> np.ndarray:
    """Rank each hidden cell's partner among all cells that were not used as anchors, in both directions."""
    shares = []
    for side in (0, 1):
        free = np.delete(np.arange(len(trial.points[side])), used[:, side])
        queries, partners = (
            trial.points[1 - side][trial.hidden[:, 1 - side]],
            np.searchsorted(free, trial.hidden[:, side]),
        )
        shares.append(count_closer(queries, trial.points[side][free], partners) / max(len(free) - 1, 1))
    return np.mean(shares, axis=0)


def _labelled_right(trial: Trial, source: int, codes: np.ndarray) -> np.ndarray:
    """Give 1 or 0 for each hidden pair, and NaN if it has no label."""
    own, other = trial.hidden[:, source], trial.hidden[:, 1 - source]
    if (codes[own] < 0).all():
        return np.full(len(own), np.nan)
    right = trial.votes(source, codes, codes.max() + 1, other).argmax(axis=1) == codes[own]
    return np.where(codes[own] >= 0, right & trial.shared[1 - source][other], np.nan)


def _summarize(scores: pd.DataFrame) -> pd.DataFrame:
    groups = scores.groupby(["method", "n_anchors"])
    table = pd.concat([groups.mean(), groups.sem().add_suffix("_se")], axis=1).sort_index(axis=1)
    return table.assign(n_scored=groups.size()).reset_index().astype({"method": object})
