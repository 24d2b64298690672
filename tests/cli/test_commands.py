import os
import re
import shutil
import signal
from pathlib import Path

import numpy as np
import pytest

import dta
from dta.cli import build_parser

PNG = b"\x89PNG"
ALIGN = "align cells.h5mu --anchors anchor -o out.h5mu"


def assert_same_embedding(path, expected, key="X_dta"):
    for found, wanted in zip(dta.io.read(path).mod.values(), expected.mod.values(), strict=True):
        np.testing.assert_allclose(found.obsm[key], wanted.obsm[key], atol=1e-5)


def test_align_gives_the_result_of_the_api_from_every_kind_of_input(run, cells):
    dta.io.write(cells, "cells.zarr")
    for mod, adata in cells.mod.items():
        dta.io.write(adata, f"pbmc_{mod}.h5ad")
    cells.obs_names[cells.obs["anchor"]].to_frame(index=False).to_csv("anchors.csv", sep=";")
    dta.tl.align(cells, anchors="anchor")
    for line in (
        "cells.h5mu --anchors anchor -o a.zarr",
        "cells.zarr --anchors anchors.csv -o b.h5mu",
        "pbmc_rna.h5ad pbmc_atac.h5ad --anchors anchors.csv -o c.h5mu",
    ):
        status, out, _ = run(f"align {line}")
        assert status == 0
        assert "atac (recipe atac): " in out
        assert_same_embedding(line.split()[-1], cells)


def test_options_reach_the_api(run, cells):
    options = "--no-refine --mass 0.5 --t 4 --n-comps 8 --n-comps atac=6 --recipe rna=scale --seed 3 --key-added mine"
    assert run(f"{ALIGN} {options}")[0] == 0
    how = {"n_comps": {"rna": 8, "atac": 6}, "recipe": {"rna": "scale"}, "key_added": "mine"}
    dta.tl.align(cells, anchors="anchor", refine=False, mass=0.5, t=4, rng=3, **how)
    assert_same_embedding("out.h5mu", cells, "X_mine")


def test_files_that_do_not_name_their_modality_are_not_assumed_to_be_atac(run):
    mdata = dta.datasets.multiome(150, mod2="protein", n_genes=100)
    dta.io.write(mdata["rna"], "rna.h5ad")
    dta.io.write(mdata["protein"], "second.h5ad")
    assert run("align rna.h5ad second.h5ad --anchors shared -o a.h5mu")[0] == 0
    assert list(dta.io.read("a.h5mu").mod) == ["rna", "mod2"]
    assert "adt (recipe protein)" in run("align rna.h5ad second.h5ad --anchors shared --mod2 adt -o b.h5mu")[1]


def test_the_figure_and_scores_are_saved(run, cells):
    status, out, _ = run(f"{ALIGN} --figure qc.png --color cell_type --cross-validate --no-refine --mass 1")
    assert status == 0
    assert "label_accuracy" in out
    assert Path("qc.png").read_bytes().startswith(PNG)
    assert "cross_validation" in dta.io.read("out.h5mu").uns["dta"]


