"""Find the same gene, antibody or peak in two lists of features."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd
import scipy.sparse as sp

from dta._core.checks import listing
from dta._data.features.antibodies import antibody_keys, are_panels, is_panel
from dta._data.features.genes import ENSEMBL, gene_ids, gene_symbols
from dta._data.features.peaks import are_peaks, best_overlaps, overlaps, ranges_of

_ANTIBODY_RULES = ("spelling", "spelling", "alias or clone")


@dataclass(frozen=True)
class FeatureMatch:
    """Where a data set's features lie among the wanted ones. Each goes to at most one; only peaks are summed."""

    #: Ones, own features by wanted features, so that `X @ matrix` is in the wanted features.
    matrix: sp.csr_array
    #: For each wanted feature, whether the data set has it.
    found: np.ndarray
    #: The `original` name, the `matched` name and `how`, for each matched feature, indexed by its own column.
    table: pd.DataFrame


def indicator(rows: np.ndarray, columns: np.ndarray, shape: tuple[int, int]) -> sp.csr_array:
    """Make a matrix with ones at the given places, which may repeat."""
    places = (np.asarray(rows, np.int32), np.asarray(columns, np.int32))
    return sp.csr_array((np.ones(len(rows), bool), places), shape=shape).astype(np.float32)


def match_features(
    var: pd.DataFrame, wanted: pd.DataFrame, owner: str, feature_map: Mapping[str, str] | None = None
) -> FeatureMatch:
    """Match the features of `owner` to the wanted ones. Both are `.var` tables; `feature_map` renames features."""
    if not feature_map and np.array_equal(var.index, wanted.index):
        columns, how = np.arange(len(var)), np.full(len(var), "name", object)
    else:
        columns, how = _columns(var, wanted, owner, feature_map or {})
    rows = np.flatnonzero(columns >= 0)
    table = pd.DataFrame({"original": var.index[rows], "matched": wanted.index[columns[rows]], "how": how[rows]}, rows)
    found = np.bincount(columns[rows], minlength=len(wanted)) > 0
    return FeatureMatch(indicator(rows, columns[rows], (len(var), len(wanted))), found, table)


def _columns(
    var: pd.DataFrame, wanted: pd.DataFrame, owner: str, feature_map: Mapping[str, str]
) -> tuple[np.ndarray, np.ndarray]:
    """Give each feature's wanted column, or -1, and the rule that found it."""
    renames = {old: new for old, new in feature_map.items() if isinstance(new, str)}
    # A map may be written in either direction, so wanted features are renamed too, unless the new name is taken.
    back = {old: new for old, new in renames.items() if new not in wanted.index}
    mapped = var.index.isin(renames) | var.index.isin([new for old, new in back.items() if old in wanted.index])
    original, targets = var.index, wanted.index
    if renames:
        var, wanted = var.rename(index=renames), wanted.rename(index=back)
    columns, how = np.full(len(var), -1), np.full(len(var), "", object)
    chosen = pd.Series(var.index).where(original.isin(renames) | mapped & ~var.index.duplicated(keep=False))
    rules = [("feature_map", chosen, pd.Series(wanted.index)), *_keys(var, wanted, are_panels(var, wanted))]
    for rule, own, theirs in rules:
        own, theirs = own[columns < 0].dropna(), theirs.drop(columns[columns >= 0]).dropna()
        if rule in ("feature_map", "name"):
            _check_distinct(own[own.isin(theirs)], theirs[theirs.isin(own)], owner)
        sides = [_ranked(keys, names, rule) for keys, names in ((own, original), (theirs, targets))]
        pairs = sides[0].merge(sides[1], on=["key", "rank"])
        columns[pairs["row_x"]], how[pairs["row_x"]] = pairs["row_y"], rule
    if are_peaks(var.index) and are_peaks(wanted.index) and (columns < 0).any():
        best = best_overlaps(var.index, wanted.index, owner)
        best = best[columns[best["first"]] < 0]
        columns[best["first"]] = best["second"]
        how[best["first"]] = np.where(best["shared"] == best["either"], "same range", "overlap")
    how[mapped & (original != var.index)] = "feature_map"
    return columns, how


