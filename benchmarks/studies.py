"""Set `dta.tl.align` beside Harmony and CCA on whole studies, and print Markdown tables.

The two queries of a study hold different cells in different proportions. Figures are the error of a vote on each
cell's type among the other query's cells, averaged over the types. Lower is better.
"""

from argparse import Namespace
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial

import numpy as np
import report
import rivals
from anndata import AnnData, read_h5ad
from measures import label_error
from report import Row
from tasks import CORTEX, COVID, PBMC_CITE, Paired, Study, deal, kind_of, read_paired, take

import dta
from dta._mudata import new_mudata

Design = Callable[[Namespace, np.random.Generator], Study]

_QUERY_CELLS, _LEAST_KEPT = 2_000, 0.25
_BROAD_TYPES = {r"^(B|NK) cells": r"\1", r"\+ T cells": " T", r".*monocytes": "Mono"}


def _draw(paired: Paired, count: int, rng: np.random.Generator) -> tuple[Paired, Paired]:
    """Give some cells, and the rest."""
    drawn, rest = np.split(rng.permutation(next(iter(paired.values())).n_obs), [count])
    return take(paired, drawn), take(paired, rest)


def _queries(paired: Paired, options: Namespace, rng: np.random.Generator) -> dict[str, AnnData]:
    """Keep one of the last two modalities for each cell."""
    order = rng.permutation(paired["rna"].n_obs)
    sides = deal(paired, order, options.size(_QUERY_CELLS), _LEAST_KEPT, rng)
    return {mod: paired[mod][rows].copy() for mod, rows in zip(list(paired)[-2:], sides, strict=True)}


def _other_run(options: Namespace, rng: np.random.Generator, pairs: int) -> Study:
    bridge, other = (read_paired(options, COVID, batch=batch) for batch in ("B2", "B3"))
    return Study({"bridge": _draw(bridge, options.size(pairs), rng)[0]}, _queries(other, options, rng))


def _three_labs(options: Namespace, rng: np.random.Generator, pairs: int) -> Study:
    bridge = _draw(read_paired(options, COVID, batch="B2"), options.size(pairs), rng)[0]
    rna, adt = read_h5ad(options.file("pbmc_sorted_rna.h5ad")), read_paired(options, PBMC_CITE)["adt"]
    adt.obs["cell_type"] = adt.obs["cell_type"].replace(_BROAD_TYPES, regex=True)
    # The rivals need equal names for equal antibodies.
    adt.var_names = adt.var_names.str.removesuffix("_TotalSeqB").str.replace("CD8a", "CD8").str.replace("PD-1", "CD279")
    queries = {"rna": rna, "adt": adt}
    return Study(
        {"bridge": bridge},
        {mod: own[rng.permutation(own.n_obs)[: options.size(_QUERY_CELLS)]].copy() for mod, own in queries.items()},
    )


def _same_run(options: Namespace, rng: np.random.Generator, pairs: int) -> Study:
    bridge, rest = _draw(read_paired(options, CORTEX, "cell_type_coarse"), options.size(pairs), rng)
    return Study({"bridge": bridge}, _queries(rest, options, rng))


def _halved(paired: Paired) -> Paired:
    """Make three modalities of two: the halves of a panel, or of the genome, have no feature in common."""
    (_, rna), (mod, other) = paired.items()
    halves = np.array_split(np.arange(other.n_vars), 2)
    return {"rna": rna} | {f"{mod}_{at}": other[:, columns].copy() for at, columns in enumerate(halves, 1)}


def _chain(first: Paired, rest: Paired, options: Namespace, rng: np.random.Generator) -> Study:
    second, rest = _draw(_halved(rest), first["rna"].n_obs, rng)
    ends = zip(list(rest)[1:], (_halved(first), second), strict=True)
    return Study({f"with_{mod}": {"rna": own["rna"], mod: own[mod]} for mod, own in ends}, _queries(rest, options, rng))


def _two_panels(options: Namespace, rng: np.random.Generator) -> Study:
    first, rest = (read_paired(options, COVID, batch=batch) for batch in ("B2", "B3"))
    return _chain(_draw(first, options.size(500), rng)[0], rest, options, rng)


def _two_genome_halves(options: Namespace, rng: np.random.Generator) -> Study:
    return _chain(*_draw(read_paired(options, CORTEX, "cell_type_coarse"), options.size(1_000), rng), options, rng)


