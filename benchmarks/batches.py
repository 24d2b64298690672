"""Set `dta.tl.integrate` beside Harmony (harmonypy), and print Markdown tables."""

import argparse
import time
import warnings
from collections.abc import Callable, Iterator
from pathlib import Path
from unittest import mock

import numpy as np
import pandas as pd
from anndata import AnnData, read_h5ad
from sklearn.decomposition import PCA
from speed import markdown
from speed_jobs import Row

import dta
from dta._core.reduce.chunks import dense

Method = Callable[[AnnData], np.ndarray]

DIMENSIONS = 30
#: For each file, the cell types to leave in one batch only, one at a time.
PRIVATE = {"batch_asap_adt_17k": {"NK": "b1", "Bcell": "b4"}, "batch_cell_lines": {"t293": "t293"}}
_TYPES = 12
_VOTERS = 15


def uncorrected(adata: AnnData) -> np.ndarray:
    """Leave the components as they are."""
    return adata.obsm["X_pca"]


def harmony(adata: AnnData) -> np.ndarray:
    """Run Harmony at its defaults."""
    import harmonypy

    return np.asarray(harmonypy.run_harmony(adata.obsm["X_pca"], adata.obs, "batch", verbose=False).Z_corr)


def ours(adata: AnnData) -> np.ndarray:
    """Run `integrate` at its defaults, coupling and status included."""
    with warnings.catch_warnings(action="ignore", category=UserWarning):  # some tasks leave a batch with no partner
        dta.tl.integrate(adata, "batch", use_rep="X_pca")
    return adata.obsm["X_dta"]


def without(constant: str, value: float) -> Method:
    """Turn one step of `integrate` off through a constant of the module that implements it."""
    return lambda adata: mock.patch(f"dta._core.integration.{constant}", value)(ours)(adata)


METHODS = {"uncorrected": uncorrected, "Harmony": harmony, "dta": ours}
ABLATIONS = {
    "dta, nearest group in step 1": without("shift._CAPACITY", 1e4),
    "dta without step 2": without("bend._ROUNDS", 0),
    "dta without covariances": without("consensus._MEAN_ONLY_ROUNDS", np.inf),
    "dta without step 3": without("consensus._ROUNDS", 0),
}


def clusters(n_cells: int, n_batches: int) -> AnnData:
    """Simulate components: types in varying proportions, shifted by batch and a little by batch and type."""
    rng = np.random.default_rng(0)
    batch = rng.integers(n_batches, size=n_cells)
    shares = rng.dirichlet(np.full(_TYPES, 2), n_batches).cumsum(axis=1)
    label = (rng.random((n_cells, 1)) > shares[batch, :-1]).sum(axis=1)
    centres = rng.normal(0, 1.5, (_TYPES, DIMENSIONS)) + rng.normal(0, 0.6, (n_batches, 1, DIMENSIONS))
    points = rng.normal(rng.normal(centres, 0.2)[batch, label]).astype(np.float32)
    obs = pd.DataFrame({"batch": batch, "cell_type": label}, index=np.arange(n_cells).astype(str), dtype="category")
    return AnnData(obs=obs, obsm={"X_pca": points})


def speed(options: argparse.Namespace) -> Iterator[Row]:
    """Wall-clock seconds at 20,000 and 200,000 cells, in 4 and 40 batches."""
    for method in (ours, harmony):  # imports and compilation are not timed
        method(clusters(1_000, 2))
    for n_cells in (round(20_000 * options.scale), round(200_000 * options.scale)):
        for n_batches in (4, 40):
            adata, row = clusters(n_cells, n_batches), {"cells": n_cells, "batches": str(n_batches)}
            for name in ("dta", "Harmony"):
                start = time.perf_counter()
                METHODS[name](adata)
                row[name] = time.perf_counter() - start
            yield row | {"dta / Harmony": row["dta"] / row["Harmony"]}


def real(options: argparse.Namespace) -> Iterator[Row]:
    """Label error, unmixed share and intrusion on the labelled data sets."""
    for name, private in PRIVATE.items():
        adata = read_h5ad(options.data / f"{name}.h5ad")
        obs = adata.obs
        cuts = {
            kind: _reduced(adata[(obs["cell_type"] != kind) | (obs["batch"] == home)]) for kind, home in private.items()
        }
        yield from _scores(name, _reduced(adata), cuts, options)


