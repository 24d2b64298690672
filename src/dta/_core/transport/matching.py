"""Choose the mass and transport it: the anchors to their own partners, and the other cells by their cost."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import scipy.sparse as sp

from dta._core.linalg import reindex
from dta._core.model import LEAST_SUPPORT, Coupling, Curve, Link, Plan, Settings, Space, View
from dta._core.sizes import FEWEST_CELLS
from dta._core.transport import solve
from dta._core.transport.cost import Cost
from dta._core.transport.mass import cost_curve, knee
from dta._core.transport.partners import read_partners
from dta._warn import warn

_FEW_MATCHES = 0.2


class _Candidates:
    """The cells that enter a transport problem."""

    def __init__(self, cost: Cost, views: list[View], anchors: np.ndarray, allowed: list[np.ndarray]) -> None:
        self._cost, self.rows, totals, weights = cost, [], [], []
        for view, own, chosen in zip(views, anchors.T, allowed, strict=True):
            masses = np.ones(len(chosen)) if view.weights is None else view.weights.astype(np.float64)
            masses[own] = 0
            rows = np.flatnonzero(chosen & (masses > 0))
            self.rows.append(rows)
            totals.append((masses[rows].sum(), masses.sum()))
            weights.append(None if view.weights is None else masses[rows])
        self._weights = weights[0], weights[1]
        present, whole = np.min(totals, axis=0)
        #: Users' masses are shares of all cells that are not anchors; these cells can carry this much.
        self.share = float(present / whole) if whole else 0.0
        self.n_free = whole

    def trace(self, rng: np.random.Generator) -> tuple[Curve, float]:
        """Give the cost curve and the mass at its knee."""
        if not self.share:
            return Curve(np.empty(0), np.empty(0)), 0.0
        curve = cost_curve(self._cost.subset(*self.rows), weights=self._weights, rng=rng)
        return replace(curve, masses=curve.masses * self.share), knee(curve, min(map(len, self.rows))) * self.share

    def transport(self, mass: float, settings: Settings, rng: np.random.Generator) -> Plan:
        """Solve the problem, with the coupling laid out over all cells."""
        if not mass:
            return Plan(sp.csr_array(self._cost.shape), 0.0, "exact", 0.0, False)
        cost, share = self._cost.subset(*self.rows), min(mass / self.share, 1)
        plan = solve(cost, share, weights=self._weights, epsilon=settings.epsilon, solver=settings.solver, rng=rng)
        return replace(plan, coupling=reindex(plan.coupling, self.rows, self._cost.shape))


def couple(
    space: Space,
    pair: tuple[int, int],
    every_view: Sequence[View],
    links: Sequence[Link],
    settings: Settings,
    rng: np.random.Generator,
) -> Coupling:
    """Transport between two views, and read each cell's partner off the plan."""
    views, cost = [every_view[view] for view in pair], space.cost(*pair)
    anchors = np.concatenate([np.empty((0, 2), np.int64), *(link.rows for link in links if link.views == pair)])
    support = [space.support[view][:, sum(pair) - view] for view in pair]
    transportable = [space.transportable[view] for view in pair]
    candidates = _Candidates(cost, views, anchors, transportable)
    curve, mass = candidates.trace(rng)
    if settings.mass != "auto":
        mass = min(settings.mass, candidates.share)
        if mass < settings.mass and candidates.n_free:
            warn(
                f"`mass={settings.mass:g}` cannot be reached between {views[0].name} and {views[1].name}, as the walks "
                f"of some cells meet no anchor: {mass:.2f} was transported. Give more anchors, or raise `t`."
            )
    elif any((own < LEAST_SUPPORT).any() for own in support):
        allowed = [own & (covered >= LEAST_SUPPORT) for own, covered in zip(transportable, support, strict=True)]
        shared = _Candidates(cost, views, anchors, allowed)
        if settings.refine:
            candidates, mass = shared, shared.trace(rng)[1]
        elif mass == candidates.share:
            # Equation 2 ignores how rarely a walk meets the anchors, so private cells need not leave a knee.
            mass = shared.share
    if settings.mass == "auto" and mass < _FEW_MATCHES and candidates.n_free >= FEWEST_CELLS:
        warn(
            f"Only {mass:.0%} of the smaller side's cells found a partner between {views[0].name} and {views[1].name}. "
            "Unless they hold mostly different populations, check the anchors with `dta.pl.anchors`, and give "
            "`batch_key` if those were measured in a run of their own."
        )
    plan = candidates.transport(mass, settings, rng)
    known = sp.csr_array((np.minimum(*map(_anchor_masses, views, anchors.T)), tuple(anchors.T)), shape=cost.shape)
    plan = replace(plan, coupling=plan.coupling + known)
    reliability = [space.reliability[view] for view in pair]
    first = read_partners(plan.coupling, cost, views, anchors[:, 0], support[0], reliability[0], rng)
    back = plan.coupling.T.tocsr()
    second = read_partners(back, cost.transpose(), views[::-1], anchors[:, 1], support[1], reliability[1], rng)
    return Coupling(plan, float(mass), curve, (first, second))


def _anchor_masses(view: View, anchors: np.ndarray) -> np.ndarray:
    """Give the anchors' weights; one that has none still needs its place in the coupling, and takes the mean."""
    if view.weights is None:
        return np.ones(len(anchors))
    return np.where(view.weights[anchors] > 0, view.weights[anchors], view.weights.mean())
