"""Alignment tasks with a known answer, cut from fully paired data."""

import numpy as np
import pandas as pd
import scipy.sparse as sp
from anndata import AnnData
from mudata import MuData

from dta._mudata import new_mudata

FEWEST_ANCHORS = 10


def cut(
    paired: MuData,
    share: float,
    rng: np.random.Generator,
    *,
    least_kept: float | None = None,
    most_cells: int | None = None,
) -> tuple[MuData, np.ndarray]:
    """Shuffle each side's cells, and give them with the names of the `share` that are anchors.

    With `least_kept`, the sides split the other cells between them, and each keeps a random share of every type, from
    that up to all, even on a log scale.
    """
    names = rng.permutation(paired.obs_names.to_numpy(object))[:most_cells]
    anchors, rest = np.split(names, [max(FEWEST_ANCHORS, round(share * len(names)))])
    sides = {}
    for side, (mod, adata) in enumerate(paired.mod.items()):
        own = rest
        if least_kept is not None:
            own = rest[side::2]
            codes = pd.factorize(adata.obs.loc[own, "cell_type"])[0]
            own = own[rng.random(len(own)) < least_kept ** rng.random(codes.max() + 1)[codes]]
        sides[mod] = adata[rng.permutation(np.append(anchors, own))].copy()
    return new_mudata(sides), anchors


def holds_components(adata: AnnData) -> bool:
    """Tell a modality that was stored reduced from one of counts."""
    return not sp.issparse(adata.X) and bool((adata.X % 1).any())
