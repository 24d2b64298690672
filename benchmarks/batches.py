"""Set `integrate` and `map_cells` beside Harmony, Scanorama and Symphony on real data, and print Markdown tables.

`dta` gets each matrix as it was stored. The rivals are told what it holds, and get the usual preprocessing.
"""

from argparse import Namespace
from collections.abc import Iterator

import numpy as np
import pandas as pd
import report
import rivals
from anndata import AnnData
from measures import VOTERS, error_by_type, intrusion, label_error, unmixed
from report import Row
from tasks import BATCHES, read_batches

import dta

#: Types to leave in one batch only: the data, the type and that batch.
PRIVATE = {
    "Proteins, NK cells": ("CITE-seq and ASAP-seq proteins", "NK", "b1"),
    "Proteins, B cells": ("CITE-seq and ASAP-seq proteins", "Bcell", "b4"),
    "Cell lines, 293T": ("Cell lines, 3 batches", "t293", "t293"),
}
_ATLASES = ("Pancreas, 5 protocols", "PBMC, 5 technologies", "COVID RNA, 3 batches")


def _only(adata: AnnData, *columns: str) -> AnnData:
    return AnnData(adata.X.copy(), obs=adata.obs[list(columns)].astype(str), var=adata.var[[]])


def ours(adata: AnnData, *columns: str, keep: str | None = None) -> np.ndarray:
    """Run `integrate` at its defaults, on a copy without the labels."""
    adata = _only(adata, *columns, *filter(None, [keep]))
    dta.tl.integrate(adata, list(columns), keep=keep)
    return adata.obsm["X_dta"]


def _embeddings(adata: AnnData, kind: str) -> dict[str, np.ndarray]:
    points = rivals.components(adata, kind)
    return {
        "`dta`": ours(adata, "batch"),
        "Harmony": rivals.harmony(points, adata.obs[["batch"]]),
        "Scanorama": rivals.scanorama(adata, kind),
        "No correction": points,
    }


def protocols(options: Namespace) -> Iterator[Row]:
    """Error of a vote among the other batches, by type, and how far the batches stay apart within types."""
    rows = []
    for name in options.chosen(BATCHES):
        adata, kind = read_batches(options, name)
        embeddings, row = _embeddings(adata, kind), {}
        for title, measure in (("Error", label_error), ("Unmixed", unmixed)):
            for method, points in embeddings.items():
                row[f"{title}: {method}"] = measure(points, adata.obs["cell_type"], adata.obs["batch"])
        rows.append(row)
        yield {"Data": name} | row
    yield {"Data": "Mean"} | report.mean(rows)


def with_private_type(options: Namespace, name: str, cell_type: str, home: str) -> tuple[AnnData, str]:
    """Read a set of batches, and drop one type from all but its `home`."""
    adata, kind = read_batches(options, name)
    return adata[(adata.obs["cell_type"] != cell_type) | (adata.obs["batch"] == home)].copy(), kind


def private(options: Namespace) -> Iterator[Row]:
    """Share of other types among the neighbours of a type that is left in one batch only."""
    for title, (name, cell_type, home) in options.chosen(PRIVATE).items():
        adata, kind = with_private_type(options, name, cell_type, home)
        embeddings = _embeddings(adata, kind).items()
        yield {"Data": title} | {
            method: intrusion(own, adata.obs["cell_type"], cell_type) for method, own in embeddings
        }


def _told_apart(points: np.ndarray, obs: pd.DataFrame, column: str) -> float:
    """Give the balanced accuracy of a vote on the condition among other donors' cells of one type.

    Leaving a donor out leaves its condition in the minority, so no signal scores somewhat under 0.5.
    """
    counts = pd.crosstab(obs["cell_type"], obs[column]).min(axis=1)
    types = [obs["cell_type"] == kind for kind in counts.index[counts >= 0.01 * len(obs)]]
    return 1 - float(np.mean([label_error(points[own], obs[column][own], obs["donor"][own]) for own in types]))


def condition(options: Namespace) -> Iterator[Row]:
    """COVID donors, each in one batch and one condition: how well that is told apart. Up to 0.5 is chance."""
    adata, kind = read_batches(options, "COVID RNA, 3 batches")
    obs, points = adata.obs, rivals.components(adata, kind)
    # Every other donor of each condition and batch, so that the sham is tied to neither.
    donors = obs.groupby(["condition", "batch"], observed=True)["donor"].unique().explode()
    obs["sham"] = obs["donor"].isin(donors.iloc[::2])
    runs = {
        "No correction": lambda: points,
        "Harmony, batch": lambda: rivals.harmony(points, obs[["batch"]]),
        "Harmony, batch and donor": lambda: rivals.harmony(points, obs[["batch", "donor"]]),
        "`dta`, batch": lambda: ours(adata, "batch"),
        "`dta`, batch and donor": lambda: ours(adata, "batch", "donor"),
        "`dta`, both, keep the disease": lambda: ours(adata, "batch", "donor", keep="condition"),
        "`dta`, both, keep the sham": lambda: ours(adata, "batch", "donor", keep="sham"),
    }
    groups = [obs["condition"] == name for name in obs["condition"].unique()]
    for name, run in runs.items():
        corrected = run()
        yield {
            "Correction": name,
            "Disease told apart": _told_apart(corrected, obs, "condition"),
            "Sham told apart": _told_apart(corrected, obs, "sham"),
            "A condition's donors unmixed": np.mean(
                [unmixed(corrected[own], obs["cell_type"][own], obs["donor"][own]) for own in groups]
            ),
        }


def _mapping_scores(adata: AnnData, kind: str, batch: str) -> Row:
    new = adata.obs["batch"] == batch
    atlas, query = _only(adata[~new], "batch", "cell_type"), _only(adata[new], "batch")
    symphony = rivals.symphony_reference(atlas, kind)
    theirs = rivals.symphony_labels(symphony, rivals.symphony_map(symphony, query, kind))
    dta.tl.integrate(atlas, "batch")
    dta.tl.map_cells(dta.get.reference(atlas, "cell_type"), query)
    truth, given = adata.obs["cell_type"][new].to_numpy(str), query.obs["dta_cell_type"]
    known = atlas.obs["cell_type"].value_counts().reindex(truth).to_numpy() >= VOTERS
    return {
        "`dta`": error_by_type(truth, given.to_numpy(str), known),
        "Symphony": error_by_type(truth, theirs, known),
        "Cells that `dta` left unlabelled": given[known].isna().mean(),
    }


def mapping(options: Namespace) -> Iterator[Row]:
    """Each batch in turn is mapped onto a reference of the others: label error by type. No label counts as wrong."""
    for name in options.chosen(dict.fromkeys(_ATLASES)):
        adata, kind = read_batches(options, name)
        yield {"Data": name} | report.mean(_mapping_scores(adata, kind, batch) for batch in adata.obs["batch"].unique())


PARTS = [protocols, private, condition, mapping]

if __name__ == "__main__":
    report.run(__doc__, PARTS)
