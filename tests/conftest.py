import os
from pathlib import Path

import pytest
from mudata import MuData

import dta


@pytest.fixture(scope="session")
def data_dir():
    """The folder of real data sets that `DTA_TEST_DATA` names."""
    folder = os.environ.get("DTA_TEST_DATA")
    if not folder:
        pytest.skip("Set DTA_TEST_DATA to a folder of real data sets.")
    return Path(folder)


@pytest.fixture
def counts():
    """RNA and ATAC counts of the same 200 cells, each modality in its own order."""
    return dta.datasets.multiome(200, n_genes=120, n_features=300, n_types=4)


@pytest.fixture(scope="session")
def _aligned():
    mdata = dta.datasets.multiome(300, n_genes=120, n_features=300, n_types=4, private=0.2)
    dta.tl.align(mdata, anchors=mdata.obs_names[mdata.obs["paired"]][::5], mass=0.7)
    return mdata


@pytest.fixture
def aligned(_aligned):
    """An alignment of 300 cells a side, a fifth of them private, that a test may change."""
    return _aligned.copy()


@pytest.fixture(scope="session")
def _partial():
    mdata = dta.datasets.multiome(300, n_types=4, private=0.2)
    dta.tl.align(mdata, anchors=mdata.obs_names[mdata.obs["paired"]][::5])
    return mdata


@pytest.fixture
def partial(_partial):
    """Like `aligned`, with enough features for the private cells to be found."""
    return _partial.copy()


@pytest.fixture(scope="session")
def three():
    """Three modalities of 300 cells, of which ATAC and protein meet only through RNA. Tests must not change it."""
    cells = dta.datasets.multiome(300, n_types=4)
    adt = list(dta.datasets.multiome(300, n_types=4, mod2="protein").mod.values())[1]
    mdata, names = MuData({"rna": cells["rna"], "atac": cells["atac"], "adt": adt}), cells.obs_names
    anchors = [(name, name, None) for name in names[::5]] + [(name, None, name) for name in names[1::5]]
    dta.tl.align(mdata, "rna", "atac", "adt", anchors=anchors)
    return mdata
