"""Match the features of data sets that were measured separately."""

import re

import numpy as np
import pandas as pd

from dta._core.checks import listing

_PEAK = re.compile(r"^([\w.]+?)[:_-](\d+)[_-](\d{3,})$")
_SAMPLED = 100


def are_peaks(names: pd.Index) -> bool:
    """Tell whether features are named by genomic ranges."""
    return all(_PEAK.match(str(name)) for name in names[:_SAMPLED])


def feature_columns(names: pd.Index, wanted: pd.Index, owner: str) -> np.ndarray:
    """Find each wanted feature among the `names` of `owner`; -1 where it is absent. `chr1:1-9` is also `chr1_1_9`."""
    if len(names) == len(wanted) and (names.to_numpy(object) == wanted.to_numpy(object)).all():
        return np.arange(len(names))
    if are_peaks(names) and are_peaks(wanted):
        names, wanted = (index.str.replace(_PEAK, r"\1:\2-\3", regex=True) for index in (names, wanted))
    for index in (names, wanted):
        if not index.is_unique:
            raise ValueError(
                f"The features of {owner} cannot be matched by name, as {listing(index[index.duplicated()].unique())} "
                "occur more than once. Use gene IDs, or call `.var_names_make_unique()` on every data set."
            )
    return names.get_indexer(wanted)


def why_features_differ(first: pd.Index, second: pd.Index) -> str:
    """Name the likely cause of a small overlap, and its remedy."""
    if are_peaks(first) and are_peaks(second):
        return "Peaks that were called separately differ: count the fragments of all data sets on one set of peaks."
    examples = f"One has {listing(first[:3])} and the other {listing(second[:3])}."
    if len({bool(names[:_SAMPLED].astype(str).str.match(r"ENS[A-Z]*G\d").any()) for names in (first, second)}) == 2:
        return f"{examples} Use Ensembl IDs in all, or gene symbols in all."
    if first.astype(str).str.upper().isin(second.astype(str).str.upper()).sum() > 2 * first.isin(second).sum():
        return f"{examples} The names differ in case, as between mouse and human: convert them."
    return f"{examples} Name the features alike, and use the matrices from before feature selection."
