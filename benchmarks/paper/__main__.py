"""Regenerate the paper's Tables 1 to 4 and Figures 1 and 2. Run it again to resume after an interruption."""

import argparse
import importlib.util
from collections.abc import Sequence
from pathlib import Path

from . import tables
from .data import DATA_SETS
from .methods import ALIGNERS, METHODS
from .study import PERCENTS, Study


def main(arguments: Sequence[str] | None = None) -> None:
    """Run what is missing, then write the tables and figures."""
    parser = _parser()
    options = parser.parse_args(arguments)
    if not options.data.is_dir():
        parser.error(f"{options.data} is not a folder")
    for name, least in (("runs", 1), ("slow_runs", 1), ("cells", 100)):
        if (value := getattr(options, name)) is not None and value < least:
            parser.error(f"--{name.replace('_', '-')} must be at least {least}")
    if options.page and not options.page.is_file():
        parser.error(f"there is no page {options.page}")
    if "magan" in options.methods and importlib.util.find_spec("torch") is None:
        parser.error("MAGAN needs PyTorch: install torch, or name the other methods with --methods")
    if options.quick:
        study = Study(options.data, options.out / "quick", 1, 1, (10,), n_cells=200, magan_steps=10, umap_epochs=0)
    else:
        slow_runs = min(options.runs, options.slow_runs or options.runs)
        out = options.out / f"{options.cells}_cells" if options.cells else options.out
        study = Study(options.data, out, options.runs, slow_runs, options.percents, options.cells)

    names = [name for name in options.datasets if DATA_SETS[name].find(options.data)]
    for name in options.datasets:
        if name not in names:
            print(f"Not run: {DATA_SETS[name].title} needs {options.data / DATA_SETS[name].file}")
    for method in options.redo:
        study.forget(method)
    for step in study.run(names, options.methods):
        print(step, flush=True)
    if study.results().empty:
        parser.error("there are no results, as none of those data sets is in the folder")

    text = tables.render(study.results())
    (study.out / "tables.md").write_text("\n\n".join(f"## {title}\n\n{table}" for title, table in text.items()) + "\n")
    if options.page:
        tables.update_page(options.page, text)
    if not options.no_figures:
        from . import figures

        aligners = [method for method in ALIGNERS if method in options.methods]
        figures.save_all(study, aligners, options.page.parent / "_static" if options.page else study.out)
    print(f"Wrote {study.out / 'tables.md'}")


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.paper", description=__doc__)
    add = parser.add_argument
    add("data", type=Path, help="folder of input files; data sets that it lacks are named and left out")
    add("--out", type=Path, default=Path("paper_results"), help="folder for results (default: %(default)s)")
    add("--quick", action="store_true", help="one run on 200 cells, in OUT/quick: checks the code, measures nothing")
    add("--runs", type=int, default=10, help="runs of each experiment (default: %(default)s)")
    add("--slow-runs", type=int, help="fewer runs for MAGAN and for the large data sets")
    add("--cells", type=int, help="cells a side in place of each data set's own number, in OUT/N_cells")
    add("--datasets", nargs="+", choices=DATA_SETS, default=list(DATA_SETS))
    add("--methods", nargs="+", choices=METHODS, default=list(METHODS))
    add("--percents", nargs="+", type=int, choices=PERCENTS, default=PERCENTS, help="shares of anchors")
    add("--redo", nargs="+", choices=METHODS, default=[], help="delete all results of these methods first")
    add("--no-figures", action="store_true")
    add("--page", type=Path, help="replace the tables in this Markdown page, and put the figures in _static beside it")
    return parser


if __name__ == "__main__":
    main()
