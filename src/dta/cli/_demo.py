"""`dta demo`."""

from argparse import ArgumentParser, Namespace
from itertools import chain, count
from pathlib import Path
from typing import Any

import dta
from dta.cli._options import add_seed, new_command
from dta.cli._output import check_figure, describe_alignment, draw_summary
from dta.io._atomic import staged

_N_CELLS = 1000
_PRIVATE = 0.1
_ANCHOR_STEP = 10


def add_command(commands: Any) -> ArgumentParser:
    """Describe the command."""
    summary = "Align simulated RNA and ATAC counts offline, print the score and save a figure."
    parser = new_command(commands, "demo", summary, ["", "--figure demo.pdf --seed 1"])
    parser.add_argument(
        "--figure", type=Path, metavar="FILE", help="where to save it (default: dta_demo.png, numbered if that exists)"
    )
    parser.add_argument("--overwrite", action="store_true", help="replace the figure if it exists")
    add_seed(parser)
    return parser


def run(args: Namespace) -> None:
    """Simulate, align, score and draw."""
    names = chain(["dta_demo.png"], (f"dta_demo_{number}.png" for number in count(2)))
    figure = args.figure or next(path for path in map(Path, names) if args.overwrite or not path.exists())
    check_figure(figure, args.overwrite)
    mdata = dta.datasets.multiome(_N_CELLS, private=_PRIVATE, rng=args.seed)
    anchors = mdata.obs_names[mdata.obs["paired"]][::_ANCHOR_STEP]
    print(f"Simulated {_N_CELLS:,} cells a side, {_PRIVATE:.0%} of them of a type that the other side lacks.")
    print(f"Aligning from {len(anchors)} known pairs. The first run also compiles the solver.", flush=True)
    dta.tl.align(mdata, "rna", "atac", anchors=anchors, rng=args.seed)
    print(describe_alignment(mdata, "dta"))
    print(f"FOSCTTM of the hidden pairs: {dta.metrics.foscttm(mdata):.3f} (0 is perfect, 0.5 is chance)")
    dta.tl.cross_validate(mdata, "cell_type", rng=args.seed)
    with staged(figure, args.overwrite) as draft:
        draw_summary(mdata, draft, "cell_type", "dta")
    print("Wrote", figure)
