"""Check a command's destinations, and write to all of them or none."""

import json
from argparse import Namespace
from collections.abc import Callable, Mapping
from contextlib import ExitStack
from pathlib import Path
from typing import Any

import pandas as pd
from anndata import AnnData
from mudata import MuData

import dta
from dta._core.checks import listing
from dta.cli._options import chosen
from dta.cli._report import judge, result_table, summary
from dta.io._atomic import check_destination, staged
from dta.io._write import check_suffix
from dta.io._write_table import table_delimiter

_OUTPUTS = ("output", "table", "quality", "figure")
_SUFFIXES = {"figure": (".png", ".pdf", ".svg"), "quality": (".json",)}


def check_outputs(args: Namespace, kind: type | None = None) -> None:
    """Refuse the outputs before the work, not after it. `kind` is the type of the data, once that is known."""
    paths = chosen(args, *_OUTPUTS)
    if not paths:
        raise ValueError("Nothing would be saved. Give --output, --table or --quality.")
    for name, path in paths.items():
        if name == "output" and kind is not None:
            check_suffix(path, kind)
        elif name == "table":
            table_delimiter(path)
        elif name in _SUFFIXES and path.suffix.lower() not in _SUFFIXES[name]:
            raise ValueError(f"Cannot save as {str(path)!r}. End the name in {' or '.join(_SUFFIXES[name])}.")
        check_destination(path, args.overwrite)


def check_color(column: str | None, *owners: AnnData | MuData) -> None:
    """Refuse a column for the figure that none of `owners` has, before the work."""
    columns = dict.fromkeys(name for owner in owners for name in owner.obs)
    if column is not None and column not in columns:
        raise KeyError(f"--color {column!r} is not a column of `.obs`. Choose from {listing(columns)}.")


def save_result(args: Namespace, data: AnnData | MuData, key: str, labels: str | None) -> None:
    """Report on an alignment or an integration, with the cell types in the column `labels`, and save it."""
    quality = judge(data, key, labels)
    print(summary(quality))
    save(args, data, quality, lambda: result_table(data, key, labels), lambda: dta.pl.summary(data, labels, key=key))


def save(args: Namespace, data: Any, quality: Any = None, table: Any = None, draw: Any = None) -> None:
    """Write what was asked for: the data, the `quality` tables, the frame from `table` and the figure of `draw`."""
    writers = {
        "table": lambda path: dta.io.write_table(table(), path),
        "quality": lambda path: _write_quality(quality, path, args),
        "figure": lambda path: _write_figure(draw, path),
    }
    with ExitStack() as stack:
        # Each draft is on the disk before the data takes its name, and after that only renaming is left.
        for name, path in chosen(args, *writers).items():
            writers[name](stack.enter_context(staged(path, args.overwrite)))
        if chosen(args, "output"):
            dta.io.write(data, args.output, overwrite=args.overwrite)
    print("Wrote", ", ".join(map(str, chosen(args, *_OUTPUTS).values())))


def _write_quality(tables: Mapping[str, pd.DataFrame], path: Path, args: Namespace) -> None:
    content = {"dta_version": dta.__version__, "command": args.command, "warnings": args.warnings}
    content |= {name: json.loads(table.to_json(orient="records", double_precision=6)) for name, table in tables.items()}
    with staged(path, False) as draft:
        draft.write_text(json.dumps(content, indent=2, allow_nan=False) + "\n")


def _write_figure(draw: Callable[[], Any], path: Path) -> None:
    import matplotlib.pyplot as plt

    plt.switch_backend("agg")  # which needs no display
    draw()
    with staged(path, False) as draft:
        plt.savefig(draft, dpi=150, bbox_inches="tight")
    plt.close()
