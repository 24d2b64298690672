"""The cells of a view that a fit looks at. In a small view, that is all of them."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from dta._core.encoder import Encoder, Placed, choose_landmarks
from dta._core.model import Link, Settings, View
from dta._core.space.geometry import Geometry, describe
from dta._core.space.parameters import Parameters
from dta._core.threads import parallel_map


@dataclass(frozen=True)
class Landmarks:
    """Some rows of a view with their geometry, and where its other cells lie among them."""

    view: View
    rows: np.ndarray
    geometry: Geometry
    placed: Placed | None

    @cached_property
    def owners(self) -> np.ndarray:
        """Each cell's nearest landmark."""
        return self.rows if self.placed is None else self.placed.near.indices[:, 0]

    def count(self, cells: np.ndarray | slice = slice(None), weights: np.ndarray | None = None) -> np.ndarray:
        """Count some of the view's cells by their nearest landmark."""
        return np.bincount(self.owners[cells], weights, len(self.rows))

    def spread(self, values: np.ndarray) -> np.ndarray:
        """Interpolate the landmarks' values for all cells."""
        return values if self.placed is None else self.placed.mean(values)

    def placed_only(self, cells: np.ndarray, values: np.ndarray) -> np.ndarray:
        """Interpolate the landmarks' values for some cells."""
        return values[cells] if self.placed is None else self.placed.weights[cells] @ values

    def encode(self, coordinates: np.ndarray) -> np.ndarray:
        """Extend the landmarks' coordinates to all cells."""
        if self.placed is None:
            return coordinates
        return Encoder.fit(self.view.points[self.rows], coordinates)(self.view.points, self.placed)


def find_landmarks(
    views: Sequence[View], links: Sequence[Link], settings: Settings, parameters: Parameters, rng: np.random.Generator
) -> list[Landmarks]:
    """Choose each view's landmarks, among them both ends of enough pairs, and describe them."""
    ends: list[list[np.ndarray]] = [[] for _ in views]
    for link in links:
        pairs = link.rows[choose_landmarks(views[link.views[0]].points[link.rows[:, 0]], parameters.landmarks // 4)]
        for place, rows in zip(link.views, pairs.T, strict=True):
            ends[place].append(rows)

    def chosen(job: tuple[View, list[np.ndarray], np.random.Generator]) -> tuple[np.ndarray, Geometry]:
        view, paired, own_rng = job
        rows = np.arange(len(view.points))
        if len(rows) > parameters.landmarks:
            rows = np.unique(np.concatenate([choose_landmarks(view.points, 3 * parameters.landmarks // 4), *paired]))
            view = view.subset(rows)
        return rows, describe(view, settings, parameters, own_rng)

    found = parallel_map(chosen, zip(views, ends, rng.spawn(len(views)), strict=True), "Graphs")
    sets = []
    for view, (rows, geometry) in zip(views, found, strict=True):
        placed = None if len(rows) == len(view.points) else Placed.among(view.points[rows], view.points)
        sets.append(Landmarks(view, rows, geometry, placed))
    return sets
