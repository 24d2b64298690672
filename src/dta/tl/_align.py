"""Align modalities."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict
from typing import Any, Literal

import numpy as np
from mudata import MuData

from dta._core import fit
from dta._core.checks import check_settings
from dta._core.links.graph import bridge_numbers, check_connected
from dta._core.model import CostName, Settings, SolverName
from dta._core.reduce.recipes import RecipeName
from dta._data.anchors import given_links
from dta._data.batch_design import read_batches
from dta._data.cells import by_modality, cells_of, check_unique, choose_modalities, warn_of_left_out
from dta._data.edits import check_writable
from dta._data.features import GeneAnnotation
from dta._data.inferred_anchors import Evidence, inferred_links
from dta._data.joining import in_memory_tables
from dta._data.views import read_view
from dta._data.write import check_key, stored_params, warn_of_replacing, write_alignment


def align(
    mdata: MuData,
    mod1: str | None = None,
    mod2: str | None = None,
    *mods: str,
    anchors: Any,
    labels_key: str | Mapping[str, str] | None = None,
    features_key: str | Mapping[str, str] | None = None,
    use_rep: str | Mapping[str, str] | None = None,
    layer: str | Mapping[str, str] | None = None,
    batch_key: str | Sequence[str] | Mapping[str, str | Sequence[str]] | None = None,
    keep: str | Mapping[str, str] | None = None,
    recipe: RecipeName | Mapping[str, RecipeName] | None = None,
    n_comps: int | Mapping[str, int] | None = None,
    neighbors_key: str | Mapping[str, str] | None = None,
    weights_key: str | Mapping[str, str] | None = None,
    gene_annotation: GeneAnnotation | None = None,
    feature_map: Mapping[str, str | Sequence[str]] | None = None,
    mass: float | Literal["auto"] = Settings.mass,
    refine: bool = Settings.refine,
    n_neighbors: int = Settings.n_neighbors,
    alpha: float = Settings.alpha,
    t: int = Settings.t,
    cost: CostName = Settings.cost,
    epsilon: float = Settings.epsilon,
    mu: float = Settings.mu,
    n_components: int | None = Settings.n_components,
    solver: SolverName = Settings.solver,
    key_added: str = "dta",
    rng: int | np.random.Generator | None = 0,
    copy: bool = False,
) -> MuData | None:
    """Put two or more modalities in one space from a few paired cells, by Diffusion Transport Alignment.

    The options from `labels_key` to `weights_key` take one value, or a mapping by modality that may leave some out.

    Parameters
    ----------
    mdata
        Holds the modalities. Their matrices can be in memory, backed or Dask arrays, and never change.
    mod1, mod2, *mods
        The modalities to align. Two of them may meet only through a third. By default `rna` and `atac`, or the
        only two that the object has.
    anchors
        The cells known to be the same: `"shared"` for every name in two modalities, the name of a boolean `.obs`
        column, a boolean mask over `mdata.obs_names`, cell names, or rows of names (tuples, an array or a frame with
        a column for each modality, and `None` where a cell was not measured). Nothing else is taken as a sign that
        cells are paired. `"labels"` or `"features"` infers anchors from what the modalities share, and a list such
        as `["anchor", "features"]` uses several kinds together.
    labels_key
        The `.obs` column of cell types from which anchors are inferred. Any cell may lack one.
    features_key
        A data frame in `.obsm`, or another modality with the same cells, that holds gene activities or common markers
        to infer anchors from. Otherwise `"features"` links the modalities' own: by name, and antibodies to genes.
    use_rep
        An `.obsm` key, or `"X"`, to use as it stands. Otherwise the matrix is reduced as by :func:`dta.pp.reduce`.
    layer
        The layer to read in place of `.X`.
    batch_key
        One or more `.obs` columns of batches, which are corrected within each modality before aligning, as by
        :func:`dta.tl.integrate`. A batch that cannot be corrected is named in a warning.
    keep
        An `.obs` column of biology, such as a disease, whose differences that correction preserves.
    recipe, n_comps
        See :func:`dta.pp.reduce`.
    neighbors_key
        Your own graph in place of the kernel: affinities in `.obsp`, or the `.uns` key of `scanpy.pp.neighbors`.
    weights_key
        The `.obs` column with each cell's mass, in the same unit on both sides. Otherwise each cell weighs 1.
    gene_annotation
        A GTF or BED file, or a frame, by which peaks are linked to genes to infer anchors.
    feature_map
        Your own links, such as `{"my antibody": "CD8A"}`. They outrank the built-in ones.
    mass
        The share of the smaller side's non-anchor cells to transport. `"auto"` finds the knee of the cost curve.
    refine
        Improve on the published method and screen the anchors. `False` is the published method
        (Duque et al., 2022), exactly, and takes two modalities.
    n_neighbors, alpha
        The neighbour whose distance is a cell's bandwidth, and how fast the kernel decays beyond it.
    t
        Steps of diffusion to the anchors: for the cost with `refine=False`, and otherwise for the confidence.
    cost
        How two cells' diffusions to the anchors are compared. All but the default need `refine=False`.
    epsilon
        Entropic regularisation. 0 gives hard matches; larger values spread a cell over more partners.
    mu
        How much of each modality's own geometry the embedding keeps, from 0 to 1, against what the two share.
    n_components
        Dimensions of the joint embedding. The method chooses by default.
    solver
        `"exact"`, `"nested"` for large data, or `"auto"` to choose by size.
    key_added
        Replaces `dta` in the names of the slots.
    rng
        A seed or a generator.
    copy
        Return a copy with the results and leave `mdata` as it is.

    Returns
    -------
    The copy if `copy` is set. These slots are written, all or none:

    `mdata[mod].obsm["X_dta"]`, `mdata.obsm["X_dta"]`
        The joint embedding. In the global one, a cell that is in several modalities has the mean of its rows.
    `mdata[mod].obsm["dta_rep"]`
        The representation that was aligned.
    `mdata[mod].obsm["X_dta_<other>"]`
        Each cell projected into another modality's representation; NaN if it has no counterpart there.
    `mdata[mod].obs["dta_support"]`
        From 0 to 1, how well the anchors cover the cell. Under 0.5 it has no counterpart.
    `mdata[mod].obs["dta_status"]`
        `anchor`, `matched`, `surplus` (its kind exists on the other side, but ran out) or `no_counterpart`.
    `mdata[mod].obs["dta_partner"]`, `["dta_cost"]`, `["dta_confidence"]`
        The main partner's name, the cost of that pair, and a confidence from 0 to 1. With three or more modalities,
        each column is written for each other modality, as in `dta_partner_atac`.
    `mdata.obsp["dta_coupling"]`
        The coupling from `mod1` to `mod2`, and one for each further pair. Read them with :func:`dta.get.coupling`.
    `mdata.uns["dta"]`
        Parameters, recipes, the batches, the anchors with their agreement, and the transport's mass, curve and gap.

    Examples
    --------
    >>> import anndata, dta, mudata, numpy as np
    >>> time = np.linspace(0, 3, 200)
    >>> line, arc = anndata.AnnData(np.c_[time, time]), anndata.AnnData(np.c_[np.cos(time), np.sin(time)])
    >>> line.var_names, arc.var_names = ["a", "b"], ["x", "y"]
    >>> mdata = mudata.MuData({"line": line, "arc": arc})
    >>> dta.tl.align(mdata, "line", "arc", anchors=mdata.obs_names[::10], use_rep="X")
    >>> mdata["line"].obsm["X_dta_arc"].shape
    (200, 2)
    """
    settings = Settings(mass, refine, n_neighbors, alpha, t, cost, epsilon, mu, n_components, solver)
    check_settings(settings)
    names = choose_modalities(mdata, mod1, mod2, *mods)
    if len(names) > 2 and not refine:
        raise ValueError("The published method, `refine=False`, takes two modalities. Name two, or drop it.")
    check_writable(mdata, copy)
    check_key(mdata, key_added, names)
    for mod, adata in mdata.mod.items():
        check_unique(cells_of(in_memory_tables(adata), mod))
    evidence = Evidence.of(anchors, labels_key, features_key, gene_annotation, feature_map)
    links = [] if evidence.pairs is None else given_links(mdata, names, evidence.pairs)
    if labels_key is None and not evidence.use_features:
        check_connected([cells_of(mdata.mod[mod], mod).owner for mod in names], links)
    reading = {"use_rep": use_rep, "layer": layer, "recipe": recipe, "n_comps": n_comps}
    reading |= {"neighbors_key": neighbors_key, "weights_key": weights_key}
    others = {"batch_key": batch_key, "keep": keep, "labels_key": labels_key, "features_key": features_key}
    options = {name: by_modality(value, names, name, mdata) for name, value in (reading | others).items()}
    if keep is not None and not any(options["batch_key"]):
        raise ValueError("`keep` says what a batch correction must preserve, so it needs `batch_key`.")
    designs = [read_batches(mdata, *own) for own in zip(names, options["batch_key"], options["keep"], strict=True)]

    generator, prepared = np.random.default_rng(rng), []
    for place, (mod, design) in enumerate(zip(names, designs, strict=True)):
        bridges = bridge_numbers(place, mdata.mod[mod].n_obs, links) if refine else None
        how = {name: options[name][place] for name in reading}
        prepared.append(read_view(mdata, mod, design, generator, bridges=bridges, **how))
    views = [own.view for own in prepared]
    links += inferred_links(mdata, names, views, links, evidence, options, settings, generator)
    alignment = fit.align(views, links, settings, generator)

    by_name = {name: stored_params(dict(zip(names, values, strict=True))) or None for name, values in options.items()}
    record = {
        "params": stored_params(asdict(settings) | by_name, rng),
        "anchor_source": ", ".join(dict.fromkeys(link.source for link in links)),
        "recipes": {mod: own.recipe for mod, own in zip(names, prepared, strict=True)},
        "batches": {mod: own.batches for mod, own in zip(names, prepared, strict=True) if own.batches is not None},
    }
    warn_of_replacing(mdata, key_added, names)
    if mod1 is None and mod2 is None:
        warn_of_left_out(mdata, names)
    target = mdata.copy() if copy else mdata
    uncorrected = [own.uncorrected for own in prepared]
    write_alignment(target, key_added, names, alignment, links, views=views, uncorrected=uncorrected, record=record)
    return target if copy else None
