import importlib.util

import anndata
import numpy as np
import pandas as pd
import pytest
from matplotlib.image import imread
from paper import stl10, tables
from paper.__main__ import main
from paper.data import DATA_SETS
from paper.methods import METHODS
from paper.study import Study
from scipy import ndimage
from sklearn.datasets import load_digits
from sklearn.decomposition import PCA

import dta

AVAILABLE = [method for method in METHODS if method != "magan" or importlib.util.find_spec("torch")]


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    """Small stand-ins under the names of the real files."""
    folder = tmp_path_factory.mktemp("data")
    digits = load_digits()
    images = ndimage.zoom(digits.images[:200], (1, 3.5, 3.5), order=1)
    np.savez(folder / "mnist_5k.npz", X=images.reshape(200, -1), y=digits.target[:200])
    dta.datasets.multiome(200, mod2="protein", n_genes=100).write_h5mu(folder / "pbmc_cite_6k.h5mu")
    return folder


def run(folder, out, *options):
    main([str(folder), "--quick", "--out", str(out), *options])
    return Study(folder, out / "quick").results()


def test_quick_mode_makes_every_table_and_figure(folder, tmp_path, capsys):
    page = tmp_path / "page.md"
    page.write_text("Before\n<!-- Table 2 -->\nstale\n<!-- end -->\nAfter\n")
    names = ["mnist", "swiss_roll", "splatter", "mnist_partial", "rna_adt_partial"]
    results = run(folder, tmp_path, "--page", str(page), "--methods", *AVAILABLE, "--datasets", *names, "stl10")
    assert "Not run: STL10" in capsys.readouterr().out
    assert set(zip(results["data"], results["method"], strict=True)) == {(n, m) for n in names for m in AVAILABLE}
    text = (tmp_path / "quick" / "tables.md").read_text()
    assert all(f"## {title}\n" in text for title in tables.TABLES)
    assert "nan" not in text
    assert (
        page.read_text() == f"Before\n<!-- Table 2 -->\n\n{tables.render(results)['Table 2']}\n\n<!-- end -->\nAfter\n"
    )
    for number in (1, 2):
        assert imread(tmp_path / "_static" / f"paper_figure{number}.jpg").std() > 10


def test_a_stopped_study_resumes_and_one_method_can_be_redone(folder, tmp_path, capsys):
    options = ["--no-figures", "--datasets", "swiss_roll", "--methods", "ssma", "procrustes"]
    whole = run(folder, tmp_path, *options)
    finished = next(tmp_path.glob("quick/runs/ssma/*.json"))
    finished.rename(f"{finished}.part")
    for extra, repeated in (([], "ssma"), (["--redo", "procrustes"], "procrustes")):
        capsys.readouterr()
        pd.testing.assert_frame_equal(run(folder, tmp_path, *options, *extra), whole)
        assert capsys.readouterr().out.splitlines()[:-1] == [f"swiss_roll, 10% anchors, run 1: {repeated}"]


def test_tables_hold_means_beside_the_published_figures():
    columns = ["data", "method", "percent", "adaptation_1", "adaptation_10"]
    rows = [["mnist", "published", 1, 0.2, 0.9], ["mnist", "published", 1, 0.4, 0.9], ["mnist", "magan", 1, 0.5, 0.1]]
    published, magan = tables.render(pd.DataFrame(rows, columns=columns))["Table 2"].splitlines()[-2:]
    assert published.startswith("| DTA, refine=False | 2 | 0.300 (0.79) | - (0.87) |")
    assert magan.startswith("| MAGAN | 1 | **0.500** (0.96) |")


def test_a_partial_problem_keeps_its_true_pairs(folder):
    problem = DATA_SETS["mnist_partial"].problem(folder, 0)
    first, second = problem.labels
    paired = problem.partner >= 0
    assert len(set(first) - set(second)) == len(set(second) - set(first)) == 2
    np.testing.assert_array_equal(paired, np.isin(first, second))
    np.testing.assert_array_equal(first[paired], second[problem.partner[paired]])


@pytest.mark.parametrize(("kind", "mod2", "feature_type"), [("multiome", "atac", "ATAC"), ("cite", "protein", "ADT")])
def test_the_neurips_batch_is_read_from_the_geo_file(tmp_path, kind, mod2, feature_type):
    mdata = dta.datasets.multiome(180, mod2=mod2, n_genes=500, n_features=1000, n_types=2)
    parts = {"GEX": mdata["rna"][mdata.obs_names], feature_type: mdata[mod2][mdata.obs_names]}
    adata = anndata.concat(parts, axis=1, label="feature_types", merge="same")
    adata.layers["counts"] = adata.X.copy()
    adata.obs["batch"] = pd.Categorical(["s1d1", "s1d1", "s1d2"] * 60)
    adata.write_h5ad(tmp_path / f"GSE194122_openproblems_neurips2021_{kind}_BMMC_processed.h5ad")

    problem = DATA_SETS[f"neurips_{kind}"].problem(tmp_path, 0)
    domains = problem.domains
    assert len(domains.first) == len(domains.second) == 120
    assert domains.first.shape[1] > 100
    # The first component of each side is the cell type.
    leading = [PCA(1).fit_transform(points).ravel() for points in (domains.first, domains.second[problem.partner])]
    assert np.abs(np.corrcoef([*leading, problem.labels[0] == "type_1"])).min() > 0.7
    results = run(tmp_path, tmp_path, "--no-figures", "--datasets", f"neurips_{kind}", "--methods", "published")
    assert "(NeurIPS s1d1)" in tables.render(results)["Table 2"]


def test_stl10_is_read_from_its_binary_files(tmp_path, monkeypatch):
    rng = np.random.default_rng(0)
    labels = rng.integers(1, 4, 120, dtype=np.uint8)
    coarse = rng.integers(100, size=(4, 3, 4, 4))[labels] + rng.integers(50, size=(120, 3, 4, 4))
    images = np.kron(coarse, np.ones((24, 24))).astype(np.uint8)
    binary = tmp_path / "stl10_binary"
    binary.mkdir()
    (binary / "train_X.bin").write_bytes(b"".join(plane.tobytes("F") for image in images for plane in image))
    labels.tofile(binary / "train_y.bin")

    def extract(batch):
        return batch[:, :, 12::24, 12::24].reshape(len(batch), -1)

    originals, copies, read = stl10.features(binary, extract)
    np.testing.assert_allclose(originals, coarse.reshape(120, -1) / 255, atol=1e-6)
    np.testing.assert_array_equal(read, labels)
    np.testing.assert_array_equal(copies[:, :16], copies[:, 16:32])
    monkeypatch.setattr(stl10, "resnet18", lambda: extract)
    results = run(tmp_path, tmp_path, "--no-figures", "--datasets", "stl10", "--methods", "published")
    assert results["adaptation_1"].item() > 0.9

    labels[1:].tofile(binary / "train_y.bin")
    with pytest.raises(ValueError, match="Download it again"):
        stl10.features(binary, extract)
