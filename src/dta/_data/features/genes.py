"""Genes' symbols and Ensembl IDs, wherever a `.var` table keeps them."""

import pandas as pd

ENSEMBL = r"^(ENS[A-Z]*G\d+)(?:\.\d+)?$"
_SYMBOL_COLUMN = r"(?i)(gene|feature|hgnc|mgi)?[ _.]?(symbol|name|short_name)s?|genes?"


def gene_ids(var: pd.DataFrame) -> pd.Series:
    """Give each feature's Ensembl ID without its version, by position; missing where there is none."""
    ids = pd.Series(None, range(len(var)), dtype=object)
    for values in (var.index, *(column for _, column in var.select_dtypes(exclude=["number", "bool"]).items())):
        text = pd.Series(values.to_numpy(object)).astype(str)
        if text.str.startswith("ENS").any():
            ids = ids.where(ids.notna(), text.str.extract(ENSEMBL)[0])
    return ids


def gene_symbols(var: pd.DataFrame) -> pd.Series:
    """Give each feature's name, by position, or its symbol where the name is an Ensembl ID."""
    symbols = pd.Series(var.index.astype(str), dtype=object)
    for column in var.columns[var.columns.astype(str).str.fullmatch(_SYMBOL_COLUMN)]:
        own = pd.Series(var[column].to_numpy(object))
        symbols = symbols.mask(symbols.str.match(ENSEMBL) & own.notna(), own.astype(str))
    return symbols
