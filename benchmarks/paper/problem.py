"""What a method is given, what it returns, and the truth that is kept from it."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import scipy.sparse as sp
from mudata import MuData

from dta._core.graph.kernel import decay_kernel
from dta._core.graph.neighbors import nearest
from dta._core.model import Settings
from dta._core.paper.embedding import joint_affinity


@dataclass(frozen=True)
class Domains:
    """Both sides' coordinates."""

    first: np.ndarray
    second: np.ndarray

    @cached_property
    def kernels(self) -> tuple[sp.csr_array, sp.csr_array]:
        """Equation 1 on each side, with the paper's k = alpha = 10."""
        return decay_kernel(self.first, 10, 10), decay_kernel(self.second, 10, 10)

    def affinity(self, coupling: sp.csr_array, mu: float = Settings.mu) -> sp.csr_array:
        """Join both sides through a coupling by equation 5."""
        return joint_affinity(*self.kernels, coupling, mu)


@dataclass(frozen=True)
class Problem:
    """Two domains with their labels and true pairing."""

    domains: Domains
    labels: tuple[np.ndarray, np.ndarray]
    #: For each cell of the first side, its row on the second, or -1.
    partner: np.ndarray

    @classmethod
    def from_mudata(cls, mdata: MuData) -> "Problem":
        """Take coordinates from `.X` and the pairing from the names."""
        first, second = mdata.mod.values()
        return cls(
            Domains(np.asarray(first.X, np.float32), np.asarray(second.X, np.float32)),
            (first.obs["cell_type"].to_numpy(str), second.obs["cell_type"].to_numpy(str)),
            second.obs_names.get_indexer(first.obs_names),
        )

    @property
    def is_partial(self) -> bool:
        """Whether some cells lack a counterpart."""
        return bool((self.partner < 0).any())

    def anchors(self, percent: int) -> np.ndarray:
        """Reveal pairs for that share of the smaller side. Rows are in random order, so the first ones serve."""
        rows = np.flatnonzero(self.partner >= 0)[: max(round(min(map(len, self.labels)) * percent / 100), 2)]
        return np.column_stack([rows, self.partner[rows]])


@dataclass(frozen=True)
class Matching:
    """A method's answer."""

    coupling: sp.csr_array
    #: The first side's cells in the second's coordinates; NaN for a cell that the method would not place.
    projection: np.ndarray
    #: The first side's rows, then the second's, in the method's own shared space.
    latent: np.ndarray
    #: Masses and their normalised costs, as two rows, and the mass chosen. Only DTA has a curve.
    curve: np.ndarray | None = None
    mass: float = 1.0


def match_nearest(domains: Domains, anchors: np.ndarray, first: np.ndarray, second: np.ndarray) -> Matching:
    """Give each cell of the first side its nearest cell of the second in a shared space, as all baselines do."""
    assigned = nearest(second, 1, first).indices[:, 0]
    assigned[anchors[:, 0]] = anchors[:, 1]
    entries = np.ones(len(first)), (np.arange(len(first)), assigned)
    coupling = sp.csr_array(entries, shape=(len(first), len(second)))
    return Matching(coupling, domains.second[assigned], np.vstack([first, second]))
