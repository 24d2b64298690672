"""Checks of users' input, shared by the functions on AnnData and the estimator on arrays."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from numbers import Integral, Real
from typing import Any, get_args

import numpy as np
import scipy.sparse as sp

from dta._core.memory import require_memory
from dta._core.model import CostName, Settings, SolverName, View
from dta._core.reduce.chunks import Chunks, dense
from dta._core.reduce.survey import Survey
from dta._core.sizes import SMALL_SAMPLE

#: With one anchor every cell's walk points the same way, and the cosine cost is zero throughout.
FEWEST_ANCHORS = 2
_FARTHEST = 10_000
_SHOWN = 5


def listing(items: Any) -> str:
    """Quote the first few items for a message."""
    shown = ", ".join(repr(str(item)) for item in list(items)[:_SHOWN])
    return f"{shown} and {len(items) - _SHOWN:,} more" if len(items) > _SHOWN else shown or "none"


@dataclass(frozen=True)
class Cells:
    """How messages refer to one side and its cells."""

    #: Such as "modality 'rna'".
    owner: str
    #: A pandas index, or an array of row numbers.
    names: Any

    def describe(self, rows: np.ndarray) -> str:
        """Name the cells given by a mask or by row numbers."""
        names = self.names[rows]
        return f"{len(names):,} cell{'s' * (len(names) != 1)} of {self.owner} ({listing(names)})"


def check_choice(name: str, value: Any, choices: Collection[str]) -> None:
    """Refuse an option that is none of `choices`."""
    if not isinstance(value, str) or value not in choices:
        raise ValueError(f"`{name}` must be one of {', '.join(map(repr, choices))}, not {value!r}.")


def check_count(name: str, value: Any) -> None:
    """Refuse an option that is not a positive whole number."""
    if isinstance(value, bool) or not isinstance(value, Integral) or int(value) < 1:
        raise ValueError(f"`{name}` must be a positive whole number, not {value!r}.")


def check_settings(settings: Settings) -> None:
    """Refuse parameters outside their range."""
    ranges = {
        "mass": ("'auto' or a share above 0 and at most 1", lambda value: 0 < value <= 1),
        "alpha": ("a positive number", lambda value: 0 < value < np.inf),
        "epsilon": ("0, for hard matches, or a positive number", lambda value: 0 <= value < np.inf),
        "mu": ("a number between 0 and 1", lambda value: 0 <= value <= 1),
    }
    for name, (wanted, allowed) in ranges.items():
        value = getattr(settings, name)
        if name == "mass" and isinstance(value, str) and value == "auto":
            continue
        if isinstance(value, bool) or not isinstance(value, Real) or not allowed(value):
            raise ValueError(f"`{name}` must be {wanted}, not {value!r}.")
    check_count("n_neighbors", settings.n_neighbors)
    check_count("t", settings.t)
    if settings.n_components is not None:
        check_count("n_components", settings.n_components)
    check_choice("cost", settings.cost, get_args(CostName))
    check_choice("solver", settings.solver, get_args(SolverName))
    if not isinstance(settings.refine, bool | np.bool_):
        raise ValueError(f"`refine` must be True or False, not {settings.refine!r}.")
    if settings.refine and settings.cost != Settings.cost:
        raise ValueError(f"`cost={settings.cost!r}` is a variant of the published method. Pass `refine=False` with it.")


def check_anchors(anchors: np.ndarray, sides: Sequence[Cells]) -> None:
    """Refuse pairs of rows that use a cell twice."""
    for rows, cells in zip(anchors.T, sides, strict=True):
        repeated = np.flatnonzero(np.bincount(rows) > 1)
        if len(repeated):
            raise ValueError(f"The anchors repeat {cells.describe(repeated)}. Keep one pair for each cell.")


def surveyed(matrix: Any, cells: Cells, source: str) -> tuple[Chunks, Survey]:
    """Read through a matrix once, and refuse it unless it holds finite numbers. `source` names it in messages."""
    if len(matrix.shape) != 2 or 0 in matrix.shape or matrix.dtype.kind not in "biuf":
        raise ValueError(
            f"{source} of {cells.owner} must be a matrix of numbers, cells by features, "
            f"but has shape {matrix.shape} and type {matrix.dtype}."
        )
    chunks = Chunks.of(matrix)
    survey = chunks.sum(Survey.of, "Reading")
    broken = ~np.isfinite(survey.fingerprint)
    if broken.any():
        raise ValueError(
            f"{source} has NaN or infinite values in {cells.describe(broken)}. Remove those cells or fill them in."
        )
    return chunks, survey


def check_measured(survey: Survey, cells: Cells, source: str) -> None:
    """Refuse a matrix of zeros."""
    if not survey.detected.any():
        raise ValueError(f"{source} of {cells.owner} holds only zeros. Choose the matrix that has the measurements.")


def as_points(chunks: Chunks, cells: Cells) -> np.ndarray:
    """Load a matrix that is to be used as it stands."""
    require_memory(
        16.0 * chunks.shape[0] * chunks.shape[1],
        f"Using all {chunks.shape[1]:,} features of {cells.owner} as they stand",
        "Reduce them first, for instance with `dta.pp.reduce`.",
    )
    return np.concatenate(chunks.map(dense, "Reading"))


def checked_view(points: np.ndarray, empty: np.ndarray, graph: Any, weights: Any, cells: Cells) -> View:
    """Assemble one view, checking the user's graph and masses if there are any."""
    _check_scale(points, empty, cells)
    return View(
        points,
        None if graph is None else _checked_graph(graph, cells),
        None if weights is None else _checked_weights(weights, cells),
        empty if empty.any() else None,
        cells.owner,
    )


