"""Score an alignment on its own anchors, by hiding them."""

from functools import partial

import numpy as np
import pandas as pd
from mudata import MuData

from dta._core.checks import check_count
from dta._core.predict.holdout import MAX_CELLS
from dta._core.predict.validation import score_pairs
from dta._data.labels import labelled_side, read_labels
from dta._data.problem import anchors_were_given, read_problem
from dta._data.result import read_alignment
from dta._data.scores import store_validation

_SHARES = (1 / 8, 1 / 4, 1 / 2, 1)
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
        An `.obs` column of labels in any modality, to score their transfer as well. Anchors without a label take
        that of their labelled neighbours.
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
    A row for each `method`, `dta` or `ridge`, and each number of anchors used, `n_anchors`. With three or more
    modalities, `mod1` and `mod2` say whose anchors were hidden. The table is also stored as
    `mdata.uns["dta"]["cross_validation"]`, for :func:`dta.pl.summary`.

    `foscttm`
        The share of cells that lie closer to a hidden anchor than its partner does: 0 is perfect and 0.5 chance.
    `label_accuracy`
        With `labels_key`, the share of hidden anchors that get their partner's label; missing for two modalities
        of which neither is the `source`.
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
            "Align from some cells that are known to be paired, or read the held-out links in `dta.get.quality`."
        )
    check_count("max_cells", max_cells)
    if max_cells < _FEWEST_CELLS:
        raise ValueError(f"`max_cells` must be at least {_FEWEST_CELLS}, not {max_cells}.")
    voting = labelled_side(result, labels_key or "", source)
    side, problem = result.index(voting), read_problem(result, np.random.default_rng(rng), max_cells)
    codes = None
    if labels_key is not None:
        codes = read_labels(result, voting, labels_key).codes[problem.rows[side]].astype(np.intp)
    fewest = min(len(link.rows) for link in problem.links)
    if fewest < _FEWEST_ANCHORS:
        raise ValueError(
            f"Hiding anchors takes at least {_FEWEST_ANCHORS} trusted ones, and this alignment has {fewest}. "
            "Give more known pairs."
        )
    scores = problem.trials(partial(score_pairs, problem, side, codes), _SHARES)
    return store_validation(result, [row for share in scores for fold in share for row in fold])
