"""Store results. `docs/format.md` describes what is written."""

import zlib
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import asdict
from importlib.metadata import version
from numbers import Integral
from typing import Any

import numpy as np
import pandas as pd
import scipy.sparse as sp
from anndata import AnnData
from mudata import MuData

from dta._core.model import STATUS_NAMES, Alignment, Placement
from dta._data.cells import cells_of, check_unique, rows_in
from dta._data.edits import Edit, apply, check_name, writable
from dta._data.keys import COLUMNS, FORMAT_VERSION, Keys
from dta._mudata import quietly
from dta._progress import logger


def is_record(value: Any) -> bool:
    """Tell whether an entry of `.uns` describes one of our results."""
    return isinstance(value, Mapping) and "format_version" in value and "dta_version" in value


def checksums(names: pd.Index, run: int) -> np.ndarray:
    """Give one number for each cell that depends on its name and on the run."""
    values = (zlib.crc32(str(name).encode(), run) for name in names.to_numpy())
    return np.fromiter(values, np.uint32, len(names))[:, None]


def stored_seed(rng: Any) -> int | str | None:
    """Give a seed in a form that can be saved: as text if it is too long for a file's integers."""
    if not isinstance(rng, Integral):
        return None
    return int(rng) if int(rng) < 2**63 else str(rng)


def check_key(data: AnnData | MuData, key: str, mods: Sequence[str] = ()) -> None:
    """Refuse a `key_added` that cannot be saved, or whose slots belong to something else."""
    check_name(key)
    if key in data.uns and not is_record(data.uns[key]):
        raise ValueError(f"`.uns[{key!r}]` holds something other than a result of dta. Choose another `key_added`.")
    wanted = _obsm_slots(Keys(key), mods)
    for other, record in data.uns.items():
        if other != key and is_record(record) and wanted & _obsm_slots(Keys(other), record.get("modalities", ())):
            raise ValueError(f"`key_added={key!r}` would overwrite part of the result {other!r}. Choose another.")


def write_alignment(
    mdata: MuData,
    key: str,
    mods: Sequence[str],
    alignment: Alignment,
    anchors: np.ndarray,
    *,
    points: Sequence[np.ndarray],
    uncorrected: Sequence[np.ndarray | None],
    record: Mapping[str, Any],
) -> None:
    """Store an alignment of two modalities in place of any earlier one under `key`. `record` goes into `.uns`."""
    keys = Keys(key)
    _refresh_global_cells(mdata, keys)
    sides, placed = zip(*(writable(mdata, mod) for mod in mods), strict=True)
    names = [adata.obs_names for adata in sides]
    run = _run_number(*(placement.embedding for placement in alignment.sides))

    edits = [*_removals(mdata, keys), *placed[0], *placed[1]]
    for side, (adata, placement) in enumerate(zip(sides, alignment.sides, strict=True)):
        if is_record(adata.uns.get(key)):  # a batch correction, whose other slots are overwritten
            edits += [Edit(adata, "uns", key), Edit(adata, "obsp", keys.coupling)]
        edits += placement_edits(adata, keys, placement, mods[1 - side], names[1 - side])
        edits += [
            Edit(adata, "obsm", keys.points, points[side]),
            Edit(adata, "obsm", keys.uncorrected, uncorrected[side]),
            Edit(adata, "obsm", keys.checksum, checksums(names[side], run)),
        ]
    rows = [rows_in(mdata.obs_names, own) for own in names]
    plan = alignment.plan
    record = {
        "modalities": np.array(mods, dtype=object),
        **record,
        "mass": float(alignment.mass),
        "curve": asdict(alignment.curve),
        "anchors": pd.DataFrame(
            {
                "cell1": names[0][anchors[:, 0]],
                "cell2": names[1][anchors[:, 1]],
                "agreement": alignment.anchor_agreement,
                "suspect": alignment.suspect,
            },
            index=np.arange(len(anchors)).astype(str),
        ),
        "solver": {
            "name": plan.solver,
            "cost": float(plan.cost),
            "gap": float(plan.gap),
            "gap_is_estimate": bool(plan.gap_is_estimate),
        },
    }
    edits += [
        Edit(mdata, "obsm", keys.embedding, _global_embedding(alignment.sides, rows, mdata.n_obs)),
        Edit(mdata, "obsp", keys.coupling, _global_coupling(plan.coupling, rows, mdata.n_obs)),
        Edit(mdata, "uns", key, _stamped("align", run, record)),
    ]
    _store(edits)


