"""The command line that the benchmarks share: named parts, each of which prints a Markdown table."""

import argparse
import warnings
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path

import pandas as pd

import dta

Row = dict[str, float | str]
Part = Callable[[argparse.Namespace], Iterable[Row]]


def print_table(rows: Iterable[Row]) -> None:
    """Print each row as soon as it is there. The first one names the columns."""
    columns: list[str] = []
    for row in rows:
        if not columns:
            columns = list(row)
            print("|", " | ".join(columns), "|\n|" + "---|" * len(columns))
        print("|", " | ".join(_text(row[column]) for column in columns), "|", flush=True)


def mean(rows: Iterable[Row]) -> Row:
    """Average rows by column, skipping what is missing."""
    return pd.DataFrame(rows).mean().to_dict()


def _text(value: float | str) -> str:
    if isinstance(value, str):
        return value
    if value != value:
        return ""
    digits = 0 if isinstance(value, int) or value >= 100 else 1 if value >= 10 else 2 if value >= 1 else 3
    return f"{value:,.{digits}f}"


def run(description: str | None, parts: Sequence[Part], arguments: list[str] | None = None) -> None:
    """Run the parts that the command line names, or all."""
    by_name = {part.__name__: part for part in parts}
    listing = "\n".join(f"{name}: {part.__doc__}" for name, part in by_name.items())
    parser = argparse.ArgumentParser(
        description=description, epilog=listing, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("parts", nargs="*", help="which of the parts below to run; all by default")
    parser.add_argument("--data", type=Path, help="the folder of real data")
    parser.add_argument("--scale", type=float, default=1.0, help="multiply the cells by this, for a quick trial")
    parser.add_argument("--seeds", type=int, default=2, help="draws to average each accuracy over")
    parser.add_argument("--only", default="", help="keep the rows of real data whose name contains this")
    options = parser.parse_args(arguments)
    if unknown := [name for name in options.parts if name not in by_name]:
        parser.error(f"no part is called {unknown[0]}; choose from {', '.join(by_name)}")

    def file(name: str) -> Path:
        if options.data is None or not (options.data / name).is_file():
            parser.error(f"this part needs --data, a folder that holds {name}")
        return options.data / name

    options.file, options.size = file, lambda cells: max(round(options.scale * cells), min(cells, 400))
    options.chosen = lambda rows: {name: row for name, row in rows.items() if options.only in name}
    for name in options.parts or by_name:
        print(f"\n{name}: {by_name[name].__doc__} Threads: {dta.settings.n_jobs}.\n", flush=True)
        with warnings.catch_warnings(action="ignore"):  # the tasks are hard on purpose
            print_table(by_name[name](options))
