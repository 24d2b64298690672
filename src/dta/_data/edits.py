"""Change a user's object completely or not at all."""

from collections.abc import Iterable, Iterator, MutableMapping
from contextlib import contextmanager
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from anndata import AnnData
from mudata import MuData

from dta._data.cells import adata_of, cells_of, check_unique, rows_in
from dta._mudata import quietly


class Edit(NamedTuple):
    """Set `getattr(owner, slot)[name]` to `value`, or remove that entry if `value` is None."""

    owner: AnnData | MuData
    slot: str
    name: str
    value: Any = None


def check_writable(data: AnnData | MuData, copy: bool) -> None:
    """Refuse an object on which results would be lost, or that cannot be copied."""
    if copy and data.isbacked:
        raise ValueError(
            "A backed object cannot be copied. Pass `copy=False`; its file changes only when you write it."
        )
    if data.is_view and not copy:
        raise ValueError(
            f"This {type(data).__name__} is a view of another, so the results would be lost. "
            "Pass `copy=True` and keep what is returned, or call `.copy()` on it first."
        )


def check_name(key: Any) -> None:
    """Refuse a `key_added` that cannot be saved."""
    if not isinstance(key, str) or not key or "/" in key:
        raise ValueError(f"`key_added` must be a name without '/', not {key!r}.")


def writable(data: AnnData | MuData, mod: str | None) -> tuple[AnnData, list[Edit]]:
    """Give the AnnData to write to, and the edit that puts it in place if the modality was a view."""
    adata = adata_of(data, mod)
    if not adata.is_view:
        return adata, []
    adata = adata.to_memory() if adata.isbacked else adata.copy()
    return adata, [Edit(data, "mod", str(mod), adata)]


@contextmanager
def current_cells(mdata: MuData, stale: Iterable[str]) -> Iterator[None]:
    """Bring the global cells up to date if a modality was filtered or extended, and undo that if the block fails.

    Added cells have spoiled the `stale` entries of `.obsp`, where `update` would give each a dense row and column.
    """
    seen = np.zeros(mdata.n_obs + 1, bool)  # the last entry stands for the cells that are not found
    if mdata.obs_names.is_unique:
        for adata in mdata.mod.values():
            seen[rows_in(mdata.obs_names, adata.obs_names)] = True
    if not seen[-1] and seen[:-1].all():  # `update` is slow, so only when needed
        yield
        return
    # MuData replaces its tables and refills its mappings, so shallow copies of them restore it.
    state = dict(vars(mdata))
    entries = {
        name: dict(value) for name, value in state.items() if isinstance(value, MutableMapping) and name != "_mod"
    }
    tables = {name: value.copy() for name, value in state.items() if isinstance(value, pd.DataFrame)}
    try:
        for name in stale if seen[-1] else ():
            mdata.obsp.pop(name, None)
        with quietly():
            mdata.update()
        check_unique(cells_of(mdata))
        yield
    except BaseException:
        vars(mdata).clear()
        vars(mdata).update(state | tables)
        for name, values in entries.items():
            stored = getattr(state[name], "_data", state[name])
            stored.clear()
            stored.update(values)
        raise


def apply(edits: Iterable[Edit]) -> None:
    """Make the edits in order, and undo them if any fails or the user interrupts."""
    undo = []
    try:
        for edit in edits:
            entries = getattr(edit.owner, edit.slot)
            place = list(entries).index(edit.name) if edit.slot == "obs" and edit.name in entries else None
            undo.append((edit._replace(value=entries.get(edit.name)), place))
            _make(edit)
    except BaseException:
        for edit, place in reversed(undo):
            _make(edit)
            if place is not None:
                edit.owner.obs.insert(place, edit.name, edit.owner.obs.pop(edit.name))
        raise


def _make(edit: Edit) -> None:
    entries = getattr(edit.owner, edit.slot)
    if edit.value is not None:
        entries[edit.name] = edit.value
    elif edit.name in entries:
        del entries[edit.name]
