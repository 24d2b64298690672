"""Draw the manual's pictures of the diagnostics from mouse cortex: `python docs/diagnostics.py`."""

import numpy as np
from overview import FOLDER, cortex

import dta

mdata, anchors = cortex()
dta.tl.align(mdata, anchors=anchors)
dta.tl.cross_validate(mdata, "cell_class")
dta.pl.summary(mdata, "cell_class")["status"].figure.savefig(FOLDER / "summary.png", dpi=80)

partners = np.append(np.roll(anchors[:30], 1), anchors[30:])  # thirty false anchors
dta.tl.align(mdata, anchors=np.column_stack([anchors, partners]))
dta.pl.anchors(mdata, "cell_class")[0].figure.savefig(FOLDER / "anchors.png", dpi=90)
