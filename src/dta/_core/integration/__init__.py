"""Batch correction."""

import numpy as np

from dta._core.integration.placement import find_families, merge
from dta._core.integration.pool import Batch


def correct(points: np.ndarray, batch_codes: np.ndarray, *, rng: np.random.Generator) -> np.ndarray:
    """Remove the batch effect from `points`, keeping their shape and units."""
    centre, unit = points.mean(axis=0), points.std(axis=0).max()
    scaled = ((points - centre) / unit).astype(np.float32)
    rows = [rng.permutation(np.flatnonzero(batch_codes == code)) for code in np.unique(batch_codes)]
    batches = [Batch(scaled[own], np.full(len(own), -1)) for own in rows]
    corrected = points.copy()
    for family in find_families(batches, 0, rng):
        if len(family) > 1:
            for index, moved in merge(batches, family, None, 0, rng).items():
                corrected[rows[index]] += (moved - batches[index].points) * unit
    return corrected
