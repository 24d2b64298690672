"""Building a MuData quietly on every supported version of mudata."""

import warnings
from collections.abc import Mapping

from anndata import AnnData
from mudata import MuData


def new_mudata(modalities: Mapping[str, AnnData]) -> MuData:
    """Join modalities without mudata 0.3's notice that 0.4 no longer copies their columns to `.obs`."""
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "From 0.4 .update", FutureWarning)
        return MuData(dict(modalities))
