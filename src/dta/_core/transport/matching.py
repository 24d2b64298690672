"""Choose the mass and transport it: the anchors to their own partners, and the other cells by their cost."""

from dataclasses import replace

import numpy as np
import scipy.sparse as sp

from dta._core.comparison import Comparison
from dta._core.linalg import reindex
from dta._core.model import Curve, Domain, Plan, Settings
from dta._core.transport import solve
from dta._core.transport.cost import Cost
from dta._core.transport.mass import cost_curve, knee


class _Candidates:
    """The cells that enter a transport problem."""

    def __init__(self, cost: Cost, domains: list[Domain], anchors: np.ndarray, allowed: list[np.ndarray]) -> None:
        self._cost, self.rows, totals, weights = cost, [], [], []
        for domain, own, chosen in zip(domains, anchors.T, allowed, strict=True):
            masses = np.ones(len(chosen)) if domain.weights is None else domain.weights.astype(np.float64)
            masses[own] = 0
            rows = np.flatnonzero(chosen & (masses > 0))
            self.rows.append(rows)
            totals.append((masses[rows].sum(), masses.sum()))
            weights.append(None if domain.weights is None else masses[rows])
        self._weights = weights[0], weights[1]
        present, whole = np.min(totals, axis=0)
        #: Users' masses are shares of all cells that are not anchors; these cells can carry this much.
        self.share = float(present / whole) if whole else 0.0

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


def match(
    comparison: Comparison, domains: list[Domain], anchors: np.ndarray, settings: Settings, rng: np.random.Generator
) -> tuple[Plan, float, Curve]:
    """Give the plan, the mass that it transports, and the cost curve."""
    candidates = _Candidates(comparison.cost, domains, anchors, comparison.transportable)
    curve, mass = candidates.trace(rng)
    if settings.mass != "auto":
        mass = min(settings.mass, candidates.share)
    elif any(map(np.any, comparison.private)):
        allowed = [own & ~private for own, private in zip(comparison.transportable, comparison.private, strict=True)]
        shared = _Candidates(comparison.cost, domains, anchors, allowed)
        if settings.refine:
            candidates, mass = shared, shared.trace(rng)[1]
        elif mass == candidates.share:
            # Equation 2 ignores how rarely a walk meets the anchors, so private cells need not leave a knee.
            mass = shared.share
    plan = candidates.transport(mass, settings, rng)
    masses = np.minimum(*map(_anchor_masses, domains, anchors.T))
    known = sp.csr_array((masses, tuple(anchors.T)), shape=comparison.cost.shape)
    return replace(plan, coupling=plan.coupling + known), float(mass), curve


def _anchor_masses(domain: Domain, anchors: np.ndarray) -> np.ndarray:
    """Give the anchors' weights; one that has none still needs its place in the coupling, and takes the mean."""
    if domain.weights is None:
        return np.ones(len(anchors))
    return np.where(domain.weights[anchors] > 0, domain.weights[anchors], domain.weights.mean())
