"""Store results. `docs/format.md` describes what is written."""

import zlib
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import asdict
from importlib.metadata import version
from itertools import chain, combinations, repeat
from numbers import Integral
from typing import Any

import numpy as np
import pandas as pd
import scipy.sparse as sp
from anndata import AnnData
from mudata import MuData

from dta._core.checks import listing
from dta._core.correct.counterparts import Matching
from dta._core.linalg import reindex
from dta._core.model import STATUS_NAMES, Alignment, Coupling, Link, Partners, View
from dta._data.cells import adata_of, rows_in
from dta._data.edits import Edit, apply, check_name, current_cells, writable
from dta._data.keys import COLUMNS, FORMAT_VERSION, Keys, pair_name
from dta._progress import logger
from dta._warn import warn


def is_record(value: Any) -> bool:
    """Tell whether an entry of `.uns` describes one of our results."""
    return isinstance(value, Mapping) and "format_version" in value and "dta_version" in value


def is_transfer(value: Any) -> bool:
    """Tell whether an entry of `.uns` describes transferred labels."""
    return isinstance(value, Mapping) and "held_out" in value


def checksums(names: pd.Index, run: int) -> np.ndarray:
    """Give one number for each cell that depends on its name and on the run."""
    values = map(zlib.crc32, map(str.encode, names.astype(str).to_numpy(object)), repeat(run))
    return np.fromiter(values, np.uint32, len(names))[:, None]


def stored_params(params: Mapping[str, Any], rng: Any = None) -> dict[str, Any]:
    """Give arguments in a form that can be saved. A seed that is too long for a file's integers becomes text."""
    seed = {"rng": int(rng) if int(rng) < 2**63 else str(rng)} if isinstance(rng, Integral) else {}
    given = {name: value for name, value in params.items() if value is not None}
    return {name: list(value) if isinstance(value, tuple | pd.Index) else value for name, value in given.items()} | seed


def check_key(data: AnnData | MuData, key: str, mods: Sequence[str] = ()) -> None:
    """Refuse a `key_added` that cannot be saved, or whose slots belong to something else."""
    check_name(key)
    if key in data.uns and not is_record(data.uns[key]):
        raise ValueError(f"`.uns[{key!r}]` holds something other than a result of dta. Choose another `key_added`.")
    wanted = _obsm_slots(Keys(key), mods)
    for other, record in data.uns.items():
        if other != key and is_record(record) and wanted & _obsm_slots(Keys(other), record.get("modalities", ())):
            raise ValueError(f"`key_added={key!r}` would overwrite part of the result {other!r}. Choose another.")


def warn_of_replacing(data: AnnData | MuData, key: str, mods: Sequence[str] = ()) -> None:
    """Say so if a result under `key` would remove one of another kind, or of other modalities than `mods`."""
    if not mods and Keys(key).checksum in data.obsm and Keys(key).points in data.obsm:
        warn(f"This overwrites the cells' place in the alignment {key!r}. Another `key_added` keeps both.")
    earlier = list(data.uns.get(key, {}).get("modalities", ()))
    if not set(earlier) <= set(mods):
        warn(
            f"This replaces the alignment {key!r} of {listing(earlier)}. Another `key_added` keeps both, and naming "
            "all the modalities aligns them in one space."
        )
    for mod in mods:
        if is_record(adata_of(data, mod).uns.get(key)):
            warn(f"This overwrites the batch correction {key!r} of modality {mod!r}. Another `key_added` keeps both.")


