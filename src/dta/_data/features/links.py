"""Features that stand for the same thing in two modalities: a gene, and its peaks or its protein's antibody."""

from collections.abc import Mapping, Sequence
from typing import Any, TypeAlias

import numpy as np
import pandas as pd
import scipy.sparse as sp

from dta._data.features.annotation import GeneAnnotation, peaks_to_genes
from dta._data.features.antibodies import antibody_keys, are_panels, is_panel, markers
from dta._data.features.genes import gene_symbols
from dta._data.features.matching import find_features, indicator, match_features, why_features_differ
from dta._data.features.peaks import are_peaks

#: The links' names, and for each side its features by links, so that `X @ weights` is in the links.
Links: TypeAlias = tuple[pd.Index, sp.csr_array, sp.csr_array]


def link_features(
    var_a: pd.DataFrame,
    var_b: pd.DataFrame,
    *,
    owners: tuple[str, str],
    gene_annotation: GeneAnnotation | None = None,
    feature_map: Mapping[str, str | Sequence[str]] | None = None,
) -> Links:
    """Link two `.var` tables. `feature_map` renames features, or gives an antibody's genes; none to unlink it."""
    tables, feature_map = [var_a, var_b], feature_map or {}
    peaks = [are_peaks(var.index) for var in tables]
    weights = [sp.eye_array(len(var), dtype=np.float32, format="csr") for var in tables]
    if sum(peaks) == 1:
        side = peaks.index(True)
        if gene_annotation is None:
            raise ValueError(
                f"To link the peaks of {owners[side]} to {owners[1 - side]}, give `gene_annotation`: a GTF or BED "
                "file of the genes, on the peaks' genome build."
            )
        genes, matrix = peaks_to_genes(tables[side].index, gene_annotation, owners[side])
        covered = np.unique(matrix.indices)
        tables[side], weights[side] = genes.iloc[covered], matrix[:, covered]
    panels = [is_panel(var) for var in tables]
    if not any(panels):
        # Antibodies under names of their own show only in the user's lists of genes.
        listed = [name for name, genes in feature_map.items() if not isinstance(genes, str)]
        panels = [var.index.isin(listed).any() for var in tables]
    if any(panels) and not are_panels(*tables):
        side = panels.index(True)
        names, *found = _antibodies_to_genes(tables[side], tables[1 - side], feature_map)
    else:
        side = 0 if peaks[0] else 1
        names, *found = _same_features(tables[side], tables[1 - side], feature_map, owners[side])
    if not len(names):
        raise ValueError(
            f"No feature of {owners[0]} is linked to one of {owners[1]}. "
            + why_features_differ(tables[0].index, tables[1].index)
        )
    return names, weights[0] @ found[side], weights[1] @ found[1 - side]


def _same_features(var: pd.DataFrame, wanted: pd.DataFrame, feature_map: Mapping[str, Any], owner: str) -> Links:
    match = match_features(var, wanted, owner, feature_map)
    shared = np.flatnonzero(match.found)
    return wanted.index[shared], match.matrix[:, shared], _selection(shared, len(wanted))


def _antibodies_to_genes(panel: pd.DataFrame, genes: pd.DataFrame, feature_map: Mapping[str, Any]) -> Links:
    """Make a link for each antibody that has a gene among `genes`; several genes are summed."""
    symbols = gene_symbols(genes)
    mouse = symbols.str.isupper().mean() < 0.5
    columns = symbols.groupby(symbols.str.upper()).indices
    by_name = dict(zip(genes.index, symbols.str.upper(), strict=True))
    given = dict(zip(find_features(panel, list(feature_map)), feature_map.values(), strict=True))
    found = {}
    for row, name in enumerate(panel.index):
        keys = antibody_keys(str(name))
        if row in given:
            targets = [given[row]] if isinstance(given[row], str) else list(given[row] or ())
        elif keys.marker in markers():
            targets = markers()[keys.marker].mouse if mouse else markers()[keys.marker].human
        else:
            targets = [str(name), keys.bare]
        if own := [column for gene in targets for column in columns.get(by_name.get(gene, gene.upper()), ())]:
            found[row] = own
    rows = np.array(list(found), int)
    links = np.repeat(np.arange(len(rows)), [len(own) for own in found.values()])
    weights = indicator(np.concatenate([[], *found.values()]), links, (len(genes), len(rows)))
    return panel.index[rows], _selection(rows, len(panel)), weights


def _selection(rows: np.ndarray, n_features: int) -> sp.csr_array:
    return indicator(rows, np.arange(len(rows)), (n_features, len(rows)))
