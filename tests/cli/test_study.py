import json
import re
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from anndata import AnnData
from mudata import MuData

import dta
from dta.cli._inputs import named_files, read_feature_map

DOCS = (Path(__file__).parents[2] / "docs/cli.md").read_text()


def read_quality(path):
    """Read strict JSON, all of whose keys the manual must explain."""
    quality = json.loads(Path(path).read_text(), parse_constant=pytest.fail)
    rows = [row for table in quality.values() if isinstance(table, list) for row in table if isinstance(row, dict)]
    assert {key for row in (quality, *rows) for key in row} <= set(re.findall(r"`(\w+)`", DOCS))
    return quality


def tags(names):
    return AnnData(
        np.ones((len(names), 2), np.float32), obs=pd.DataFrame(index=names), var=pd.DataFrame(index=list("ab"))
    )


@pytest.fixture
def three(run, counts):
    """RNA, ATAC and a second panel of genes, with hashtags and guides."""
    rna = counts["rna"]
    guides = tags(rna.obs_names)
    guides.var = pd.DataFrame({"feature_types": "CRISPR Guide Capture"}, ["c", "d"])
    mods = {"hashtags": tags(rna.obs_names), "atac": counts["atac"], "rna": rna[:, :60].copy()}
    mdata = MuData(mods | {"gex": rna[:, 60:].copy(), "screen": guides})
    dta.io.write(mdata, "all.h5mu")
    Path("pairs.txt").write_text("\n".join(rna.obs_names[::3]))
    return mdata


@pytest.mark.parametrize(
    ("inputs", "mods"),
    [
        ("all.h5mu", ["rna", "atac", "gex"]),
        ("all.h5mu --mod1 gex --mod2 atac", ["gex", "atac"]),
        ("all.h5mu --mod atac --mod gex --mod rna", ["atac", "gex", "rna"]),
        ("my_rna.h5ad peaks.h5ad gex=all.h5mu", ["rna", "atac", "gex"]),
    ],
)
def test_any_modalities_align_but_never_tags_unasked(run, three, inputs, mods):
    dta.io.write(three["rna"], "my_rna.h5ad")
    dta.io.write(three["atac"], "peaks.h5ad")
    assert run(f"align {inputs} --anchors pairs.txt -o out.h5mu --table cells.tsv --quality qc.json")[0] == 0
    assert [row["modality"] for row in read_quality("qc.json")["cells"]] == mods
    assert pd.read_table("cells.tsv")["modality"].value_counts().to_dict() == dict.fromkeys(mods, 200)


def test_a_modality_and_its_hashtags_are_not_two_to_align(run, counts):
    dta.io.write(MuData({"rna": counts["rna"], "HTO": tags(counts.obs_names)}), "cells.h5mu")
    status, _, err = run("align cells.h5mu --anchors shared -o out.h5mu")
    assert status == 1
    assert "Name two or more to align" in err


def test_repeated_batches_and_anchors_all_reach_align(run, cells):
    for name, period in (("site", 2), ("donor", 3), ("day", 5)):
        cells.obs[name] = (np.arange(cells.n_obs) % period).astype(str)
    dta.io.write(cells, "cells.h5mu", overwrite=True)
    options = "--batch-key site --batch-key donor --batch-key atac=day --batch-key atac=site --threads 2"
    assert run(f"align cells.h5mu --anchors anchor --anchors labels --labels-key cell_type {options} -o a.h5mu")[0] == 0
    assert dta.settings.n_jobs == 2
    batches = {"rna": ["site", "donor"], "atac": ["day", "site"]}
    dta.tl.align(cells, anchors=["anchor", "labels"], labels_key="cell_type", batch_key=batches)
    np.testing.assert_allclose(dta.io.read("a.h5mu")["atac"].obsm["X_dta"], cells["atac"].obsm["X_dta"], atol=1e-4)


