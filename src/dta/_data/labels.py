"""Carry labels to other cells and store them; shared by `transfer_labels` and `map_cells`."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
from anndata import AnnData
from mudata import MuData

from dta._core.memory import require_memory
from dta._core.model import LEAST_SUPPORT, Status
from dta._core.predict.calibration import Calibration, HeldOut, across_batches, across_views
from dta._core.predict.voting import Voters
from dta._data.cells import annotation, batches, has_annotation
from dta._data.edits import Edit, check_name, writable
from dta._data.keys import COLUMNS
from dta._data.known_labels import label_codes
from dta._data.problem import known_pairs, read_problem
from dta._data.result import Result, Side
from dta._data.write import is_transfer


@dataclass(frozen=True)
class Labeller:
    """The labelled cells of a result, and how far their votes can be trusted."""

    names: pd.Index
    voters: Voters
    held_out: HeldOut
    params: dict[str, str]

    def edits(
        self, adata: AnnData, name: str, embedding: np.ndarray, support: np.ndarray, known: np.ndarray | None = None
    ) -> list[Edit]:
        """List what the cells of `adata` get under `name`. A `known` label code, other than -1, is certain."""
        require_memory(
            24.0 * len(embedding) * len(self.names),
            f"A probability for each of {len(self.names):,} labels",
            "Transfer a column with fewer labels.",
        )
        known = np.full(len(embedding), -1) if known is None else known
        certain, asked = known >= 0, (known < 0) & (support >= LEAST_SUPPORT)
        probabilities = np.full((len(embedding), len(self.names)), np.nan, np.float32)
        probabilities[certain] = known[certain, None] == np.arange(len(self.names))
        if asked.any():
            probabilities[asked] = Calibration.fit(self.held_out, self.voters.frequency)(
                self.voters.vote(embedding[asked]), support[asked]
            )
        codes = np.where(certain | asked, probabilities.argmax(axis=1), -1)
        record = {
            "params": self.params,
            "labels": self.names.astype(str).to_numpy(object),
            "held_out": {"n_cells": len(self.held_out.truth), "accuracy": self.held_out.accuracy},
        }
        return [
            Edit(adata, "obs", name, pd.Categorical.from_codes(codes, self.names)),
            Edit(adata, "obs", f"{name}_probability", probabilities.max(axis=1)),
            Edit(adata, "obsm", f"{name}_probabilities", probabilities),
            Edit(adata, "uns", name, record),
        ]


def learn_labels(result: Result, source: Side, target: Side, labels_key: str, rng: np.random.Generator) -> Labeller:
    """Gather the labelled cells of `source`, and calibrate their votes for `target` on held-out cells."""
    labels = read_labels(result, source, labels_key)
    codes, n_labels = labels.codes.astype(np.intp), len(labels.categories)
    params = {"labels_key": labels_key, "key": result.keys.key} | ({} if source.mod is None else {"source": source.mod})
    if source.mod == target.mod:
        voters = Voters.among(source.embedding, codes, n_labels, ~source.empty)
        columns = result.batch_columns(source)
        batch = batches(result.data, source.mod, columns[0]).codes if columns else np.zeros(len(codes))
        return Labeller(labels.categories, voters, across_batches(voters, batch[voters.rows], rng), params)
    shared = result.pair(source.mod, target.mod).side(str(source.mod)).status != Status.NO_COUNTERPART
    held_out = across_views(read_problem(result, rng), result.index(source), result.index(target), codes, n_labels, rng)
    pairs, voters = known_pairs(result, source, target), Voters.among(source.embedding, codes, n_labels, shared)
    voters = voters.joined_by(target.embedding[pairs[:, 1]], codes[pairs[:, 0]])
    return Labeller(labels.categories, voters, held_out, params)


def transfer_edits(
    result: Result, target: AnnData | MuData, labels_key: str, source: Side, name: str, rng: np.random.Generator
) -> list[Edit]:
    """List the edits that give the other sides, or an integrated AnnData's other cells, the labels of `source`."""
    codes, edits = read_labels(result, source, labels_key).codes, []
    for side in [own for own in result.sides if own is not source] or [source]:
        _check_free(result, side, name, labels_key)
        known, support = codes, side.support
        if side is not source:
            pair = result.pair(source.mod, side.mod)
            known, towards = np.full(side.adata.n_obs, -1), pair.side(str(side.mod))
            anchors = known_pairs(result, source, side)
            known[anchors[:, 1]] = codes[anchors[:, 0]]
            # A given `mass` can match a cell that nothing supports, which then keeps its label, but barely.
            support = np.where(towards.status == Status.NO_COUNTERPART, 0, np.maximum(towards.support, LEAST_SUPPORT))
        adata, placed = writable(target, side.mod)
        labeller = learn_labels(result, source, side, labels_key, rng)
        edits += [*placed, *labeller.edits(adata, name, side.embedding, support, known)]
    return edits


def _check_free(result: Result, side: Side, name: str, labels_key: str) -> None:
    check_name(name)
    ours = name not in side.adata.uns or is_transfer(side.adata.uns[name])
    if not ours or name in map(result.keys.column, COLUMNS) or (name == labels_key and name in side.adata.obs):
        raise ValueError(f"`key_added={name!r}` would overwrite something else in {side.cells.owner}. Choose another.")


def read_labels(result: Result, side: Side, labels_key: str) -> pd.Categorical:
    """Read a column of labels, in which some may be missing."""
    values = _known(annotation(result.data, side.mod, labels_key))
    column = f"`.obs[{labels_key!r}]` of {side.cells.owner}"
    if values.isna().all():
        raise ValueError(f"{column} holds no label. Name a column of labels, and the modality that has them.")
    if values.dtype.kind == "f" and (values.dropna() % 1).any():
        raise ValueError(f"{column} holds measurements, not labels. Bin them first, for instance with `pandas.cut`.")
    return pd.Categorical(values).remove_unused_categories()


def has_labels(result: Result, side: Side, labels_key: str) -> bool:
    """Tell whether the column exists and labels any cell of `side`."""
    present = has_annotation(result.data, side.mod, labels_key)
    return present and bool(_known(annotation(result.data, side.mod, labels_key)).notna().any())


def labelled_side(result: Result, labels_key: str, source: str | None) -> Side:
    """Give the side named `source`, or else the one with more labels of its own, the first if they are level."""
    if source is not None:
        return result.side(source)

    def claim(side: Side) -> tuple[bool, float]:
        if not has_labels(result, side, labels_key):
            return False, 0
        return labels_key in side.adata.obs, _known(annotation(result.data, side.mod, labels_key)).notna().mean()

    return max(result.sides, key=claim)


def transferred_name(result: Result, labels_key: str) -> str:
    """Name the column that transferred labels get by default."""
    reserved = labels_key in (*COLUMNS, "novelty", "map")
    return result.keys.column(str(labels_key).replace("/", "_") + "_label" * reserved)


def _known(values: pd.Series) -> pd.Series:
    return values.where(label_codes(values)[0] >= 0)
