"""Describe one side's cells by their denoised components and their diffusion coordinates."""

from dataclasses import dataclass
from functools import partial

import numpy as np

from dta._core.graph.diffusion import Walk
from dta._core.graph.kernel import decay_kernel
from dta._core.graph.modes import diffusion_modes
from dta._core.graph.neighbors import nearest
from dta._core.linalg import sample_rows, standardize, unit_rows
from dta._core.model import Domain, Settings
from dta._core.reduce.chunks import Chunks
from dta._core.reduce.svd import principal_axes
from dta._core.refinement.bridge import undo_shift

_MOST_COMPONENTS = 50
#: The last of a long list of components is mostly noise, and every other one holds as much of it.
_NOISE_SHARE = 0.95
_NOISE_ONSET = (10, 25)
#: Keeps the strongest components, depth among them, from deciding alone which cells are neighbours.
_SCALE_POWER = 0.75
#: Cells that fill up to the first of these dimensions lie on a clean curve or sheet; from the second, in a cloud.
_DIMENSIONS = (3, 5)
_SHEET_COMPONENT_WEIGHT = 0.1
_MODES = 40
_MODE_DAMPING = 0.05
#: Larger graphs are merged into this many groups to find their modes.
_MODE_CELLS = 20_000
_SAMPLE_CELLS = 5_000


@dataclass(frozen=True)
class Geometry:
    """One side's diffusion process, and the features in which it is compared with the other side."""

    walk: Walk
    features: np.ndarray


def describe(domain: Domain, anchors: np.ndarray, settings: Settings, rng: np.random.Generator) -> Geometry:
    """Build the graph on denoised components, and join them with its slowest modes."""
    points = undo_shift(_components(domain.points, rng), anchors, rng)
    cloudiness = _cloudiness(points, rng)
    points = _denoise(points, cloudiness, rng)
    graph = domain.graph
    if graph is None:
        graph = decay_kernel(points, settings.n_neighbors, settings.alpha, whole_tail=False)
    walk = Walk(graph)
    # Straight lines cut across the folds of a curved sheet, so there the components say little.
    weight = _SHEET_COMPONENT_WEIGHT + (1 - _SHEET_COMPONENT_WEIGHT) * cloudiness
    return Geometry(walk, standardize(np.hstack([weight * points, _diffusion_coordinates(walk, points, rng)])))


def _components(points: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    centred = standardize(points)
    n_dims = centred.shape[1]
    n_axes = min(n_dims, _MOST_COMPONENTS)
    return centred @ principal_axes(Chunks.of(centred), np.zeros(n_dims), np.ones(n_dims), n_axes, rng)


def _cloudiness(points: np.ndarray, rng: np.random.Generator) -> float:
    """Grade the cells from sheet (0) to cloud (1) by their intrinsic dimension (Levina and Bickel, 2004)."""
    distances = nearest(np.unique(points[sample_rows(len(points), _SAMPLE_CELLS, rng)], axis=0), 10).distances + 1e-12
    if distances.shape[1] < 2:
        return 0.0
    dimension = 1 / max(np.log(distances[:, -1:] / distances[:, :-1]).mean(), 1e-6)
    return float(np.interp(dimension, _DIMENSIONS, (0, 1)))


def _denoise(points: np.ndarray, cloudiness: float, rng: np.random.Generator) -> np.ndarray:
    """Take the noise out of each component's variance; in a cloud, also even out the components and cells' lengths."""
    points = _components(points, rng)
    variances = np.maximum(points.var(axis=0), 1e-12)
    signal = variances - np.interp(len(variances), _NOISE_ONSET, (0, _NOISE_SHARE)) * variances.min()
    power = 1 - (1 - _SCALE_POWER) * cloudiness
    return standardize(unit_rows(points * np.sqrt(signal**power / variances).astype(np.float32), cloudiness))


def _diffusion_coordinates(walk: Walk, points: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Weigh the modes as a sum of the walk over all times does, damped so that an isolated cluster cannot take over."""
    n = len(points)
    rough = partial(diffusion_modes, n_modes=_MODES, rng=rng, tolerance=1e-2)
    if n <= _MODE_CELLS:
        values, modes = rough(walk.kernel)
    else:
        groups = nearest(points[sample_rows(n, _MODE_CELLS, rng)], 1, points).indices[:, 0]
        groups = np.unique(groups, return_inverse=True)[1]
        values, modes = rough(walk.merged(groups))
        modes = walk.smooth(modes[groups], 2)
    gaps = np.maximum(1 - values, 1e-7)
    return standardize(modes / np.sqrt(gaps + _MODE_DAMPING * gaps[-1]))
