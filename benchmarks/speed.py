"""Time `dta` beside other tools, and print Markdown tables.

Each method runs in a process of its own, first on a small input so that its code is compiled and loaded.
Memory is the peak of that process, input included.
"""

import pickle
import tempfile
import warnings
from argparse import Namespace
from collections.abc import Callable, Iterator
from concurrent.futures import Executor, ProcessPoolExecutor
from contextlib import contextmanager
from functools import cache, partial
from multiprocessing import get_context
from pathlib import Path
from typing import Any

import report
import speed_data as data
import speed_jobs as jobs
from mudata import MuData
from report import Row

_WARM_UP_CELLS = 2_000


def worker() -> Executor:
    """Start a new process."""
    return ProcessPoolExecutor(1, get_context("spawn"), warnings.simplefilter, ("ignore",))


def fresh(job: Callable, *arguments: object) -> Any:
    """Call a function in a process of its own."""
    with worker() as process:
        return process.submit(job, *arguments).result()


@contextmanager
def stored(make: Callable, n: int, small: Callable | None = None) -> Iterator[list[Path]]:
    """Save a small input and one of `n` cells, so that making them counts towards no method's memory."""
    with tempfile.TemporaryDirectory() as folder:
        paths = [Path(folder, name) for name in ("small", "full")]
        fresh(_save, paths, [partial(small or make, min(n, _WARM_UP_CELLS)), partial(make, n)])
        yield paths


def _save(paths: list[Path], makers: list[Callable]) -> None:
    for path, make in zip(paths, makers, strict=True):
        with path.open("wb") as file:
            pickler = pickle.Pickler(file, protocol=5)
            # A MuData cannot be unpickled, so it is saved as its parts.
            pickler.dispatch_table = {MuData: lambda mdata: (data.paired, (dict(mdata.mod), mdata.uns["anchors"]))}
            pickler.dump(make())


def measure(job: Callable, paths: list[Path]) -> Row:
    """Run a job on each input, and give its figures for the last."""
    for path in paths:
        with path.open("rb") as file:
            row = job(pickle.load(file))
    return row


@cache
def compile_once(n: int) -> None:
    """Fill the compiler's cache with the code that only large inputs reach."""
    fresh(_run_everything, n)


def _run_everything(n: int) -> None:
    jobs.align(data.views(n))
    jobs.integrate(data.batches(n, 4))


def beside(ours: Row, name: str, theirs: Any) -> Row:
    """Put two methods' figures in one row, with the ratio of their times."""
    return ours | {f"{name}, {key}": value for key, value in theirs.items()} | {"Ratio": ours["s"] / theirs["s"]}


def integrate(options: Namespace) -> Iterator[Row]:
    """`integrate`, coupling included, beside harmonypy on the same 30 components."""
    for cells, counts in ((20_000, (4, 40)), (200_000, (4, 40, 500)), (1_000_000, (4, 500))):
        n = options.size(cells)
        compile_once(options.size(60_000))
        for count in (min(count, n // 100) for count in counts):
            with stored(partial(data.batches, n_batches=count), n, partial(data.batches, n_batches=4)) as paths:
                ours, theirs = (fresh(measure, job, paths) for job in (jobs.integrate, jobs.harmony))
            yield {"Cells": n, "Batches": count} | beside(ours, "Harmony", theirs)


def align(options: Namespace) -> Iterator[Row]:
    """`align` on two views of 20 clusters, beside pynndescent building the two sides' graphs."""
    compile_once(options.size(60_000))
    previous = float("nan")
    with worker() as rival:  # one process for both sizes, as pynndescent compiles anew in each
        for n in map(options.size, (100_000, 1_000_000)):
            with stored(data.views, n) as paths:
                ours = fresh(measure, jobs.align_and_save, paths)
                theirs = rival.submit(measure, jobs.graphs, paths).result()
            yield {"Cells a side": n} | beside(ours, "pynndescent", theirs) | {"Growth": ours["s"] / previous}
            previous = ours["s"]


def reduce(options: Namespace) -> Iterator[Row]:
    """`reduce` on counts in the shape of the NeurIPS multiome, beside scanpy's PCA and scikit-learn's SVD."""
    n, n_genes, n_peaks = map(options.size, (69_249, 13_431, 116_490))
    with stored(partial(data.multiome, n_genes=n_genes, n_peaks=n_peaks), n) as paths:
        ours, theirs = (fresh(measure, job, paths) for job in (jobs.reduce, jobs.pca_and_svd))
    yield {"Cells": n, "Genes": n_genes, "Peaks": n_peaks} | beside(ours, "PCA and SVD", theirs)


def tools(options: Namespace) -> Iterator[Row]:
    """`transfer_labels` and `cross_validate` beside `align`, from counts."""
    n = options.size(2_000)
    with stored(partial(data.multiome, n_genes=options.size(2_000), n_peaks=options.size(10_000)), n) as paths:
        rows = fresh(measure, jobs.tools, paths)
    for name, row in rows.items():
        yield {"Call": f"`{name}`", "Cells a side": n, **row, "Times `align`": row["s"] / rows["align"]["s"]}


def rare(options: Namespace) -> Iterator[Row]:
    """`align` with a population of 150 cells, of which eight are anchors."""
    compile_once(options.size(60_000))
    with stored(partial(data.views, rare=True), n := options.size(300_000)) as paths:
        yield {"Cells a side": n, **fresh(measure, jobs.align_rare, paths)}


def shapes(options: Namespace) -> Iterator[Row]:
    """`align` on harder inputs, beside its time on 20 clusters."""
    compile_once(options.size(60_000))
    n, peaks = options.size(100_000), options.size(1_000_000)
    counts = partial(data.multiome, n_genes=options.size(13_431))
    inputs = {
        "20 clusters": (data.views, n),
        "SHARE-seq skin, resampled": (partial(data.resampled, path=options.file("share_skin_35k.h5mu")), n),
        "A trajectory": (partial(data.views, trajectory=True), n),
        "Three modalities": (partial(data.views, n_views=3), n),
        "200 dimensions": (partial(data.views, dimensions=200), n),
        f"Counts of {peaks:,} peaks": (
            partial(counts, n_peaks=peaks),
            options.size(20_000),
            partial(counts, n_peaks=options.size(20_000)),
        ),
    }
    first = None
    for name, arguments in inputs.items():
        with stored(*arguments) as paths:
            row = fresh(measure, jobs.align, paths)
        first = first or row["s"]
        yield {"Input": name, "Cells a side": arguments[1], **row, "Ratio": row["s"] / first}


def mapping(options: Namespace) -> Iterator[Row]:
    """`map_cells` beside symphonypy, from counts to labels."""
    compile_once(options.size(60_000))
    with stored(data.atlas_and_query, n := options.size(200_000)) as paths:
        ours, theirs = (fresh(measure, job, paths) for job in (jobs.map_cells, jobs.symphony))
    yield {"New cells": n} | beside(ours, "symphonypy", theirs)


PARTS = [integrate, align, reduce, tools, rare, shapes, mapping]

if __name__ == "__main__":
    report.run(__doc__, PARTS)
