"""What a command says about its result: tables of quality, their summary, and the table of cells."""

from collections.abc import Mapping, Sequence

import pandas as pd
from anndata import AnnData
from mudata import MuData

import dta
from dta._core.model import STATUS_NAMES
from dta._data.cells import annotations
from dta._data.joining import table_of
from dta._data.keys import Keys
from dta._data.result import read_result
from dta._data.write import is_transfer

_Sides = Mapping[str | None, AnnData]
_SHOWN = 5
#: The tables in the summary, with the column whose lowest values are shown first.
_TABLES = {
    "anchors": ("Anchors (FOSCTTM: 0 is perfect, 0.5 is chance)", None),
    "datasets": ("Batches (check those with a mixing under 0.5)", "mixing"),
    "populations": ("Populations that the evidence does not cover", None),
    "labels": ("Labels", None),
    "features": ("Correlation with the measurements of hidden anchors", "held_out_correlation"),
}


def judge(data: AnnData | MuData, key: str, labels_key: str | None) -> dict[str, pd.DataFrame]:
    """Gather the tables by which to judge an alignment or an integration."""
    result = read_result(data, key)
    tables = count_cells({side.mod: side.adata for side in result.sides}, key) | dta.get.quality(data, key=key)
    tables["cells"]["recipe"] = [result.recipe(side)["recipe"] for side in result.sides]
    return tables | {"populations": dta.get.populations(data, labels_key, key=key).drop(columns="cells")}


def count_cells(sides: _Sides, key: str, names: Sequence[str] | None = None) -> dict[str, pd.DataFrame]:
    """Count each side's cells by status, and score its columns of transferred labels: `names`, or else all."""
    cells, labels = [], []
    for mod, adata in sides.items():
        counts = adata.obs[Keys(key).column("status")].value_counts().reindex(STATUS_NAMES, fill_value=0)
        cells.append({"modality": mod, "n_cells": adata.n_obs, **counts.to_dict()})
        for name in _transferred(adata, key) if names is None else names:
            probability, held_out = adata.obs[f"{name}_probability"], adata.uns[name]["held_out"]
            row = {"n_labelled": probability.count(), "mean_probability": probability.mean()}
            row |= {"n_held_out": held_out["n_cells"], "held_out_accuracy": held_out["accuracy"]}
            labels.append({"modality": mod, "column": name} | row)
    return {"cells": pd.DataFrame(cells), "labels": pd.DataFrame(labels)}


def summary(tables: Mapping[str, pd.DataFrame]) -> str:
    """Say in a few lines how it went, the worst first."""
    lines = []
    for row in tables.get("cells", pd.DataFrame()).to_dict("records"):
        name = (row["modality"] or "Cells") + (f" (recipe {row['recipe']})" if "recipe" in row else "")
        lines.append(f"{name}: " + ", ".join(f"{row[status]:,} {status}" for status in STATUS_NAMES))
    for name, (title, order) in _TABLES.items():
        if len(table := tables.get(name, pd.DataFrame())) and (order is None or table[order].notna().any()):
            table = (table.sort_values(order) if order else table).dropna(axis=1, how="all")
            part = f", {_SHOWN} {'lowest ' * bool(order)}of {len(table):,}" * (len(table) > _SHOWN)
            lines += ["", f"{title}{part}:", table.head(_SHOWN).to_string(index=False, float_format="%.3f")]
    if "cross_validation" in tables:
        lines += ["", "Cross-validation:", tables["cross_validation"].round(3).to_string(index=False)]
    return "\n".join(lines)


def result_table(data: AnnData | MuData, key: str, labels_key: str | None) -> pd.DataFrame:
    """List the cells of an alignment or an integration, with their batches."""
    result = read_result(data, key)
    columns = [column for side in result.sides for column in result.batch_keys(side)] + [labels_key or ""]
    return cell_table({side.mod: side.adata for side in result.sides}, key, columns, data=data)


def cell_table(
    sides: _Sides, key: str, columns: Sequence[str], names: Sequence[str] | None = None, data: MuData | None = None
) -> pd.DataFrame:
    """Give a row for each cell of each side: its own `columns`, status, support and the transferred labels `names`."""
    tables = []
    for mod, adata in sides.items():
        obs = table_of(adata, "obs") if data is None or mod is None else annotations(data, mod)
        wanted = ["dataset", "cell", *columns, *map(Keys(key).column, ("status", "support", "novelty"))]
        for name in _transferred(adata, key) if names is None else names:
            wanted += [adata.uns[name]["params"]["labels_key"], name, f"{name}_probability"]
        table = obs.filter(dict.fromkeys(wanted)).rename(columns={"cell": "original_name", "modality": "obs_modality"})
        if mod is not None:
            table.insert(0, "modality", mod)
        # With pandas' own integers, labels that are numbers stay whole beside missing ones.
        labels = table.select_dtypes(exclude="floating").astype(object).convert_dtypes()
        tables.append(table.assign(**labels))
    return pd.concat(tables).rename_axis("cell")


def _transferred(adata: AnnData, key: str) -> list[str]:
    records = {name: own for name, own in adata.uns.items() if is_transfer(own)}
    return [name for name, own in records.items() if own["params"].get("key") == key and name in adata.obs]
