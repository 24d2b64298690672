"""Save a command's results and report them."""

from argparse import Namespace
from contextlib import ExitStack
from pathlib import Path

from anndata import AnnData
from mudata import MuData

import dta
from dta._core.checks import listing
from dta._data.cells import annotation
from dta._data.keys import Keys
from dta.io._atomic import check_destination, staged
from dta.io._write import check_suffix

_FIGURE_SUFFIXES = (".png", ".pdf", ".svg")


def check_outputs(args: Namespace, kind: type) -> None:
    """Refuse the outputs before the work, not after it."""
    check_suffix(args.output, kind)
    check_destination(args.output, args.overwrite)
    if args.figure is not None:
        check_figure(args.figure, args.overwrite)
    elif args.color is not None:
        raise ValueError("--color is for the figure. Give --figure too.")


def check_figure(path: Path, overwrite: bool) -> None:
    """Refuse a figure that cannot be saved."""
    if path.suffix.lower() not in _FIGURE_SUFFIXES:
        raise ValueError(f"Cannot save a figure as {str(path)!r}. End the name in {' or '.join(_FIGURE_SUFFIXES)}.")
    check_destination(path, overwrite)


def check_color(column: str | None, *owners: AnnData | MuData) -> None:
    """Refuse a column for the figure that none of `owners` has, before the work."""
    columns = dict.fromkeys(name for owner in owners for name in owner.obs)
    if column is not None and column not in columns:
        raise KeyError(f"--color {column!r} is not a column of `.obs`. Choose from {listing(columns)}.")


def save(data: AnnData | MuData, args: Namespace) -> None:
    """Write the data and the figure, or neither."""
    with ExitStack() as stack:
        if args.figure is not None:
            draft = stack.enter_context(staged(args.figure, args.overwrite))
            draw_summary(data, draft, args.color, args.key_added)
        dta.io.write(data, args.output, overwrite=args.overwrite)
    print("Wrote", " and ".join(str(path) for path in (args.output, args.figure) if path))


def draw_summary(data: AnnData | MuData, path: Path, labels_key: str | None, key: str) -> None:
    """Save the summary figure, with no need for a display."""
    import matplotlib.pyplot as plt

    plt.switch_backend("agg")
    dta.pl.summary(data, labels_key, key=key)
    plt.savefig(path, dpi=150)
    plt.close()


def statuses(data: AnnData | MuData, mod: str | None, key: str) -> str:
    """Count the cells of each status."""
    counts = annotation(data, mod, Keys(key).column("status")).value_counts(sort=False)
    return ", ".join(f"{count:,} {status}" for status, count in counts.items())


def describe_alignment(mdata: MuData, key: str) -> str:
    """Say what was aligned and how it went."""
    record = mdata.uns[key]
    anchors = record["anchors"]
    lines = [
        f"{mod} (recipe {record['recipes'][mod]['recipe']}): {statuses(mdata, mod, key)}"
        for mod in record["modalities"]
    ]
    lines.append(
        f"Anchors: {len(anchors):,}, of which {anchors['suspect'].sum():,} suspect. Mass: {record['mass']:.2f}"
    )
    return "\n".join(lines)