@pytest.mark.parametrize(
    ("line", "status", "message"),
    [
        ("align cells.h5mu -o out.h5mu", 2, "required: --anchors"),
        (f"{ALIGN} --mass most", 2, "--mass"),
        (f"{ALIGN} --mass 2", 1, "--mass must be"),
        (f"{ALIGN} --n-comps many", 1, "--n-comps must be"),
        (f"{ALIGN} --cost all_steps", 1, "--no-refine"),
        (f"{ALIGN} --layer raw", 1, "There is no 'raw'"),
        (f"{ALIGN} --mod2 adt", 1, "no modality 'adt'"),
        ("align cells.h5mu --anchors absent.csv -o out.h5mu", 1, "not a file, a column"),
        ("align cells.h5mu --anchors cells.h5mu -o out.h5mu", 1, "not UTF-8 text"),
        (f"{ALIGN} --figure qc.png --color celltype", 1, "--color 'celltype'"),
        ("align cells.h5mu --anchors features --cross-validate -o out.h5mu", 1, "--cross-validate hides known pairs"),
        (f"{ALIGN} --figure qc.doc", 1, "End the name in .png"),
        ("align cells.h5mu --anchors anchor -o cells.h5mu", 1, "replace it with --overwrite"),
        ("align cells.h5mu --anchors anchor -o out.h5ad", 1, "End the name in .h5mu"),
        ("align cells.h5mu --anchors anchor -o absent/out.h5mu", 1, "no folder 'absent'"),
        (f"{ALIGN} -o other.h5mu", 2, "-o takes one value"),
        (f"{ALIGN} --seed 0 --seed 1", 2, "--seed takes one value"),
        (f"{ALIGN} --layer a --layer b", 1, "--layer takes one value for each modality"),
        (f"{ALIGN} --recipe rna=rna --recipe rna=scale", 1, "--recipe takes one value for each modality"),
        (f"{ALIGN} --anchors shared", 1, "gives paired cells twice"),
        (f"{ALIGN} --anchors labels", 1, "--anchors labels and --labels-key"),
        (f"{ALIGN} --keep cell_type", 1, "so it needs --batch-key"),
        (f"{ALIGN} --threads 0", 1, "--threads must be a positive whole number, -1 for all CPUs, not 0"),
        (f"{ALIGN} --table cells.xlsx", 1, "End the name in .csv"),
        (f"{ALIGN} --quality absent/qc.json", 1, "no folder 'absent'"),
        (f"{ALIGN} --feature-map absent.csv", 1, "absent.csv"),
        ("mosaic --bridge cells.h5mu --unpaired rna.h5ad -o out.h5mu", 1, "a modality and then its files"),
        ("transfer cells.h5mu --labels-key cell_type", 1, "Nothing would be saved"),
        ("transfer cells.h5mu --labels-key cell_type --table t.csv", 1, "a file that `dta align` or"),
        ("impute cells.h5mu -o out.h5ad", 1, "Say what to predict"),
        ("align absent.h5mu --anchors shared -o out.h5mu", 1, "no file 'absent.h5mu'"),
        ("integrate cells.h5mu -o out.h5ad", 1, "Choose one with --mod"),
        ("integrate cells.h5mu --mod rna -o out.h5ad", 1, "no column 'batch'"),
        ("integrate cells.h5mu cells.h5mu --mod rna -o out.h5ad", 1, "Give each file once"),
    ],
)
def test_an_error_is_one_line_and_changes_no_file(run, cells, line, status, message):
    before = Path("cells.h5mu").read_bytes()
    found, _, err = run(line)
    assert found == status
    assert re.fullmatch(f"dta: error: .*{re.escape(message)}.*\n", err)
    assert {path.name: path.read_bytes() for path in Path().iterdir()} == {"cells.h5mu": before}


@pytest.mark.skipif(os.name != "posix", reason="needs POSIX signals")
@pytest.mark.parametrize("stop", ["SIGTERM", "SIGHUP"])
def test_a_job_that_is_stopped_while_saving_leaves_nothing(run, cells, monkeypatch, request, stop):
    before = signal.signal(getattr(signal, stop), signal.SIG_DFL)  # the tests may run under `nohup`
    request.addfinalizer(lambda: signal.signal(getattr(signal, stop), before))

    def write_half(file, _):
        file.write(b"half")
        os.kill(os.getpid(), getattr(signal, stop))

    monkeypatch.setattr("mudata.write_h5mu", write_half)
    assert run(f"{ALIGN} --no-refine")[0] == 130
    assert [path.name for path in Path().iterdir()] == ["cells.h5mu"]


