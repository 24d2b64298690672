"""Save data without ever leaving half a file."""

from os import PathLike
from pathlib import Path

import anndata as ad
from anndata import AnnData
from mudata import MuData

from dta._mudata import quietly
from dta.io._atomic import staged
from dta.io._hdf5 import write_hdf5


def write(data: AnnData | MuData, path: str | PathLike[str], *, overwrite: bool = False) -> None:
    """Save data so that a kill or a full disk leaves either the whole new file or what was there before.

    Parameters
    ----------
    data
        What to save.
    path
        Ends in `.h5mu` for a MuData, `.h5ad` for an AnnData, or `.zarr` for either.
    overwrite
        Replace an existing file or store.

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
    if isinstance(data, MuData):
        data._axis = int(data.axis)  # `read_h5mu` leaves a NumPy integer, which zarr cannot store
    # Files from pandas 3 hold nullable strings, which anndata 0.12 reads but writes only when told to.
    with staged(path, overwrite) as draft, ad.settings.override(allow_write_nullable_strings=True), quietly():
        try:
            if path.suffix == ".zarr":
                data.write_zarr(draft)
            else:
                write_hdf5(data, draft)
        except OSError as error:
            raise OSError(f"Cannot write {str(path)!r}: {error.strerror or error}. Nothing was replaced.") from error


def check_suffix(path: Path, kind: type) -> None:
    """Refuse a name under which other tools would not open a MuData or an AnnData."""
    suffix = ".h5mu" if issubclass(kind, MuData) else ".h5ad"
    if path.suffix not in (suffix, ".zarr"):
        raise ValueError(f"Cannot save this {kind.__name__} as {str(path)!r}. End the name in {suffix} or .zarr.")