def test_mosaic_gives_the_object_of_the_api(run, counts):
    first, second, rna = counts[:50].copy(), counts[50:100].copy(), counts[100:]["rna"].copy()
    other, renamed = rna[50:].copy(), MuData({"gex": second["rna"], "atac": second["atac"]})
    other.var_names = ["mine", *other.var_names[1:]]
    Path("map.csv").write_text(f"from;to\nmine;{rna.var_names[0]}\n", "utf-16")
    for name, data in {"a.h5mu": first, "b.h5mu": renamed, "lab1.h5ad": rna[:50], "c.h5ad": other}.items():
        dta.io.write(data, name)
    line = "mosaic --bridge one=a.h5mu b.h5mu --unpaired rna lab1.h5ad --unpaired rna lab2=c.h5ad"
    status, _, error = run(f"{line} --rename GEX rna -o study.h5mu")
    assert status
    assert "no modality 'GEX'" in error
    status, out, _ = run(f"{line} --rename gex rna --feature-map map.csv -o study.h5mu")
    assert status == 0
    assert "120 features, 120 of them in every set" in out
    sets = {"lab1": rna[:50], "lab2": other}
    expected = dta.pp.mosaic({"one": first, "b": second}, rna=sets, feature_map={"mine": rna.var_names[0]})
    found = dta.io.read("study.h5mu")
    assert list(found.obs_names) == list(expected.obs_names)
    assert (found["rna"].X != expected["rna"].X).nnz == 0


def test_files_are_named_by_what_tells_them_apart(run):
    Path("dose=1.h5ad").touch()
    assert list(named_files(["day.1", "day.2", "dose=1.h5ad", "x.h5ad.gz", "mine=y.h5"])) == [
        *("day.1", "day.2", "dose=1", "x", "mine")
    ]
    with pytest.raises(ValueError, match="under its own name"):
        named_files(["a=x.h5ad", "a.h5ad"])


def test_a_feature_map_lists_several_matches_only_where_they_mean_something(tmp_path):
    (file := tmp_path / "map.tsv").write_text("CD8\tCD8A\nCD8\tCD8B\nT4, clone 1\tCD4\n")
    assert read_feature_map(file, one_to_many=True) == {"CD8": ["CD8A", "CD8B"], "T4, clone 1": "CD4"}
    with pytest.raises(ValueError, match="'CD8' several matches"):
        read_feature_map(file)
    file.write_text("CD8,CD8A\nCD4\n")
    with pytest.raises(ValueError, match="two names on each line"):
        read_feature_map(file)


def test_transferred_labels_stay_text_and_the_quality_is_strict_json(run, partial):
    partial["rna"].obs["kind"] = "=" + partial["rna"].obs["cell_type"].astype(str)
    partial["rna"].obs["cluster"] = partial["rna"].obs["cell_type"].cat.codes
    dta.io.write(partial, "aligned.h5mu")
    line = (
        "transfer aligned.h5mu --labels-key kind --labels-key cluster -o out.h5mu --table cells.csv --quality qc.json"
    )
    status, out, _ = run(line)
    assert status == 0
    assert "absent from the others" in out
    dta.tl.transfer_labels(partial, "kind")
    expected, table = (
        partial["atac"].obs,
        pd.read_csv("cells.csv", dtype={"dta_cluster": str}).query("modality == 'atac'"),
    )
    assert list(table["dta_kind"].dropna()) == [f"'{label}" for label in expected["dta_kind"].dropna()]
    assert table["dta_cluster"].dropna().str.isdecimal().all()
    np.testing.assert_allclose(table["dta_kind_probability"], expected["dta_kind_probability"], atol=1e-5)
    quality = read_quality("qc.json")
    assert quality["labels"][0]["n_labelled"] == expected["dta_kind"].count() < 300
    assert quality["datasets"][0]["mixing"] is None
    assert len(quality["populations"]) == len(dta.get.populations(partial))