def _genes_and_antibodies(options: Namespace, rng: np.random.Generator) -> Study:
    return Study({}, _queries(read_paired(options, COVID), options, rng))


def _genes_and_peaks(options: Namespace, rng: np.random.Generator) -> Study:
    queries = _queries(read_paired(options, CORTEX, "cell_type_coarse"), options, rng)
    return Study({}, queries, options.file("genes_mm10.bed.gz"))


def blinded(study: Study) -> Study:
    """Copy a study without its annotations."""

    def bare(sets: Paired) -> Paired:
        return {mod: AnnData(own.X.copy(), obs=own.obs[[]], var=own.var[[]]) for mod, own in sets.items()}

    return replace(study, bridges={name: bare(own) for name, own in study.bridges.items()}, queries=bare(study.queries))


def ours(study: Study) -> list[np.ndarray]:
    """Run a study at the defaults, and give each query's joint embedding."""
    if not study.bridges:
        mdata = new_mudata(study.queries)
        dta.tl.align(mdata, *mdata.mod, anchors="features", gene_annotation=study.genes)
        return [mdata[mod].obsm["X_dta"] for mod in study.queries]
    mdata = dta.pp.mosaic({name: new_mudata(own) for name, own in study.bridges.items()}, **study.queries)
    dta.tl.align(mdata, *mdata.mod, anchors="anchor", batch_key="batch")
    return [mdata[mod].obsm["X_dta"][~mdata[mod].obs["anchor"].to_numpy(bool)] for mod in study.queries]


def _scores(study: Study, methods: dict[str, Callable]) -> Row:
    labels = [adata.obs["cell_type"].to_numpy(str) for adata in study.queries.values()]
    sides = np.repeat([0, 1], list(map(len, labels)))
    row: Row = {
        name: label_error(np.vstack(method(blinded(study))), np.concatenate(labels), sides)
        for name, method in methods.items()
    }
    # For scale: a five-fold vote within each query, on the types that both have.
    within = []
    for (mod, adata), own, other in zip(study.queries.items(), labels, labels[::-1], strict=True):
        both = np.isin(own, other)
        within.append(label_error(rivals.components(adata, kind_of(mod))[both], own[both], np.arange(both.sum()) % 5))
    return row | {"Within a query": float(np.mean(within))}


def _table(options: Namespace, designs: dict[str, Design], rival: Callable, names: tuple[str, str]) -> Iterator[Row]:
    methods = {"`dta`": ours, names[0]: partial(rival, corrected=True), names[1]: partial(rival, corrected=False)}
    for name, design in options.chosen(designs).items():
        studies = (design(options, np.random.default_rng(seed)) for seed in range(options.seeds))
        yield {"Study": name} | report.mean(_scores(study, methods) for study in studies)


def bridges(options: Namespace) -> Iterator[Row]:
    """Label error between two queries that a paired bridge joins."""
    designs = {
        **{f"COVID, another run, {pairs:,} pairs": partial(_other_run, pairs=pairs) for pairs in (200, 2_000)},
        **{f"PBMC, three labs, {pairs:,} pairs": partial(_three_labs, pairs=pairs) for pairs in (200, 2_000)},
        "Cortex, one run, 2,000 pairs": partial(_same_run, pairs=2_000),
    }
    return _table(options, designs, rivals.bridged, ("Harmony and CCA", "CCA alone"))


def chain(options: Namespace) -> Iterator[Row]:
    """Label error between two modalities that meet only through RNA, by a bridge each."""
    designs = {
        "COVID, two halves of the panel, 500 pairs each": _two_panels,
        "Cortex, two halves of the genome, 1,000 pairs each": _two_genome_halves,
    }
    return _table(options, designs, rivals.bridged, ("Harmony and ridge", "Ridge alone"))


def unpaired(options: Namespace) -> Iterator[Row]:
    """Label error with no paired cell, from linked features alone."""
    designs = {"COVID, genes and antibodies": _genes_and_antibodies, "Cortex, genes and peaks": _genes_and_peaks}
    return _table(options, designs, rivals.linked, ("Harmony", "No correction"))


PARTS = [bridges, chain, unpaired]

if __name__ == "__main__":
    report.run(__doc__, PARTS)
