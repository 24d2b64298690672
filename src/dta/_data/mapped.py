"""Map new cells onto a stored result or a reference, and list what they get."""

from collections.abc import Mapping, Sequence

import numpy as np
import pandas as pd
from anndata import AnnData

from dta._core.checks import listing
from dta._core.encoder import Encoder
from dta._core.graph.neighbors import nearest
from dta._core.linalg import multiply, row_normalize
from dta._core.model import LEAST_SUPPORT, STATUS_NAMES, Partners, Status
from dta._core.predict.imputation import Imputer
from dta._core.predict.mapping import Mapped, Reference, join_batches, locate, place_on_map
from dta._core.reduce.reduction import Reduction
from dta._core.sizes import FEWEST_CELLS, LANDMARKS
from dta._data.cells import as_list, batches_of
from dta._data.edits import Edit
from dta._data.features import match_features
from dta._data.labels import has_labels, labelled_side, learn_labels, transferred_name
from dta._data.new_cells import represent_like
from dta._data.problem import known_pairs
from dta._data.reference import fitted_var, landmark_rows
from dta._data.result import Result, Side
from dta._data.write import label_removals, partner_edits
from dta._warn import warn


def side_for(result: Result, adata: AnnData, mod: str | None) -> Side:
    """Give the side named `mod`, or else the only one whose features the new cells have."""
    if len(result.sides) == 1:
        return result.sides[0]
    if mod is not None:
        return result.side(mod)
    shares, refusals = [], []
    for side in result.sides:
        var = fitted_var(result, side)
        try:
            shares.append(match_features(adata.var, var, "the new data").found.mean() if len(var) else 0)
        except ValueError as error:  # repeated names, or peaks of another genome
            shares.append(0)
            refusals.append(error)
    second, best = np.sort(shares)[-2:]
    if refusals and not best:
        raise refusals[0]
    if best <= 2 * second:
        mods = listing([side.mod for side in result.sides])
        raise ValueError(f"The features do not tell which modality the new cells measure. Give `mod` as one of {mods}.")
    return result.sides[int(np.argmax(shares))]


def mapping_edits(
    result: Result,
    side: Side,
    adata: AnnData,
    *,
    labels_key: str | Sequence[str] | None,
    layer: str | None,
    batch_key: object,
    feature_map: Mapping[str, str] | None,
    rng: np.random.Generator,
) -> list[Edit]:
    """Place the cells of `adata` among the landmarks of `side`."""
    keys, rows = result.keys, landmark_rows(result, side, LANDMARKS)
    labellers = {}
    for name in as_list(labels_key or result.record.get("reference", {}).get("labels")):
        source = side if has_labels(result, side, name) else labelled_side(result, name, None)
        labellers[name] = source, learn_labels(result, source, side, name, rng)
    mapped, record = _placed(result, side, rows, adata, layer, batch_key, feature_map, rng)
    embedding = mapped.points
    if side.mod is not None:
        embedding = Encoder.fit(side.points[rows], side.embedding[rows])(mapped.points, mapped.placed)
    embedding[np.isnan(mapped.novelty)] = 0

    towards = {
        str(other.mod): _towards(result, side, other, rows, mapped, embedding)
        for other in result.sides
        if other is not side
    }
    support = {mod: own[1] for mod, own in towards.items()} | {side.mod: mapped.familiarity}
    edits = partner_edits(adata, keys, towards) or [
        Edit(adata, "obs", keys.column("status"), pd.Categorical.from_codes(_status(mapped.familiarity), STATUS_NAMES)),
        Edit(adata, "obs", keys.column("support"), mapped.familiarity),
    ]
    if (places := side.adata.obsm.get(keys.map)) is not None:
        places = np.where(np.isnan(mapped.novelty)[:, None], np.nan, place_on_map(places[rows], mapped.placed))
    edits += [
        Edit(adata, "obsm", keys.embedding, embedding),
        Edit(adata, "obsm", keys.points, None if side.mod is None else mapped.points),
        Edit(adata, "obsm", keys.uncorrected),
        Edit(adata, "obsm", keys.checksum),
        Edit(adata, "obsm", keys.map, places),
        Edit(adata, "obsm", keys.imputed, _imputed(result, side, adata, embedding, support)),
        Edit(adata, "obs", keys.column("novelty"), mapped.novelty),
        Edit(adata, "uns", keys.column("mapping"), record | {"run": result.record["run"]}),
    ]
    if adata.uns.get(keys.column("mapping"), {}).get("run", result.record["run"]) != result.record["run"]:
        edits += label_removals(adata, keys)  # which came from another reference
    for name, (source, labeller) in labellers.items():
        edits += labeller.edits(adata, transferred_name(result, name), embedding, support[source.mod])
    return edits


