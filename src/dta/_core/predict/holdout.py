"""Fit again with some anchors hidden, to see how cells fare whose partner is known but was not used."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import TypeVar

import numpy as np

from dta._core import fit
from dta._core.checks import FEWEST_ANCHORS
from dta._core.linalg import sample_rows
from dta._core.links.screening import N_FOLDS, weighed
from dta._core.model import Link, Settings, View
from dta._core.predict.voting import Voters
from dta._core.sizes import SMALL_SAMPLE
from dta._core.space.cca import CCA
from dta._core.space.default import coordinates
from dta._core.space.geometry import describe
from dta._core.space.parameters import DEFAULTS
from dta._core.threads import parallel_map

MAX_CELLS = 3000
#: Trials are many, so their soft transport takes fewer cells.
_PARAMETERS = replace(DEFAULTS, sample_cells=1000)
_Value = TypeVar("_Value")


@dataclass(frozen=True)
class Trial:
    """All views' cells in one space, placed by the `used` pairs of each link and without the `hidden` ones."""

    points: list[np.ndarray]
    used: list[Link]
    hidden: list[Link]

    def voters(self, view: int, codes: np.ndarray, n_labels: int, target: int | None = None) -> Voters:
        """Gather the labelled cells of one view, other than the hidden ones, and their known partners in `target`."""
        allowed = np.ones(len(codes), bool)
        for link in (link for link in self.hidden if view in link.views):
            allowed[link.end(view)] = False
        voters = Voters.among(self.points[view], codes, n_labels, allowed)
        for link in self.used:
            if target is not None and link.source == "given" and set(link.views) == {view, target}:
                voters = voters.joined_by(self.points[target][link.end(target)], codes[link.end(view)])
        return voters

    def labelled(self, source: int, target: int, codes: np.ndarray, n_labels: int) -> tuple[np.ndarray, ...]:
        """Give the hidden cells of `target`, their partners' labels, and how clear each label is.

        A partner without one takes that of its neighbours, as when only an unpaired data set is labelled. Such a
        label is as clear as the `margin` of its vote, and a given one infinitely so.
        """
        links = [link for link in self.hidden if target in link.views]
        links = [link for link in links if source in link.views] or links
        voters, found = self.voters(source, codes, n_labels), []
        for link in links:
            partners = link.end(view := sum(link.views) - target)
            labels = codes[partners] if view == source else np.full(len(partners), -1)
            clarity, borrowed = np.full(len(labels), np.inf), labels < 0
            if borrowed.any():
                points = self.points[view][partners[borrowed]]
                labels[borrowed], clarity[borrowed] = voters.vote(points).argmax(axis=1), voters.margin(points)
            found.append((link.end(target), labels, clarity))
        return tuple(map(np.concatenate, zip(*found, strict=True)))


@dataclass(frozen=True)
class Problem:
    """A sample of what an alignment was given."""

    views: list[View]
    links: list[Link]
    settings: Settings
    #: Where each view's cells were among all.
    rows: list[np.ndarray]

    @classmethod
    def sampled(
        cls,
        views: Sequence[View],
        links: Sequence[Link],
        settings: Settings,
        shared: Sequence[np.ndarray],
        max_cells: int,
        rng: np.random.Generator,
    ) -> "Problem":
        """Keep up to `max_cells` of each view's `shared` cells, shuffled, at most two thirds of them anchors."""
        large = max(len(view.points) for view in views) > max_cells
        most = (2 * max_cells // 3 if large else max_cells) // (len(views) - 1)
        chosen, rows = [link.only(sample_rows(len(link.rows), most, rng)) for link in links], []
        for view, allowed in enumerate(shared):
            paired, every = (
                np.unique(np.concatenate([link.end(view) for link in own if view in link.views]))
                for own in (chosen, links)
            )
            others = np.setdiff1d(np.flatnonzero(allowed), every, assume_unique=True)
            others = others[sample_rows(len(others), max(max_cells - len(paired), 0), rng)]
            rows.append(rng.permutation(np.append(paired, others)))
        sizes = [len(view.points) for view in views]
        return cls(
            list(map(View.subset, views, rows)), [link.within(rows, sizes)[0] for link in chosen], settings, rows
        )

    def trials(self, score: Callable[[Trial], _Value], shares: Sequence[float] = (1,)) -> list[list[_Value]]:
        """Hide each fold, fit on each of the `shares` of the other pairs, and score; gives shares by folds."""
        smallest = min(len(link.rows) for link in self.links)
        if smallest <= FEWEST_ANCHORS:
            return [[] for _ in shares]
        # Folds stop once enough pairs of each link have been hidden.
        n_folds = min(N_FOLDS, smallest, -(-SMALL_SAMPLE * N_FOLDS // smallest))
        features, links = None, self.links
        if self.settings.refine:
            features = self._features
            links = weighed(features, [own[: _PARAMETERS.sample_cells] for own in features], links, _PARAMETERS)
        jobs = [(share, fold) for share in shares for fold in range(n_folds)]
        scores = parallel_map(lambda job: score(self._trial(*job, links, features)), jobs, "Hiding anchors")
        return [scores[start : start + n_folds] for start in range(0, len(jobs), n_folds)]

    @cached_property
    def _folds(self) -> list[np.ndarray]:
        """Deal the pairs into folds, such that a cell measured in three views is hidden from all links at once."""
        of_cells, folds = [np.full(len(view.points), -1) for view in self.views], []
        for link in self.links:
            known = np.maximum(*(of_cells[view][link.end(view)] for view in link.views))
            folds.append(np.where(known < 0, np.arange(len(known)) % N_FOLDS, known))
            for view in link.views:
                of_cells[view][link.end(view)] = folds[-1]
        return folds

    @cached_property
    def _features(self) -> list[np.ndarray]:
        """Describe each view once, since its geometry does not depend on the anchors."""
        return parallel_map(
            lambda view: describe(view, self.settings, _PARAMETERS, np.random.default_rng(0)).features, self.views
        )

    def _trial(self, share: float, fold: int, links: list[Link], features: list[np.ndarray] | None) -> Trial:
        used, hidden, rng = [], [], np.random.default_rng(fold)
        for link, folds in zip(links, self._folds, strict=True):
            given = link.source != "features"
            count = max(round(share * (len(folds) - np.bincount(folds).max())), FEWEST_ANCHORS + 1)
            used.append(link.only(rng.permutation(np.flatnonzero(folds != fold))[:count]) if given else link)
            hidden += [link.only(folds == fold)] * given
        if features is None:
            return Trial(fit.align(self.views, used, replace(self.settings, mass="auto"), rng).embeddings, used, hidden)
        samples = [own[: _PARAMETERS.sample_cells] for own in features]
        axes = CCA(features, samples, used, [np.ones(len(link.rows)) for link in used], _PARAMETERS).refined()
        shape = self.settings.n_components or _PARAMETERS.n_axes, self.settings.mu, _PARAMETERS
        return Trial(
            [coordinates(axes, view, own, samples[view], *shape) for view, own in enumerate(features)], used, hidden
        )
