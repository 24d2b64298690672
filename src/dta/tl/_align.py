"""Align two modalities."""

from collections.abc import Mapping
from dataclasses import asdict, replace
from typing import Any, Literal

import numpy as np
from mudata import MuData

from dta._core import pipeline
from dta._core.checks import check_settings, checked_domain
from dta._core.integration import correct
from dta._core.model import Alignment, CostName, Domain, Settings, SolverName, Status
from dta._core.reduce.recipes import RecipeName
from dta._data.anchors import anchor_rows
from dta._data.batch_outcome import batch_table, warn_of_uncorrected
from dta._data.cells import annotation, batches, by_modality, cells_of, check_unique, modality
from dta._data.edits import check_writable
from dta._data.inferred_anchors import anchor_source, inferred_rows
from dta._data.representation import graph_of, represent
from dta._data.write import check_key, is_record, stored_seed, write_alignment
from dta._warn import warn

_FEW_MATCHES = 0.25
_ENOUGH_TO_JUDGE = 20


def align(
    mdata: MuData,
    mod1: str = "rna",
    mod2: str = "atac",
    *,
    anchors: Any,
    labels_key: str | Mapping[str, str] | None = None,
    features_key: str | Mapping[str, str] | None = None,
    use_rep: str | Mapping[str, str] | None = None,
    layer: str | Mapping[str, str] | None = None,
    batch_key: str | Mapping[str, str] | None = None,
    recipe: RecipeName | Mapping[str, RecipeName] | None = None,
    n_comps: int | Mapping[str, int] | None = None,
    neighbors_key: str | Mapping[str, str] | None = None,
    weights_key: str | Mapping[str, str] | None = None,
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
    """Align two modalities from a few cells known in both, by Diffusion Transport Alignment (Duque et al., 2022).

    The options from `labels_key` to `weights_key` take one value, or a mapping by modality that may leave one out.

    Parameters
    ----------
    mdata
        Holds both modalities. Their matrices can be in memory, backed or Dask arrays, and never change.
    mod1, mod2
        The modalities to align.
    anchors
        The cells known to be the same: `"shared"` for every name in both modalities, the name of a boolean
        `.obs` column, a boolean mask over `mdata.obs_names`, cell names, or pairs of names (tuples, an
        n x 2 array or a two-column frame). Nothing else is taken as a sign that two cells are paired.
        Without paired cells, `"labels"` or `"features"` infers anchors from what the modalities share.
    labels_key
        For `anchors="labels"`: the `.obs` column of cell types. Any cell may lack one.
    features_key
        For `anchors="features"`: a data frame in `.obsm`, or another modality with the same cells, that holds gene
        activities or common markers. Otherwise the modality's own features are matched by name.
    use_rep
        An `.obsm` key, or `"X"`, to use as it stands. Otherwise the matrix is reduced as by :func:`dta.pp.reduce`.
    layer
        The layer to read in place of `.X`.
    batch_key
        The `.obs` column of batches, which are corrected within each modality before aligning, as by
        :func:`dta.tl.integrate`. A batch that cannot be corrected is named in a warning.
    recipe, n_comps
        See :func:`dta.pp.reduce`.
    neighbors_key
        Your own graph in place of the kernel: affinities in `.obsp`, or the `.uns` key of `scanpy.pp.neighbors`.
    weights_key
        The `.obs` column with each cell's mass, in the same unit on both sides. Otherwise each cell weighs 1.
    mass
        The share of the smaller side's non-anchor cells to transport. `"auto"` finds the knee of the cost curve.
    refine
        Improve on the published method and screen the anchors. `False` is the published method, exactly.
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
        The joint embedding. In the global one, a cell that is in both modalities has the mean of its two rows.
    `mdata[mod].obsm["dta_rep"]`
        The representation that was aligned.
    `mdata[mod1].obsm["X_dta_<mod2>"]`, and the reverse
        Each cell projected into the other modality's representation; NaN if it has no counterpart.
    `mdata[mod].obs["dta_status"]`
        `anchor`, `matched`, `surplus` (its kind exists on the other side, but ran out) or `no_counterpart`.
    `mdata[mod].obs["dta_partner"]`, `["dta_cost"]`, `["dta_confidence"]`
        The main partner's name, the cost of that pair, and a confidence from 0 to 1.
    `mdata.obsp["dta_coupling"]`
        The coupling from `mod1` to `mod2`. Read it with :func:`dta.get.coupling`.
    `mdata.uns["dta"]`
        Parameters, recipes, the mass and its cost curve, the anchors with their agreement, the solver's gap, and the
        `anchor_source`: `given`, or inferred from `labels` or `features`.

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
    mods = (mod1, mod2)
    _check_object(mdata, mods, key_added, copy)
    source = anchor_source(anchors, labels_key, features_key)
    rows = anchor_rows(mdata, mods, anchors) if source == "given" else None
    given = {
        "use_rep": use_rep,
        "layer": layer,
        "batch_key": batch_key,
        "recipe": recipe,
        "n_comps": n_comps,
        "neighbors_key": neighbors_key,
        "weights_key": weights_key,
    }
    options = {name: by_modality(value, mods, name, mdata) for name, value in given.items()}
    generator = np.random.default_rng(rng)
    domains, uncorrected, recipes = zip(
        *(
            _prepare(mdata, mod, generator, **{name: values[side] for name, values in options.items()})
            for side, mod in enumerate(mods)
        ),
        strict=True,
    )
    keys = {"labels_key": labels_key, "features_key": features_key}
    if rows is None:
        rows = inferred_rows(mdata, mods, domains, generator, layer=layer, **keys)
    options |= {name: by_modality(value, mods, name, mdata) for name, value in keys.items()}
    alignment = pipeline.align(domains[0], domains[1], rows, settings, generator)
    _warn_of_few_matches(alignment, settings)

    params = asdict(settings) | {"rng": stored_seed(rng)}
    params |= {name: _present(dict(zip(mods, values, strict=True))) or None for name, values in options.items()}
    target = mdata.copy() if copy else mdata
    write_alignment(
        target,
        key_added,
        mods,
        alignment,
        rows,
        points=[domain.points for domain in domains],
        uncorrected=uncorrected,
        record={"params": _present(params), "anchor_source": source, "recipes": dict(zip(mods, recipes, strict=True))},
    )
    return target if copy else None


def _check_object(mdata: MuData, mods: tuple[str, str], key: str, copy: bool) -> None:
    if modality(mdata, mods[0]) is modality(mdata, mods[1]):
        raise ValueError(f"{mods[0]!r} and {mods[1]!r} are the same object. Name two different modalities.")
    check_writable(mdata, copy)
    check_key(mdata, key, mods)
    for mod, adata in mdata.mod.items():
        check_unique(cells_of(adata, mod))
        if mod in mods and is_record(adata.uns.get(key)):
            warn(f"This overwrites the batch correction {key!r} of modality {mod!r}. Another `key_added` keeps both.")


def _prepare(
    mdata: MuData,
    mod: str,
    rng: np.random.Generator,
    *,
    batch_key: str | None,
    neighbors_key: str | None,
    weights_key: str | None,
    **how: Any,
) -> tuple[Domain, np.ndarray | None, dict[str, Any]]:
    """Give one side's domain, its points before batch correction if there was one, and its recipe."""
    adata = mdata.mod[mod]
    graph = graph_of(adata, mod, neighbors_key)
    weights = None if weights_key is None else annotation(mdata, mod, weights_key)
    batch = None if batch_key is None else batches(mdata, mod, batch_key)
    found = represent(adata, mod, rng=rng, **how)
    domain = checked_domain(found.points, found.empty, graph, weights, cells_of(adata, mod))
    if batch is None or len(batch[~found.empty].unique()) < 2:
        return domain, None, found.record
    codes = np.where(found.empty, -1, batch.codes)
    correction = correct(found.points, codes, rng=rng)
    remedy = "run `dta.tl.integrate` on this modality with `labels_key` and pass its result as `use_rep`"
    warn_of_uncorrected(batch_table(batch.categories, codes, correction), remedy, mod)
    return replace(domain, points=correction.points), found.points, found.record


def _warn_of_few_matches(alignment: Alignment, settings: Settings) -> None:
    unpaired = min(np.count_nonzero(side.status != Status.ANCHOR) for side in alignment.sides)
    if settings.mass == "auto" and alignment.mass < _FEW_MATCHES and unpaired >= _ENOUGH_TO_JUDGE:
        warn(
            f"Only {alignment.mass:.0%} of the smaller side's cells found a partner. Unless the sides hold mostly "
            "different populations, check the anchors with `dta.pl.anchors`, and give `batch_key` if they were "
            "measured in a run of their own."
        )


def _present(values: dict[str, Any]) -> dict[str, Any]:
    return {name: value for name, value in values.items() if value is not None}
