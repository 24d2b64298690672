import anndata as ad
import numpy as np

import dta


def test_coupling_is_the_global_matrix_in_the_modalities_order(aligned):
    rows, columns = (aligned.obs_names.get_indexer(aligned[mod].obs_names) for mod in ("rna", "atac"))
    expected = aligned.obsp["dta_coupling"].toarray()[np.ix_(rows, columns)]
    np.testing.assert_array_equal(dta.get.coupling(aligned).toarray(), expected)


def test_pairs_agree_with_the_partner_columns(aligned):
    pairs = dta.get.pairs(aligned)
    assert list(aligned["rna"].obs["dta_partner"][pairs["rna"]]) == list(pairs["atac"])
    assert list(pairs["anchor"]) == list(aligned["rna"].obs["dta_status"][pairs["rna"]] == "anchor")


def test_joint_stacks_both_sides_and_can_be_saved(aligned, tmp_path):
    aligned["rna"].obs["doublet"] = False
    aligned.obs["donor"] = "a"
    dta.get.joint(aligned).write(tmp_path / "joint.h5ad")
    joint = ad.read_h5ad(tmp_path / "joint.h5ad")
    atac = joint[joint.obs["modality"] == "atac"]
    assert joint.obs_names.is_unique
    assert list(atac.obs["cell"]) == list(aligned["atac"].obs_names)
    assert atac.obs["doublet"].isna().all()
    assert set(joint.obs["donor"]) == {"a"}
    np.testing.assert_array_equal(atac.obsm["X_dta"], aligned["atac"].obsm["X_dta"])
