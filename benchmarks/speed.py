"""Time `dta.tl.align` and print Markdown tables. Every row is measured in a fresh process."""

import argparse
from collections.abc import Callable, Iterator
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from pathlib import Path

import speed_jobs as jobs
from speed_jobs import Row

SKIN = "share_skin_35k.h5mu"


def fresh(job: Callable[..., Row], *arguments: object) -> Row:
    """Run one measurement in a process of its own."""
    with ProcessPoolExecutor(1, mp_context=get_context("spawn")) as pool:
        return pool.submit(job, *arguments).result()


def small(options: argparse.Namespace) -> Iterator[Row]:
    """1,000 cells a side, and 10,000 beside one dense transport solve."""
    yield {"run": "align", **fresh(jobs.align_views, 1_000, 1_000)}
    n = options.size(10_000)
    ours = fresh(jobs.align_views, n, n)
    yield {"run": "align", **ours}
    for refine, name in ((True, "ot.emd, default cost"), (False, "ot.emd, published cost")):
        dense = fresh(jobs.dense_transport, n, refine)
        yield {"run": name, **dense, "align / this": ours["seconds"] / dense["seconds"]}


def large(options: argparse.Namespace) -> Iterator[Row]:
    """10,000 to 1,000,000 cells a side, beside pynndescent building both sides' graphs."""
    previous = None
    for n in map(options.size, (10_000, 100_000, 1_000_000)):
        ours = fresh(jobs.align_views, n, n)
        yield {"run": "align", **ours, "growth": ours["seconds"] / previous if previous else ""}
        graphs = fresh(jobs.neighbour_graphs, "pynndescent", n)
        yield {"run": "pynndescent", **graphs, "align / this": ours["seconds"] / graphs["seconds"]}
        previous = ours["seconds"]


def shapes(options: argparse.Namespace) -> Iterator[Row]:
    """Unequal sides, few and many anchors, a trajectory, and sparse counts shaped like the NeurIPS multiome."""
    size, n = options.size, options.size(100_000)
    yield {"run": "unequal sides", **fresh(jobs.align_views, size(5_000), size(500_000))}
    yield {"run": "100 anchors", **fresh(jobs.align_views, n, n, 100)}
    yield {"run": "50% anchors", **fresh(jobs.align_views, n, n, n // 2)}
    yield {"run": "trajectory", **fresh(jobs.align_views, n, n, None, True)}
    yield {"run": "sparse counts", **fresh(jobs.align_counts, size(69_249), size(13_431), size(116_490))}


def skin(options: argparse.Namespace) -> Iterator[Row]:
    """SHARE-seq skin: the default call, then the nested solver against the exact one at full mass."""
    run, settings = (jobs.align_file, options.data / SKIN, options.scale), {"refine": not options.published}
    yield {"run": "auto", **fresh(*run, settings)}
    exact, nested = (fresh(*run, {**settings, "mass": 1.0, "solver": name}) for name in ("exact", "nested"))
    yield {"run": "exact", **exact}
    yield {"run": "nested", **nested, "cost above exact": nested["cost"] / exact["cost"] - 1}


def neighbours(options: argparse.Namespace) -> Iterator[Row]:
    """Candidate libraries building both sides' 30-neighbour graphs."""
    for n in map(options.size, (100_000, 1_000_000)):
        for library in jobs.LIBRARIES:
            yield {"run": library, **fresh(jobs.neighbour_graphs, library, n)}


def markdown(rows: list[Row]) -> str:
    """Lay out rows as a table, with every column that any of them has."""
    columns = list(dict.fromkeys(column for row in rows for column in row))
    lines = [columns, ["---"] * len(columns), *([_text(row.get(column, "")) for column in columns] for row in rows)]
    return "\n".join(f"| {' | '.join(line)} |" for line in lines)


def _text(value: float | str) -> str:
    return value if isinstance(value, str) else f"{value:,.0f}" if value >= 100 else f"{value:.3g}"


def main(arguments: list[str] | None = None) -> None:
    """Run one table."""
    parser = argparse.ArgumentParser(description=__doc__)
    commands = parser.add_subparsers(required=True)
    for table in (small, large, shapes, skin, neighbours):
        command = commands.add_parser(table.__name__, help=table.__doc__)
        command.set_defaults(table=table)
        command.add_argument("--scale", type=float, default=1.0, help="multiply the sizes by this, for a quick trial")
        if table is skin:
            command.add_argument("--data", type=Path, required=True, help=f"the folder that holds {SKIN}")
            command.add_argument("--published", action="store_true", help="use refine=False")
    options = parser.parse_args(arguments)
    if options.table is skin and not (options.data / SKIN).is_file():
        parser.error(f"{options.data} does not hold {SKIN}")
    options.size = lambda cells: max(round(options.scale * cells), 400)
    print(markdown(list(options.table(options))))


if __name__ == "__main__":
    main()
