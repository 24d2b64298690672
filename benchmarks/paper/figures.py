"""Figure 1, the four examples, and Figure 2, partial alignment."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
import scipy.sparse as sp
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.patches import ConnectionPatch

from dta._core.paper.embedding import spectral_embedding

from .data import DATA_SETS, HELICES
from .methods import METHODS
from .problem import Matching, Problem
from .study import Study

_SIDE_COLOURS = np.array(["#0072b2", "#e69f00"])
_DOTS = {"s": 3, "linewidths": 0, "rasterized": True}


def save_all(study: Study, methods: Sequence[str], folder: Path) -> None:
    """Draw both figures from the first run, with the fewest anchors that the study has."""
    folder.mkdir(parents=True, exist_ok=True)
    examples(study, methods).savefig(folder / "paper_figure1.jpg", dpi=90)
    if DATA_SETS["mnist_partial"].find(study.data):
        partial(study, methods).savefig(folder / "paper_figure2.jpg", dpi=90)


def examples(study: Study, methods: Sequence[str]) -> Figure:
    """Show each example's two sides, then where each method puts the first side's cells among the second's."""
    sets = {name: DATA_SETS[name] for name in ("mnist", "splatter", "swiss_roll")} | {"helices": HELICES}
    sets = {name: data_set for name, data_set in sets.items() if data_set.find(study.data)}
    titles, percent = ["First side", "Second side", *(METHODS[method] for method in methods)], min(study.percents)
    figure = Figure((2.2 * len(titles), 2.3 * len(sets) + 0.4), layout="constrained")
    figure.suptitle(f"Each method's projection of the first side into the second, from {percent}% anchors (black)")
    for row, (name, data_set) in zip(figure.subplots(len(sets), len(titles), squeeze=False), sets.items(), strict=True):
        problem = data_set.problem(study.data, 0, study.n_cells)
        views = [problem.domains.first, problem.domains.second[problem.partner]]
        views += [study.matching(method, name, problem, percent).projection for method in methods]
        anchors = problem.anchors(percent)[:, 0]
        for ax, points in zip(row, views, strict=True):
            if name == "mnist":
                _digits(ax, points[-16:])
            else:
                flat = points[:, :2] if name == "splatter" else points @ np.array([[1, 0], [0.3, 0.2], [0, 1]])
                ax.scatter(*flat.T, c=_colours(problem.labels[0]), **_DOTS)
                ax.scatter(*flat[anchors].T, c="black", s=10)
            ax.set(xticks=[], yticks=[])
        row[0].set_ylabel(data_set.title)
    for ax, title in zip(figure.axes, titles, strict=False):
        ax.set_title(title)
    return figure


def partial(study: Study, methods: Sequence[str]) -> Figure:
    """Show partial MNIST-Double: both sides with their anchors, the cost curves, and each method's joint graph."""
    problem, percent = DATA_SETS["mnist_partial"].problem(study.data, 0, study.n_cells), min(study.percents)
    found = {method: study.matching(method, "mnist_partial", problem, percent) for method in methods}
    labels = np.concatenate(problem.labels)
    side, colours = np.repeat([0, 1], list(map(len, problem.labels))), _colours(labels)
    figure = Figure((max(2.9 * len(methods), 9), 9.6), layout="constrained")
    top, bottom = figure.subfigures(2, height_ratios=(1.2, 2))
    *panels, curves = top.subplots(1, 3)

    layouts = [_layout(kernel, study.umap_epochs) for kernel in problem.domains.kernels]
    for index, (ax, title) in enumerate(zip(panels, ("Originals", "Distorted"), strict=True)):
        only = ", ".join(np.setdiff1d(problem.labels[index], problem.labels[1 - index]))
        ax.scatter(*layouts[index].T, c=colours[side == index], **_DOTS)
        ax.set(xticks=[], yticks=[], title=f"{title} (only here: {only})")
    for first, second in problem.anchors(percent):
        ends = layouts[0][first], layouts[1][second], panels[0].transData, panels[1].transData
        top.add_artist(ConnectionPatch(*ends, linestyle="--", linewidth=0.4, alpha=0.5))
    _curves(curves, problem, percent, found)

    shuffled = np.random.default_rng(0).permutation(len(side))
    grid = bottom.subplots(2, len(methods), squeeze=False)
    for column, (method, matching) in zip(grid.T, found.items(), strict=True):
        layout = _layout(problem.domains.affinity(matching.coupling), study.umap_epochs)
        for ax, own in zip(column, (colours, _SIDE_COLOURS[side]), strict=True):
            ax.scatter(*layout[shuffled].T, c=own[shuffled], **_DOTS)
            ax.set(xticks=[], yticks=[])
        column[0].set_title(METHODS[method])
    grid[0, 0].set_ylabel("Joint graph, by digit")
    grid[1, 0].set_ylabel("By side")
    names = np.unique(labels)
    keys = [Line2D([], [], marker="o", linestyle="", color=colour) for colour in (*_colours(names), *_SIDE_COLOURS)]
    figure.legend(keys, [*names, "original", "distorted"], loc="outside lower center", ncols=len(keys), frameon=False)
    return figure


def _curves(ax: Axes, problem: Problem, percent: int, found: dict[str, Matching]) -> None:
    n_anchors = len(problem.anchors(percent))
    truth = (np.sum(problem.partner >= 0) - n_anchors) / (min(map(len, problem.labels)) - n_anchors)
    ax.axvline(truth, color="grey", linestyle=":", label="True shared mass")
    for method, matching in found.items():
        if matching.curve is not None and matching.curve.size:
            masses, costs = matching.curve[0], matching.curve[1] / matching.curve[1].max()
            (line,) = ax.plot(masses, costs, label=f"{METHODS[method]}: chose {matching.mass:.2f}")
            ax.plot(matching.mass, np.interp(matching.mass, masses, costs), "o", color=line.get_color())
    ax.set(xlabel="Mass transported", ylabel="Cost per mass, over its maximum", title="Choosing the mass")
    ax.legend(frameon=False)


def _layout(affinity: sp.csr_array, epochs: int) -> np.ndarray:
    """Lay a graph out by UMAP, or with no epochs give the spectral layout that UMAP starts from."""
    start = spectral_embedding(affinity, 2, np.random.default_rng(0))
    if not epochs:
        return start
    import scanpy as sc

    graph = sp.csr_matrix(affinity - sp.diags_array(affinity.diagonal()))
    # UMAP drops edges far lighter than the heaviest, which a few crowded cells would otherwise set.
    adata = sc.AnnData(start, obsp={"connectivities": graph.minimum(1)})
    adata.uns["neighbors"] = {"connectivities_key": "connectivities", "params": {"method": "umap", "use_rep": "X"}}
    sc.tl.umap(adata, init_pos=start, maxiter=epochs)
    return adata.obsm["X_umap"]


def _digits(ax: Axes, pixels: np.ndarray) -> None:
    side = round(pixels.shape[1] ** 0.5)
    ax.imshow(np.nan_to_num(pixels).reshape(4, 4, side, side).swapaxes(1, 2).reshape(4 * side, -1), cmap="gray_r")


def _colours(labels: np.ndarray) -> np.ndarray:
    return colormaps["tab10"](np.unique(labels, return_inverse=True)[1] % 10)
