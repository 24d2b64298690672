"""The constants of batch correction. Widths and squared distances are in units of a cluster's spread."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Parameters:
    """How batches are placed, rescaled and mixed."""

    #: Exponent of the unbalanced transport's marginal: 1 forces equal proportions on the batches, 0 leaves them free.
    balance: float = 0.6
    #: A placement pays this much for the log of its squared length and for the divergence of the proportions.
    penalty: float = 0.25
    #: The most that a batch's squared move times its squared misfit may be, relative to the pool's variance.
    reach: float = 0.27
    #: Whether each feature gets the same spread in all batches.
    rescale: bool = True
    #: Rounds of transport between the regions that only one side fills, and the share of their mass that each moves.
    transport_rounds: int = 6
    transport_mass: float = 0.9
    #: Proportions that differ up to this many times are taken as biology.
    proportion_ratio: float = 4.0
    #: A population's own batch effect is at most this share of its distance from the shared populations, ...
    isolation: float = 0.55
    #: ... within these multiples of the effect on its whole batch.
    local_effect: tuple[float, float] = (1.1, 3.0)
    #: Nor is it longer, squared, than this many times the spreads of the two clusters that it joins.
    touch: float = 4.0
    #: Rounds in which local means are matched, and the first in which covariances are too.
    mixing_rounds: int = 5
    first_stretch: int = 2
    #: A small cluster sees only part of an offset along the data, so each round goes further than it measures.
    step: float = 1.5
    #: Squared offsets below this are what different proportions within a cluster explain.
    tolerance: float = 0.002
    #: Width of the kernel that smooths the field between clusters.
    smoothing: float = 1.8
    #: Constant added to that kernel, so that an isolated population takes its batch's mean displacement.
    kernel_floor: float = 0.015
