"""The method on plain arrays."""

from dataclasses import asdict, dataclass, fields, replace
from typing import Any, Literal, Self

import numpy as np
import scipy.sparse as sp
from numpy.typing import ArrayLike

from dta._core import fit
from dta._core.checks import (
    Cells,
    as_points,
    check_anchors,
    check_measured,
    check_settings,
    checked_view,
    listing,
    surveyed,
)
from dta._core.links.graph import bridge_numbers
from dta._core.model import STATUS_NAMES, CostName, Covariates, Link, Settings, SolverName, View


@dataclass(eq=False, kw_only=True)
class DTA:
    """Diffusion Transport Alignment of two arrays, in the style of scikit-learn.

    The parameters are those of :func:`dta.tl.align`. The arrays are used as they stand, without preprocessing.
    After :meth:`fit`, the attributes in the plural hold one array for each side.

    Attributes
    ----------
    coupling_ : scipy.sparse.csr_array
        Mass moved from each row of `X1` to each row of `X2`; a hard match is 1.
    embeddings_ : tuple
        The joint embedding.
    projections_ : tuple
        Each side's rows in the other side's space; NaN without a counterpart.
    statuses_ : tuple
        `anchor`, `matched`, `surplus` or `no_counterpart`.
    partners_ : tuple
        The row of each row's main partner, or -1.
    confidences_, supports_ : tuple
        From 0 to 1.
    mass_ : float
        The share of the smaller side's non-anchor rows that was transported.
    curve_ : tuple
        The masses that were tried and their costs.
    cost_, gap_ : float
        The mean transport cost, and how far it can lie above the optimum as a share of it.
    anchor_agreement_, suspect_ : numpy.ndarray
        For each anchor pair, how well the others support it and whether it was set aside.

    Examples
    --------
    >>> import dta, numpy as np
    >>> time = np.linspace(0, 3, 200)
    >>> line, arc = np.c_[time, time], np.c_[np.cos(time), np.sin(time)]
    >>> anchors = [(row, row) for row in range(0, 200, 10)]
    >>> dta.DTA(mass=1.0).fit(line, arc, anchors).coupling_.shape
    (200, 200)
    """

    mass: float | Literal["auto"] = Settings.mass
    refine: bool = Settings.refine
    n_neighbors: int = Settings.n_neighbors
    alpha: float = Settings.alpha
    t: int = Settings.t
    cost: CostName = Settings.cost
    epsilon: float = Settings.epsilon
    mu: float = Settings.mu
    n_components: int | None = Settings.n_components
    solver: SolverName = Settings.solver
    rng: int | np.random.Generator | None = 0

    def get_params(self, deep: bool = True) -> dict[str, Any]:
        """Give the parameters by name."""
        return {field.name: getattr(self, field.name) for field in fields(self)}

    def set_params(self, **params: Any) -> Self:
        """Change parameters by name."""
        unknown = sorted(params.keys() - self.get_params().keys())
        if unknown:
            raise ValueError(f"DTA has no parameter {listing(unknown)}. It has {', '.join(self.get_params())}.")
        vars(self).update(params)
        return self

    def fit(
        self,
        X1: ArrayLike,
        X2: ArrayLike,
        anchors: ArrayLike,
        *,
        graphs: tuple[Any, Any] = (None, None),
        weights: tuple[ArrayLike | None, ArrayLike | None] = (None, None),
    ) -> Self:
        """Align two arrays.

        Parameters
        ----------
        X1, X2
            Cells by features, dense or sparse.
        anchors
            Pairs of a row number in `X1` and one in `X2`.
        graphs
            For each side, affinities that replace the kernel.
        weights
            For each side, the relative mass of each row.
        """
        settings = Settings(**{name: getattr(self, name) for name in asdict(Settings())})
        check_settings(settings)
        views, sides = zip(*map(_view, ("X1", "X2"), (X1, X2), graphs, weights), strict=True)
        rows = _anchor_rows(anchors, sides)
        links, rng, corrected = [Link((0, 1), rows)], np.random.default_rng(self.rng), []
        for place, view in enumerate(views):
            bridges = bridge_numbers(place, len(view.points), links) if self.refine else None
            correction = fit.prepare(view, rng.permutation(view.measured), Covariates([]), rng, bridges=bridges)
            corrected.append(view if correction is None else replace(view, points=correction.points))
        result = fit.align(corrected, links, settings, rng)
        coupling, names = result.couplings[0, 1], np.array(STATUS_NAMES)
        self.coupling_, self.cost_, self.gap_ = coupling.plan.coupling, coupling.plan.cost, coupling.plan.gap
        self.embeddings_ = tuple(result.embeddings)
        self.projections_ = tuple(side.projection for side in coupling.sides)
        self.statuses_ = tuple(names[side.status] for side in coupling.sides)
        self.partners_ = tuple(side.partner for side in coupling.sides)
        self.confidences_ = tuple(side.confidence for side in coupling.sides)
        self.supports_ = tuple(own.max(axis=1) for own in result.support)
        self.mass_, self.curve_ = coupling.mass, (coupling.curve.masses, coupling.curve.costs)
        (self.anchor_agreement_,), (self.suspect_,) = result.agreement, result.suspect
        return self

    def fit_transform(self, X1: ArrayLike, X2: ArrayLike, anchors: ArrayLike, **options: Any) -> tuple[np.ndarray, ...]:
        """Call :meth:`fit` and give the joint embedding of each array."""
        return self.fit(X1, X2, anchors, **options).embeddings_


def _view(name: str, values: Any, graph: Any, weights: Any) -> tuple[View, Cells]:
    matrix = values if sp.issparse(values) else np.atleast_1d(values)
    cells = Cells(f"`{name}`", np.arange(matrix.shape[0]))
    chunks, survey = surveyed(matrix, cells, "The matrix")
    check_measured(survey, cells, "The matrix")
    return checked_view(as_points(chunks, cells), survey.empty, graph, weights, cells), cells


def _anchor_rows(anchors: Any, sides: tuple[Cells, ...]) -> np.ndarray:
    rows = np.asarray(anchors)
    if rows.size and (rows.ndim != 2 or rows.shape[1] != 2 or rows.dtype.kind not in "iu"):
        raise ValueError(f"`anchors` must be pairs of row numbers, but has shape {rows.shape} and type {rows.dtype}.")
    rows = rows.reshape(-1, 2).astype(np.int64)
    for own, cells in zip(rows.T, sides, strict=True):
        unknown = own[(own < 0) | (own >= len(cells.names))]
        if len(unknown):
            raise ValueError(
                f"The anchor rows {listing(unknown)} are not among the {len(cells.names)} of {cells.owner}."
            )
    check_anchors(rows, sides)
    return rows
