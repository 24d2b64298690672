"""The cost of transport against its mass."""

from typing import TYPE_CHECKING

from mudata import MuData

from dta._data.result import read_alignment
from dta.pl._style import BLUE, GREY, RED, frame, note, panels

if TYPE_CHECKING:
    from matplotlib.axes import Axes


def mass_curve(mdata: MuData, *, key: str = "dta", ax: "Axes | None" = None) -> "Axes":
    """Draw the mean cost of a match against the share of cells matched, and mark the share that was used.

    A knee, past which the cost climbs, is where the cells with a counterpart run out. The chosen mass can lie
    elsewhere, since it also leaves out the populations that hold too few anchors.

    Parameters
    ----------
    mdata
        A MuData after :func:`dta.tl.align`.
    key
        The `key_added` of the alignment.
    ax
        Where to draw.

    Returns
    -------
    The axes.

    Examples
    --------
    >>> import dta
    >>> mdata = dta.datasets.multiome(200, private=0.25)
    >>> dta.tl.align(mdata, anchors=mdata.obs_names[mdata.obs["paired"]][::5])
    >>> ax = dta.pl.mass_curve(mdata)
    """
    record = read_alignment(mdata, key).record
    masses, costs, mass = record["curve"]["masses"], record["curve"]["costs"], float(record["mass"])
    (ax,) = panels(1, (4.4, 3.4), ax)
    if not len(masses):
        note(ax, "Transported mass", "Only the anchors were matched,\nso there is no cost curve.")
        return ax
    frame(ax, "Transported mass", "Share of the smaller side's non-anchor cells", "Mean cost between groups of cells")
    ax.plot(masses, costs, color=BLUE, linewidth=2)
    chance = float(record["curve"]["chance"])
    ax.axhline(chance, color=GREY, linestyle=":", linewidth=1, label="matching at random")
    how = "chosen" if isinstance(record["params"]["mass"], str) else "given"
    ax.axvline(mass, color=RED, linestyle="--", linewidth=1, label=f"{how} mass: {mass:.2f}")
    ax.legend(loc="center left", frameon=False, fontsize="small")
    ax.set_xlim(0, 1.02)
    ax.set_ylim(bottom=0)
    return ax
