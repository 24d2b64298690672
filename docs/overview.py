"""Draw the README's picture from mouse cortex: `python docs/overview.py`."""

from pathlib import Path

import numpy as np
from mudata import MuData

import dta

FOLDER = Path(__file__).parent / "_static"


def cortex() -> tuple[MuData, np.ndarray]:
    """Give the typed cells, without layer 6 on the ATAC side, and one pair in twenty to reveal."""
    cells = dta.datasets.snare_cortex()
    classes = cells.obs["cell_class"]
    paired = classes.notna() & (classes != "L6 neuron")
    mdata = MuData({"rna": cells["rna"][classes.notna()].copy(), "atac": cells["atac"][paired].copy()})
    return mdata, np.random.default_rng(0).choice(cells.obs_names[paired], paired.sum() // 20, replace=False)


if __name__ == "__main__":
    mdata, anchors = cortex()
    dta.tl.align(mdata, anchors=anchors)
    axes = dta.pl.embedding(mdata, ["modality", "cell_class", "status"])
    for ax, title in zip(axes, ["Modality", "Cell type", "Status: the ATAC side lacks layer 6"], strict=True):
        ax.set_title(title, loc="left", fontweight="bold")
    axes[0].figure.set_size_inches(13.5, 3.5)
    axes[0].figure.savefig(FOLDER / "overview.png", dpi=110)
