"""Open h5mu, h5ad, zarr and 10x files."""

import warnings
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from os import PathLike
from pathlib import Path
from typing import Any

import anndata as ad
import h5py
from anndata import AnnData
from mudata import MuData

from dta._mudata import new_mudata

#: Modality names for the values of `.var["feature_types"]` that Cell Ranger and the NeurIPS files use.
MODALITY_NAMES = {
    "Gene Expression": "rna",
    "GEX": "rna",
    "Peaks": "atac",
    "ATAC": "atac",
    "Antibody Capture": "adt",
    "ADT": "adt",
}
_FORMATS = "an .h5mu or .h5ad file, a .zarr folder, or Cell Ranger's feature-barcode .h5"


def read(path: str | PathLike[str]) -> AnnData | MuData:
    """Load an `.h5mu` or `.h5ad` file, a zarr store, or Cell Ranger's `.h5`, whatever its name.

    Unlike `mudata.read_h5mu`, this also opens the files of early muon, whose modalities are not marked as AnnData.

    Parameters
    ----------
    path
        The file, or the store's folder.

    Returns
    -------
    The data, in memory. A Cell Ranger file with several feature types gives a MuData with `rna`, `atac` or `adt`.

    Examples
    --------
    >>> import dta, tempfile
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     dta.io.write(dta.datasets.multiome(100), f"{folder}/cells.h5mu")
    ...     list(dta.io.read(f"{folder}/cells.h5mu").mod)
    ['rna', 'atac']
    """
    path = Path(path).expanduser()
    if path.is_dir():
        import zarr

        with reading(path):
            return _read_group(zarr.open_group(path, mode="r"))
    with reading(path), h5py.File(path, "r") as file:
        if "mod" in file:
            return _read_group(file)
        return ad.read_h5ad(path) if "obs" in file else _read_10x(path)


@contextmanager
def reading(path: Path) -> Iterator[None]:
    """Name the file in any failure, and silence notices about its age, which the user can do nothing about."""
    if not path.exists():
        raise FileNotFoundError(f"There is no file {str(path)!r}.")
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", ad.OldFormatWarning)
        warnings.filterwarnings("ignore", "(Variable|Observation) names are not unique")
        try:
            yield
        except (MemoryError, PermissionError):
            raise
        except Exception as error:
            raise ValueError(
                f"Cannot read {str(path)!r}. It is damaged, cut off, or not {_FORMATS} ({error})."
            ) from error


def split_by_feature_type(adata: AnnData) -> dict[str, AnnData]:
    """Separate modalities that lie side by side in one matrix. Repeated gene symbols get a number."""
    modalities = {}
    for kind in adata.var["feature_types"].unique():
        part = adata[:, (adata.var["feature_types"] == kind).to_numpy()].copy()
        part.var_names_make_unique()
        modalities[MODALITY_NAMES.get(kind, kind)] = part
    return modalities


def read_slots(group: Any, names: Iterable[str]) -> dict[str, Any]:
    """Read entries of an HDF5 or zarr group."""
    return {name: ad.io.read_elem(group[name]) for name in names}


def _read_group(group: Any) -> AnnData | MuData:
    if "mod" not in group:
        return AnnData(**read_slots(group, group))
    stored = group["mod"]
    order = [*(mod for mod in stored.attrs.get("mod-order", ()) if mod in stored), *sorted(stored)]
    modalities = {str(mod): _read_group(stored[mod]) for mod in dict.fromkeys(order)}
    slots = read_slots(group, set(group) - {"mod"})
    return new_mudata(modalities, axis=int(group.attrs.get("axis", 0)), **slots)


def _read_10x(path: Path) -> AnnData | MuData:
    import scanpy as sc

    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Import from `scanpy.io`")  # which scanpy 1.11 lacks
        adata = sc.read_10x_h5(path, gex_only=False)
    if "feature_types" in adata.var and adata.var["feature_types"].nunique() > 1:
        return new_mudata(split_by_feature_type(adata))
    adata.var_names_make_unique()
    return adata