def write_alignment(
    mdata: MuData,
    key: str,
    mods: Sequence[str],
    alignment: Alignment,
    links: Sequence[Link],
    *,
    views: Sequence[View],
    uncorrected: Sequence[np.ndarray | None],
    record: Mapping[str, Any],
) -> None:
    """Store an alignment in place of any earlier one under `key`. `record` goes into `.uns`."""
    keys, run = Keys(key), _run_number(*alignment.embeddings)
    with current_cells(mdata, _coupling_slots(keys, mdata.uns.get(key, {}).get("modalities", ()))):
        sides, placed = zip(*(writable(mdata, mod) for mod in mods), strict=True)
        names = [adata.obs_names for adata in sides]
        edits = [*_removals(mdata, keys, record["params"]), *chain(*placed)]
        for view, adata in enumerate(sides):
            if is_record(adata.uns.get(key)):  # a batch correction, whose other slots are overwritten
                edits += [Edit(adata, "uns", key), Edit(adata, "obsp", keys.coupling())]
            towards = {
                mods[other]: (own, alignment.support[view][:, other], names[other])
                for other, own in alignment.partners(view).items()
            }
            edits += [
                *partner_edits(adata, keys, towards),
                Edit(adata, "obsm", keys.embedding, alignment.embeddings[view]),
                Edit(adata, "obsm", keys.points, views[view].points),
                Edit(adata, "obsm", keys.uncorrected, uncorrected[view]),
                Edit(adata, "obsm", keys.checksum, checksums(names[view], run)),
            ]
        rows = [rows_in(mdata.obs_names, own) for own in names]
        pairs = {pair_name(pair): _described(own) for pair, own in alignment.couplings.items()}
        record = {
            "modalities": np.array(mods, dtype=object),
            **record,
            **pairs[pair_name((0, 1))],
            **({"pairs": pairs} if len(mods) > 2 else {}),
            "anchors": _anchor_table(alignment, links, mods, names),
        }
        for pair, own in alignment.couplings.items():
            coupling = reindex(own.plan.coupling, [rows[view].astype(np.int32) for view in pair], (mdata.n_obs,) * 2)
            edits.append(Edit(mdata, "obsp", keys.coupling(pair), sp.csr_matrix(coupling)))
        edits += [
            Edit(mdata, "obsm", keys.embedding, _global_embedding(alignment.embeddings, views, rows, mdata.n_obs)),
            Edit(mdata, "uns", key, _stamped("align", run, record)),
        ]
        _store(edits)


def write_integration(
    adata: AnnData,
    key: str,
    embedding: np.ndarray,
    matching: Matching,
    given: np.ndarray,
    genes: tuple[Any, np.ndarray] | None,
    record: Mapping[str, Any],
) -> None:
    """Store a batch correction in place of any earlier one under `key`. `genes` are a layer and its columns."""
    keys, run, pairs = Keys(key), _run_number(embedding), np.concatenate([given, matching.anchors])
    anchors = {
        "cell1": adata.obs_names[pairs[:, 0]],
        "cell2": adata.obs_names[pairs[:, 1]],
        "inferred": np.arange(len(pairs)) >= len(given),
    }
    record = {**record, "anchors": pd.DataFrame(anchors, index=np.arange(len(pairs)).astype(str))}
    _store(
        [
            *_removals(adata, keys, record["params"]),
            Edit(adata, "obsm", keys.embedding, embedding),
            Edit(adata, "obsm", keys.checksum, checksums(adata.obs_names, run)),
            Edit(adata, "obsp", keys.coupling(), sp.csr_matrix(matching.coupling)),
            Edit(adata, "obs", keys.column("status"), pd.Categorical.from_codes(matching.status, STATUS_NAMES)),
            Edit(adata, "obs", keys.column("support"), matching.support),
            Edit(adata, "layers", keys.corrected, genes and genes[0]),
            Edit(adata, "var", keys.corrected, genes and np.isin(np.arange(adata.n_vars), genes[1])),
            Edit(adata, "uns", key, _stamped("integrate", run, record)),
        ]
    )


def partner_edits(
    adata: AnnData, keys: Keys, towards: Mapping[str, tuple[Partners, np.ndarray, pd.Index]]
) -> list[Edit]:
    """List what one side's cells get, given for each other modality their partners, their support and its names."""
    edits = []
    for other, (own, support, names) in towards.items():
        columns = {
            "status": pd.Categorical.from_codes(own.status, STATUS_NAMES),
            "partner": pd.Categorical.from_codes(own.partner, names.rename(None)),
            "cost": own.cost if len(own.cost) else None,
            "confidence": own.confidence,
            "support": support,
        }
        edits.append(Edit(adata, "obsm", keys.projection(other), own.projection))
        edits += [
            Edit(adata, "obs", keys.column(name, other if len(towards) > 1 else None), values)
            for name, values in columns.items()
        ]
    if len(towards) > 1:  # the plain columns hold the best over the other modalities
        partners, support, _ = zip(*towards.values(), strict=True)
        best = {
            "status": pd.Categorical.from_codes(np.min([own.status for own in partners], axis=0), STATUS_NAMES),
            "confidence": np.max([own.confidence for own in partners], axis=0),
            "support": np.max(support, axis=0),
        }
        edits += [Edit(adata, "obs", keys.column(name), values) for name, values in best.items()]
    return edits


def _described(coupling: Coupling) -> dict[str, Any]:
    plan = coupling.plan
    solver = {"name": plan.solver, "cost": float(plan.cost), "gap": float(plan.gap)}
    return {
        "mass": coupling.mass,
        "curve": asdict(coupling.curve),
        "solver": solver | {"gap_is_estimate": bool(plan.gap_is_estimate)},
    }


