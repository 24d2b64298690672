"""Backed files and Dask arrays give the in-memory result, a chunk at a time."""

import tracemalloc

import anndata as ad
import mudata as md
import numpy as np
import pytest
import scipy.sparse as sp

import dta
from dta._core.reduce import chunks, sets


def lazily(mdata, path):
    """Save as zarr and reopen with each matrix as a Dask array."""
    mdata.write_zarr(path)
    zarr = pytest.importorskip("zarr")
    lazy = md.read_zarr(path)
    for mod, adata in lazy.mod.items():
        element = zarr.open(path, mode="r")[f"mod/{mod}/X"]
        adata.X = ad.experimental.read_elem_lazy(element, chunks=(70, adata.n_vars))
    return lazy


def assert_same_components(found, expected, key="X_reduced"):
    for mod in expected.mod:
        np.testing.assert_allclose(found[mod].obsm[key], expected[mod].obsm[key], atol=1e-6)


@pytest.mark.parametrize("layout", [sp.csr_matrix, sp.csc_matrix, sp.csr_matrix.toarray])
def test_backed_file_gives_the_same_components(counts, layout, tmp_path, monkeypatch):
    counts["atac"].X = layout(counts["atac"].X)
    counts.write(tmp_path / "cells.h5mu")
    dta.pp.reduce(counts, n_comps=3)
    monkeypatch.setattr(chunks, "CHUNK_VALUES", 3000)
    backed = md.read_h5mu(tmp_path / "cells.h5mu", backed="r")
    dta.pp.reduce(backed, n_comps=3)
    assert_same_components(backed, counts)


def test_backed_file_is_aligned_and_paired_and_stays_as_it_is(counts, tmp_path):
    path = tmp_path / "cells.h5mu"
    counts.write(path)
    saved = path.read_bytes()
    backed = md.read_h5mu(path, backed="r")
    with pytest.raises(ValueError, match="backed object cannot be copied"):
        dta.tl.align(backed, anchors=counts.obs_names[::5], copy=True)
    for mdata in (counts, backed):
        dta.tl.align(mdata, anchors=counts.obs_names[::5])
    assert (dta.get.coupling(backed) != dta.get.coupling(counts)).nnz == 0
    assert (dta.get.paired(backed)["atac"].X != dta.get.paired(counts)["atac"].X).nnz == 0
    assert path.read_bytes() == saved


@pytest.mark.parametrize("on_dask", [False, True])
def test_memory_follows_the_chunk_and_not_the_file(on_dask, tmp_path, monkeypatch):
    dask = pytest.importorskip("dask")
    matrix = sp.csr_matrix(np.random.default_rng(0).poisson(4, (30_000, 100)).astype(np.float32))
    ad.AnnData(matrix).write(tmp_path / "cells.h5ad")
    monkeypatch.setattr(chunks, "CHUNK_VALUES", 70_000)
    monkeypatch.setattr(sets, "_SAMPLE_CELLS", 1_000)
    monkeypatch.setattr(sets, "_SAMPLE_VALUES", 100_000)
    monkeypatch.setenv("DTA_NUM_THREADS", "2")
    backed = ad.read_h5ad(tmp_path / "cells.h5ad", backed="r")
    if on_dask:
        backed = ad.AnnData(ad.experimental.read_elem_lazy(backed.X.group, chunks=(1000, 100)))
    dta.pp.reduce(ad.AnnData(backed.X[:200]), recipe="rna", n_comps=3)  # imports and compiles
    tracemalloc.start()
    with dask.config.set(scheduler="synchronous"):
        dta.pp.reduce(backed, recipe="rna", n_comps=3)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < (matrix.data.nbytes + matrix.indices.nbytes) / 3


def test_two_workers_give_the_in_memory_result(counts, tmp_path):
    distributed = pytest.importorskip("distributed")
    counts["rna"].X = counts["rna"].X.toarray()
    lazy = lazily(counts, tmp_path / "cells.zarr")
    options = {"anchors": counts.obs_names[::5], "n_comps": 3}
    dta.tl.align(counts, **options)
    cluster = distributed.LocalCluster(n_workers=2, threads_per_worker=1, host="127.0.0.1", dashboard_address=None)
    with cluster, distributed.Client(cluster) as client:
        dta.tl.align(lazy, **options)
        mapped = dta.tl.map_cells(counts, lazy["atac"], "atac", copy=True)
        tasks_run = client.run(lambda dask_worker: dask_worker.state.executed_count)
    assert len(tasks_run) == 2
    assert min(tasks_run.values()) > 0
    assert_same_components(lazy, counts, "dta_rep")
    assert (dta.get.coupling(lazy) != dta.get.coupling(counts)).nnz == 0
    np.testing.assert_allclose(mapped.obsm["X_dta"], counts["atac"].obsm["X_dta"], atol=1e-2)


@pytest.mark.parametrize("layout", [sp.csr_matrix, sp.csc_matrix, np.asarray])
@pytest.mark.parametrize("source", ["memory", "backed", "dask"])
def test_take_loads_the_rows_asked_for(layout, source, tmp_path, monkeypatch):
    monkeypatch.setattr(chunks, "CHUNK_VALUES", 200)
    values = np.random.default_rng(0).poisson(1, (100, 20))
    matrix = layout(values)
    if source != "memory":
        ad.AnnData(matrix).write(tmp_path / "cells.h5ad")
        matrix = ad.read_h5ad(tmp_path / "cells.h5ad", backed="r").X
    if source == "dask":
        matrix = pytest.importorskip("dask.array").from_array(layout(values), chunks=(30, 7), asarray=False)
    for rows in (np.array([99, 0, 1, 30, 29]), np.arange(100), np.arange(0)):
        np.testing.assert_array_equal(chunks.dense(chunks.Chunks.of(matrix).take(rows)), values[rows])


def test_chunks_in_memory_are_views(monkeypatch):
    monkeypatch.setattr(chunks, "CHUNK_VALUES", 200)
    matrix = sp.random_array((100, 50), density=0.3, format="csr", dtype=np.float32, rng=0)
    for chunk in chunks.Chunks.of(matrix).map(lambda chunk: chunks.with_values(chunk, chunk.data), ""):
        assert np.shares_memory(chunk.data, matrix.data)
        assert np.shares_memory(chunk.indices, matrix.indices)
