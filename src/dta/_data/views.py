"""Read one modality, or one AnnData, and remove its batch effects: the start of `align` and of `integrate`."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd
import scipy.sparse as sp
from anndata import AnnData
from mudata import MuData

from dta._core import fit
from dta._core.checks import checked_view
from dta._core.correct import Correction, correct_values
from dta._core.links.screening import pair_dependence
from dta._core.model import View
from dta._core.reduce.chunks import dense
from dta._data.batch_design import BatchDesign
from dta._data.batch_outcome import batch_table, warn_of_uncorrected
from dta._data.cells import adata_of, annotation, cells_of
from dta._data.matrices import graph_of
from dta._data.measurements import Values
from dta._data.representation import Representation, represent
from dta._warn import warn

_FEWEST_PAIRS = 30


@dataclass(frozen=True)
class Prepared:
    """A view, with how it came about."""

    view: View
    found: Representation
    design: BatchDesign
    correction: Correction | None
    #: What became of each batch, or of an undeclared bridge and the other cells.
    batches: pd.DataFrame | None

    @property
    def recipe(self) -> dict[str, Any]:
        """The entry for `.uns`."""
        return self.found.record_after(self.correction)

    @property
    def uncorrected(self) -> np.ndarray | None:
        """The components without the correction, if there was one."""
        return None if self.correction is None else self.found.uncorrected(self.correction)

    def corrected_layer(
        self, values: Values, columns: np.ndarray, rng: np.random.Generator
    ) -> np.ndarray | sp.csr_matrix:
        """Give the normalised matrix in which some columns are corrected as the cells were."""
        matrix = values.chunks.stacked("Normalising")
        before = dense(matrix[:, columns])
        assert self.correction is not None  # only `integrate` asks for a layer
        after = correct_values(before, self.correction, self.found.order, self.design.covariates, rng)
        placing = sp.eye_array(matrix.shape[1], dtype=matrix.dtype, format="csr")[columns]
        change = sp.csr_array(after - before) @ placing
        return sp.csr_matrix(matrix + change) if sp.issparse(matrix) else matrix + change.toarray()


def read_view(
    data: AnnData | MuData,
    mod: str | None,
    design: BatchDesign,
    rng: np.random.Generator,
    *,
    bridges: np.ndarray | None = None,
    neighbors_key: str | None = None,
    weights_key: str | None = None,
    **how: Any,
) -> Prepared:
    """Represent the cells as `how` says, and correct the batches of the `design` and any of the `bridges`."""
    adata = adata_of(data, mod)
    graph = graph_of(adata, mod, neighbors_key)
    weights = None if weights_key is None else annotation(data, mod, weights_key)
    found = represent(adata, mod, batch=design.batch, paired=None if bridges is None else bridges > 0, rng=rng, **how)
    view = checked_view(found.points, found.empty, graph, weights, cells_of(adata, mod))
    _check_pairs(found.points, design, rng)
    correction = fit.prepare(
        view, found.order, design.covariates, rng, measurements=found.measurements, bridges=bridges
    )
    if correction is None:
        return Prepared(view, found, design, None, None)
    batch = design.batch
    if batch is None or not design.covariates.batches:
        batch = pd.Categorical.from_codes(np.sign(np.asarray(bridges)), ["(other cells)", "(anchors)"])
    table = batch_table(batch, found.order, correction)
    remedy = "run `dta.tl.integrate` on this modality with `labels_key` and pass its result as `use_rep`"
    warn_of_uncorrected(table, "pass `labels_key` or `anchors`" if mod is None else remedy, mod)
    points = correction.points
    if found.empty.any():
        points = np.where(found.empty[:, None], 0, points)
    return Prepared(replace(view, points=points), found, design, replace(correction, points=points), table)


def _check_pairs(points: np.ndarray, design: BatchDesign, rng: np.random.Generator) -> None:
    """Warn of given pairs between batches whose two ends, each taken from its batch's mean, are unrelated."""
    if design.batch is None or len(design.pairs) < _FEWEST_PAIRS:
        return
    pairs = np.take_along_axis(design.pairs, np.argsort(design.batch.codes[design.pairs], axis=1), axis=1)
    ends = [pd.DataFrame(points[rows]) for rows in pairs.T]
    first, second = (
        (own - own.groupby(list(design.batch.codes[pairs].T)).transform("mean")).to_numpy() for own in ends
    )
    if pair_dependence(first, second, rng) < 3:
        warn(
            f"The {len(pairs):,} pairs in `anchors` are no more alike than random cells of their batches. "
            "Unless those hold a single type, check for a shifted or separately sorted table, or leave `anchors` out."
        )
