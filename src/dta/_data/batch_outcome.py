"""What became of each batch in a correction, as a table and as warnings."""

import numpy as np
import pandas as pd

from dta._core.checks import listing
from dta._core.correct import Correction
from dta._core.sizes import FEWEST_CELLS
from dta._warn import warn


def batch_table(batch: pd.Categorical, order: np.ndarray, correction: Correction) -> pd.DataFrame:
    """Give each batch's measured cells, its outcome, and the family that it was corrected with."""
    codes, n_batches = batch.codes[order], len(batch.categories)
    sizes, family = np.bincount(codes, minlength=n_batches), np.full(n_batches, -1)
    family[codes] = correction.family[order]
    outcome = np.select([family >= 0, sizes < FEWEST_CELLS], ["corrected", "too_small"], "no_counterpart")
    return pd.DataFrame({"n_cells": sizes, "outcome": outcome.astype(object), "family": family}, batch.categories)


def warn_of_uncorrected(table: pd.DataFrame, remedy: str, mod: str | None = None) -> None:
    """Name the batches that were left as they were, or apart from others."""
    where = "" if mod is None else f" of modality {mod!r}"
    reasons = {
        "too_small": f"with fewer than {FEWEST_CELLS} cells",
        "no_counterpart": f"sharing no population with any other; if you know better, {remedy}",
    }
    for outcome, reason in reasons.items():
        names = table.index[table["outcome"] == outcome]
        if len(names):
            warn(f"Left uncorrected: batch {listing(names)}{where}, {reason}.")
    if table["family"].max() > 0:
        families = (listing(table.index[table["family"] == number]) for number in range(table["family"].max() + 1))
        warn(
            f"These sets of batches{where} share no population, and each was corrected on its own: "
            f"{'; '.join(families)}."
        )
