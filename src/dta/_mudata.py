"""Building and saving a MuData quietly on every supported version of mudata."""

import warnings
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any

from anndata import AnnData
from mudata import MuData


@contextmanager
def quietly() -> Iterator[None]:
    """Hide mudata's notices that do not bear on our results."""
    with warnings.catch_warnings():
        # A gene and its protein often share a name, and we only ever look features up within a modality.
        warnings.filterwarnings("ignore", ".*var_names are (not unique|intersecting)", UserWarning)
        warnings.filterwarnings("ignore", "From 0.4 .update", FutureWarning)
        yield


def new_mudata(modalities: Mapping[str, AnnData], **slots: Any) -> MuData:
    """Join modalities."""
    with quietly():
        return MuData(dict(modalities), **slots)
