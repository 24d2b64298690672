import gzip
import io

import anndata as ad
import h5py
import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
from scipy.io import mmwrite

import dta
from dta.io._read import alignable, split_by_feature_type

COUNTS = np.arange(12, dtype=np.int32).reshape(3, 4)
BARCODES = ["AAA-1", "CCC-1", "GGG-1"]
SYMBOLS = ["NA", "TBCE", "TBCE", "CD4"]


def write_mtx(folder, name="{}", packed=".gz", kinds=("Gene Expression",) * 4):
    matrix = io.BytesIO()
    mmwrite(matrix, sp.coo_matrix(COUNTS.T))
    features = pd.DataFrame({"id": list("1234"), "name": SYMBOLS} | ({"kind": kinds} if kinds else {}))
    folder.mkdir(exist_ok=True)
    for word, suffix, content in (
        ("matrix", ".mtx", matrix.getvalue()),
        ("features" if kinds else "genes", ".tsv", features.to_csv(sep="\t", header=False, index=False).encode()),
        ("barcodes", ".tsv", "\n".join(BARCODES).encode()),
    ):
        (folder / f"{name.format(word)}{suffix}{packed}").write_bytes(gzip.compress(content) if packed else content)
    return folder / f"{name.format('matrix')}.mtx{packed}"


@pytest.mark.parametrize("kinds", [None, ("Gene Expression",) * 4])
@pytest.mark.parametrize("packed", ["", ".gz"])
@pytest.mark.parametrize("name", ["{}", "GSM123_{}", "GSM123_{}_day2"])
def test_a_matrix_opens_by_its_folder_or_its_file(tmp_path, name, packed, kinds):
    matrix = write_mtx(tmp_path / "hg19", name, packed, kinds)
    for path in (matrix, matrix.parent, tmp_path):
        adata = dta.io.read(path)
        np.testing.assert_array_equal(adata.X.toarray(), COUNTS)
        assert list(adata.obs_names) == BARCODES
        assert adata.var["gene_ids"].to_dict() == {"NA": "1", "TBCE": "2", "TBCE-1": "3", "CD4": "4"}


def test_a_matrix_is_split_and_its_tags_are_not_for_aligning(tmp_path):
    write_mtx(tmp_path, kinds=["Gene Expression", "Multiplexing Capture", "CRISPR Guide Capture", "Antibody Capture"])
    mdata = dta.io.read(tmp_path)
    assert len(mdata.mod) == 4
    assert alignable(mdata.mod) == ["rna", "adt"]
    np.testing.assert_array_equal(mdata["adt"].X.toarray(), COUNTS[:, 3:])


def test_faults_of_a_matrix_folder_are_named(tmp_path):
    first, second = write_mtx(tmp_path, "GSM1_{}"), write_mtx(tmp_path, "GSM2_{}", packed="")
    with pytest.raises(ValueError, match=r"several matrices: .*GSM1_matrix.*GSM2_matrix"):
        dta.io.read(tmp_path)
    (tmp_path / "GSM1_barcodes.tsv.gz").unlink()
    with pytest.raises(FileNotFoundError, match=r"needs 'GSM1_barcodes\.tsv\.gz'"):
        dta.io.read(first)
    (tmp_path / "GSM2_barcodes.tsv").write_text("AAA-1\n")
    with pytest.raises(ValueError, match=r"3 columns, but .* GSM2_barcodes\.tsv 1"):
        dta.io.read(second)


@pytest.mark.parametrize("dtype", [object, "category", "string"])
def test_features_of_no_type_are_set_apart(dtype):
    var = pd.DataFrame({"feature_types": ["GEX", None, "ADT", "Gene Expression"]}, list("abcd"), dtype=dtype)
    parts = split_by_feature_type(ad.AnnData(COUNTS, var=var))
    assert {mod: "".join(part.var_names) for mod, part in parts.items()} == {"rna": "ad", "unknown": "b", "adt": "c"}
    assert alignable(parts) == ["rna", "adt"]


def test_two_genomes_lie_side_by_side(tmp_path):
    with h5py.File(tmp_path / "mixed.h5", "w") as file:
        for genome, rows, columns in (("hg19", slice(3), slice(2)), ("mm10", slice(1, 3), slice(2, 4))):
            matrix = sp.csr_array(COUNTS[rows, columns])
            group = file.create_group(genome)
            group.update({"data": matrix.data, "indices": matrix.indices, "indptr": matrix.indptr})
            group.update({"shape": matrix.shape[::-1], "barcodes": np.array(BARCODES[rows], "S")})
            group["genes"] = group["gene_names"] = np.array([f"{genome}_{name}" for name in SYMBOLS[columns]], "S")
    adata = dta.io.read(tmp_path / "mixed.h5")
    assert list(adata.var["genome"]) == ["hg19", "hg19", "mm10", "mm10"]
    np.testing.assert_array_equal(adata[BARCODES].X.toarray(), [[0, 1, 0, 0], *COUNTS[1:]])
