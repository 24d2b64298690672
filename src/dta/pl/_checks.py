"""Panels for the figures of `dta.get.quality` and `dta.get.populations`."""

from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from dta._data.problem import anchors_were_given
from dta._data.result import Result
from dta._data.scores import CHECKS, dataset_table, held_out_ranks, population_table
from dta.pl._style import BLUE, GREY, INK, ORANGE, RED, frame, legend_above, literal, note, palette

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_MOST_ROWS = 16


def draw_held_out(ax: "Axes", result: Result) -> None:
    """Draw how near the two cells of an anchor land when it has no part in the fit."""
    found = {link: ranks.sort_values() for link, ranks in held_out_ranks(result).items() if len(ranks) > 1}
    if not found:
        remedy = "Run dta.tl.cross_validate." if anchors_were_given(result) else "Align again, at the defaults."
        note(ax, "Held-out check", f"This result holds none.\n{remedy}")
        return
    frame(ax, "Held-out check", "Share of cells nearer than the partner (mean: FOSCTTM)", "Share of pairs, cumulative")
    for ((first, second, source), ranks), color in zip(found.items(), palette(len(found)), strict=True):
        pair = f"{literal(result.sides[first].mod)}, {literal(result.sides[second].mod)}: " * (len(result.sides) > 2)
        name = f"{pair}{CHECKS[source]}, {ranks.mean():.2f} ± {ranks.sem():.2f}"
        ax.step(np.r_[0, ranks, 1], np.r_[np.linspace(0, 1, len(ranks) + 1), 1], where="post", color=color, label=name)
    ax.plot([0, 1], [0, 1], color=RED, linestyle=":", label="chance, 0.50")
    inferred = any(source != "given" for _, _, source in found)
    caveat = "Inferred anchors are the easiest cells:\nthe others align less well." if inferred else None
    ax.legend(title=caveat, title_fontsize="small", frameon=False, fontsize="small", loc="lower right")


def draw_datasets(ax: "Axes", result: Result) -> None:
    """Draw the support and the mixing of each data set, or of the weakest."""
    table = dataset_table(result)
    shown = table.loc[table[["support", "mixing"]].min(axis=1).nsmallest(_MOST_ROWS).index].sort_index()
    frame(ax, "Data sets", f"The weakest {len(shown)} of {len(table)}" if len(shown) < len(table) else "")
    colors = {"support": GREY} | ({"mixing": BLUE} if shown["mixing"].notna().any() else {})
    for place, (column, color) in enumerate(colors.items()):
        shift = 0.36 * (place - (len(colors) - 1) / 2)
        bars = ax.barh(np.arange(len(shown)) + shift, shown[column], 0.36, color=color)
        texts = ax.bar_label(bars, fmt="%.2f", padding=2, fontsize="x-small")
        for text, value in zip(texts, shown[column], strict=True):
            text.set(color=RED if value < 0.5 else INK, weight="bold" if value < 0.5 else "normal")
    ax.set_xlim(0, 1.1)
    _name_rows(ax, shown[["modality", "batch"]])
    legend_above(ax, colors)


def draw_populations(ax: "Axes", result: Result, labels_key: str | None) -> None:
    """Draw the sizes of the largest populations that the evidence does not cover."""
    table = population_table(result, labels_key).head(_MOST_ROWS)
    if table.empty:
        note(ax, "Uncovered populations", "None was found.")
        return
    frame(ax, "Uncovered populations", "Cells")
    bars = ax.barh(
        table.index, table["n_cells"], color=np.where(table["verdict"].str.startswith("absent"), RED, ORANGE)
    )
    ax.bar_label(bars, table["verdict"], padding=3, fontsize="x-small")
    ax.set_xlim(0, 1.7 * table["n_cells"].max())
    _name_rows(ax, table.filter(["modality", "label"]))


def draw_validation(ax: "Axes", result: Result) -> None:
    """Draw the table that `cross_validate` stored."""
    table = pd.DataFrame(result.record["cross_validation"])
    frame(ax, "Cross-validation", "Anchors used", "FOSCTTM (0 is perfect, 0.5 chance)")
    pairs = table.groupby(["mod1", "mod2"], observed=True, sort=False) if "mod1" in table else [((), table)]
    for (mods, own), color in zip(pairs, palette(len(pairs)), strict=True):
        for method, name, style in (("dta", "dta", "o-"), ("ridge", "ridge regression", "x:")):
            scores, name = own[own["method"] == method], ", ".join([*map(literal, mods), name])
            if "label_accuracy" in scores and np.isfinite(right := scores["label_accuracy"].iloc[-1]):
                name += f": {right:.0%} of labels right"
            x, y, error = scores[["n_anchors", "foscttm", "foscttm_se"]].to_numpy().T
            ax.errorbar(x, y, error, fmt=style, color=color, markersize=4, capsize=2, label=name)
    ax.set_xscale("log", base=2)
    ax.xaxis.set_major_formatter("{x:,.0f}")
    if len(pairs) == 1:  # the sizes of several pairs would run into each other
        ax.set_xticks(table["n_anchors"].unique())
    ax.minorticks_off()
    ax.set_ylim(0, max(0.5, 1.15 * ax.get_ylim()[1]))
    ax.legend(frameon=False, fontsize="small")


def _name_rows(ax: "Axes", names: pd.DataFrame) -> None:
    ax.set_yticks(range(len(names)), [literal(": ".join(row.dropna().map(str))) for _, row in names.iterrows()])
    ax.tick_params("y", length=0)
    ax.set_ylim(max(len(names), 5) - 0.4, -0.6)
