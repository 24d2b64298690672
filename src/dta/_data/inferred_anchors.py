"""Read the labels or features that two modalities share, and infer anchors from them."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
from anndata import AnnData
from mudata import MuData

from dta._core.checks import check_anchors, listing
from dta._core.linalg import sample_rows
from dta._core.links.inference import feature_anchors, label_anchors
from dta._core.model import Domain
from dta._core.reduce.chunks import Chunk
from dta._data.cells import annotation, by_modality, cells_of, rows_in
from dta._data.features import feature_columns, why_features_differ
from dta._data.known_labels import label_codes
from dta._data.representation import normalized

_FEWEST_FEATURES = 2
#: Anchors are looked for among this many cells a side.
_MOST_CELLS = 20_000


def anchor_source(anchors: Any, labels_key: Any, features_key: Any) -> str:
    """Tell whether the anchors are `given`, or to be inferred from `labels` or `features`."""
    source = anchors if isinstance(anchors, str) and anchors in ("labels", "features") else "given"
    if (source == "labels") != (labels_key is not None):
        raise ValueError("`anchors='labels'` and `labels_key`, the `.obs` column of labels, go together. Give both.")
    if features_key is not None and source != "features":
        raise ValueError("`features_key` says where to infer anchors from, so it needs `anchors='features'`.")
    return source


def inferred_rows(
    mdata: MuData,
    mods: Sequence[str],
    domains: Sequence[Domain],
    rng: np.random.Generator,
    *,
    labels_key: Any,
    features_key: Any,
    layer: Any,
) -> np.ndarray:
    """Infer pairs of rows from the labels if there is a key for them, or else from the features."""
    measured = [side.measured for side in domains]
    if labels_key is not None:
        labels = _shared_labels(mdata, mods, by_modality(labels_key, mods, "labels_key", mdata))
        pairs = label_anchors([own[rows] for own, rows in zip(labels, measured, strict=True)], rng)
    else:
        keys, layers = by_modality(features_key, mods, "features_key", mdata), by_modality(layer, mods, "layer", mdata)
        measured = [rows[np.sort(sample_rows(len(rows), _MOST_CELLS, rng))] for rows in measured]
        features = _shared_features(mdata, mods, keys, layers, measured)
        pairs = feature_anchors(
            [side.points[rows] for side, rows in zip(domains, measured, strict=True)], features, rng
        )
    rows = np.column_stack([own[found] for own, found in zip(measured, pairs.T, strict=True)])
    check_anchors(rows, [cells_of(mdata.mod[mod], mod) for mod in mods])
    return rows[np.argsort(rows[:, 0])]


def _shared_labels(mdata: MuData, mods: Sequence[str], keys: Sequence[str]) -> list[np.ndarray]:
    columns = [annotation(mdata, mod, key).to_numpy(object) for mod, key in zip(mods, keys, strict=True)]
    codes, names = label_codes(np.concatenate(columns))
    sides = np.split(codes, [len(columns[0])])
    present = [names[np.unique(own[own >= 0])] for own in sides]
    if len(present[0].intersection(present[1])) < 2:
        raise ValueError(
            f"Anchors need two or more labels that both modalities have, but {mods[0]!r} has {listing(present[0])} "
            f"and {mods[1]!r} has {listing(present[1])}. Spell the labels alike."
        )
    return sides


def _shared_features(
    mdata: MuData, mods: Sequence[str], keys: Sequence[Any], layers: Sequence[Any], cells: Sequence[np.ndarray]
) -> list[Chunk]:
    """Give the normalised features that both sides name, for the rows `cells` of each."""
    tables = [_feature_table(mdata, mod, key) for mod, key in zip(mods, keys, strict=True)]
    names = [table.var_names for table, _, _ in tables]
    found = feature_columns(names[1], names[0], f"{mods[0]!r} and {mods[1]!r}")
    columns = np.flatnonzero(found >= 0), found[found >= 0]
    if len(columns[0]) < _FEWEST_FEATURES:
        raise ValueError(
            f"{mods[0]!r} and {mods[1]!r} have {len(columns[0])} features of the same name, too few to infer anchors. "
            f"{why_features_differ(*names)} `features_key` can point to gene activities or common markers."
        )
    features = []
    for (table, name, rows), key, layer, own, wanted in zip(tables, keys, layers, columns, cells, strict=True):
        chunks = normalized(table[rows[wanted]], name, layer=layer if key is None else None)
        features.append(chunks.stacked("Shared features")[:, own])
    return features


def _feature_table(mdata: MuData, mod: str, key: str | None) -> tuple[AnnData, str | None, np.ndarray]:
    """Find the matrix that `key` names, the name by which to choose its recipe, and the rows of `mod`'s cells."""
    adata = mdata.mod[mod]
    if key is None:
        return adata, mod, np.arange(adata.n_obs)
    if isinstance(table := adata.obsm.get(key), pd.DataFrame):
        return AnnData(table.to_numpy(), var=pd.DataFrame(index=table.columns.astype(str))), None, np.arange(len(table))
    if key not in mdata.mod:
        raise KeyError(
            f"`features_key` gives {key!r} for {mod!r}, which is neither a data frame in its `.obsm` nor one of the "
            f"modalities {listing(mdata.mod)}. A mapping by modality gives each its own value."
        )
    rows = rows_in(mdata.mod[key].obs_names, adata.obs_names)
    if (rows < 0).any():
        raise KeyError(f"Modality {key!r} lacks {cells_of(adata, mod).describe(rows < 0)}. Give it those cells.")
    return mdata.mod[key], key, rows