def _placed(
    result: Result,
    side: Side,
    rows: np.ndarray,
    adata: AnnData,
    layer: str | None,
    batch_key: object,
    feature_map: Mapping[str, str] | None,
    rng: np.random.Generator,
) -> tuple[Mapped, dict[str, object]]:
    """Reduce and correct the new cells; also give the record of how that went."""
    recipe, fitted_keys = result.recipe(side), result.batch_keys(side)
    columns = as_list(batch_key) or [name for name in fitted_keys if name in adata.obs]
    batch = batches_of(adata, None, columns)
    if batch is None:
        batch = pd.Categorical.from_codes(np.zeros(adata.n_obs, int), ["(new)"])
    before, var = side.uncorrected[rows], fitted_var(result, side)
    new = represent_like(
        adata, recipe, var, before, side.cells.owner, layer=layer, batch=batch, feature_map=feature_map, rng=rng
    )

    names, complete = None, side.mod is not None and result.batch_columns(side) == fitted_keys
    if complete and (fitted := result.batches(side)) is not None:
        names = np.asarray(fitted[rows], str)
    is_panel = "reduction" in recipe and recipe["recipe"] != "components" and Reduction(**recipe["reduction"]).is_panel
    reference = Reference(side.points[rows], before, names, float(recipe.get("radius", 0)), is_panel)
    codes, points, offsets = batch.codes.astype(np.intp), new.points, np.zeros(adata.n_obs)
    sizes = np.bincount(codes[new.order], minlength=len(batch.categories))
    table = pd.DataFrame({"n_cells": sizes, "corrected": False}, batch.categories)
    if columns or fitted_keys or "radius" in recipe:
        points, table["corrected"] = join_batches(
            reference, points, new.order, codes, np.asarray(batch.categories, str), new.offsets, rng
        )
        offsets = np.where(table["corrected"], 0, new.offsets)[codes]
        _warn_of_uncorrected(table, bool(columns))
    record = {"batches": table} | ({} if new.matching is None else {"feature_matching": new.matching.rename(index=str)})
    mapped = locate(reference, points, new.order, np.hypot(offsets, new.strays))
    return mapped, record | ({} if side.mod is None else {"modality": side.mod})


def _warn_of_uncorrected(table: pd.DataFrame, named: bool) -> None:
    reasons = {
        True: f"with fewer than {FEWEST_CELLS} cells",
        False: "which may share no population with the fitted cells; map sorted cells with others of their run",
    }
    for small, own in table[~table["corrected"] & (table["n_cells"] > 0)].groupby(table["n_cells"] < FEWEST_CELLS):
        which = f"batch {listing(own.index)}" if named else "the new batch"
        warn(f"Left uncorrected: {which}, {reasons[bool(small)]}.")


def _status(support: np.ndarray) -> np.ndarray:
    return np.where(support < LEAST_SUPPORT, Status.NO_COUNTERPART, Status.MATCHED).astype(np.int8)


def _towards(
    result: Result, side: Side, other: Side, rows: np.ndarray, mapped: Mapped, embedding: np.ndarray
) -> tuple[Partners, np.ndarray, pd.Index]:
    """Give new cells their landmarks' results towards another modality. They use up no mass, so none is surplus."""
    pair = result.pair(side.mod, other.mod)
    side, other = pair.side(str(side.mod)), pair.side(str(other.mod))
    support = np.minimum(mapped.familiarity * mapped.placed.mean(side.support[rows]), 1)
    coupled, candidates = side.status[rows] != Status.NO_COUNTERPART, landmark_rows(result, other, LANDMARKS)
    candidates = candidates[other.status[candidates] != Status.NO_COUNTERPART]
    matched = (support >= LEAST_SUPPORT) & bool(len(candidates))
    projection = multiply(row_normalize(mapped.placed.weights[:, coupled]), side.projection[rows][coupled])
    projection[~matched] = np.nan
    partner = np.full(len(support), -1)
    if matched.any():
        partner[matched] = candidates[nearest(other.embedding[candidates], 1, embedding[matched]).indices[:, 0]]
    confidence = np.minimum(mapped.placed.mean(side.column("confidence").to_numpy(np.float32)[rows]), 1)
    partners = Partners(projection, _status(support), partner, np.empty(0), confidence * mapped.familiarity * matched)
    return partners, support, other.cells.names


def _imputed(
    result: Result, side: Side, adata: AnnData, embedding: np.ndarray, support: Mapping[str | None, np.ndarray]
) -> pd.DataFrame | None:
    """Predict the features that a reference holds; a name that two modalities share gets the modality as a prefix."""
    frames = {}
    for donor in result.sides if "reference" in result.record else ():
        if donor.adata.n_vars:
            anchors = np.empty((0, 2), int) if donor is side else known_pairs(result, donor, side, inferred=True)
            anchors[:, 1] += len(embedding)
            imputer = Imputer(
                donor.embedding,
                ~donor.empty,
                np.concatenate([embedding, side.embedding]),
                np.flatnonzero(support[donor.mod] >= LEAST_SUPPORT),
                anchors,
            )
            known = np.asarray(donor.adata.X)
            values = imputer(np.nan_to_num(known), ~np.isnan(known))[: len(embedding)]
            frames[donor.mod] = pd.DataFrame(values, adata.obs_names, donor.adata.var_names)
    if not frames:
        return None
    table = pd.concat(frames.values(), axis=1)
    full = [f"{mod}:{name}" for mod, frame in frames.items() for name in frame]
    return table.set_axis(np.where(table.columns.duplicated(keep=False), full, table.columns), axis=1)