def write_integration(
    adata: AnnData,
    key: str,
    *,
    embedding: np.ndarray,
    coupling: sp.csr_array,
    status: np.ndarray,
    record: Mapping[str, Any],
    extra: Sequence[Edit] = (),
) -> None:
    """Store a batch correction in place of any earlier one under `key`, together with the `extra` edits."""
    keys, run = Keys(key), _run_number(embedding)
    _store(
        [
            *_removals(adata, keys),
            Edit(adata, "obsm", keys.embedding, embedding),
            Edit(adata, "obsm", keys.checksum, checksums(adata.obs_names, run)),
            Edit(adata, "obsp", keys.coupling, sp.csr_matrix(coupling)),
            Edit(adata, "obs", keys.column("status"), pd.Categorical.from_codes(status, STATUS_NAMES)),
            *extra,
            Edit(adata, "uns", key, _stamped("integrate", run, record)),
        ]
    )


def placement_edits(adata: AnnData, keys: Keys, placement: Placement, other: str, partners: pd.Index) -> list[Edit]:
    """List what one side's cells get. `partners` are the cell names of the modality `other`."""
    columns = {
        "status": pd.Categorical.from_codes(placement.status, STATUS_NAMES),
        "partner": pd.Categorical.from_codes(placement.partner, partners.rename(None)),
        "cost": placement.cost,
        "confidence": placement.confidence,
    }
    return [
        Edit(adata, "obsm", keys.embedding, placement.embedding),
        Edit(adata, "obsm", keys.projection(other), placement.projection),
        *(Edit(adata, "obs", keys.column(name), values) for name, values in columns.items()),
    ]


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


def _removals(data: AnnData | MuData, keys: Keys) -> Iterator[Edit]:
    """Remove what an earlier run left, which may lie in other modalities or be mirrored in the global `.obs`."""
    if keys.key not in data.uns:
        return
    mods = list(data.uns[keys.key].get("modalities", ()))
    columns = [keys.column(name) for name in COLUMNS]
    present = [adata for mod, adata in getattr(data, "mod", {}).items() if mod in mods and not adata.is_view]
    for owner in (data, *present):
        yield from (Edit(owner, "obsm", name) for name in _obsm_slots(keys, mods))
        yield from (Edit(owner, "obs", name) for name in columns)
    yield from (Edit(data, "obs", f"{mod}:{name}") for mod in mods for name in columns)


def _refresh_global_cells(mdata: MuData, keys: Keys) -> None:
    """Bring the global cells up to date if a modality was filtered or extended. `update` is slow, so only then."""
    seen = np.zeros(mdata.n_obs + 1, bool)  # the last entry stands for the cells that are not found
    if mdata.obs_names.is_unique:
        for adata in mdata.mod.values():
            seen[rows_in(mdata.obs_names, adata.obs_names)] = True
    if seen[-1]:
        # New cells have spoiled any earlier coupling, and `update` would give each a dense row and column in it.
        mdata.obsp.pop(keys.coupling, None)
    if seen[-1] or not seen[:-1].all():
        with quietly():
            mdata.update()
        check_unique(cells_of(mdata))


def _global_embedding(sides: Sequence[Placement], rows: Sequence[np.ndarray], n_cells: int) -> np.ndarray:
    total = np.zeros((n_cells, sides[0].embedding.shape[1]), sides[0].embedding.dtype)
    count = np.zeros((n_cells, 1), total.dtype)
    for placement, own in zip(sides, rows, strict=True):
        total[own] += placement.embedding
        count[own] += 1
    total /= np.where(count > 0, count, np.nan)
    return total


def _global_coupling(coupling: sp.csr_array, rows: Sequence[np.ndarray], n_cells: int) -> sp.csr_matrix:
    entries = coupling.tocoo()
    places = (rows[0][entries.row].astype(np.int32), rows[1][entries.col].astype(np.int32))
    return sp.csr_matrix((entries.data, places), shape=(n_cells, n_cells))