def _check_scale(points: np.ndarray, empty: np.ndarray, cells: Cells) -> None:
    """Refuse a few cells so far out that single precision could no longer tell the others apart."""
    rows = np.flatnonzero(~empty)
    sample = points[rows[:: len(rows) // SMALL_SAMPLE + 1]].astype(np.float64)
    centre = np.median(sample, axis=0)
    if reach := _FARTHEST * np.quantile(np.abs(sample - centre).max(axis=1), 0.95, method="lower"):
        far = np.flatnonzero(((points > centre + reach) | (points < centre - reach)).any(axis=1) & ~empty)
        if len(far):
            raise ValueError(
                f"The values of {cells.describe(far)} lie over {_FARTHEST:,} times as far out as those of most cells. "
                "Remove those cells, or mend their values."
            )


def _checked_graph(graph: Any, cells: Cells) -> sp.csr_array:
    n_cells = len(cells.names)
    graph = sp.csr_array(graph)
    graph = graph.astype(np.promote_types(graph.dtype, np.float32), copy=True)
    if graph.shape != (n_cells, n_cells):
        raise ValueError(f"The graph of {cells.owner} must be {n_cells} by {n_cells}, not of shape {graph.shape}.")
    entries = graph.tocoo()
    broken = np.unique(entries.row[~np.isfinite(entries.data) | (entries.data < 0)])
    if len(broken):
        raise ValueError(
            f"The graph has negative, NaN or infinite weights at {cells.describe(broken)}. "
            "Give affinities, such as scanpy's connectivities."
        )
    # A plain k-nearest-neighbour graph is directed, and the walk's modes need a symmetric one.
    if (graph != graph.T).nnz:
        graph = (graph + graph.T) / 2
    graph.eliminate_zeros()
    return graph


def _checked_weights(weights: Any, cells: Cells) -> np.ndarray:
    weights = np.asarray(weights)
    if weights.shape != (len(cells.names),) or weights.dtype.kind not in "biuf":
        raise ValueError(f"`weights` must hold one number for each of the {len(cells.names):,} cells of {cells.owner}.")
    broken = ~(np.isfinite(weights) & (weights >= 0))
    if broken.any():
        raise ValueError(
            f"`weights` is negative, NaN or infinite for {cells.describe(broken)}. Correct it or remove those cells."
        )
    if not weights.any():
        raise ValueError(f"`weights` is zero for every cell of {cells.owner}. Give some cells a positive mass.")
    return weights.astype(np.float64)
