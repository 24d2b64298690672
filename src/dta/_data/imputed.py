"""Predict features of one side for the cells of others, and score each feature on hidden anchors."""

import numpy as np
from anndata import AnnData

from dta._core.graph.neighbors import kmeans
from dta._core.memory import require_memory
from dta._core.model import Status
from dta._core.predict.imputation import Imputer, Validator
from dta._core.predict.voting import Voters
from dta._core.reduce.chunks import dense
from dta._data.cells import stack_tables
from dta._data.joining import table_of
from dta._data.labels import has_labels, labelled_side, read_labels
from dta._data.measurements import measurements, read_columns
from dta._data.problem import known_pairs, read_problem
from dta._data.result import Result, Side
from dta._progress import track

#: Features are read and predicted in blocks of about this many values.
BLOCK_VALUES = 32_000_000
#: What finding and weighing one cell's neighbours takes.
_NEIGHBOR_BYTES = 3_000
_CLUSTERS = 12


def imputed(
    result: Result,
    donor: Side,
    targets: list[Side],
    columns: np.ndarray,
    *,
    layer: str | None,
    normalize: bool,
    labels_key: str | None,
    rng: np.random.Generator,
) -> AnnData:
    """Give the cells of the `targets` by the `columns` of `donor`. A cell in several takes the first's prediction."""
    n_cells = sum(side.adata.n_obs for side in targets)
    most_cells = max(n_cells, donor.adata.n_obs)
    width = min(max(1, BLOCK_VALUES // most_cells), len(columns))
    require_memory(
        n_cells * (4.0 * len(columns) + _NEIGHBOR_BYTES) + 20.0 * most_cells * width,
        f"Imputing {len(columns):,} features of {donor.cells.owner} for {n_cells:,} cells",
        "Name fewer `features` at a time.",
    )
    values = measurements(result, donor, layer, normalize=normalize)
    imputers = [_imputer(result, donor, side) for side in targets]
    validator = _validator(result, donor, targets, labels_key, rng)
    obs = targets[0].adata.obs.copy() if len(targets) == 1 else stack_tables([side.adata.obs for side in targets])
    first = ~obs.index.duplicated()
    predicted, scores = np.empty((first.sum(), len(columns)), np.float32), np.full((2, len(columns)), np.nan)
    for start in track(range(0, len(columns), width), "Imputing"):
        block = slice(start, start + width)
        known = dense(read_columns(values.chunks, columns[block]))
        measured = values.measured[:, columns[block]][values.codes]
        predicted[:, block] = np.concatenate([imputer(known, measured) for imputer in imputers])[first]
        if validator is not None:
            scores[:, block] = validator(known, measured)
    var = table_of(donor.adata, "var").iloc[columns]
    var = var.assign(held_out_correlation=scores[0], held_out_correlation_within_types=scores[1])
    embedding = np.concatenate([side.embedding for side in targets])[first]
    return AnnData(predicted, obs=obs[first].copy(), var=var, obsm={result.keys.embedding: embedding})


def _imputer(result: Result, donor: Side, side: Side) -> Imputer:
    if side is donor:  # for the features that a cell's own data set lacks
        served = ~side.empty & ((side.status != Status.NO_COUNTERPART) | (side.mod is not None))
        return Imputer(side.embedding, ~side.empty, side.embedding, np.flatnonzero(served), np.empty((0, 2), int))
    pair = result.pair(donor.mod, side.mod)
    donors, served = (pair.side(str(own.mod)).status != Status.NO_COUNTERPART for own in (donor, side))
    if not (donors.any() and served.any()):
        raise ValueError(f"No cell of {side.cells.owner} has a counterpart left in {donor.cells.owner} to impute from.")
    return Imputer(
        donor.embedding, donors, side.embedding, np.flatnonzero(served), known_pairs(result, donor, side, inferred=True)
    )


def _validator(
    result: Result, donor: Side, targets: list[Side], labels_key: str | None, rng: np.random.Generator
) -> Validator | None:
    """Prepare to score on the first target that has cells measured in `donor` too."""
    side = next((side for side in targets if side is not donor and len(known_pairs(result, donor, side))), None)
    if side is None:
        return None
    if labels_key is None:
        types = kmeans(donor.embedding, _CLUSTERS)
    else:
        labelled = donor if has_labels(result, donor, labels_key) else labelled_side(result, labels_key, None)
        labels = read_labels(result, labelled, labels_key)
        types = labels.codes.astype(np.intp) if labelled is donor else np.full(donor.adata.n_obs, -1)
        asked = np.intersect1d(np.flatnonzero(types < 0), known_pairs(result, donor, side)[:, 0])
        voters = Voters.among(labelled.embedding, labels.codes.astype(np.intp), len(labels.categories), ~labelled.empty)
        types[asked] = voters.vote(donor.embedding[asked]).argmax(axis=1)
    return Validator.of(read_problem(result, rng), result.index(donor), result.index(side), types)
