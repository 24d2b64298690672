"""What goes into an alignment and what comes out."""

from dataclasses import dataclass
from enum import IntEnum
from typing import Literal

import numpy as np
import scipy.sparse as sp

CostName = Literal["cosine", "all_steps", "cross_euclidean", "cross_log", "cross_cosine"]
SolverName = Literal["auto", "exact", "nested"]


class Status(IntEnum):
    """What became of a cell. Users see the lower-case names."""

    ANCHOR = 0
    MATCHED = 1
    SURPLUS = 2
    NO_COUNTERPART = 3


STATUS_NAMES = [status.name.lower() for status in Status]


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
class Domain:
    """The cells of one side."""

    points: np.ndarray
    #: Affinities that replace the alpha-decay kernel.
    graph: sp.csr_array | None = None
    #: Relative mass of each cell; one each if absent.
    weights: np.ndarray | None = None
    #: Cells with no measurement. They are kept out of the graph and have no counterpart.
    empty: np.ndarray | None = None

    @property
    def measured(self) -> np.ndarray:
        """The rows that are not empty."""
        return np.arange(len(self.points)) if self.empty is None else np.flatnonzero(~self.empty)

    def subset(self, rows: np.ndarray) -> "Domain":
        """Keep some cells, in the order of `rows`."""
        return Domain(
            self.points[rows],
            None if self.graph is None else self.graph[rows][:, rows],
            None if self.weights is None else self.weights[rows],
            None if self.empty is None else self.empty[rows],
        )


@dataclass(frozen=True)
class Placement:
    """The result for the cells of one side, row by row."""

    embedding: np.ndarray
    #: Coordinates among the other side's points; NaN without a counterpart.
    projection: np.ndarray
    status: np.ndarray
    #: Row of the main partner on the other side, or -1.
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
class Alignment:
    """The whole result. The plan's coupling covers all cells, anchors included; its cost leaves anchors out."""

    sides: tuple[Placement, Placement]
    plan: Plan
    #: Share of the smaller side's non-anchor cells that was transported.
    mass: float
    curve: Curve
    #: For each anchor pair, from 0 to 1, how well the other anchors support it; NaN without `refine`.
    anchor_agreement: np.ndarray
    #: Anchor pairs that were set aside as probably false; their cells are treated like any other.
    suspect: np.ndarray