def _anchor_table(
    alignment: Alignment, links: Sequence[Link], mods: Sequence[str], names: Sequence[pd.Index]
) -> pd.DataFrame:
    tables = []
    for link, agreement, suspect in zip(links, alignment.agreement, alignment.suspect, strict=True):
        columns = {f"cell{end}": names[view][link.end(view)] for end, view in enumerate(link.views, 1)}
        columns |= {"agreement": agreement, "suspect": suspect}
        if len(mods) > 2:
            columns |= {"mod1": mods[link.views[0]], "mod2": mods[link.views[1]]}
        if len({own.source for own in links}) > 1:
            columns["source"] = link.source
        tables.append(pd.DataFrame(columns))
    return pd.concat(tables, ignore_index=True).rename(index=str)


def _store(edits: list[Edit]) -> None:
    apply(edits)
    written = dict.fromkeys(f".{edit.slot}[{edit.name!r}]" for edit in edits if edit.value is not None)
    logger.info("Wrote %s.", ", ".join(written))


def _stamped(tool: str, run: int, record: Mapping[str, Any]) -> dict[str, Any]:
    return {"format_version": FORMAT_VERSION, "dta_version": version("dta-sc"), "tool": tool, "run": run, **record}


def _run_number(*embeddings: np.ndarray) -> int:
    """Tell runs apart by their outcome, so that the same input and seed store the same result."""
    run = 0
    for embedding in embeddings:
        run = zlib.crc32(np.ascontiguousarray(embedding).data, run)
    return run


def _obsm_slots(keys: Keys, mods: Sequence[str]) -> set[str]:
    return {keys.embedding, keys.points, keys.uncorrected, keys.checksum, *map(keys.projection, mods)}


def _coupling_slots(keys: Keys, mods: Sequence[str]) -> list[str]:
    return [keys.coupling(pair) for pair in combinations(range(len(mods)), 2)]


def label_removals(data: AnnData | MuData, keys: Keys, kept: Sequence[str] = ()) -> Iterator[Edit]:
    """Remove the labels that an earlier run transferred under their default names, other than the `kept`."""
    for name, entry in list(data.uns.items()):
        ours = is_transfer(entry) and entry["params"]["key"] == keys.key
        if ours and name.startswith(keys.column("")) and name not in kept:
            yield from (Edit(data, "obs", name), Edit(data, "obs", f"{name}_probability"))
            yield from (Edit(data, "uns", name), Edit(data, "obsm", f"{name}_probabilities"))


def _removals(data: AnnData | MuData, keys: Keys, params: Mapping[str, Any]) -> Iterator[Edit]:
    """Remove what an earlier run left, which may lie in other modalities or be mirrored in the global `.obs`."""
    if keys.key not in data.uns:
        return
    mods = list(data.uns[keys.key].get("modalities", ()))
    columns = [keys.column(name, other) for name in COLUMNS for other in (None, *mods[: len(mods) * (len(mods) > 2)])]
    present = [adata for mod, adata in getattr(data, "mod", {}).items() if mod in mods and not adata.is_view]
    in_use = params.get("labels_key", "")
    for owner in (data, *present):
        for edit in label_removals(owner, keys, list(in_use.values()) if isinstance(in_use, dict) else [in_use]):
            columns += [edit.name] * (edit.slot == "obs")
            yield edit
        yield from (Edit(owner, "obsm", name) for name in sorted(_obsm_slots(keys, mods)))
        yield from (Edit(owner, "obs", name) for name in columns)
    yield from (Edit(data, "obs", f"{mod}:{name}") for mod in mods for name in columns)
    yield from (Edit(data, "obsp", name) for name in _coupling_slots(keys, mods))


def _global_embedding(
    embeddings: Sequence[np.ndarray], views: Sequence[View], rows: Sequence[np.ndarray], n_cells: int
) -> np.ndarray:
    """Average each cell's rows over the modalities that measured it."""
    total, count = np.zeros((n_cells, embeddings[0].shape[1]), np.float32), np.zeros(n_cells, np.float32)
    for embedding, view, own in zip(embeddings, views, rows, strict=True):
        total[own] += embedding  # which is zero for an empty cell
        count[own] += 1 if view.empty is None else np.where(view.empty, 1e-9, 1)
    total /= np.where(count > 0, count, np.nan)[:, None]
    return total
