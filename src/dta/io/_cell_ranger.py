"""Read Cell Ranger's `.h5` files and `matrix.mtx` folders."""

import re
import warnings
from pathlib import Path

import anndata as ad
import h5py
import numpy as np
import pandas as pd
import scipy.sparse as sp
from anndata import AnnData

from dta._core.checks import listing

#: GEO puts the sample's name before `matrix`, or sometimes after it.
MATRIX = re.compile(r"(?!\.)(.*)matrix(.*)\.mtx(?:\.gz)?")


def read_h5(path: Path) -> AnnData:
    """Read all features. Cell Ranger 2 kept a matrix for each genome, and these are put side by side."""
    import scanpy as sc

    with h5py.File(path, "r") as file:
        genomes = [None] if "matrix" in file or len(file) < 2 else list(file)
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Import from `scanpy.io`")  # which scanpy 1.11 lacks
        parts = {genome: sc.read_10x_h5(path, genome=genome, gex_only=False) for genome in genomes}
    named = {genome: part for genome, part in parts.items() if genome}
    return parts[None] if None in parts else ad.concat(named, axis="var", join="outer", label="genome")


def mtx_files(path: Path) -> list[Path]:
    """Find the matrix, its features and its barcodes, from the matrix or a folder with one."""
    found = [path] if path.is_file() else sorted(path.glob("*.mtx*")) or sorted(path.glob("*/*.mtx*"))
    # A file beside its own `.gz` counts once.
    samples = {(file.parent, name[1], name[2]): file for file in found if (name := MATRIX.fullmatch(file.name))}
    if len(samples) != 1:
        names = listing([str(file.relative_to(path)) for file in samples.values()])
        cause = f"several matrices: {names}. Give the path of one" if samples else "no zarr store and no matrix.mtx"
        raise ValueError(f"Cannot read {str(path)!r}. It holds {cause}.")
    [((folder, prefix, suffix), matrix)] = samples.items()
    files = [matrix]
    for words in (("features", "genes"), ("barcodes",)):
        options = [folder / f"{prefix}{word}{suffix}.tsv{packed}" for word in words for packed in (".gz", "")]
        if not any(map(Path.is_file, options)):
            raise FileNotFoundError(f"{str(matrix)!r} needs {options[0].name!r} beside it, gzipped or not.")
        files.append(next(filter(Path.is_file, options)))
    return files


def read_mtx(matrix: Path, features: Path, barcodes: Path) -> AnnData:
    """Read the three files. Scanpy's reader takes only some mixes of version and compression."""
    from scipy.io import mmread

    var, obs = (pd.read_csv(file, sep="\t", header=None, dtype=str, na_filter=False) for file in (features, barcodes))
    counts = sp.csr_matrix(mmread(matrix, spmatrix=False).T, dtype=np.float32)
    if counts.shape != (len(obs), len(var)):
        raise ValueError(
            f"the matrix has {counts.shape[1]:,} rows and {counts.shape[0]:,} columns, "
            f"but {features.name} has {len(var):,} lines and {barcodes.name} {len(obs):,}"
        )
    var.index = var[1 if 1 in var else 0].to_numpy()
    var = var[var.columns.intersection([0, 2])].rename(columns={0: "gene_ids", 2: "feature_types"})
    return AnnData(counts, obs=pd.DataFrame(index=obs[0].to_numpy()), var=var)
