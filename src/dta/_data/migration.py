"""Read what earlier formats stored. Nothing is written back."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from dta._core.model import Status


def current_recipe(recipe: Mapping[str, Any], points: np.ndarray) -> Mapping[str, Any]:
    """Complete a recipe of format 1, whose reduction lacks what new cells with missing features need."""
    reduction = recipe.get("reduction")
    if reduction is None or "weights" in reduction:
        return recipe
    # The features' own weights were not kept. One for all still gives the axes unit length.
    weight = np.linalg.norm(reduction["loadings"], axis=0).mean()
    added = {"weights": np.full(len(reduction["kept"]), weight), "covariance": np.atleast_2d(np.cov(points.T))}
    return {**recipe, "reduction": {**reduction, **added}}


def support_of_format_1(status: np.ndarray) -> np.ndarray:
    """Format 1 knew only whether a cell has a counterpart."""
    return (status != Status.NO_COUNTERPART).astype(np.float32)
