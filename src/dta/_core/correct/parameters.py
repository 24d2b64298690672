"""The constants of batch correction. Widths and squared distances are in units of a cluster's spread."""

from dataclasses import dataclass

from dta._core.space.depletion import Depletion


@dataclass(frozen=True)
class Parameters:
    """How batches are placed, rescaled and mixed."""

    #: A fit samples at least this many cells of each batch.
    cells_per_batch: int = 200
    #: The most clusters: of a batch that is placed or rescaled, for transport between regions, and for local means.
    batch_clusters: int = 24
    coarse_clusters: int = 40
    fine_clusters: int = 60

    #: Exponent of the unbalanced transport's marginal: 1 forces equal proportions on the batches, 0 leaves them free.
    balance: float = 0.6
    #: Degrees of freedom of its Student kernel, whose tail lets a population go unmatched.
    tail: float = 8
    #: A placement pays this much for the log of its squared length and for the divergence of the proportions.
    penalty: float = 0.25
    #: The most that a batch's squared move times its squared misfit may be, relative to the pool's variance.
    reach: float = 0.27
    #: A smaller share of the pool may be doublets or strays, and justifies ever less of a move.
    strays: float = 0.05

    #: Whether each feature gets the same spread in all batches.
    rescale: bool = True
    #: A batch's moments are shrunk towards the others' as if by this many further cells.
    pseudocount: float = 10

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
    #: Covariances need many cells, so clusters are joined into at most this many regions.
    regions: int = 16
    #: No direction is stretched by more than this in one round.
    strongest_stretch: float = 0.5

    #: The clusters within which a condition's effect is measured.
    condition_clusters: int = 12

    #: Support comes from the other batches' cells, whose proportions differ far more than those of anchors do.
    depletion: Depletion = Depletion(strays=0.04, stray_shape=1, shared_shapes=(1.5,), prior=-1)
    #: The most clusters in which they are counted, and the width of the kernel that pools those.
    support_clusters: int = 200
    pooling: float = 0.45


DEFAULTS = Parameters()