def interferon(options: argparse.Namespace) -> Iterator[Row]:
    """Score mixing on control and stimulated PBMCs, which have no labels and whose types respond unequally."""
    adata = read_h5ad(options.data / "batch_kang_ifnb.h5ad")
    dta.pp.reduce(adata, key_added="X_pca")
    for method, embed in (METHODS | (ABLATIONS if options.ablate else {})).items():
        adata.obsm["X_method"] = embed(adata)
        yield {"method": method, "unmixed": f"{1 - dta.metrics.batch_mixing(adata, 'batch', use_rep='X_method'):.3f}"}


def splatter(options: argparse.Namespace) -> Iterator[Row]:
    """Score Splatter's model likewise, with three batches of which one has a population of its own."""
    for effect in (0.0, 0.1, 0.3, 0.6):
        shared, partial = (
            dta.datasets.splatter_batches(1000, batch_effect=effect, private=[p, 0, 0]) for p in (0, 0.2)
        )
        for adata in (shared, partial):
            dta.pp.reduce(adata, key_added="X_pca")
        kind = partial.obs["cell_type"][partial.obs["private"]].iloc[0]
        yield from _scores(f"batch effect {effect}", shared, {kind: partial}, options)


def _reduced(adata: AnnData) -> AnnData:
    values = dense(adata.X)
    if values.shape[1] > DIMENSIONS:  # protein counts
        logs = np.log1p(values)
        values = PCA(DIMENSIONS, random_state=0).fit_transform(logs - logs.mean(axis=1, keepdims=True))
    return AnnData(obs=adata.obs.copy(), obsm={"X_pca": np.asarray(values)})


def _scores(name: str, adata: AnnData, cuts: dict[str, AnnData], options: argparse.Namespace) -> Iterator[Row]:
    before = adata.obsm["X_pca"]
    for method, embed in (METHODS | (ABLATIONS if options.ablate else {})).items():
        for data in (adata, *cuts.values()):
            data.obsm["X_method"] = embed(data)
        mixing = dta.metrics.batch_mixing(adata, "batch", labels_key="cell_type", use_rep="X_method")
        kept = [
            dta.metrics.label_conservation(cut, "cell_type", use_rep="X_method")[kind] for kind, cut in cuts.items()
        ]
        scores = {
            "label error": _label_error(adata.obsm["X_method"], adata.obs),
            "unmixed": abs(1 - mixing),
            "intrusion": 1 - np.mean(kept),
            "moved": np.linalg.norm(adata.obsm["X_method"] - before) / np.linalg.norm(before - before.mean(axis=0)),
        }
        yield {"data": name, "method": method} | {score: f"{value:.3f}" for score, value in scores.items()}


def _label_error(points: np.ndarray, obs: pd.DataFrame) -> float:
    """Let the other batches vote on each cell's type; average the error over the types."""
    labels, batches = obs["cell_type"].to_numpy(str), obs["batch"].to_numpy(str)
    correct = np.empty(len(obs))
    for rows in obs.groupby(["batch", "cell_type"], observed=True).indices.values():
        others = batches != batches[rows[0]]
        correct[rows] = dta.metrics.label_transfer_accuracy(
            points[rows], labels[rows], points[others], labels[others], n_neighbors=_VOTERS
        )
    return float(1 - pd.Series(correct).groupby(labels).mean().mean())


def main(arguments: list[str] | None = None) -> None:
    """Run one table."""
    parser = argparse.ArgumentParser(description=__doc__)
    commands = parser.add_subparsers(required=True)
    for table in (speed, real, interferon, splatter):
        command = commands.add_parser(table.__name__, help=table.__doc__)
        command.set_defaults(table=table)
        if table is speed:
            command.add_argument("--scale", type=float, default=1.0, help="multiply the cells by this, for a trial")
        else:
            command.add_argument("--ablate", action="store_true", help="also run dta with each step turned off")
        if table in (real, interferon):
            command.add_argument("--data", type=Path, required=True, help="the folder of the batch_*.h5ad files")
    options = parser.parse_args(arguments)
    print(markdown(list(options.table(options))))


if __name__ == "__main__":
    main()
