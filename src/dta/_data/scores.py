"""Figures by which to judge a result."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from dta._core.graph.neighbors import nearest
from dta._core.linalg import even_sample
from dta._core.model import STATUS_NAMES, Status
from dta._core.space.populations import find_populations
from dta._data.cells import as_list
from dta._data.edits import Edit, apply
from dta._data.labels import has_labels, read_labels
from dta._data.result import Result, Side
from dta._data.stacked import anchor_ends

#: By what the pairs of each source are scored.
CHECKS = {"given": "hidden anchors", "labels": "hidden labels", "features": "held-out links"}
_LINK = ["side1", "side2", "source"]
_MIXING_CELLS, _NEIGHBORS = 10_000, 30


def chosen_pair(result: Result, mods: Sequence[str] | None) -> tuple[Result, Side]:
    """Narrow a result to the two modalities named, or to the first two; also give the one that comes first."""
    if mods is not None and len(as_list(mods)) != 2:
        raise ValueError(f"`mods` must name two modalities, such as ('rna', 'adt'), not {mods!r}.")
    pair = result.pair(*as_list(mods))
    return pair, pair.sides[0] if mods is None else pair.side(as_list(mods)[0])


def not_anchors(result: Result, side: Side) -> np.ndarray:
    """Mark the cells that are in no anchor pair of an alignment, trusted or not; in a batch correction, all."""
    places, rows = anchor_ends(result.anchors)
    return ~np.isin(np.arange(side.adata.n_obs), rows[places == result.index(side)]) | (side.mod is None)


def store_validation(result: Result, rows: list[dict[str, Any]]) -> pd.DataFrame:
    """Summarise the scores of hidden pairs, and keep the table in the record."""
    by = ["side1", "side2", "method", "n_anchors"]
    # With few anchors, two shares of them can come to the same number.
    groups = pd.concat(map(pd.DataFrame, rows)).drop_duplicates([*by, "cell"]).drop(columns="cell").groupby(by)
    table = pd.concat([groups.mean(), groups.sem().add_suffix("_se")], axis=1).sort_index(axis=1)
    table = table.assign(n_scored=groups.size()).reset_index().astype({"method": object})
    for end in "21":
        mods = np.array([side.mod for side in result.sides], object)[table.pop(f"side{end}")]
        if len(result.sides) > 2:
            table.insert(0, f"mod{end}", mods)
    apply([Edit(result.data, "uns", result.keys.key, {**result.record, "cross_validation": table.rename(index=str)})])
    return table


def held_out_ranks(result: Result) -> dict[tuple[int, int, str], pd.Series]:
    """Give, by two sides and source, the share of cells nearer to each anchor than its partner when it is held out."""
    found, empty = {}, [side.empty for side in result.sides]
    # Format 1, which has no support, scored pairs inferred from features on the very features that chose them.
    circular = () if result.keys.column("support") in result.sides[0].adata.obs else ("features",)
    for link, own in result.anchors.groupby(_LINK, observed=True) if len(result.sides) > 1 else ():
        scored = ~empty[link[0]][own["row1"]] & ~empty[link[1]][own["row2"]] & (link[2] not in circular)
        found[link] = 1 - own["agreement"][scored].dropna()
    return found


def anchor_scores(result: Result) -> pd.DataFrame:
    """Give, for each two modalities and source of anchors, their number and FOSCTTM when each is held out."""
    rows = []
    for link, ranks in held_out_ranks(result).items():
        suspect = result.anchors.groupby(_LINK, observed=True).get_group(link)["suspect"]
        check = (CHECKS[link[2]], ranks.mean(), ranks.sem()) if len(ranks) else (None, np.nan, np.nan)
        rows.append(([result.sides[place].mod for place in link[:2]], link[2], len(suspect), suspect.sum(), *check))
    columns = ["modalities", "source", "n_anchors", "n_suspect", "checked_on", "foscttm", "foscttm_se"]
    return pd.DataFrame(rows, columns=columns)


def dataset_table(result: Result) -> pd.DataFrame:
    """Give each batch of each side: its cells by status, their support, and how well it was joined to the others."""
    tables = []
    for side in result.sides:
        stored = result.record.get("batches")
        stored = stored.get(side.mod) if isinstance(stored, dict) else stored
        cells = pd.DataFrame(side.status[:, None] == np.arange(len(Status)), columns=STATUS_NAMES)
        batch = _batch_of(result, side, stored)
        groups = cells.assign(support=side.support).groupby(batch, observed=True)
        table = groups.agg({**dict.fromkeys(STATUS_NAMES, "sum"), "support": "mean"})
        table.insert(0, "n_cells", groups.size())
        table["mixing"] = _mixing(side, batch)
        tables.append(table.rename_axis("batch").reset_index().astype({"batch": str}))
        tables[-1].insert(0, "modality", side.mod)
    return pd.concat(tables, ignore_index=True)


def population_table(result: Result, labels_key: str | None) -> pd.DataFrame:
    """List the groups of cells in doubt, the largest first."""
    sides, rows = result.sides, []
    support = [np.where(side.empty, 1, side.support) for side in sides]
    found = find_populations([side.points for side in sides], support, [side.embedding for side in sides])
    if labels_key is not None and not any(has_labels(result, side, labels_key) for side in sides):
        read_labels(result, sides[0], labels_key)  # which says what is wrong
    for side, (numbers, absent) in zip(sides, found, strict=True):
        labels = read_labels(result, side, labels_key) if labels_key and has_labels(result, side, labels_key) else None
        unsure = "too few anchors" if side.mod else "scarce in the others"
        for number in range(numbers.max() + 1):
            own = numbers == number
            verdict = "absent from the others" if absent[number] else unsure
            label = None if labels is None else next(iter(pd.Series(labels[own]).mode()), None)
            names = side.cells.names[own].to_numpy(object)
            rows.append((side.mod, own.sum(), verdict, side.support[own].mean(), label, names))
    table = pd.DataFrame(rows, columns=["modality", "n_cells", "verdict", "support", "label", "cells"])
    table = table.sort_values("n_cells", ascending=False, kind="stable", ignore_index=True)
    return table.drop(columns=["label"] * (labels_key is None) + ["modality"] * (len(sides) == 1))


def _mixing(side: Side, batch: np.ndarray) -> pd.Series:
    """Give each batch the share of its cells' neighbours that are from the others, over that expected by chance."""
    codes, names = pd.factorize(batch)
    order = np.random.default_rng(0).permutation(np.flatnonzero(~side.empty))
    rows = even_sample(order, codes, _MIXING_CELLS, 50)
    codes = codes[rows]
    if len(np.unique(codes)) < 2:
        return pd.Series(np.nan, names)
    foreign = (codes[nearest(side.points[rows], _NEIGHBORS).indices] != codes[:, None]).mean(axis=1)
    chance = (len(rows) - np.bincount(codes)[codes]) / (len(rows) - 1)
    return pd.Series(foreign / chance).groupby(names[codes]).mean().clip(upper=1)


def _batch_of(result: Result, side: Side, stored: pd.DataFrame | None) -> np.ndarray:
    if stored is not None and "(anchors)" in stored.index:
        return np.where(side.status == Status.ANCHOR, "(anchors)", "(other cells)")
    batch = result.batches(side)
    return np.full(side.adata.n_obs, "(all cells)") if batch is None else np.asarray(batch, object)
