"""Notice a batch effect on the anchors that nobody declared, and a bridge that cannot be joined."""

import numpy as np
from scipy.special import chdtrc

from dta._core.correct import Correction
from dta._core.graph.neighbors import nearest
from dta._core.linalg import crossed, sample_rows
from dta._core.model import Covariates, View
from dta._core.sizes import FEWEST_CELLS, NEIGHBORS, SAMPLE, SMALL_SAMPLE
from dta._core.space.coverage import is_broad

_SIGNIFICANCE = 1e-3


def is_shifted(cells: np.ndarray, others: np.ndarray, rng: np.random.Generator) -> bool:
    """Tell whether the nearest `others` lie to one side of the `cells` beyond chance.

    Neighbours are compared rather than means, so that different proportions are not taken for a batch effect.
    """
    if len(others) < 3 * FEWEST_CELLS or len(cells) < FEWEST_CELLS:
        return False
    cells, others = cells[sample_rows(len(cells), SMALL_SAMPLE, rng)], others[sample_rows(len(others), SAMPLE, rng)]
    # In a skewed cloud the steps to neighbours lean to one side anyway, so some of the others serve as a control.
    control, others = np.split(others, [len(others) // 3])
    steps = [
        others[nearest(others, NEIGHBORS, own).indices].mean(axis=1, dtype=float) - own for own in (cells, control)
    ]
    # A type that is scarce among the others pulls its cells far to one side; a batch effect pulls the rest too.
    steps = [own[np.argsort(np.linalg.norm(own, axis=1))[: int(0.7 * len(own))]] for own in steps]
    steps = [own / (np.abs(steps[0]).max() or 1) for own in steps]
    # The squared length of the means' difference is about chi-squared (Satterthwaite, 1946).
    covariance = sum(np.atleast_2d(np.cov(own.T)) / len(own) for own in steps) + 1e-12 * np.eye(cells.shape[1])
    difference = steps[0].mean(axis=0) - steps[1].mean(axis=0)
    unit = np.sum(covariance**2) / np.trace(covariance)
    return bool(chdtrc(np.trace(covariance) / unit, difference @ difference / unit) < _SIGNIFICANCE)


def bridge_column(
    points: np.ndarray, order: np.ndarray, bridges: np.ndarray, batches: list[np.ndarray], rng: np.random.Generator
) -> np.ndarray | None:
    """Make a batch of each bridge that is shifted against the unpaired cells and is no declared batch already."""
    column, unpaired = np.zeros(len(points), np.intp), points[order[bridges[order] == 0]]
    declared = crossed(*batches) if batches else column
    for number in range(1, bridges.max() + 1):
        own = order[bridges[order] == number]
        apart = np.isin(declared[order], declared[own]).sum() < 1.1 * len(own)
        if (batches and apart) or not is_shifted(points[own[:SMALL_SAMPLE]], unpaired, rng):
            continue
        # Another tissue varies as widely as the anchors, on other axes. It is tried as a batch, and then refused.
        anchors = points[own]
        if is_broad(unpaired, anchors) or unpaired.var(axis=0).sum() > 0.9 * anchors.var(axis=0).sum():
            column[own] = number
    return column if column.any() else None


def check_joined(view: View, order: np.ndarray, covariates: Covariates, correction: Correction) -> None:
    """Refuse a view none of whose unpaired cells are in a batch that has anchors, or was joined to one that has."""
    if covariates.anchors is None or not covariates.anchors.any():
        return
    batch, family, anchors = crossed(*covariates.batches)[order], correction.family[order], covariates.anchors[order]
    reached = np.isin(batch, batch[anchors]) | ((family >= 0) & np.isin(family, family[anchors]))
    # A handful of cells cannot be judged as a batch, so they are left to the coverage.
    judged = np.bincount(batch)[batch] >= FEWEST_CELLS
    unpaired = ~anchors & judged
    if judged[anchors].all() and unpaired.sum() > 0.1 * anchors.sum() and not reached[unpaired].any():
        raise ValueError(
            f"The anchors of {view.name} cannot be joined to its other cells: the two share no population that "
            "we can find, so nothing learned from the anchors would apply. Check that both measure the same tissue and "
            "features. If you know better, run `dta.tl.integrate` on this modality with `labels_key`, and pass its "
            "result as `use_rep`."
        )
