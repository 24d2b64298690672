"""The tutorials' stored outputs are fit to show, and today's code still bears out their text."""

import json
import re
import runpy
import textwrap
from pathlib import Path

import pytest

TUTORIALS = Path(__file__).parents[1] / "tutorials"
NOTEBOOKS = sorted(path.stem for path in TUTORIALS.glob("*.ipynb"))
#: What each text says of its outputs, to run as a last cell.
CLAIMS = {
    "1_neurips_multiome": """
        assert 0.2 < dta.metrics.foscttm(mdata) < 0.42, "weak, but better than chance"
        assert right.mean() < 0.5 and cells["dta_cell_type_probability"].mean() < 0.5, "wrong labels are unsure"
    """,
    "2_bridge": """
        obs = mdata["rna"].obs.query("not anchor")
        caught, left_out = obs["dta_status"] == "no_counterpart", obs["cell_class"] == "L6 neuron"
        assert caught[left_out].mean() > 0.8 and caught[~left_out].mean() < 0.1, "layer 6 is caught"
        assert abs(mdata.uns["dta"]["mass"] - (1 - left_out.mean())) < 0.07, "the mass stops at the knee"
        assert right.groupby(probability, observed=True).mean().iloc[-1] > right.mean() > 0.7, "sure labels are better"
        means = imputed.to_df().groupby(true_class, observed=True).mean()
        expected = ["L2/3 neuron", "L4/5 neuron", *["Interneuron"] * 3, "Astrocyte", "Oligo/OPC"]
        assert list(means.idxmax()) == expected, "markers peak in their own class"
    """,
    "3_unpaired": """
        found = right.groupby(true_class, observed=True).mean()
        assert found[["L2/3 neuron", "L6 neuron", "Interneuron", "Astrocyte", "Oligo/OPC"]].min() > 0.6, found
    """,
    "4_batch_correction": """
        assert dta.metrics.batch_mixing(adata, "assay", labels_key="cell_type") > 0.7, "the assays overlap"
        assert dta.metrics.label_conservation(adata, "condition").min() > 0.9, "the stimulation is kept"
        assert (adata.obs.query("cell_type == 'NK'")["dta_status"] == "no_counterpart").mean() > 0.5, "NK is caught"
    """,
    "5_reference": """
        assert right["RNA query"].mean() > right["ATAC query"].mean() > 0.65, "RNA does better"
        means = query.obsm["dta_imputed"][markers].groupby(true_class, observed=True).mean()
        assert list(means.idxmax()) == ["L6 neuron", "Interneuron", "Astrocyte"], "markers peak in their own class"
    """,
}


def code_cells(notebook):
    return [cell for cell in notebook["cells"] if cell["cell_type"] == "code"]


def stored(name):
    return json.loads((TUTORIALS / f"{name}.ipynb").read_text(encoding="utf-8"))


def assert_fit_to_show(notebook):
    cells = code_cells(notebook)
    assert [cell["execution_count"] for cell in cells] == list(range(1, len(cells) + 1))
    outputs = [output for cell in cells for output in cell["outputs"]]
    assert any("image/png" in output.get("data", ()) for output in outputs)
    for output in outputs:
        assert output["output_type"] != "error"
        assert output.get("name") != "stderr"
        text = "".join(output.get("text") or output["data"]["text/plain"])
        assert not re.search(r"(?i)\bnan\b|warning|it/s|(?<!\w)/\w+/", text), text


@pytest.mark.parametrize("name", NOTEBOOKS)
def test_the_stored_outputs_are_fit_to_show(name):
    assert_fit_to_show(stored(name))


def test_the_unpaired_tutorial_names_the_annotation_that_made_its_output():
    notebook = stored("3_unpaired")
    (cell,) = (cell for cell in code_cells(notebook) if "MM10_GENES" in "".join(cell["source"]))
    used = "".join(cell["outputs"][0]["text"]).strip()
    assert any(f"made with `{used}`" in "".join(cell["source"]) for cell in notebook["cells"])


@pytest.mark.usefixtures("data_dir")
@pytest.mark.parametrize("name", NOTEBOOKS)
def test_the_tutorial_runs_and_its_text_holds(name):
    for package in ("harmonypy", "ipykernel", "nbclient"):
        pytest.importorskip(package, reason="needs the extra `tutorials`")
    import nbformat

    notebook = nbformat.read(TUTORIALS / f"{name}.ipynb", as_version=4)
    notebook.cells.append(nbformat.v4.new_code_cell(textwrap.dedent(CLAIMS[name])))
    runpy.run_path(str(TUTORIALS / "execute.py"))["execute"](notebook)
    assert_fit_to_show(notebook)
