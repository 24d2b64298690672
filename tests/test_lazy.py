"""Objects from `anndata.experimental.read_lazy` give the results of those in memory."""

import anndata as ad
import numpy as np
import pytest

import dta


@pytest.fixture
def lazy(tmp_path):
    def reopened(adata, name):
        adata.copy().write_h5ad(tmp_path / f"{name}.h5ad")
        return ad.experimental.read_lazy(tmp_path / f"{name}.h5ad")

    return reopened


def test_batches_are_integrated_and_mapped_onto(lazy):
    cells = dta.datasets.splatter_batches(100, n_genes=300)
    is_new = cells.obs["batch"] == "batch_3"
    found = []
    for opened in (lazy, lambda adata, name: adata.copy()):
        atlas, query = opened(cells[~is_new], "atlas"), opened(cells[is_new], "query")
        dta.tl.integrate(atlas, "batch")
        dta.tl.map_cells(dta.get.reference(atlas, "cell_type", features=["gene_001"]), query)
        found.append(np.concatenate([atlas.obsm["X_dta"], query.obsm["X_dta"]]))
    np.testing.assert_allclose(*found, atol=1e-3)


def test_a_mosaic_is_assembled(lazy, counts):
    sets = {mod: adata[80:] for mod, adata in counts.mod.items()}
    found = dta.pp.mosaic(counts[:80], **{mod: lazy(adata, mod) for mod, adata in sets.items()})
    expected = dta.pp.mosaic(counts[:80], **sets)
    for mod in sets:
        assert (found[mod].X != expected[mod].X).nnz == 0
        assert found[mod].obs["cell_type"].tolist() == expected[mod].obs["cell_type"].tolist()


def test_a_matrix_is_reduced(lazy, counts):
    opened = lazy(counts["rna"], "rna")
    for adata in (opened, counts["rna"]):
        dta.pp.reduce(adata, "rna", n_comps=3)
    np.testing.assert_allclose(opened.obsm["X_reduced"], counts["rna"].obsm["X_reduced"], atol=1e-3)
