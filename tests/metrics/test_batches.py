import anndata as ad
import numpy as np
import pandas as pd
import pytest
from scipy.spatial.distance import cdist

from dta.metrics import batch_mixing, label_conservation


@pytest.fixture
def adata():
    """Perfectly mixed batches, with unequal proportions and a type of five cells in one batch only."""
    rng = np.random.default_rng(0)
    kind = np.repeat([0, 1, 2], [400, 400, 5])
    obs = pd.DataFrame({"kind": kind, "batch": rng.random(805) < np.array([0.2, 0.8, 0])[kind]})
    return ad.AnnData(obs=obs.rename(index=str), obsm={"X_dta": rng.normal(30 * kind[:, None], 1, (805, 4))})


def test_mixing_is_one_within_types_and_zero_for_batches_apart(adata):
    assert batch_mixing(adata, "batch", labels_key="kind") == pytest.approx(1, abs=0.05)
    assert batch_mixing(adata, "batch") == pytest.approx(0.32 / 0.5, abs=0.06)
    adata.obsm["apart"] = adata.obsm["X_dta"] + 1000 * adata.obs[["batch"]].to_numpy()
    assert batch_mixing(adata, "batch", labels_key="kind", use_rep="apart") == 0


def test_conservation_counts_neighbours_of_the_same_label(adata):
    assert label_conservation(adata, "kind").tolist() == [1, 1, 1]
    adata.obs["half"] = np.where(adata.obsm["X_dta"][:, 0] > 0, "right", "left")
    adata.obs.loc[adata.obs["kind"] > 0, "half"] = None
    points, labels = adata.obsm["X_dta"][:400], adata.obs["half"].to_numpy()[:400]
    alike = labels[np.argsort(cdist(points, points))[:, 1:11]] == labels[:, None]
    expected = {name: alike[labels == name].mean() for name in ("left", "right")}
    assert label_conservation(adata, "half", n_neighbors=10).to_dict() == pytest.approx(expected)


def test_nothing_to_measure_is_refused(adata):
    adata.obs["blank"] = ""
    with pytest.raises(ValueError, match="occurs in two batches"):
        batch_mixing(adata, "kind", labels_key="kind")
    with pytest.raises(ValueError, match="Fewer than two cells"):
        label_conservation(adata, "blank")


def test_a_mudata_is_pointed_to_the_joint_embedding(counts):
    with pytest.raises(ValueError, match=r"dta\.get\.joint"):
        label_conservation(counts, "cell_type")
