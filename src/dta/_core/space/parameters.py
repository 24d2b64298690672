"""The constants of the shared space."""

from dataclasses import dataclass

from dta._core.sizes import LANDMARKS
from dta._core.space.depletion import Depletion


@dataclass(frozen=True)
class Parameters:
    """How each view is described, and how the views are brought into one space."""

    #: The last of a long list of components is mostly noise, and every other one is taken to hold this much of it.
    noise_share: float = 0.95
    #: Components are scaled by this power of their signal, so that the strongest do not alone decide the neighbours.
    scale_power: float = 0.75
    #: Diffusion coordinates that are added to the components.
    n_modes: int = 40

    #: The CCA's ridge, times the root of the number of anchors. A view's features have a total variance of one.
    ridge: float = 0.27
    #: Rounds of soft transport and CCA, and how many anchors the coupling is worth.
    transport_rounds: int = 4
    coupling_worth: float = 45
    #: The pairs of a link that were inferred from labels or features are together worth at most this many anchors.
    inferred_worth: float = 150
    #: The soft transport's entropy, in cosine distance, and the exponent of its marginals: 1 forces them.
    epsilon: float = 0.15
    balance: float = 0.8
    #: Cells of each view that take part in it.
    sample_cells: int = 1500
    #: Axes of the embedding, each weighted by this power of its correlation.
    n_axes: int = 24
    axis_power: float = 0.75
    #: Rows are divided by this power of their length, which mostly reflects how much signal a cell has.
    length_power: float = 0.6
    #: Whether anchors that the others contradict are set aside, and whether the views are mixed locally.
    screen: bool = True
    mix: bool = True
    #: Larger views are fitted on about this many landmarks, and the other cells placed among them.
    landmarks: int = LANDMARKS

    #: How the anchors around a cell are judged, and the steps of the walks that count them. The last is the context.
    depletion: Depletion = Depletion()
    walk_steps: tuple[int, ...] = (1, 2, 4, 8, 16, 32, 96)
    #: Their graph has this many nodes for each anchor, or at least the second number, so that a short walk meets some.
    nodes_per_anchor: int = 30
    fewest_nodes: int = 3_000
    #: With fewer anchors than these, the walks' evidence counts for more and the regression's for less.
    anchors_for_walks: int = 300
    anchors_for_border: int = 500
    #: In the regression that sharpens a border: the rate of anchors beyond it, relative to that among shared cells; ...
    border_strays: float = 0.05
    #: ... the ridge on the first guess, and that on the change to it times the number of anchors; ...
    guess_ridge: float = 0.1
    border_ridge: float = 150
    #: ... and its share of the final log odds, if it can reproduce the first guess.
    border_share: float = 0.75
    #: Cells with less support than this are in doubt.
    doubtful: float = 0.8
    #: Doubtful cells of two views are taken for the same kind from this cosine between them.
    alike: float = 0.85
    #: So many anchors can show that a population is merely rare opposite. This much of the evidence against it is left.
    witnesses: int = 3
    rare_weight: float = 0.3


DEFAULTS = Parameters()
