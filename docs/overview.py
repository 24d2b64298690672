"""Draw the README's picture from simulated cells: `python docs/overview.py`."""

from pathlib import Path

import matplotlib.pyplot as plt

import dta

mdata = dta.datasets.multiome(2000, private=0.1)
dta.tl.align(mdata, anchors=mdata.obs_names[mdata.obs["paired"]][::20])
dta.pl.embedding(mdata, ["modality", "cell_type", "status"])
plt.savefig(Path(__file__).parent / "_static" / "overview.png", dpi=80)
