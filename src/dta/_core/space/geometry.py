"""Describe one view's cells by their denoised components and their diffusion coordinates."""

from dataclasses import dataclass

import numpy as np
from scipy.optimize import isotonic_regression

from dta._core.graph.diffusion import Walk
from dta._core.graph.kernel import decay_kernel
from dta._core.graph.modes import diffusion_modes
from dta._core.graph.neighbors import nearest
from dta._core.linalg import standardize, unit_rows
from dta._core.model import Settings, View
from dta._core.reduce.svd import leading_axes
from dta._core.sizes import DIMENSIONS, NEIGHBORS, SAMPLE
from dta._core.space.parameters import Parameters


@dataclass(frozen=True)
class Geometry:
    """One view's diffusion process, and the features in which it is compared with the others."""

    #: The denoised components, on which the graph is built.
    points: np.ndarray
    walk: Walk
    features: np.ndarray


def describe(view: View, settings: Settings, parameters: Parameters, rng: np.random.Generator) -> Geometry:
    """Build the graph on denoised components, and join them with its slowest modes."""
    points = at_natural_scale(standardize(view.points))
    points = points @ leading_axes(points, DIMENSIONS)
    cloudiness = _cloudiness(points)
    points = _denoise(points, cloudiness, parameters)
    graph = view.graph
    if graph is None:
        graph = decay_kernel(points, settings.n_neighbors, settings.alpha, whole_tail=False)
    # Straight lines cut across the folds of a curved sheet, so there the components say little.
    features = [(0.1 + 0.9 * cloudiness) * points]
    if parameters.n_modes:
        values, modes = diffusion_modes(graph, parameters.n_modes, rng, tolerance=1e-2)
        # Weighted as by a sum of the walk over all times, but damped so that an isolated cluster cannot take over.
        gaps = np.maximum(1 - values, 1e-7)
        features.append(standardize(modes / np.sqrt(gaps + 0.05 * gaps[-1])))
    return Geometry(points, Walk(graph), standardize(np.hstack(features)))


def at_natural_scale(centred: np.ndarray) -> np.ndarray:
    """Undo the whitening of ordered components, which hides which of them are noise. Others are left as they are.

    At their natural scale all hold the same noise, so each is scaled by what its neighbours on the rest cannot predict.
    """
    sample = centred[:: -(-len(centred) // SAMPLE)]
    spreads, n_dims = np.std(sample, axis=0), centred.shape[1]
    if n_dims < 10 or len(sample) < 50 or np.quantile(spreads, 0.9) >= 1.2 * np.quantile(spreads, 0.1):
        return centred
    # Standardised markers have equal variances too, but unlike components they are correlated.
    if not spreads.all() or np.mean(np.corrcoef(sample.T) ** 2) > 1 / n_dims + 0.005 + 2 / len(sample):
        return centred
    sample, folds, scales = sample / spreads, np.arange(n_dims) % 5, np.arange(1, n_dims + 1) ** -0.5
    for _ in range(2):
        predicted = np.empty_like(sample)
        for own in (folds == fold for fold in range(5)):
            predicted[:, own] = sample[:, own][nearest((sample * scales)[:, ~own], NEIGHBORS).indices].mean(axis=1)
        explained = np.maximum(np.mean(predicted * sample, axis=0) / (predicted.std(axis=0) + 1e-9), 0)
        scales = (1 - np.minimum(isotonic_regression(explained, increasing=False).x, 0.9)) ** -0.5
    return standardize(centred * scales.astype(np.float32))


def _cloudiness(points: np.ndarray) -> float:
    """Grade the cells from sheet (0) to cloud (1) by their intrinsic dimension (Levina and Bickel, 2004)."""
    distances = nearest(np.unique(points[:: -(-len(points) // SAMPLE)], axis=0), 10).distances + 1e-12
    if distances.shape[1] < 2:
        return 0.0
    dimension = 1 / max(np.log(distances[:, -1:] / distances[:, :-1]).mean(), 1e-6)
    return float(np.interp(dimension, (3, 5), (0, 1)))


def _denoise(points: np.ndarray, cloudiness: float, parameters: Parameters) -> np.ndarray:
    """Take the noise out of each component's variance; in a cloud, also even out the components and cells' lengths."""
    variances = np.maximum(points.var(axis=0), 1e-12)
    signal = variances - np.interp(len(variances), (10, 25), (0, parameters.noise_share)) * variances.min()
    power = 1 - (1 - parameters.scale_power) * cloudiness
    return standardize(unit_rows(points * np.sqrt(signal**power / variances).astype(np.float32), cloudiness))
