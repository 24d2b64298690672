"""Which views the links connect."""

from collections.abc import Sequence

import numpy as np
from scipy.sparse.csgraph import connected_components

from dta._core.checks import FEWEST_ANCHORS
from dta._core.model import Link


def are_connected(n_views: int, links: Sequence[Link]) -> bool:
    """Tell whether chains of the links tie all views together."""
    return not _groups(n_views, links).any()


def check_connected(names: Sequence[str], links: Sequence[Link]) -> None:
    """Refuse views that no chain of links ties to the others."""
    groups = _groups(len(names), links)
    if groups.any():
        main = groups == np.bincount(groups).argmax()
        inside, outside = (" and ".join(np.array(names)[own]) for own in (main, ~main))
        raise ValueError(
            f"Too few anchors connect {outside} to {inside}: at least {FEWEST_ANCHORS} must have measurements in both. "
            "Give more known pairs, with several in every cell type, or leave that modality out."
        )


def bridge_numbers(view: int, n_cells: int, links: Sequence[Link]) -> np.ndarray:
    """Give a view's given anchors a code from 1, by the set of views that each is paired with; 0 for other cells."""
    marks = np.zeros(n_cells, np.int64)
    for link in links:
        if view in link.views and link.source == "given":
            marks[link.end(view)] |= 1 << sum(link.views) - view
    return np.searchsorted(np.union1d(marks, 0), marks)


def _groups(n_views: int, links: Sequence[Link]) -> np.ndarray:
    counts = np.zeros((n_views, n_views))
    for link in links:
        counts[link.views] += len(link.rows)
    return connected_components(counts >= FEWEST_ANCHORS, directed=False)[1]
