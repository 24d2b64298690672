"""Align again with some anchors hidden, to see how cells fare whose partner is known but was not used."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from dta._core import pipeline
from dta._core.checks import FEWEST_ANCHORS
from dta._core.linalg import sample_rows
from dta._core.model import Domain, Settings, Status
from dta._core.predict.voting import Voters
from dta._core.refinement.bridge import undo_shift

N_FOLDS = 5
MAX_CELLS = 3000


@dataclass(frozen=True)
class Trial:
    """Both sides' cells in one space, placed without the `hidden` pairs of rows."""

    points: tuple[np.ndarray, np.ndarray]
    #: Cells that were found to have a counterpart.
    shared: tuple[np.ndarray, np.ndarray]
    hidden: np.ndarray

    def votes(self, source: int, codes: np.ndarray, n_labels: int, rows: np.ndarray) -> np.ndarray:
        """Let the cells of side `source`, other than the hidden ones, vote on some `rows` of the other side."""
        allowed = self.shared[source].copy()
        allowed[self.hidden[:, source]] = False
        return Voters.among(self.points[source], codes, n_labels, allowed).vote(self.points[1 - source][rows])


@dataclass(frozen=True)
class Problem:
    """What an alignment was given."""

    domains: tuple[Domain, Domain]
    anchors: np.ndarray
    settings: Settings

    def sample(self, max_cells: int, rng: np.random.Generator) -> tuple["Problem", list[np.ndarray]]:
        """Keep up to `max_cells` cells a side and shuffle the anchors; return that problem and the rows kept."""
        large = max(len(domain.points) for domain in self.domains) > max_cells
        anchors = self.anchors[sample_rows(len(self.anchors), 2 * max_cells // 3 if large else max_cells, rng)]
        domains, rows, places = [], [], []
        for side, domain in enumerate(self.domains):
            others = np.delete(np.arange(len(domain.points)), self.anchors[:, side])
            kept = np.append(anchors[:, side], others[sample_rows(len(others), max_cells - len(anchors), rng)])
            order = rng.permutation(len(kept))
            rows.append(kept[order])
            places.append(np.argsort(order)[: len(anchors)])
            if len(kept) < len(domain.points):
                # A sample of a neighbour graph falls apart, so the kernel stands in for it.
                domain = replace(domain, graph=None)
            domain = domain.subset(rows[side])
            if self.settings.refine:
                # The method would leave the anchors' batch effect on those that are hidden from it.
                domain = replace(domain, points=undo_shift(domain.points, places[side], rng))
            domains.append(domain)
        return replace(self, domains=(domains[0], domains[1]), anchors=np.column_stack(places)), rows

    def folds(self, n_hidden: int) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        """Split the anchors into those to use and those to hide, until `n_hidden` or all have been hidden once."""
        if len(self.anchors) <= FEWEST_ANCHORS:
            return
        for fold in np.array_split(np.arange(len(self.anchors)), min(N_FOLDS, len(self.anchors))):
            if fold[0] < n_hidden:
                yield np.delete(self.anchors, fold, axis=0), self.anchors[fold]

    def trial(self, used: np.ndarray, hidden: np.ndarray, rng: np.random.Generator) -> Trial:
        """Align from the `used` anchors, however poorly they agree."""
        first, second = pipeline.align(*self.domains, used, self.settings, rng, refuse_chance=False).sides
        shared = first.status != Status.NO_COUNTERPART, second.status != Status.NO_COUNTERPART
        return Trial((first.embedding, second.embedding), shared, hidden)
