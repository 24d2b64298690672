"""The bone marrow data of the NeurIPS 2021 multimodal single-cell competition."""

from collections.abc import Sequence
from os import PathLike
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Literal

import anndata as ad
import h5py
import numpy as np
import scipy.sparse as sp
from anndata import AnnData
from mudata import MuData

from dta._core.checks import check_choice, listing
from dta._data.cells import annotations
from dta._mudata import new_mudata
from dta.datasets._download import Source, cache_folder, fetch
from dta.io._read import read_slots, reading, split_by_feature_type, unpack

_GEO = (
    "https://ftp.ncbi.nlm.nih.gov/geo/series/GSE194nnn/GSE194122/suppl/"
    "GSE194122_openproblems_neurips2021_{}_BMMC_processed.h5ad.gz"
)
_ORGANISERS = (
    "https://raw.githubusercontent.com/openproblems-bio/neurips2021_multimodal_viash/"
    "8aab86d85905e06f9aba40aa04815c7ebdf88f18/resources_test/common/"
    "openproblems_bmmc_{0}_starter/openproblems_bmmc_{0}_starter.output_{1}.h5ad"
)
FULL = {
    "multiome": [Source(_GEO.format("multiome"), "53b516e7a35518e7678f90a2f27867ae2a0054dba6ac0c52fafb67b5a80f415a")],
    "cite": [Source(_GEO.format("cite"), "b9b50fade9349719cba23c97c6515d3501a32ee3735fe95fe51221d2e8a5f361")],
}
SAMPLE = {
    "multiome": [
        Source(
            _ORGANISERS.format("multiome", "rna"), "53efc0c9c9fb205587d18087e9010846c7532d8de23daea26ff5a410b029cea6"
        ),
        Source(
            _ORGANISERS.format("multiome", "mod2"), "f6d6368518a7e5ed0e19eb67f87370b017a1d98d735b9aedbad78dd93c84a068"
        ),
    ],
    "cite": [
        Source(_ORGANISERS.format("cite", "rna"), "9c9e6e67a874f54e2ec10829cc399bec011b226c42a070f8ddd494435de51f24"),
        Source(_ORGANISERS.format("cite", "mod2"), "aec93359c69cba9d6a764d954afe25b851fdbd271e659a51a6fa936666bafafc"),
    ],
}
_MODALITIES = {"multiome": ("rna", "atac"), "cite": ("rna", "adt")}


def neurips2021(
    kind: Literal["multiome", "cite"],
    batch: str | Sequence[str] | None = "s1d1",
    *,
    path: str | PathLike[str] | None = None,
    sample: bool = False,
) -> MuData:
    """Load paired counts from human bone marrow (Luecken et al., 2021; GEO accession GSE194122).

    The first call downloads the whole file, 2.9 GB for `"multiome"` and 0.6 GB for `"cite"`, checks it and unpacks it
    into the folder `DTA_DATA_DIR`, or else the system's cache. Only the wanted batches are read into memory.

    Parameters
    ----------
    kind
        `"multiome"` for RNA and ATAC, or `"cite"` for RNA and protein.
    batch
        A site and donor, several, or `None` for all.
    path
        Your own copy of the GEO file, as `.h5ad` or `.h5ad.gz`. Nothing is downloaded, and no checksum is compared.
    sample
        Take the organisers' test sample of `s1d1` and `s1d2` instead. It is about 2 MB, and has little signal.

    Returns
    -------
    Raw counts in the modalities `"rna"` and either `"atac"` or `"adt"`. A name in both is the same cell. The `.obs`
    of the whole and of each modality has `batch` and the organisers' `cell_type`.

    Examples
    --------
    This needs the network.

    >>> import dta
    >>> mdata = dta.datasets.neurips2021("multiome", batch="s1d1")  # doctest: +SKIP
    >>> dta.tl.align(mdata, anchors=mdata.obs_names[::20])  # doctest: +SKIP
    """
    check_choice("kind", kind, FULL)
    if sample and path is not None:
        raise ValueError("Give either `path` or `sample=True`. The sample is looked for in the folder DTA_DATA_DIR.")
    if path is None:
        return _load([fetch(source) for source in (SAMPLE if sample else FULL)[kind]], kind, batch)
    path = Path(path).expanduser()
    if path.suffix != ".gz":
        return _load([path], kind, batch)
    with TemporaryDirectory(dir=cache_folder()) as folder:  # the system's own is often too small
        unpack(path, Path(folder) / path.stem)
        return _load([Path(folder) / path.stem], kind, batch)


def _load(paths: list[Path], kind: str, batch: str | Sequence[str] | None) -> MuData:
    found: dict[str, AnnData] = {}
    for path in paths:
        found |= _read_batches(path, [batch] if isinstance(batch, str) else batch)
    if set(found) != set(_MODALITIES[kind]):
        raise ValueError(
            f"{str(paths[0])!r} holds {listing(found)}, but the {kind!r} data has {listing(_MODALITIES[kind])}. "
            "Check `kind` and `path`."
        )
    mdata = new_mudata({mod: found[mod] for mod in _MODALITIES[kind]})
    mdata.obs = annotations(mdata, "rna").loc[mdata.obs_names, ["batch", "cell_type"]]
    return mdata


def _read_batches(path: Path, batches: Sequence[str] | None) -> dict[str, AnnData]:
    with reading(path), h5py.File(path, "r") as file:
        obs, var = read_slots(file, ["obs", "var"]).values()
        complete = "layers/counts" in file and {"batch", "cell_type"} <= set(obs) and "feature_types" in var
    if not complete:
        raise ValueError(
            f"{str(path)!r} is not laid out as the NeurIPS files are, with a layer 'counts', the `.obs` columns "
            "'batch' and 'cell_type', and the `.var` column 'feature_types'. Open other files with `dta.io.read`."
        )
    present = sorted(obs["batch"].unique())
    batches = present if batches is None else list(batches)
    unknown = [name for name in batches if name not in present]
    if unknown or not batches:
        raise KeyError(f"There is no batch {listing(unknown)} in {path.name}. Choose from {', '.join(present)}.")
    wanted = obs["batch"].isin(batches).to_numpy()
    with reading(path), h5py.File(path, "r") as file:
        counts = sp.csr_matrix(ad.io.sparse_dataset(file["layers/counts"])[wanted], dtype=np.float32)
        return split_by_feature_type(AnnData(counts, obs=obs[wanted].copy(), var=var))
