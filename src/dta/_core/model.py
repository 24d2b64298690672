"""What goes into an alignment and what comes out."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from enum import IntEnum
from typing import Any, Literal

import numpy as np
import scipy.sparse as sp

from dta._core.graph.diffusion import coarsened
from dta._core.linalg import positions, reindex, scatter

CostName = Literal["cosine", "all_steps", "cross_euclidean", "cross_log", "cross_cosine"]
SolverName = Literal["auto", "exact", "nested"]


class Status(IntEnum):
    """What became of a cell. Users see the lower-case names."""

    ANCHOR = 0
    MATCHED = 1
    SURPLUS = 2
    NO_COUNTERPART = 3


STATUS_NAMES = [status.name.lower() for status in Status]
#: A cell with less support than this has no counterpart.
LEAST_SUPPORT = 0.5


@dataclass(frozen=True)
class Settings:
    """The method's parameters."""

    mass: float | Literal["auto"] = "auto"
    refine: bool = True
    n_neighbors: int = 10
    alpha: float = 10.0
    t: int = 10
    cost: CostName = "cosine"
    epsilon: float = 0.0
    mu: float = 0.5
    n_components: int | None = None
    solver: SolverName = "auto"


@dataclass(frozen=True)
class Covariates:
    """What is known of one view's cells. Each array has a code or a mark per cell."""

    #: The columns of batches to remove.
    batches: list[np.ndarray]
    #: The condition whose differences are preserved.
    keep: np.ndarray | None = None
    #: Cells with the same tag, other than -1, are known to belong together.
    tags: np.ndarray | None = None
    #: The cells that stay where they are.
    fixed: np.ndarray | None = None
    #: The cells that are paired with another view, so that their batch is known to hold shared populations.
    anchors: np.ndarray | None = None


@dataclass(frozen=True)
class View:
    """The cells measured in one modality."""

    points: np.ndarray
    #: Affinities that replace the alpha-decay kernel.
    graph: sp.csr_array | None = None
    #: Relative mass of each cell; one each if absent.
    weights: np.ndarray | None = None
    #: Cells with no measurement. They are kept out of the graph and have no counterpart.
    empty: np.ndarray | None = None
    #: How messages refer to it.
    name: str = "a modality"

    @property
    def measured(self) -> np.ndarray:
        """The rows that are not empty."""
        return np.arange(len(self.points)) if self.empty is None else np.flatnonzero(~self.empty)

    def subset(self, rows: np.ndarray) -> "View":
        """Keep some cells, in the order of `rows`. Each takes over the edges of the dropped cells nearest to it."""
        return replace(
            self,
            points=self.points[rows],
            graph=None if self.graph is None else coarsened(self.graph, rows),
            weights=None if self.weights is None else self.weights[rows],
            empty=None if self.empty is None else self.empty[rows],
        )


@dataclass(frozen=True)
class Link:
    """Evidence that cells of two views are alike."""

    #: The views' positions, the lower first, and pairs of their rows.
    views: tuple[int, int]
    rows: np.ndarray
    #: `given` for cells measured in both, or what the pairs were inferred from: `labels` or `features`.
    source: str = "given"
    #: What each pair is worth, in true pairs.
    weight: float = 1.0
    #: For inferred pairs with a check of their own: the share of random cells that fit worse than the partner.
    agreement: np.ndarray | None = None

    def within(self, kept: Sequence[np.ndarray], sizes: Sequence[int]) -> tuple["Link", np.ndarray]:
        """Renumber the rows for views cut to their `kept` rows; also mark the pairs that remain."""
        rows = np.column_stack(
            [positions(kept[view], sizes[view])[own] for view, own in zip(self.views, self.rows.T, strict=True)]
        )
        left = rows.min(axis=1) >= 0
        return replace(self, rows=rows).only(left), left

    def only(self, pairs: np.ndarray) -> "Link":
        """Keep some of the pairs."""
        return replace(self, rows=self.rows[pairs], agreement=None if self.agreement is None else self.agreement[pairs])

    def end(self, view: int) -> np.ndarray:
        """Give the pairs' rows in one of the two views."""
        return self.rows[:, self.views.index(view)]


@dataclass(frozen=True)
class Space:
    """What a method has found before the transport. Lists have one entry per view, and then one per link."""

    #: Gives the cost between two views' cells.
    cost: Callable[[int, int], Any]
    #: Makes each view's rows of the joint embedding, given the first pair's coupling.
    embed: Callable[[sp.csr_array], list[np.ndarray]]
    #: Cells by views: the probability that the evidence ties the cell to that view. Its own column is 0.
    support: list[np.ndarray]
    #: Cells that may take part in the transport.
    transportable: list[np.ndarray]
    #: For each cell, from 0 to 1, how well the anchors around it agree.
    reliability: list[np.ndarray]
    #: For each pair of a link, how well the other pairs support it (NaN if unmeasured), and whether it is set aside.
    agreement: list[np.ndarray]
    suspect: list[np.ndarray]


@dataclass(frozen=True)
class Partners:
    """How the cells of one view relate to those of another, row by row."""

    #: Coordinates among the other view's points; NaN without a counterpart.
    projection: np.ndarray
    status: np.ndarray
    #: Row of the main partner in the other view, or -1.
    partner: np.ndarray
    #: Cost of that pair, or NaN.
    cost: np.ndarray
    #: From 0 to 1; 0 without a counterpart.
    confidence: np.ndarray


@dataclass(frozen=True)
class Curve:
    """Transport cost per unit of mass (`costs`) against the share transported (`masses`)."""

    masses: np.ndarray
    costs: np.ndarray
    #: The cost of matching at random, against which a rise is judged.
    chance: float = 1.0


@dataclass(frozen=True)
class Plan:
    """A solved transport problem."""

    #: A hard match is 1.
    coupling: sp.csr_array
    #: Mean cost per unit of mass.
    cost: float
    solver: str
    #: How far `cost` can lie above the optimum, as a share of it.
    gap: float
    gap_is_estimate: bool


@dataclass(frozen=True)
class Coupling:
    """The transport between two views. The plan's coupling covers all cells; its cost leaves anchors out."""

    plan: Plan
    #: Share of the smaller side's non-anchor cells that was transported.
    mass: float
    curve: Curve
    sides: tuple[Partners, ...]

    def widened(self, rows: list[np.ndarray], sizes: tuple[int, int]) -> "Coupling":
        """Put back the cells other than each view's `rows`, as cells with no counterpart."""
        if self.plan.coupling.shape == sizes:
            return self
        sides = []
        for side, own in enumerate(self.sides):
            values = vars(replace(own, partner=np.where(own.partner < 0, -1, rows[1 - side][own.partner]))).values()
            fills = zip(values, (np.nan, Status.NO_COUNTERPART, -1, np.nan, 0), strict=True)
            sides.append(Partners(*(scatter(column, rows[side], sizes[side], fill) for column, fill in fills)))
        plan = replace(self.plan, coupling=reindex(self.plan.coupling, rows, sizes))
        return replace(self, plan=plan, sides=tuple(sides))


@dataclass(frozen=True)
class Alignment:
    """The whole result. Lists are as in `Space`, with all cells and pairs."""

    embeddings: list[np.ndarray]
    support: list[np.ndarray]
    couplings: dict[tuple[int, int], Coupling]
    agreement: list[np.ndarray]
    suspect: list[np.ndarray]

    def partners(self, view: int) -> dict[int, Partners]:
        """Give how one view relates to each of the others."""
        return {sum(pair) - view: own.sides[pair.index(view)] for pair, own in self.couplings.items() if view in pair}
