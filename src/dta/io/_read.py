"""Open h5mu, h5ad, zarr and 10x files."""

import gzip
import re
import shutil
import warnings
import zlib
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from os import PathLike
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import anndata as ad
import h5py
from anndata import AnnData
from mudata import MuData

from dta._mudata import new_mudata
from dta.io._atomic import zarr_metadata
from dta.io._cell_ranger import MATRIX, mtx_files, read_h5, read_mtx

#: Modality names for the values of `.var["feature_types"]` that Cell Ranger and the NeurIPS files use.
MODALITY_NAMES = {
    "Gene Expression": "rna",
    "GEX": "rna",
    "Peaks": "atac",
    "ATAC": "atac",
    "Antibody Capture": "adt",
    "ADT": "adt",
}
#: Features that label cells and do not describe their state, in lower case; and those of no stated type.
_TAGS = r"multiplex|crispr|guide|hash|antigen capture|(?<![a-z])(hto|cmo|gdo|s?grna)s?(?![a-z])|^(custom|unknown)$"
_FORMATS = "an .h5mu or .h5ad file, a .zarr folder, or Cell Ranger's feature-barcode .h5 or matrix.mtx"


def read(path: str | PathLike[str]) -> AnnData | MuData:
    """Load an `.h5mu` or `.h5ad` file, a zarr store, or Cell Ranger's `.h5` or `matrix.mtx`, gzipped or not.

    Unlike `mudata.read_h5mu`, this also opens the files of early muon, whose modalities are not marked as AnnData.

    Parameters
    ----------
    path
        The file, or the folder of a store or of one `matrix.mtx`.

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
    if zarr_metadata(path):
        import zarr

        with reading(path):
            return _read_group(zarr.open_group(path, mode="r"))
    if path.is_dir() or (path.is_file() and MATRIX.fullmatch(path.name)):
        files = mtx_files(path)
        with reading(path):
            return _by_modality(read_mtx(*files))
    if path.suffix != ".gz" or not path.exists():
        with reading(path):
            return _read_hdf5(path)
    with TemporaryDirectory() as folder:
        unpack(path, Path(folder) / path.stem)
        with reading(path):
            return _read_hdf5(Path(folder) / path.stem)


def unpack(packed: Path, destination: Path) -> None:
    """Decompress a `.gz`, since HDF5 cannot be read in parts from a compressed stream."""
    try:
        with gzip.open(packed) as stream, destination.open("wb") as file:
            shutil.copyfileobj(stream, file)
    except (EOFError, gzip.BadGzipFile, zlib.error) as error:
        raise ValueError(f"{str(packed)!r} is cut off or damaged ({error}). Download it again.") from error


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
    kinds = adata.var["feature_types"].astype(object).fillna("")
    mods = kinds.map(lambda kind: MODALITY_NAMES.get(kind, str(kind) or "unknown"))
    modalities = {mod: adata[:, (mods == mod).to_numpy()].copy() for mod in mods.unique()}
    for part in modalities.values():
        part.var_names_make_unique()
    return modalities


def alignable(mods: Iterable[str]) -> list[str]:
    """Keep the modalities, or feature types, that may be chosen unasked: not sample tags, guides and the like."""
    return [mod for mod in mods if not re.search(_TAGS, mod.lower())]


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


def _read_hdf5(path: Path) -> AnnData | MuData:
    with h5py.File(path, "r") as file:
        if "mod" in file:
            return _read_group(file)
        return ad.read_h5ad(path) if "obs" in file else _by_modality(read_h5(path))


def _by_modality(adata: AnnData) -> AnnData | MuData:
    if "feature_types" in adata.var and adata.var["feature_types"].nunique() > 1:
        return new_mudata(split_by_feature_type(adata))
    adata.var_names_make_unique()
    return adata
