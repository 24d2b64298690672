"""The seam between the two methods: each compares the sides in its own way, and the pipeline does the rest."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import scipy.sparse as sp

from dta._core.transport.cost import Cost


@dataclass(frozen=True)
class Comparison:
    """What a method knows before the transport. Pairs hold one entry per side."""

    cost: Cost
    #: Cells that may take part in the transport.
    transportable: list[np.ndarray]
    #: Cells whose kind appears to be missing on the other side.
    private: list[np.ndarray]
    #: For each cell, from 0 to 1, how well the anchors around it agree.
    support: list[np.ndarray]
    agreement: np.ndarray
    suspect: np.ndarray
    #: Makes both sides' rows of the joint embedding, given the coupling.
    embed: Callable[[sp.csr_array], list[np.ndarray]]
