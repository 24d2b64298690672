"""Pairs of curved shapes that are images of one latent space."""

from collections.abc import Callable, Mapping, Sequence

import numpy as np
from mudata import MuData

from dta.datasets._cells import SHARED, Seed, assemble, draw_cells, modality, name_types

_N_SEGMENTS = 5
_Shape = Callable[[np.ndarray, np.ndarray], tuple[np.ndarray, np.ndarray, np.ndarray]]


def swiss_roll(
    n_cells: int | Sequence[int] = 1000, *, noise: float = 0.0, private: float | Sequence[float] = 0.0, rng: Seed = 0
) -> MuData:
    """Bend one flat sheet into a swiss roll and into an S-curve.

    Parameters
    ----------
    n_cells
        Points on each side: one number or two. As many as possible are on both sides.
    noise
        Standard deviation of Gaussian noise, as a share of the shape's own.
    private
        Share of each side's points, one number or two, at an end of the sheet that the other side lacks.
    rng
        Seed or generator.

    Returns
    -------
    Modalities `"swiss_roll"` and `"s_curve"` with three coordinates in `.X`; align them with `use_rep="X"`. Rows and
    `.obs` are as in :func:`multiome`, with `position` along the sheet and five stretches of it as `cell_type`.

    Examples
    --------
    >>> import dta
    >>> dta.datasets.swiss_roll(200)["s_curve"].shape
    (200, 3)
    """
    return _sample({"swiss_roll": _roll, "s_curve": _s_curve}, n_cells, noise, private, rng)


def helices(
    n_cells: int | Sequence[int] = 1000, *, noise: float = 0.03, private: float | Sequence[float] = 0.0, rng: Seed = 0
) -> MuData:
    """Wind one line into two helices that differ in axis, handedness, radius and number of turns.

    Parameters
    ----------
    n_cells
        Points on each side: one number or two. As many as possible are on both sides.
    noise
        Standard deviation of Gaussian noise, as a share of the shape's own.
    private
        Share of each side's points, one number or two, at an end of the line that the other side lacks.
    rng
        Seed or generator.

    Returns
    -------
    Modalities `"helix1"` and `"helix2"`, laid out as in :func:`swiss_roll`.

    Examples
    --------
    >>> import dta
    >>> int(dta.datasets.helices(200, private=0.25).obs["paired"].sum())
    150
    """
    return _sample({"helix1": _straight_helix, "helix2": _widening_helix}, n_cells, noise, private, rng)


def _sample(
    shapes: Mapping[str, _Shape],
    n_cells: int | Sequence[int],
    noise: float,
    private: float | Sequence[float],
    rng: Seed,
) -> MuData:
    if not noise >= 0:
        raise ValueError(f"`noise` must be at least 0, not {noise!r}.")
    rng = np.random.default_rng(rng)
    cells = draw_cells(n_cells, private, rng)
    # The first side's private region, the shared one and the second's lie in a row, each side evenly dense.
    odds = [np.sum(cells.owner[rows] != SHARED) / np.sum(cells.owner[rows] == SHARED) for rows in cells.rows]
    widths = np.array([odds[0], 1, odds[1]]) / (1 + sum(odds))
    region = np.select([cells.owner == 0, cells.owner == 1], [0, 2], 1)
    within, across = rng.random((2, len(region)))
    along = (np.cumsum(widths) - widths)[region] + widths[region] * within
    modalities = {}
    for (name, shape), rows in zip(shapes.items(), cells.rows, strict=True):
        points = np.column_stack(shape(along[rows], across[rows]))
        modalities[name] = modality(
            points + rng.normal(0, noise * points.var(axis=0).mean() ** 0.5, points.shape), name
        )
    types = np.where(cells.owner == SHARED, (within * _N_SEGMENTS).astype(int), _N_SEGMENTS + cells.owner)
    labels = name_types(types, _N_SEGMENTS, list(shapes))
    return assemble(cells, modalities, labels, position=along)


def _roll(along: np.ndarray, across: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    angle = 1.5 * np.pi * (1 + 2 * along)
    return angle * np.cos(angle), 21 * across, angle * np.sin(angle)


def _s_curve(along: np.ndarray, across: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    angle = 3 * np.pi * (along - 0.5)
    return np.sin(angle), 2 * across, np.sign(angle) * (np.cos(angle) - 1)


def _straight_helix(along: np.ndarray, _: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    angle = 6 * np.pi * along
    return np.cos(angle), np.sin(angle), 4 * along


def _widening_helix(along: np.ndarray, _: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    angle, radius = -4 * np.pi * along, 1 + along
    return 5 * along, radius * np.cos(angle), radius * np.sin(angle)
