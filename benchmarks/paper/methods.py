"""The methods that are compared, behind one call."""

import numpy as np

import dta

from .problem import Domains, Matching
from .spectral import procrustes, ssma

#: The methods that align, and the two references that only train regressions.
ALIGNERS = {
    "default": "DTA, default",
    "published": "DTA, refine=False",
    "ssma": "SSMA",
    "procrustes": "MA-PA",
    "magan": "MAGAN",
}
METHODS = {**ALIGNERS, "prior": "Anchors only", "all": "All pairs"}


def match(
    method: str, domains: Domains, anchors: np.ndarray, *, partial: bool, magan_steps: int, rng: np.random.Generator
) -> Matching:
    """Run one of `ALIGNERS`. DTA chooses its mass if the problem is `partial`, and otherwise transports all."""
    if method == "magan":
        from .magan import magan  # the only one that needs PyTorch

        return magan(domains, anchors, rng, magan_steps)
    if method in ("ssma", "procrustes"):
        return (ssma if method == "ssma" else procrustes)(domains, anchors, rng)
    model = dta.DTA(refine=method == "default", mass="auto" if partial else 1.0, rng=rng)
    model.fit(domains.first, domains.second, anchors)
    return Matching(
        model.coupling_, model.projections_[0], np.vstack(model.embeddings_), np.array(model.curve_), model.mass_
    )
