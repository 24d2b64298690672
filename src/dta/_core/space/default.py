"""The default method: a space learned from the links, diffusion coordinates and soft transport."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from dta._core import correct
from dta._core.correct.local import fit_layers
from dta._core.linalg import sample_rows, standardize, unit_rows
from dta._core.links import screening
from dta._core.links.graph import are_connected
from dta._core.model import LEAST_SUPPORT, Link, Settings, Space, View
from dta._core.reduce.svd import leading_axes
from dta._core.sizes import SMALL_SAMPLE
from dta._core.space.cca import CCA, Axes
from dta._core.space.evidence import reliability, support_by_view
from dta._core.space.landmarks import Landmarks, find_landmarks
from dta._core.space.parameters import Parameters
from dta._core.transport.cost import PointCost

#: Axes along which cells without a counterpart are spread by their own structure.
_PRIVATE_AXES = 3


def learn_space(
    views: Sequence[View], links: Sequence[Link], settings: Settings, parameters: Parameters, rng: np.random.Generator
) -> Space:
    """Fit the space on each view's landmarks, then encode all its cells."""
    sets = find_landmarks(views, links, settings, parameters, rng)
    features, sizes = [own.geometry.features for own in sets], [len(view.points) for view in views]
    kept = [link.within([own.rows for own in sets], sizes) for link in links]
    fitted, seen = [link for link, _ in kept], [marks for _, marks in kept]
    strong = [link for link in fitted if len(link.rows) >= screening.FEWEST_TO_REFUSE]
    for link in (link for link in fitted if link.source == "given"):
        if len(link.rows) < screening.FEWEST_TO_REFUSE and are_connected(len(views), strong):
            continue  # nothing hangs on these few
        ends = [features[view][link.end(view)] for view in link.views]
        screening.check_dependence(ends[0], ends[1], " and ".join(views[view].name for view in link.views), rng)

    fixed = np.random.default_rng(0)  # what is set aside or found absent must not hang on the seed
    samples = [own[sample_rows(len(own), parameters.sample_cells, fixed)] for own in features]
    fitted = screening.weighed(features, samples, fitted, parameters)
    scores, trust = screening.screen(features, samples, fitted, parameters)
    rough = CCA(features, samples, fitted, trust, parameters).from_links()
    places = [rough.directions(view, own, parameters) for view, own in enumerate(features)]
    scores = [_with_unseen(*own, sets, places) for own in zip(links, seen, scores, strict=True)]
    suspect = [screening.trust(own) < 0.5 * parameters.screen for own in scores]
    links = [
        replace(link, agreement=own) if link.agreement is None else link
        for link, own in zip(links, scores, strict=True)
    ]
    trusted = [link.only(~out) for link, out in zip(links, suspect, strict=True)]
    support, lopsided = support_by_view(sets, trusted, places, parameters)
    shared = [own.max(axis=1) >= LEAST_SUPPORT for own in support]
    # Transport and mixing would spread a population that is rare opposite over the others.
    balanced = [own & ~out for own, out in zip(shared, lopsided, strict=True)]

    samples = [
        own[rng.permutation(np.flatnonzero(kept))[: parameters.sample_cells]]
        for own, kept in zip(features, balanced, strict=True)
    ]
    axes = CCA(features, samples, fitted, trust, parameters).refined()
    embeddings = _embed(axes, features, samples, shared, balanced, settings, parameters, rng)
    embeddings = [own.encode(embedding) for own, embedding in zip(sets, embeddings, strict=True)]
    return Space(
        cost=lambda first, second: PointCost(embeddings[first], embeddings[second]),
        embed=lambda _: embeddings,
        support=[own.spread(covered) for own, covered in zip(sets, support, strict=True)],
        transportable=[np.ones(size, bool) for size in sizes],
        reliability=[reliability(view, own, trusted, settings.t) for view, own in enumerate(sets)],
        agreement=[np.asarray(link.agreement) for link in links],
        suspect=suspect,
    )


def coordinates(
    axes: Axes, view: int, features: np.ndarray, sample: np.ndarray, n_axes: int, mu: float, parameters: Parameters
) -> np.ndarray:
    """Place one view's cells on the shared axes, at the size of the others'."""
    # A larger `mu` keeps more of the axes on which the views agree less: more of each one's own geometry.
    shape = n_axes, 2 * (1 - mu) * parameters.axis_power
    size = np.sqrt(np.mean(np.sum(axes.coordinates(view, sample, *shape) ** 2, axis=1)))
    return unit_rows(axes.coordinates(view, features, *shape) / (size or 1), parameters.length_power)


def _with_unseen(
    link: Link, seen: np.ndarray, scores: np.ndarray, sets: Sequence[Landmarks], places: Sequence[np.ndarray]
) -> np.ndarray:
    """Add the agreement of the pairs that were not among the landmarks, and so are held out already."""
    if seen.all():
        return scores
    ends = [unit_rows(sets[view].placed_only(link.end(view)[~seen], places[view])) for view in link.views]
    strangers = [places[view][sets[view].owners[:: -(-len(sets[view].owners) // SMALL_SAMPLE)]] for view in link.views]
    every = np.empty(len(seen))
    every[seen], every[~seen] = scores, screening.agreement(ends, strangers)
    return every


def _embed(
    axes: Axes,
    features: Sequence[np.ndarray],
    samples: Sequence[np.ndarray],
    shared: Sequence[np.ndarray],
    balanced: Sequence[np.ndarray],
    settings: Settings,
    parameters: Parameters,
    rng: np.random.Generator,
) -> list[np.ndarray]:
    """Place the landmarks, mix the views' `balanced` cells, and lift the private cells clear."""
    n_views, n_extra = len(features), 0 if all(map(np.all, shared)) else len(features) - 1 + _PRIVATE_AXES
    n_axes = parameters.n_axes
    if settings.n_components:
        n_extra = min(n_extra, settings.n_components // 3)
        n_axes = settings.n_components - n_extra
    embeddings = [
        coordinates(axes, view, features[view], samples[view], n_axes, settings.mu, parameters)
        for view in range(n_views)
    ]
    if parameters.mix:
        # One linear map a view leaves the views in separate patches within a population, as batches would be.
        sizes = list(map(np.count_nonzero, balanced))
        together = np.concatenate([own[kept] for own, kept in zip(embeddings, balanced, strict=True)])
        mixed = fit_layers(together, np.repeat(np.arange(n_views), sizes), rng, correct.DEFAULTS)[1]
        for own, kept, moved in zip(embeddings, balanced, np.split(mixed, np.cumsum(sizes)[:-1]), strict=True):
            own[kept] = moved
    # The corners of a simplex keep the views' private cells as far from each other as can be.
    corners = np.eye(n_views) - 1 / n_views
    corners = unit_rows(corners @ leading_axes(corners, n_views - 1))
    extras = map(_private_axes, features, shared, corners)
    return [np.hstack([own, extra[:, :n_extra]]) for own, extra in zip(embeddings, extras, strict=True)]


def _private_axes(features: np.ndarray, shared: np.ndarray, direction: np.ndarray) -> np.ndarray:
    """Lift private cells off the shared space, which knows nothing of them, and spread them by their own structure."""
    axes = np.zeros((len(features), len(direction) + _PRIVATE_AXES), np.float32)
    if not shared.all():
        own = standardize(features[~shared])
        spread = np.hstack([np.tile(direction, (len(own), 1)), standardize(own @ leading_axes(own, _PRIVATE_AXES)) / 2])
        axes[~shared, : spread.shape[1]] = spread
    return axes
