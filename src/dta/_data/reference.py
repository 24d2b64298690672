"""Cut a result down to its landmarks."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd
from anndata import AnnData
from mudata import MuData

from dta._core.checks import listing
from dta._core.encoder import choose_landmarks
from dta._core.graph.layout import Layout
from dta._core.memory import require_memory
from dta._core.predict.holdout import MAX_CELLS
from dta._data.cells import annotations, as_list, batches, stack_tables
from dta._data.features import are_peaks, find_features
from dta._data.joining import table_of
from dta._data.keys import COLUMNS, FORMAT_VERSION
from dta._data.labels import labelled_side, read_labels
from dta._data.measurements import feature_values, named_columns
from dta._data.result import Result, Side
from dta._data.stacked import stacked_basis, stacked_rows
from dta._mudata import new_mudata


def landmark_rows(result: Result, side: Side, most: int) -> np.ndarray:
    """Choose measured cells that stand for all of a side, rare populations included."""
    measured = np.flatnonzero(~side.empty)
    if len(measured) < 2:
        raise ValueError(f"Too few fitted cells are left in {side.cells.owner}. Use the whole result.")
    return measured if "reference" in result.record else measured[choose_landmarks(side.points[measured], most)]


def holder(result: Result, features: Sequence[str] | None) -> Side:
    """Find the modality that has most of the features, the last of them if several do."""
    if features is None:
        return result.sides[-1]
    found = []
    for side in result.sides:
        exact = int(side.adata.var_names.unique().isin(features).sum())
        spelt = exact
        if exact < len(set(features)) and side.adata.n_vars:
            spelt = int((find_features(side.adata.var, features) >= 0).sum())
        found.append((spelt, exact))
    if len(features) and not max(found)[0]:
        owners = " or ".join(side.cells.owner for side in result.sides)
        raise KeyError(f"There is no feature {listing(features)} in {owners}.")
    return result.sides[len(found) - 1 - found[::-1].index(max(found))]


def build_reference(
    result: Result, labels: Sequence[str], features: Any, basis: str | np.ndarray | None, max_cells: int
) -> MuData:
    """Keep the landmarks with what `map_cells` and the plots read, and no matrix but the chosen `features`."""
    for name in labels:
        read_labels(result, labelled_side(result, name, None), name)
    rows = [landmark_rows(result, side, max_cells) for side in result.sides]
    anchors = pd.DataFrame(result.record["anchors"])[:0]
    if len(result.sides) > 1:  # label probabilities are calibrated on anchors, so enough of those stay
        shuffled = result.anchors.groupby(["side1", "side2"]).sample(frac=1, random_state=0)
        anchors = shuffled.groupby(["side1", "side2"]).head(MAX_CELLS // 2)
        for end in "12":
            rows = [
                np.union1d(own, anchors[f"row{end}"][anchors[f"side{end}"] == place]) for place, own in enumerate(rows)
            ]
        anchors = anchors[list(result.record["anchors"])]
    if basis is None:
        embedding = np.concatenate([side.embedding[own] for side, own in zip(result.sides, rows, strict=True)])
        places = Layout.of(embedding, np.random.default_rng(0))(np.arange(len(embedding)))
    else:
        stacked = np.concatenate([stacked_rows(result, place, own) for place, own in enumerate(rows)])
        places = stacked_basis(result, basis)[stacked]
    chosen = _features_by_side(result, features)
    maps = np.split(places.astype(np.float32), np.cumsum(list(map(len, rows)))[:-1])
    parts = [
        _landmarks(result, side, own, labels, chosen.get(side.mod, []), where)
        for side, own, where in zip(result.sides, rows, maps, strict=True)
    ]

    record = {name: value for name, value in result.record.items() if name != "cross_validation"}
    record |= {
        "format_version": FORMAT_VERSION,
        "anchors": anchors,
        "reference": {"labels": np.array(labels, object), "n_cells": sum(side.adata.n_obs for side in result.sides)},
    }
    recipes = [_with_identifiers(result, side) for side in result.sides]
    if len(parts) == 1:
        parts[0].uns[result.keys.key] = record | {"recipe": recipes[0]}
        return new_mudata(
            {{"protein": "adt", "none": "cells"}.get(recipes[0]["recipe"], recipes[0]["recipe"]): parts[0]}
        )
    mods = [str(side.mod) for side in result.sides]
    reference = new_mudata(dict(zip(mods, parts, strict=True)))
    reference.uns[result.keys.key] = record | {"recipes": dict(zip(mods, recipes, strict=True))}
    return reference


def fitted_var(result: Result, side: Side) -> pd.DataFrame:
    """Give the names of the features that were fitted, with the columns of text that help to match them."""
    recipe = result.recipe(side)
    names = pd.Index(recipe.get("features", ()), dtype=object)
    if "var" in recipe:
        return pd.DataFrame(recipe["var"]).set_axis(names)
    var = table_of(side.adata, "var")
    if not (var.index.is_unique and names.isin(var.index).all()):
        return pd.DataFrame(index=names)
    return var.select_dtypes(exclude=["number", "bool"]).reindex(names)


def _with_identifiers(result: Result, side: Side) -> dict[str, Any]:
    recipe, var = dict(result.recipe(side)), fitted_var(result, side)
    if len(var.columns) and not are_peaks(var.index):
        recipe["var"] = stack_tables([var.reset_index(drop=True).rename(index=str)])
    return recipe


def _features_by_side(result: Result, features: Any) -> dict[str | None, list[str]]:
    if isinstance(features, Mapping):
        return {
            result.side(mod).mod: list(result.side(mod).adata.var_names) if names is True else as_list(names)
            for mod, names in features.items()
        }
    chosen: dict[str | None, list[str]] = {}
    for name in as_list(features):
        chosen.setdefault(holder(result, [name]).mod, []).append(name)
    return chosen


def _landmarks(
    result: Result, side: Side, rows: np.ndarray, labels: Sequence[str], features: Sequence[str], places: np.ndarray
) -> AnnData:
    adata, keys = side.adata, result.keys
    table = table_of(adata, "obs") if side.mod is None else annotations(result.data, side.mod)
    others = [None, *(own.mod for own in result.sides)]
    ours = [keys.column(name, other) for name in COLUMNS for other in others if name not in ("partner", "cost")]
    wanted = dict.fromkeys([*labels, *map(keys.column, labels), *result.batch_keys(side), *ours])
    runs = {name: batches(result.data, side.mod, name) for name in result.batch_keys(side) if name in table}
    obs = table[[name for name in wanted if name in table]].assign(**runs).iloc[rows]
    columns = named_columns(adata, side.cells, features) if len(features) else np.empty(0, int)
    require_memory(16.0 * adata.n_obs * len(columns), f"Reading {len(columns):,} features", "Name fewer `features`.")
    values = feature_values(result, side, columns)[rows] if len(columns) else np.empty((len(rows), 0), np.float32)
    projections = [keys.projection(str(mod)) for mod in others[1:]]
    slots = [keys.embedding, keys.points, keys.uncorrected, keys.checksum, *projections]
    obsm: dict[str, Any] = {name: np.asarray(adata.obsm[name])[rows] for name in slots if name in adata.obsm}
    colors = {f"{name}_colors": adata.uns[f"{name}_colors"] for name in wanted if f"{name}_colors" in adata.uns}
    obsm[keys.map] = places
    return AnnData(values, obs=obs.copy(), var=adata.var.iloc[columns].copy(), obsm=obsm, uns=colors)