@pytest.mark.parametrize("broken", ["dta.pl.summary", "mudata.write_h5mu"])
def test_a_late_failure_changes_none_of_the_outputs(run, aligned, monkeypatch, broken):
    dta.io.write(aligned, "aligned.h5mu")
    Path("cells.csv").write_text("mine")

    def fail(*_, **__):
        raise OSError("No space left")

    monkeypatch.setattr("dta.pl.summary", lambda *_, **__: None)
    monkeypatch.setattr(broken, fail)
    outputs = "-o out.h5mu --table cells.csv --quality qc.json --figure qc.png --overwrite"
    status, _, err = run(f"transfer aligned.h5mu --labels-key cell_type {outputs}")
    assert status == 1
    assert "No space left" in err
    assert sorted(path.name for path in Path().iterdir()) == ["aligned.h5mu", "cells.csv"]
    assert Path("cells.csv").read_text() == "mine"


def test_impute_gives_the_values_of_the_api(run, aligned):
    dta.io.write(aligned, "aligned.h5mu")
    genes = list(aligned["rna"].var_names[:2])
    line = f"impute aligned.h5mu --features {genes[0]} --features {genes[1]}"
    assert run(f"{line} -o out.h5ad --table out.csv --quality qc.json")[0] == 0
    expected = dta.tl.impute(aligned, genes)
    for found in (dta.io.read("out.h5ad").X, pd.read_csv("out.csv", index_col="cell")):
        np.testing.assert_allclose(found, expected.X, atol=1e-5)
    scores = [row["held_out_correlation"] for row in read_quality("qc.json")["features"]]
    np.testing.assert_allclose(scores, expected.var["held_out_correlation"], atol=1e-5)


@pytest.mark.filterwarnings("always:No file has the column")
def test_files_are_integrated_kept_as_a_reference_and_mapped_onto(run):
    adata = dta.datasets.splatter_batches(120, n_genes=600)
    for name, (_, obs) in zip(("a", "b", "new"), adata.obs.groupby("batch", observed=True), strict=True):
        part = adata[obs.index].copy()
        part.obs = part.obs[["cell_type"]].assign(batch=["1", "2"] * 60, sex=list("ffmm") * 30)
        dta.io.write(part, f"{name}.h5ad")
    line = "integrate a.h5ad b.h5ad --batch-key batch --batch-key site --keep sex -o all.h5ad --quality qc.json"
    status, _, err = run(line)
    assert status == 0, err
    quality = read_quality("qc.json")
    assert [row["batch"] for row in quality["datasets"]] == ["a:1, a", "a:2, a", "b:1, b", "b:2, b"]
    assert "No file has the column 'site'" in quality["warnings"][0]
    assert dta.io.read("all.h5ad").uns["dta"]["params"]["keep"] == "sex"

    gene = adata.var_names[0]
    assert run(f"reference all.h5ad --labels-key cell_type --features {gene} -o atlas.h5mu")[0] == 0
    assert run("map atlas.h5mu new.h5ad -o out.h5ad --table new.csv --quality map.json --figure map.png")[0] == 0
    table = pd.read_csv("new.csv")
    assert (table["dta_cell_type"] == table["cell_type"]).mean() > 0.85
    np.testing.assert_allclose(table[f"imputed_{gene}"], dta.io.read("out.h5ad").obsm["dta_imputed"][gene], atol=1e-5)
    assert read_quality("map.json")["cells"][0]["n_cells"] == 120
    assert Path("map.png").read_bytes().startswith(b"\x89PNG")


def test_a_gene_annotation_and_a_feature_map_reach_align(run, cells, monkeypatch):
    def stop(*_, **options):
        given.update(options)
        raise ValueError

    given = {}
    monkeypatch.setattr(dta.tl, "align", stop)
    Path("map.csv").write_text("antibody\tgene\nCD8\tCD8A\nCD8\tCD8B\nIFN-\u03b3\tIFNG\n", "utf-8")
    run("align cells.h5mu --anchors features --gene-annotation genes.bed --feature-map map.csv -o out.h5mu")
    assert given["gene_annotation"] == Path("genes.bed")
    assert given["feature_map"] == {"antibody": "gene", "CD8": ["CD8A", "CD8B"], "IFN-\u03b3": "IFNG"}
