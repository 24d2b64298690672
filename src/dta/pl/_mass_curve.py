"""The cost of transport against its mass."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

from mudata import MuData

from dta._data.result import Result, read_alignment
from dta._data.scores import anchor_scores, chosen_pair, not_anchors
from dta.pl._style import BLUE, FAINT, INK, RED, frame, literal, note, palette, panels

if TYPE_CHECKING:
    from matplotlib.axes import Axes


def mass_curve(
    mdata: MuData, *, mods: Sequence[str] | None = None, key: str = "dta", ax: "Axes | None" = None
) -> "Axes":
    """Draw the mean cost of a match against the share of cells matched, and mark the share that was used.

    A knee, past which the cost climbs, is where the cells with a counterpart run out. The chosen mass can lie
    elsewhere, since it also leaves out the populations that hold too few anchors.

    The space is fitted to make the modalities overlap, so the cost is low in a bad alignment too. The bar above the
    curve tells the two apart: it is the FOSCTTM of held-out anchors, from :func:`dta.get.quality`. Only pairs that
    were given count, since inferred anchors are the easiest cells and score well in a rough alignment too.

    Parameters
    ----------
    mdata
        A MuData after :func:`dta.tl.align`.
    mods
        Two of the aligned modalities; the first two by default.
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
    pair, _ = chosen_pair(read_alignment(mdata, key), mods)
    (ax,) = panels(1, (4.6, 3.8), ax)
    draw_curves(ax, [pair])
    return ax


def draw_curves(ax: "Axes", pairs: Sequence[Result]) -> None:
    """Draw the curve of each pair of modalities, under a bar for the worst of their held-out scores."""
    drawn = [pair for pair in pairs if all(not_anchors(pair, side).any() for side in pair.sides)]
    drawn = [pair for pair in drawn if len(pair.record["curve"]["masses"])]
    if not drawn:
        note(ax, "Transported mass", "Besides the anchors, one side has nothing\nto match, so there is no cost curve.")
        return
    frame(ax, "Transported mass", "Share of the smaller side's non-anchor cells", "Mean cost between groups of cells")
    for pair, color in zip(drawn, palette(len(drawn)), strict=True):
        curve, mass = pair.record["curve"], float(pair.record["mass"])
        name = "".join(f"{literal(side.mod)}, " for side in pair.sides if side.pairwise)
        how = "chosen" if isinstance(pair.record["params"]["mass"], str) else "given"
        ax.plot(curve["masses"], curve["costs"], color=color, linewidth=2)
        ax.axvline(mass, ymax=0.8, color=color, linestyle="--", linewidth=1, label=f"{name}{how} mass: {mass:.2f}")
    ax.legend(loc="upper left", bbox_to_anchor=(0, 0.8), frameon=False, fontsize="small")
    ax.set(xlim=(0, 1.02), ylim=(0, 1.35 * ax.get_ylim()[1]))
    given = [table[table["source"] == "given"] for table in map(anchor_scores, pairs)]
    scores = [own for table in given for own in table[["foscttm", "foscttm_se"]].dropna().to_numpy()]
    if scores:
        score, error = max(scores, key=sum)
        poor = score + 2 * error > 0.25  # it may be nearer to chance than to perfect
        gauge = ax.inset_axes((0.08, 0.88, 0.84, 0.04), facecolor=FAINT, xlim=(0, 0.5), yticks=[])
        gauge.barh(0, score, xerr=error, color=RED if poor else BLUE)
        gauge.set_title(f"Held-out FOSCTTM: {score:.2f} ± {error:.2f}", size="small", color=RED if poor else INK, pad=3)
        gauge.set_xticks([0, 0.5], ["perfect", "chance"], size="x-small")
        gauge.spines[:].set_visible(False)
