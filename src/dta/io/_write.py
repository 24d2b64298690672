"""Save data without ever leaving half a file."""

import asyncio
import warnings
from collections.abc import Mapping
from os import PathLike
from pathlib import Path
from typing import Any

import anndata as ad
import pandas as pd
from anndata import AnnData
from mudata import MuData

from dta._mudata import quietly
from dta.io._atomic import staged
from dta.io._hdf5 import write_hdf5

_SLOTS = ("obs", "var", "obsm", "varm", "obsp", "varp", "uns")


def write(data: AnnData | MuData, path: str | PathLike[str], *, overwrite: bool = False) -> None:
    """Save data so that a kill or a full disk leaves either the whole new file or what was there before.

    Parameters
    ----------
    data
        What to save.
    path
        Ends in `.h5mu` for a MuData, `.h5ad` for an AnnData, or `.zarr` for either.
    overwrite
        Replace an existing file or store, which keeps its permissions.

    Examples
    --------
    >>> import dta, os, tempfile
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     dta.io.write(dta.datasets.multiome(100), f"{folder}/cells.h5mu")
    ...     os.listdir(folder)
    ['cells.h5mu']
    """
    path = Path(path).expanduser()
    check_suffix(path, type(data))
    # None, the default of later anndata, would refuse nullable strings under pandas 2.
    nullable = ad.settings.allow_write_nullable_strings is not False
    with staged(path, overwrite) as draft, ad.settings.override(allow_write_nullable_strings=nullable), quietly():
        warnings.filterwarnings("ignore", ".*names are not unique")  # said when the user's object was made
        try:
            (_write_zarr if path.suffix == ".zarr" else write_hdf5)(_writable(data), draft)
        except OSError as error:
            raise OSError(f"Cannot write {str(path)!r}: {error.strerror or error}. Nothing was replaced.") from error


def check_suffix(path: Path, kind: type) -> None:
    """Refuse a name under which other tools would not open a MuData or an AnnData."""
    suffix = ".h5mu" if issubclass(kind, MuData) else ".h5ad"
    if path.suffix not in (suffix, ".zarr"):
        raise ValueError(f"Cannot save this {kind.__name__} as {str(path)!r}. End the name in {suffix} or .zarr.")


def _write_zarr(data: AnnData | MuData, path: Path) -> None:
    from zarr.core.sync import sync

    async def pending_writes() -> None:
        await asyncio.gather(*asyncio.all_tasks() - {asyncio.current_task()}, return_exceptions=True)

    try:
        data.write_zarr(path)
    except BaseException:
        sync(pending_writes())  # they run in zarr's own thread, and would bring back the folder once it is removed
        raise


class _Snapshot(MuData):
    """A MuData that stays as it was given, even where its modalities have changed since its last update."""

    def update(self) -> None:
        """Change nothing."""


def _writable(value: Any) -> Any:
    """Copy the tables, which the libraries' writers change, and share the matrices."""
    if isinstance(value, MuData):
        slots = {slot: _writable(getattr(value, slot)) for slot in (*_SLOTS, "obsmap", "varmap")}
        return _Snapshot(_writable(value.mod), axis=int(value.axis), **slots)  # zarr cannot store a NumPy integer
    if isinstance(value, AnnData):
        slots = {slot: _writable(getattr(value, slot)) for slot in (*_SLOTS, "layers")}
        raw = None if value.raw is None else {slot: getattr(value.raw, slot) for slot in ("X", "var", "varm")}
        return AnnData(value.X, raw=_writable(raw), **slots)
    if isinstance(value, Mapping):
        return {key: _writable(item) for key, item in value.items() if key is not None}  # `.layers[None]` is `.X`
    if isinstance(value, pd.DataFrame):
        table = value.set_axis(_plain_text(value.index))
        for place, (_, column) in enumerate(value.items()):
            table.isetitem(place, pd.Series(plain := _plain_text(column.array), table.index, plain.dtype))
        return table
    return _plain_text(value)


def _plain_text(values: Any) -> Any:
    """Turn pandas' nullable strings, unless anndata is set to allow them, into what every anndata can read."""
    if ad.settings.allow_write_nullable_strings:
        return values
    if isinstance(values, pd.Categorical):
        return values.rename_categories(_plain_text(values.categories))
    if not isinstance(getattr(values, "dtype", None), pd.StringDtype):
        return values
    return _plain_text(pd.Categorical(values)) if pd.isna(values).any() else values.astype(object)
