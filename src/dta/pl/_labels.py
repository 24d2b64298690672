"""Labels for the cells that the diagnostics count, also where only one data set has any."""

import numpy as np
import pandas as pd

from dta._core.predict.voting import Voters
from dta._data.labels import has_labels, labelled_side, read_labels, transferred_name
from dta._data.result import Result, Side
from dta._data.stacked import anchor_ends

MOST_LABELS = 150


def completed_labels(result: Result, side: Side, labels_key: str) -> tuple[pd.Categorical, str]:
    """Read a side's labels. Anchors without one borrow it, other cells take a transferred one; also say which did."""
    source = side if has_labels(result, side, labels_key) else labelled_side(result, labels_key, None)
    known, notes = read_labels(result, source, labels_key), []
    if len(known.categories) > MOST_LABELS:
        raise ValueError(
            f"`.obs[{labels_key!r}]` has {len(known.categories):,} labels, and at most {MOST_LABELS} can be drawn. "
            "Use coarser ones."
        )
    codes = known.codes.astype(np.intp) if source is side else np.full(side.adata.n_obs, -1)
    places, pairs = anchor_ends(result.anchors)
    rows = donors = pairs[places == result.index(side)]
    if source is not side:
        linked = (np.sort(places) == sorted([result.index(side), result.index(source)])).all(axis=1, keepdims=True)
        rows, donors = (pairs[linked & (places == result.index(own))] for own in (side, source))
    rows, donors = rows[codes[rows] < 0], donors[codes[rows] < 0]
    if len(rows):
        voters = Voters.among(source.embedding, known.codes.astype(np.intp), len(known.categories), ~source.empty)
        own = known.codes[donors]
        codes[rows] = np.where(own >= 0, own, voters.vote(source.embedding[donors]).argmax(axis=1))
        notes.append(f"anchors labelled by {'neighbours' if (own < 0).any() else 'partners'}")
    if (codes < 0).any() and has_labels(result, side, name := transferred_name(result, labels_key)):
        given = known.categories.astype(str).get_indexer(read_labels(result, side, name).astype(str))
        notes += ["transferred"] * bool((given[codes < 0] >= 0).any())
        codes = np.where(codes < 0, given, codes)
    return pd.Categorical.from_codes(codes, known.categories), f" ({'; '.join(notes)})" * bool(notes)
