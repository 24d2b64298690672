"""Run the tutorials and store their outputs: `python tutorials/execute.py [NOTEBOOK...]`, by default all of them.

With `DTA_TEST_DATA` set, they read the files of that folder and download nothing.
"""

import os
import subprocess
import sys
from pathlib import Path
from tempfile import TemporaryDirectory

import nbclient
import nbformat

FOLDER = Path(__file__).resolve().parent


def execute(notebook: nbformat.NotebookNode) -> None:
    """Run a notebook in an empty folder, and leave in it the outputs that are worth storing."""
    # Our warnings point at the notebook's own line. A tutorial that draws one needs mending, not hiding.
    env = os.environ | {"TQDM_DISABLE": "1", "PYTHONWARNINGS": "error::UserWarning:__main__"}
    env.pop("MPLBACKEND", None)  # it would keep the figures out of the notebook
    with TemporaryDirectory() as folder:
        if data := env.get("DTA_TEST_DATA"):
            subprocess.run([FOLDER.parent / ".ci" / "link-data", data, folder], check=True)
            env |= {"DTA_DATA_DIR": folder, "MM10_GENES": str(Path(data, "genes_mm10.bed.gz").resolve())}
        Path(folder, "matplotlibrc").write_text("figure.dpi: 72")  # small pictures
        client = nbclient.NotebookClient(notebook, record_timing=False, coalesce_streams=True)
        client.execute(cwd=folder, env=env)
    notebook.metadata = {"kernelspec": notebook.metadata.kernelspec, "language_info": {"name": "python"}}
    for cell in notebook.cells:
        if cell.cell_type == "code":
            cell.outputs = [output for output in cell.outputs if output.get("name") != "stderr"]


if __name__ == "__main__":
    for path in map(Path, sys.argv[1:] or sorted(FOLDER.glob("*.ipynb"))):
        notebook = nbformat.read(path, as_version=4)
        execute(notebook)
        nbformat.write(notebook, path)
        print(f"Stored {path.name}")