def test_integrate_gives_the_result_of_the_api(run):
    adata = dta.datasets.splatter_batches(80, n_batches=2, n_genes=600)
    adata.obs["donor"] = adata.obs["batch"].cat.codes
    pairs = list(zip(*(adata.obs_names[adata.obs["donor"] == donor][:3] for donor in (0, 1)), strict=True))
    Path("pairs.tsv").write_text("".join(f"{first}\t{second}\n" for first, second in pairs))
    dta.io.write(adata, "cells.h5ad")
    line = "integrate cells.h5ad --batch-key donor --reference 1 --anchors pairs.tsv -o out.h5ad --figure qc.pdf"
    assert run(line)[0] == 0
    dta.tl.integrate(adata, "donor", reference=1, anchors=pairs)
    np.testing.assert_allclose(dta.io.read("out.h5ad").obsm["X_dta"], adata.obsm["X_dta"], atol=1e-4)
    assert Path("qc.pdf").read_bytes().startswith(b"%PDF")


def test_files_of_the_same_name_become_batches_named_by_their_folders(run):
    adata = dta.datasets.splatter_batches(80, n_batches=2, n_genes=600)
    for code, folder in enumerate(["mouse1/outs", "mouse2/outs"]):
        part = adata[adata.obs["batch"].cat.codes == code].copy()
        part.obs = part.obs[["cell_type"]].set_axis([f"cell{row}" for row in range(80)])
        Path(folder).mkdir(parents=True)
        dta.io.write(part, f"{folder}/matrix.h5ad")
    assert run("integrate mouse1/outs/matrix.h5ad mouse2/outs/matrix.h5ad -o out.zarr")[0] == 0
    obs = dta.io.read("out.zarr").obs
    assert obs["batch"].value_counts().to_dict() == {"mouse1": 80, "mouse2": 80}
    assert obs.index[-1] == "mouse2:cell79"


def test_the_demo_scores_well_and_keeps_an_earlier_figure(run):
    Path("dta_demo.png").write_text("mine")
    status, out, err = run("demo")
    assert status == 0
    assert float(re.search(r"FOSCTTM.*: ([\d.]+)", out)[1]) < 0.1
    assert "warning" not in err
    assert Path("dta_demo.png").read_text() == "mine"
    assert Path("dta_demo_2.png").read_bytes().startswith(PNG)


@pytest.mark.parametrize("command", ["mosaic", "align", "integrate", "transfer", "impute", "reference", "map", "demo"])
def test_the_examples_in_the_help_are_valid(run, command):
    status, out, _ = run(f"{command} --help")
    assert status == 0
    examples = out.split("examples:\n")[1].splitlines()
    assert {build_parser().parse_args(example.split()[1:]).command for example in examples} == {command}


def test_the_commands_in_the_manual_are_valid():
    page = (Path(__file__).parents[2] / "docs/cli.md").read_text().replace("\\\n", "")
    lines = re.findall("^dta (.*)", page, re.MULTILINE)
    assert len({build_parser().parse_args(line.split()).command for line in lines}) == 8


@pytest.mark.parametrize(
    ("names", "recipes"),
    [
        (["muon_test_rna_atac.h5mu"], ["rna", "atac"]),
        (["scconvert_citeseq_demo.h5mu"], ["rna", "protein"]),
        (["neurips_cite_starter_rna.h5ad", "neurips_cite_starter_adt.h5ad"], ["rna", "protein"]),
        (["neurips_multiome_starter_rna.h5ad", "neurips_multiome_starter_atac.h5ad"], ["rna", "atac"]),
    ],
)
def test_real_paired_files_align(run, data_dir, names, recipes):
    for name in names:
        shutil.copy(data_dir / "native" / name, name)
    Path("anchors.txt").write_text("\n".join(dta.io.read(names[0]).obs_names[::2]))
    status, out, _ = run(f"align {' '.join(names)} --anchors anchors.txt -o out.h5mu")
    assert status == 0
    assert re.findall(r"recipe (\w+)", out) == recipes
    assert dta.metrics.foscttm(dta.io.read("out.h5mu")) < 0.4