def _keys(var: pd.DataFrame, wanted: pd.DataFrame, antibodies: bool) -> Iterator[tuple[str, pd.Series, pd.Series]]:
    """Give each rule with both sides' keys, by position, the most certain rule first."""
    names = pd.Series(var.index, dtype=object), pd.Series(wanted.index, dtype=object)
    if are_peaks(var.index) and are_peaks(wanted.index):
        yield "name", *names
    elif antibodies:
        yield "name", *names
        for level, rule in enumerate(_ANTIBODY_RULES):
            own, theirs = (pd.Series([antibody_keys(str(name))[level] for name in side]) for side in names)
            yield rule, own, theirs
    else:
        # Symbols change between releases, and repeated ones are numbered in the order of the file.
        yield "gene ID", gene_ids(var), gene_ids(wanted)
        yield "name", *names
        yield "gene symbol", gene_symbols(var), gene_symbols(wanted)


def _ranked(keys: pd.Series, names: pd.Index, rule: str) -> pd.DataFrame:
    """Rank the clones against one marker by name, to pair them off. Other repeated keys identify nothing."""
    table = pd.DataFrame({"key": keys.to_numpy(object), "row": keys.index, "rank": 0})
    if rule not in _ANTIBODY_RULES:
        return table.drop_duplicates("key", keep=False)
    table = table.iloc[names[keys.index].argsort()]
    return table.assign(rank=table.groupby("key").cumcount())


def _check_distinct(own: pd.Series, theirs: pd.Series, owner: str) -> None:
    repeated = [name for names in (own, theirs) for name in names[names.duplicated()].unique()]
    if repeated:
        raise ValueError(
            f"The features of {owner} cannot be matched by name, as {listing(dict.fromkeys(repeated))} occur more than "
            "once. Use gene IDs, or call `.var_names_make_unique()` on every data set."
        )


def find_features(var: pd.DataFrame, names: Sequence[str]) -> np.ndarray:
    """Give the column of each name, under any of its spellings, or -1. Refuse a name that could mean several."""
    asked = pd.DataFrame(index=pd.Index(names, dtype=object))
    if var.index.is_unique and asked.index.isin(var.index).all():
        return var.index.get_indexer(asked.index)
    rules = _keys(asked, var, is_panel(var) or are_panels(asked, var))
    candidates = [
        own.dropna().reset_index(name="key").merge(theirs.dropna().reset_index(name="key"), on="key").to_numpy()[:, ::2]
        for _, own, theirs in sorted(rules, key=lambda keys: keys[0] != "name")
    ]
    if are_peaks(var.index):
        pairs = overlaps(ranges_of(asked.index), ranges_of(var.index))
        candidates += [own[["first", "second"]].to_numpy() for own in (pairs.query("shared == either"), pairs)]
    columns = np.full(len(asked), -1)
    for places in candidates:
        rows, found = places[columns[places[:, 0].astype(int)] < 0].astype(int).T
        for row in np.flatnonzero(np.bincount(rows) > 1)[:1]:
            raise ValueError(
                f"{asked.index[row]!r} could be any of {listing(var.index[found[rows == row]])}. Name one of them."
            )
        columns[rows] = found
    return columns


def why_features_differ(first: pd.Index, second: pd.Index) -> str:
    """Name the likely cause of a small overlap, and its remedy."""
    examples = f"One has {listing(first[:3])} and the other {listing(second[:3])}."
    first, second = first.astype(str), second.astype(str)
    if are_peaks(first) and are_peaks(second):
        return f"{examples} The peaks may be on different genome builds: lift them over to one."
    if are_peaks(first) or are_peaks(second):
        return f"{examples} Only one has peaks: `dta.pp.gene_activity` turns them into genes."
    if len({names.str.match(ENSEMBL).mean() > 0.5 for names in (first, second)}) == 2:
        return f"{examples} Use Ensembl IDs in all, or gene symbols in all, or keep the IDs in `.var['gene_ids']`."
    if first.str.upper().isin(second.str.upper()).sum() > 2 * first.isin(second).sum():
        return f"{examples} The names differ in case, as between mouse and human: give orthologues as `feature_map`."
    return (
        f"{examples} Name the features alike or give a `feature_map`, and use matrices from before feature selection."
    )
