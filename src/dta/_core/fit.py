"""The whole method. `align`, `integrate` and `map_cells` each take some of these steps, in this order.

1. `reduce/` turns each view's matrix into components.
2. `prepare` removes the batch effects within a view. `integrate` is this and `match_within`.
3. `links/` turns pairs, labels and linked features into pairs of rows.
4. `align` learns the shared space and each cell's support, and transports between every two views.
5. `predict/` carries labels and features across, and to new cells.
"""

from collections.abc import Sequence
from dataclasses import replace
from itertools import combinations

import numpy as np

from dta._core.correct import Correction, correct
from dta._core.correct.bridge import bridge_column, check_joined
from dta._core.correct.scaling import Measurements
from dta._core.linalg import scatter
from dta._core.links.graph import check_connected
from dta._core.model import Alignment, Covariates, Link, Settings, View
from dta._core.paper import published
from dta._core.space.default import learn_space
from dta._core.space.parameters import DEFAULTS, Parameters
from dta._core.threads import serial_blas
from dta._core.transport.matching import couple


@serial_blas()
def prepare(
    view: View,
    order: np.ndarray,
    covariates: Covariates,
    rng: np.random.Generator,
    *,
    measurements: Measurements | None = None,
    bridges: np.ndarray | None = None,
) -> Correction | None:
    """Remove the declared batches, then any effect that the anchors of each of the `bridges` still carry.

    `order` holds the measured rows, shuffled. `bridges` numbers the anchors from 1 by the views that they are in.
    """
    correction = None
    covariates = covariates if bridges is None else replace(covariates, anchors=bridges > 0)
    if covariates.batches:
        correction = correct(view.points, order, covariates, rng, measurements=measurements)
        view = replace(view, points=correction.points)
        check_joined(view, order, covariates, correction)
    column = None if bridges is None else bridge_column(view.points, order, bridges, covariates.batches, rng)
    if column is not None:
        covariates = Covariates([column], fixed=column == 0, anchors=covariates.anchors)
        joined = correct(view.points, order, covariates, rng, measurements=None if correction else measurements)
        check_joined(view, order, covariates, joined)
        correction = replace(correction, points=joined.points) if correction else joined
    return correction


@serial_blas()
def align(
    views: Sequence[View],
    links: Sequence[Link],
    settings: Settings,
    rng: np.random.Generator,
    parameters: Parameters = DEFAULTS,
) -> Alignment:
    """Align views whose batches are removed, given links that connect them all."""
    sizes, measured = [len(view.points) for view in views], [view.measured for view in views]
    views = [view if view.empty is None else view.subset(rows) for view, rows in zip(views, measured, strict=True)]
    links, usable = zip(*(link.within(measured, sizes) for link in links), strict=True)
    check_connected([view.name for view in views], links)

    if settings.refine:
        space = learn_space(views, links, settings, parameters, rng)
    else:
        space = published.compare(views, links, settings, rng)
    trusted = [link.only(~suspect) for link, suspect in zip(links, space.suspect, strict=True)]
    couplings = {
        pair: couple(space, pair, views, trusted, settings, rng) for pair in combinations(range(len(views)), 2)
    }
    embeddings = space.embed(couplings[0, 1].plan.coupling)

    def widened(values: Sequence[np.ndarray], missing: float) -> list[np.ndarray]:
        return [scatter(own, rows, size, missing) for own, rows, size in zip(values, measured, sizes, strict=True)]

    return Alignment(
        widened([own.astype(np.float32, copy=False) for own in embeddings], 0),
        widened(space.support, 0),
        {
            pair: own.widened([measured[view] for view in pair], (sizes[pair[0]], sizes[pair[1]]))
            for pair, own in couplings.items()
        },
        [scatter(own, kept, len(kept), 0) for own, kept in zip(space.agreement, usable, strict=True)],
        [scatter(own, kept, len(kept), True) for own, kept in zip(space.suspect, usable, strict=True)],
    )
