import anndata as ad
import mudata as md
import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp

import dta
from dta._data.joining import in_memory_tables, measured_features
from dta.cli._inputs import batches_together


def cells(names, kind=sp.csr_matrix, **columns):
    values = np.arange(1, 3 * len(names) + 1, dtype=np.float32).reshape(3, -1)
    return ad.AnnData(kind(values), obs=pd.DataFrame(index=list("xyz")), var=pd.DataFrame(columns, index=list(names)))


@pytest.mark.parametrize("kind", [sp.csr_matrix, sp.csc_array, np.asarray])
def test_no_set_loses_features(kind):
    joined = dta.pp.concat({"a": cells(["CD3", "CD8"], kind), "b": cells(["CD56", "CD8a_TotalSeqB"], kind)})
    assert list(joined.var_names) == ["CD3", "CD8", "CD56"]
    assert sp.issparse(joined.X) == (kind is not np.asarray)
    assert joined.to_df().loc[["a:x", "b:x"]].to_numpy().tolist() == [[1, 2, 0], [0, 2, 1]]
    assert joined.uns["feature_matching"].to_numpy().tolist() == [["b", "CD8a_TotalSeqB", "CD8", "alias or clone"]]


@pytest.mark.parametrize("file", ["joined.h5mu", "joined.zarr"])
def test_the_record_survives_saving_and_subsetting(tmp_path, file):
    sets = {"lab/1": cells("ab", gene_ids=["i", "j"]), "_index": cells("bc"), "..": cells("abc", flag=True)}
    dta.io.write(md.MuData({"rna": dta.pp.concat(sets)}), tmp_path / file)
    joined = dta.io.read(tmp_path / file)["rna"]
    codes, measured = measured_features(joined[[8, 0, 3], ::-1])
    assert measured[codes].tolist() == [[True, True, True], [False, True, True], [True, True, False]]
    assert measured_features(joined[:, "b"]) is None
    assert measured_features(joined[6:]) is None
    assert measured_features(sets[".."]) is None


def test_sets_may_meet_through_a_third_but_must_meet():
    sets = {"a": cells(["Sox2", "Gad1"]), "b": cells(["SOX2", "GAD1"])}
    with pytest.raises(ValueError, match=r"'b' has 2, but shares only 0 with 'a'.*mouse and human"):
        dta.pp.concat(sets)
    assert dta.pp.concat(sets, feature_map={"Sox2": "SOX2", "Gad1": "GAD1"}).n_vars == 2
    assert dta.pp.concat(sets | {"c": cells(["Sox2", "GAD1"])}).n_vars == 4
    with pytest.warns(UserWarning, match="no effect"):
        dta.pp.concat({"a": sets["a"]}, feature_map={"Sox": "SOX2"})


def test_ids_of_one_set_tie_in_a_later_one():
    ids = ["ENSG00000000001", "ENSG00000000002"]
    joined = dta.pp.concat({"a": cells("AB"), "b": cells("AB", gene_ids=ids), "c": cells(ids[::-1])})
    assert joined.to_df().loc["c:x"].to_dict() == {"A": 2, "B": 1}


def test_declarations_are_kept_only_where_true():
    a, b = cells("ab", feature_types="Gene Expression", highly_variable=True), cells("bc")
    a.uns["log1p"] = {"base": None}
    joined = dta.pp.concat({"a": a, "b": b})
    assert joined.var.to_dict("list") == {"feature_types": ["Gene Expression"] * 3}
    assert "log1p" not in joined.uns
    assert "log1p" not in dta.pp.concat({"b": b, "a": a}).uns
    b.uns["log1p"], b.var["feature_types"] = {}, "Peaks"
    joined = dta.pp.concat({"a": a, "b": b})
    assert "log1p" in joined.uns
    assert "feature_types" not in joined.var


@pytest.mark.parametrize("lazy", [False, True])
def test_sets_on_disk_give_the_same_result(tmp_path, lazy):
    sets = {"a": cells("ab", kind=np.asarray), "b": cells("cb", note=["p", "q"])}
    sets["b"].obs["batch"] = pd.Categorical(list("uuv"))
    opened = {}
    for name, adata in sets.items():
        adata.write(path := tmp_path / f"{name}.h5ad")
        opened[name] = ad.experimental.read_lazy(path) if lazy else ad.read_h5ad(path, backed="r")
    found, expected = dta.pp.concat(opened), dta.pp.concat(sets)
    assert found.to_df().to_dict("split") == expected.to_df().to_dict("split")
    assert found.obs["batch"].to_dict() == expected.obs["batch"].to_dict()
    assert in_memory_tables(opened["b"]).obs["batch"].tolist() == list("uuv")


@pytest.mark.parametrize("batch_key", ["donor", "dataset"])
def test_files_keep_their_batches_layers_and_embeddings(tmp_path, batch_key):
    paths = [tmp_path / "a.h5ad", tmp_path / "b.h5ad"]
    for path, adata in zip(paths, [cells("ab"), cells("cb")], strict=True):
        adata.layers["counts"], adata.obsm["X_pca"] = 2 * adata.X, np.ones((3, 2))
        if path == paths[0]:
            adata.obs[batch_key] = list("uuv")
        adata.write(path)
    joined = batches_together(paths, None, batch_key)
    assert list(joined.obs[batch_key]) == list("uuvbbb")
    assert (joined.layers["counts"] != 2 * joined.X).nnz == 0
    assert (joined.n_vars, joined.obsm["X_pca"].shape) == (3, (6, 2))
