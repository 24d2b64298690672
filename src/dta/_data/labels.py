"""Carry labels to other cells and store them; shared by `transfer_labels` and `map_cells`."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
from anndata import AnnData

from dta._core.memory import require_memory
from dta._core.model import Status
from dta._core.predict.calibration import Calibration, HeldOut, across_batches, across_sides
from dta._core.predict.voting import Voters
from dta._data.cells import annotation, batches, has_annotation
from dta._data.edits import Edit
from dta._data.keys import COLUMNS
from dta._data.known_labels import label_codes
from dta._data.problem import anchors_were_given, read_problem
from dta._data.result import Result, Side
from dta._warn import warn


@dataclass(frozen=True)
class Labeller:
    """The labelled cells of a result, and how far their votes can be trusted."""

    names: pd.Index
    voters: Voters
    held_out: HeldOut
    params: dict[str, str]

    def edits(
        self, adata: AnnData, name: str, embedding: np.ndarray, status: np.ndarray, known: np.ndarray | None = None
    ) -> list[Edit]:
        """List what the cells of `adata` get under `name`. A `known` label code, other than -1, is certain."""
        require_memory(
            24.0 * len(embedding) * len(self.names),
            f"A probability for each of {len(self.names):,} labels",
            "Transfer a column with fewer labels.",
        )
        known = np.full(len(embedding), -1) if known is None else known
        certain, asked = known >= 0, (known < 0) & (status != Status.NO_COUNTERPART)
        probabilities = np.full((len(embedding), len(self.names)), np.nan, np.float32)
        probabilities[certain] = known[certain, None] == np.arange(len(self.names))
        if asked.any():
            probabilities[asked] = Calibration.fit(self.held_out, self.voters.frequency)(
                self.voters.vote(embedding[asked])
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


def learn_labels(
    result: Result, source: Side, labels_key: str, rng: np.random.Generator, *, same_side: bool = False
) -> Labeller:
    """Gather the labelled cells of `source`, and calibrate their votes on cells whose label is held out.

    With `same_side`, the votes are for new cells of the voters' own modality.
    """
    labels = read_labels(result, source, labels_key)
    codes, n_labels = labels.codes.astype(np.intp), len(labels.categories)
    voters = Voters.among(source.embedding, codes, n_labels, same_side | (source.status != Status.NO_COUNTERPART))
    params = {"labels_key": labels_key, "key": result.keys.key}
    if source.mod is None:
        batch = batches(result.data, None, result.record["params"]["batch_key"])
        held_out = across_batches(voters, batch.codes[voters.rows], rng)
    else:
        params["source"] = source.mod
        if same_side:
            held_out = across_batches(voters, np.zeros(len(voters.rows)), rng)
        else:
            if not anchors_were_given(result):
                warn("The anchors were inferred, and probabilities that are calibrated on them may be too high.")
            held_out = across_sides(read_problem(result), result.index(source), codes, n_labels, rng)
    return Labeller(labels.categories, voters, held_out, params)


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
    reserved = labels_key in (*COLUMNS, "novelty")
    return result.keys.column(str(labels_key).replace("/", "_") + "_label" * reserved)


def labels_to_show(result: Result, side: Side, labels_key: str) -> tuple[pd.Categorical, bool]:
    """Read the labels of a side or, if it has none, those transferred to it; tell which."""
    name = transferred_name(result, labels_key)
    transferred = not has_labels(result, side, labels_key) and has_labels(result, side, name)
    return read_labels(result, side, name if transferred else labels_key), transferred


def _known(values: pd.Series) -> pd.Series:
    return values.where(label_codes(values)[0] >= 0)
