"""Single measurements. Each takes its input, and gives the seconds and the peak memory of the timed step."""

import resource
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import rivals
import scipy.sparse as sp
from anndata import AnnData
from mudata import MuData
from report import Row

import dta


@contextmanager
def timed() -> Iterator[dict[str, float]]:
    """Time a block. The peak is that of the whole process so far, imports and input included."""
    row: dict[str, float] = {}
    start = time.perf_counter()
    yield row
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * (1 if sys.platform == "darwin" else 1024)
    row |= {"s": time.perf_counter() - start, "GB": peak / 1e9}


def integrate(adata: AnnData) -> Row:
    """Correct components, with the coupling and each cell's status."""
    with timed() as row:
        dta.tl.integrate(adata, "batch", use_rep="X")
    return row


def harmony(adata: AnnData) -> Row:
    """Correct the same components with harmonypy."""
    with timed() as row:
        rivals.harmony(adata.X, adata.obs[["batch"]])
    return row


def _align(mdata: MuData) -> Row:
    with timed() as row:
        dta.tl.align(
            mdata, *mdata.mod, anchors=mdata.uns["anchors"], use_rep=None if sp.issparse(mdata["rna"].X) else "X"
        )
    return row


def align(mdata: MuData) -> Row:
    """Align, from counts if the matrices are sparse, and see how well."""
    return _align(mdata) | {"FOSCTTM": f"{dta.metrics.foscttm(mdata, mods=('rna', 'atac')):.4f}"}


def align_and_save(mdata: MuData) -> Row:
    """Also weigh the saved reference."""
    row = align(mdata)
    return row | {"Reference, MB": _megabytes(dta.get.reference(mdata, "cell_type"))}


def align_rare(mdata: MuData) -> Row:
    """Also see what became of the rare cells that are not anchors."""
    row = _align(mdata)
    cells = mdata["rna"].obs.query("cell_type == 'rare' and dta_status != 'anchor'")
    kinds = mdata["atac"].obs["cell_type"].reindex(cells["dta_partner"].astype(object))
    return row | {
        "Partner is rare": float((kinds == "rare").mean()),
        "`no_counterpart`": float((cells["dta_status"] == "no_counterpart").mean()),
    }


def graphs(mdata: MuData) -> Row:
    """Build each side's 30-neighbour graph with pynndescent."""
    from pynndescent import NNDescent

    with timed() as row:
        for side in mdata.mod.values():
            NNDescent(side.X, n_neighbors=30, n_jobs=dta.settings.n_jobs)
    return row


def reduce(mdata: MuData) -> Row:
    """Normalise and reduce both modalities."""
    size = sum(part.nbytes for side in mdata.mod.values() for part in (side.X.data, side.X.indices, side.X.indptr))
    with timed() as row:
        dta.pp.reduce(mdata)
    return row | {"Input, GB": size / 1e9, "Peak / input": row["GB"] * 1e9 / size}


def pca_and_svd(mdata: MuData) -> Row:
    """Do the same with scanpy and scikit-learn, and also time the two decompositions alone."""
    with timed() as row:
        ready = {"rna": rivals.variable(rivals.normalized(mdata["rna"], "rna"))}
        ready["atac"] = rivals.normalized(mdata["atac"], "atac")
        with timed() as alone:
            for kind, adata in ready.items():
                rivals.decomposed(adata, kind)
    return row | {"s without normalising": alone["s"]}


def tools(mdata: MuData) -> dict[str, Row]:
    """Align, transfer labels and cross-validate."""
    aligned = _align(mdata)
    with timed() as transferred:
        dta.tl.transfer_labels(mdata, "cell_type", source="rna")
    with timed() as validated:
        dta.tl.cross_validate(mdata, "cell_type", source="rna")
    return {"align": aligned, "transfer_labels": transferred, "cross_validate": validated}


def map_cells(cells: tuple[AnnData, AnnData]) -> Row:
    """Take a query from counts to labels, on a reference that is already built."""
    atlas, query = cells
    truth = query.obs.pop("cell_type").to_numpy(str)
    dta.tl.integrate(atlas, "batch")
    reference = dta.get.reference(atlas, "cell_type")
    with timed() as row:
        dta.tl.map_cells(reference, query)
    return row | {"label error": float(np.mean(query.obs["dta_cell_type"].to_numpy(str) != truth))}


def symphony(cells: tuple[AnnData, AnnData]) -> Row:
    """Do the same with symphonypy, and also time it up to the embedding."""
    atlas, query = cells
    truth = query.obs.pop("cell_type").to_numpy(str)
    reference = rivals.symphony_reference(atlas, "rna")
    with timed() as row:
        with timed() as placing:
            mapped = rivals.symphony_map(reference, query, "rna")
        labels = rivals.symphony_labels(reference, mapped)
    return row | {"label error": float(np.mean(labels != truth)), "s without labels": placing["s"]}


def _megabytes(reference: MuData) -> float:
    with tempfile.TemporaryDirectory() as folder:
        dta.io.write(reference, path := Path(folder, "reference.h5mu"))
        return path.stat().st_size / 1e6
