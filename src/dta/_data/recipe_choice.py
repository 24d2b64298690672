"""Choose a recipe: by what is declared, then by the features' names and the values, and last by the modality's name."""

import re

import numpy as np
import pandas as pd

from dta._core.checks import listing
from dta._core.reduce.contents import HIGHEST_LOG, Contents
from dta._core.reduce.sets import Source
from dta._core.reduce.survey import Moments
from dta._data.features import are_peaks
from dta._data.features.antibodies import is_panel

#: Whole words of a modality's name or of a feature type.
_WORDS = {
    "rna": r"(sc|sn|m)?rna(seq)?|gex|expression|transcript(s|ome|omics?)?|genes?|activit(y|ies)",
    "atac": r"(sc|sn)?atac(seq)?|peaks?|chromatin|accessibility|bins|tiles",
    "protein": r"adts?|prot|proteins?|proteom(e|ics?)|antibod(y|ies)|cite(seq)?|totalseq[abc]?",
    "cytometry": r"cytof|cytometry|facs|flow",
}
_TAG_TYPES = r"(?i)multiplex|crispr|guide|hash|antigen capture|^(?:hto|cmo|gdo)$"
_TAG_NAMES = r"(?i)(?:hash|sample).?tag|multi.?seq|(?:^|[^a-z])(?:hto|cmo|hash|sgrna|grna)(?:$|[^a-z])"
_LARGEST_PANEL, _LARGEST_TRANSCRIPTOME = 500, 100_000
#: Where a detected feature is this likely to be detected in the next cell, open or closed says too little.
_SATURATED = 0.3
#: An antibody panel is detected nearly throughout, and transcripts are not.
_SPARSE_PANEL, _DENSE_PANEL = 0.7, 0.8


def biological_features(var: pd.DataFrame, recipe: str | None, owner: str) -> np.ndarray:
    """Mark the features to use: no hashtags or guides, and of several declared kinds those that suit the `recipe`."""
    types = _declared(var)
    used = ~types.isin([name for name in types.unique() if re.search(_TAG_TYPES, name)]).to_numpy()
    if not are_peaks(var.index):
        used &= ~np.asarray(var.index.astype(str).str.contains(_TAG_NAMES), bool)
    if not used.any():  # the tags themselves were asked for
        return ~used
    kinds = types.map({name: named_recipe(name) for name in types.unique()})
    present = list(kinds[used].dropna().unique())
    if len(present) < 2:
        return used
    if recipe not in present:
        raise ValueError(
            f"The features of {owner} are of several types, {listing(types[used].unique())}, which need different "
            f"normalisations. Give `recipe` as one of {listing(present)} to use those, or split them into modalities."
        )
    return used & (kinds == recipe).to_numpy()


def choose_recipe(var: pd.DataFrame, mod: str | None, source: Source, logged: bool) -> str:
    """Give the recipe for the features `var`. `logged` says that scanpy recorded taking logs."""
    rows = source.sample
    contents = [source.contents[code] for code in source.present]
    if _are_components(rows, min(own.lowest for own in contents)):
        return "components"
    values, n_features = max(contents, key=lambda own: own.lowest), len(var)
    declared = next(filter(None, map(named_recipe, _declared(var).unique())), None)
    named, genes = named_recipe(mod or ""), _are_genes(var.index)
    kind = declared or _by_identifiers(var.index)
    if kind is None and is_panel(var) and (named or any(own.whole for own in contents)):
        kind = "cytometry" if named == "cytometry" else "protein"
    if named in ("protein", "cytometry") and n_features > _LARGEST_PANEL and values.saturation < _SPARSE_PANEL:
        named = None  # no antibody panel is that large and sparse
    kind = kind or named or _common_word(var.index) or _by_values(values, n_features, logged, genes, source.cells.owner)
    # Gene activities and wide bins hold many fragments each, and are counted as transcripts are.
    if kind == "atac" and values.lowest >= 0 and (genes or (values.saturation > _SATURATED and values.skew > 1.1)):
        return "rna"
    return kind


def _by_identifiers(names: pd.Index) -> str | None:
    if are_peaks(names):
        return "atac"
    return "rna" if names[:100].astype(str).str.match(r"ENS[A-Z]*G\d").all() else None


def _by_values(values: Contents, n_features: int, logged: bool, genes: bool, owner: str) -> str:
    if values.lowest < 0:
        return "rna" if logged and n_features > _LARGEST_PANEL else "scale"
    if n_features > _LARGEST_TRANSCRIPTOME:
        return "atac"
    # A peak has two copies, so that what is detected at all is detected about once.
    if not genes and n_features > 4 * _LARGEST_PANEL and values.skew < 1.2 and values.saturation < _SATURATED:
        return "atac"
    # Molecules are counted with a long tail, unlike pixels, scores or proportions.
    if values.skew < 1.1 and values.saturation > _SATURATED and not logged:
        return "scale"
    if n_features > _LARGEST_PANEL or values.saturation < _SPARSE_PANEL:
        return "rna" if values.whole or logged or values.saturation < 0.99 or values.highest > HIGHEST_LOG else "scale"
    if values.whole and values.saturation >= _DENSE_PANEL:
        return "protein"
    if not values.whole and values.highest <= HIGHEST_LOG:
        return "rna" if logged or values.saturation < _DENSE_PANEL else "scale"
    if values.whole and n_features > 250:
        return "rna"
    raise ValueError(
        f"The {n_features:,} features of {owner} could be transcripts, antibodies or cytometry markers, and neither "
        "their names nor their values settle it. Give `recipe` as 'rna', 'protein' or 'cytometry', or 'scale' for "
        "anything else."
    )


def _declared(var: pd.DataFrame) -> pd.Series:
    column = next((name for name in ("feature_types", "feature_type") if name in var), None)
    return pd.Series("", var.index) if column is None else var[column].astype(object).fillna("").astype(str)


def named_recipe(name: str) -> str | None:
    """Give the recipe that a word of `name` stands for, if any."""
    words = re.findall(r"[a-z]+", name.lower())
    found = [recipe for recipe, pattern in _WORDS.items() if any(re.fullmatch(pattern, word) for word in words)]
    # In `cite_rna` or `atac_gene_activity`, the other word names the assay.
    return found[0] if found else None


def _common_word(names: pd.Index) -> str | None:
    """Give the recipe that all names point to, as `peak_1` or `CD4_TotalSeqB` do."""
    found = {named_recipe(str(name)) for name in names[:: len(names) // 20 + 1]}
    return found.pop() if len(found) == 1 else None


def _are_genes(names: pd.Index) -> bool:
    """Tell gene symbols from numbered features by the variety of their first letters."""
    stems = names[:: len(names) // 500 + 1].astype(str).str.extract("^([A-Za-z]+)")[0]
    return not are_peaks(names) and stems.nunique() > 20


def _are_components(rows: np.ndarray, lowest: float) -> bool:
    """Recognise the output of a PCA, which scaling would ruin: some signed columns in order of falling variance."""
    if lowest >= 0 or not 6 <= rows.shape[1] <= _LARGEST_PANEL:
        return False
    variance = Moments.of(rows).variance
    return bool(np.triu(variance[:, None] > variance).sum() >= 0.9 * len(variance) * (len(variance) - 1) / 2)
