"""Normalise and reduce a modality."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np
from anndata import AnnData
from mudata import MuData

from dta._core.reduce.recipes import RecipeName
from dta._data.cells import adata_of, as_list, by_modality
from dta._data.edits import Edit, apply, check_name, check_writable, writable
from dta._data.joining import in_memory_tables
from dta._data.representation import probes, represent


def reduce(
    data: AnnData | MuData,
    mod: str | Sequence[str] | None = None,
    *,
    layer: str | Mapping[str, str] | None = None,
    recipe: RecipeName | Mapping[str, RecipeName] | None = None,
    n_comps: int | Mapping[str, int] | None = None,
    key_added: str = "X_reduced",
    rng: int | np.random.Generator | None = 0,
    copy: bool = False,
) -> AnnData | MuData | None:
    """Normalise by a recipe that suits the modality, then reduce by truncated SVD.

    :func:`dta.tl.align` does this itself. Call it to inspect the components, or to compute them once and pass
    `use_rep="X_reduced"` to several runs. Logs and depth-normalised values give about what their counts would.

    Parameters
    ----------
    data
        Its matrices can be in memory, backed or Dask arrays. They never change, and sparse ones stay sparse.
    mod
        The modalities of a MuData to reduce; all by default. For an AnnData, the name of its modality.
    layer
        The layer to read in place of `.X`. This and the next two options also take a mapping by modality.
    recipe
        `"rna"`: depth normalisation, log and variable genes. `"atac"`: TF-IDF, without the components that
        track depth. `"protein"`: centred log ratio. `"cytometry"`: arcsinh. `"components"`: as they are.
        `"scale"`: unit variance.
        By default it follows from `feature_types`, the features' names, the values and the modality's name.
    n_comps
        The most components to keep. By default 30, and panels of up to 50 features skip the SVD.
    key_added
        The name of both slots.
    rng
        A seed or a generator.
    copy
        Return a copy with the results and leave `data` as it is.

    Returns
    -------
    The copy if `copy` is set. Each modality gets:

    `.obsm["X_reduced"]`
        The components. An empty cell has zeros.
    `.uns["X_reduced"]`
        The recipe and the fitted transform.

    Examples
    --------
    >>> import anndata, dta, numpy as np
    >>> adata = anndata.AnnData(np.random.default_rng(0).poisson(0.5, (100, 300)))
    >>> dta.pp.reduce(adata, recipe="rna", n_comps=5)
    >>> adata.obsm["X_reduced"].shape
    (100, 5)
    """
    check_writable(data, copy)
    check_name(key_added)
    generator = np.random.default_rng(rng)
    mods: list = [mod]
    options: dict[str, list] = {"layer": [layer], "recipe": [recipe], "n_comps": [n_comps]}
    if isinstance(data, MuData):
        mods = list(data.mod) if mod is None else as_list(mod)
        options = {name: by_modality(value, mods, name, data) for name, (value,) in options.items()}
    found = []
    for at, name in enumerate(mods):
        how = {option: values[at] for option, values in options.items()}
        reduced = represent(in_memory_tables(adata_of(data, name)), name, rng=generator, **how)
        # Its sample of measurements would stay in memory while the next modality is reduced.
        reduced = replace(reduced, measurements=None)
        found.append(reduced)
    target = data.copy() if copy else data
    edits = []
    for name, reduced in zip(mods, found, strict=True):
        adata, placed = writable(target, name)
        edits += [
            *placed,
            Edit(adata, "obsm", key_added, reduced.points),
            Edit(adata, "uns", key_added, reduced.record | {"probes": probes(adata.obs_names, reduced.points)}),
        ]
    apply(edits)
    return target if copy else None
