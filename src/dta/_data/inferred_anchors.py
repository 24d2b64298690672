"""Read the labels or features that modalities share, and infer anchors from them."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import combinations
from typing import Any

import numpy as np
import pandas as pd
from anndata import AnnData
from mudata import MuData

from dta._core.checks import listing
from dta._core.links.features import feature_pairs
from dta._core.links.labels import label_pairs
from dta._core.model import Link, Settings, View
from dta._core.sizes import SAMPLE
from dta._core.space.parameters import DEFAULTS
from dta._data.cells import annotation, by_modality, cells_of, rows_in
from dta._data.features import link_features
from dta._data.known_labels import label_codes
from dta._data.measurements import open_values

_INFERRED = ("labels", "features")


@dataclass(frozen=True)
class Evidence:
    """What the user offers as a sign that cells are alike."""

    #: Known pairs in any of their forms, if there are some.
    pairs: Any
    labels_key: Any
    use_features: bool
    features_key: Any
    gene_annotation: Any
    feature_map: Mapping[str, Any] | None

    @classmethod
    def of(cls, anchors: Any, labels_key: Any, features_key: Any, gene_annotation: Any, feature_map: Any) -> "Evidence":
        """Take `anchors` apart. A list may hold "labels" or "features" beside one form of known pairs."""
        items = list(anchors) if isinstance(anchors, list | tuple) and len(anchors) <= 3 else [anchors]
        words = [item for item in items if isinstance(item, str) and item in _INFERRED]
        rest = [item for item in items if not (isinstance(item, str) and item in _INFERRED)] if words else [anchors]
        if len(rest) > 1 or (not words and anchors is None):
            raise ValueError(
                "Give `anchors` in one form, or in a list with 'labels' or 'features', as in `['anchor', 'features']`."
            )
        if "labels" in words and labels_key is None:
            raise ValueError(
                "`anchors='labels'` and `labels_key`, the `.obs` column of labels, go together. Give both."
            )
        features = "features" in words or any(own is not None for own in (features_key, gene_annotation, feature_map))
        return cls(rest[0] if rest else None, labels_key, features, features_key, gene_annotation, feature_map)


def inferred_links(
    mdata: MuData,
    mods: Sequence[str],
    views: Sequence[View],
    given: Sequence[Link],
    evidence: Evidence,
    options: Mapping[str, Sequence[Any]],
    settings: Settings,
    rng: np.random.Generator,
) -> list[Link]:
    """Link every two modalities that share labels or features. A cell stays in the first pair that it is in."""
    links = list(given)
    kinds = {"features": _from_features} if evidence.use_features else {}
    for source, infer in (kinds | ({} if evidence.labels_key is None else {"labels": _from_labels})).items():
        failures = []
        for pair in (pairs := list(combinations(range(len(mods)), 2))):
            try:
                link = Link(pair, np.empty((0, 2), np.intp), source)
                link = infer(link, mdata, mods, views, evidence, options, settings, rng)
            except ValueError as error:  # among three modalities, some two may have nothing in common
                failures.append(error)
                continue
            taken = np.concatenate([link.rows[:0], *(own.rows for own in links if own.views == pair)])
            free = np.flatnonzero(~np.isin(link.rows[:, 0], taken[:, 0]) & ~np.isin(link.rows[:, 1], taken[:, 1]))
            link = link.only(free[np.argsort(link.rows[free, 0])])
            links += [link] * bool(len(free))
        needed = 1 if given else len(mods) - 1  # without known pairs, these links must connect all modalities
        if len(pairs) - len(failures) < needed:
            raise failures[0]
    return links[len(given) :]


def _from_labels(
    link: Link,
    mdata: MuData,
    mods: Sequence[str],
    views: Sequence[View],
    evidence: Evidence,
    options: Mapping[str, Sequence[Any]],
    settings: Settings,
    rng: np.random.Generator,
) -> Link:
    keys, named = by_modality(evidence.labels_key, mods, "labels_key", mdata), [mods[view] for view in link.views]
    columns = [
        np.full(len(views[view].points), None)
        if keys[view] is None
        else annotation(mdata, mods[view], keys[view]).to_numpy(object)
        for view in link.views
    ]
    codes, names = label_codes(np.concatenate(columns))
    sides = np.split(codes, [len(columns[0])])
    present = [names[np.unique(own[own >= 0])] for own in sides]
    if len(present[0].intersection(present[1])) < 2:
        raise ValueError(
            f"Anchors need two or more labels that both modalities have, but {named[0]!r} has {listing(present[0])} "
            f"and {named[1]!r} has {listing(present[1])}. Spell the labels alike."
        )
    for view, own in zip(link.views, sides, strict=True):
        if (empty := views[view].empty) is not None:
            own[empty] = -1
    return replace(link, rows=label_pairs(sides, rng))


def _from_features(
    link: Link,
    mdata: MuData,
    mods: Sequence[str],
    views: Sequence[View],
    evidence: Evidence,
    options: Mapping[str, Sequence[Any]],
    settings: Settings,
    rng: np.random.Generator,
) -> Link:
    keys = by_modality(evidence.features_key, mods, "features_key", mdata)
    tables = [_feature_table(mdata, mods[view], keys[view]) for view in link.views]
    _, *weights = link_features(
        tables[0][0].var,
        tables[1][0].var,
        owners=(views[link.views[0]].name, views[link.views[1]].name),
        gene_annotation=evidence.gene_annotation,
        feature_map=evidence.feature_map,
    )
    cells, values = [rng.permutation(views[view].measured)[:SAMPLE] for view in link.views], []
    for view, (table, name, rows), own, matrix in zip(link.views, tables, cells, weights, strict=True):
        how = {} if keys[view] else {option: options[option][view] for option in ("layer", "recipe")}
        values.append(open_values(table, name, **how).chunks.take(rows[own]) @ matrix)
    sampled = [views[view].subset(own) for view, own in zip(link.views, cells, strict=True)]
    pairs, agreement = feature_pairs(sampled, values, settings, DEFAULTS, rng)
    return replace(
        link, rows=np.column_stack([own[found] for own, found in zip(cells, pairs.T, strict=True)]), agreement=agreement
    )


def _feature_table(mdata: MuData, mod: str, key: str | None) -> tuple[AnnData, str | None, np.ndarray]:
    """Find the matrix that `key` names, the name by which to choose its recipe, and the rows of `mod`'s cells."""
    adata = mdata.mod[mod]
    if key is None:
        return adata, mod, np.arange(adata.n_obs)
    if isinstance(table := adata.obsm.get(key), pd.DataFrame):
        var = pd.DataFrame(index=table.columns.astype(str))
        return AnnData(table.to_numpy(), var=var), "activity", np.arange(len(table))
    if key not in mdata.mod:
        raise KeyError(
            f"`features_key` gives {key!r} for {mod!r}, which is neither a data frame in its `.obsm` nor one of the "
            f"modalities {listing(mdata.mod)}. A mapping by modality gives each its own value."
        )
    rows = rows_in(mdata.mod[key].obs_names, adata.obs_names)
    if (rows < 0).any():
        raise KeyError(f"Modality {key!r} lacks {cells_of(adata, mod).describe(rows < 0)}. Give it those cells.")
    return mdata.mod[key], key, rows
