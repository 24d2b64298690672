"""The constants of labels, imputation and mapping."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Parameters:
    """How predictions are made from a cell's neighbours, and how far they are trusted."""

    #: The nearest cells that vote on a label, and those whose values are averaged.
    voters: int = 50
    donors: int = 100
    #: The partners of so many nearest anchors are averaged too. Their part grows with the anchors' number towards this
    #: share, and is half of it at this number.
    anchor_donors: int = 30
    anchor_share: float = 0.6
    half_at: float = 200
    #: Standard deviations of the priors on a calibration's log power and on its logit of doubt.
    power_spread: float = 0.3
    doubt_spread: float = 1.0
    #: Hidden anchors have about this much support, and the doubt that they show allows for it already.
    full_support: float = 0.95
    #: The landmarks against which a new batch is corrected.
    fixed_cells: int = 5_000
    #: A new cell this many times as far from its neighbours as they are from theirs is as likely unknown as not.
    unlike: float = 2.5
    #: So is one among new cells that are this far on average: stray cells are common, but a stray crowd is not.
    unlike_together: float = 1.3


DEFAULTS = Parameters()
