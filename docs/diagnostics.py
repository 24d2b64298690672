"""Draw the pictures of `tools.md` from simulated cells. Run it from any folder."""

from pathlib import Path

import numpy as np

import dta

folder = Path(__file__).parent / "_static"
mdata = dta.datasets.multiome(2000, private=0.15)
names = mdata.obs_names[mdata.obs["paired"]][::12].to_numpy(object)
partners = np.append(np.roll(names[:12], 1), names[12:])  # twelve false anchors
dta.tl.align(mdata, anchors=np.column_stack([names, partners]))
dta.tl.cross_validate(mdata, "cell_type")
dta.pl.summary(mdata, "cell_type")["status"].figure.savefig(folder / "summary.png", dpi=90)
dta.pl.anchors(mdata, "cell_type")[0].figure.savefig(folder / "anchors.png", dpi=90)
