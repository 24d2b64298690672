"""`dta demo`."""

from argparse import Namespace
from itertools import chain, count
from pathlib import Path
from typing import Any

import dta
from dta.cli._options import add, new_command
from dta.cli._output import check_outputs, save
from dta.cli._report import judge, summary

_N_CELLS = 1000
_PRIVATE = 0.1
_ANCHOR_STEP = 10


def add_commands(commands: Any) -> None:
    """Describe the command."""
    parser = new_command(commands, "demo", run, "", "--figure demo.pdf --seed 1")
    add(parser, "figure", help="where to save it (default: dta_demo.png, numbered if that exists)")
    add(parser, "seed")


def run(args: Namespace) -> None:
    """Align simulated RNA and ATAC counts offline, print the score and save a figure."""
    names = chain(["dta_demo.png"], (f"dta_demo_{number}.png" for number in count(2)))
    args.figure = args.figure or next(path for path in map(Path, names) if args.overwrite or not path.exists())
    check_outputs(args)
    mdata = dta.datasets.multiome(_N_CELLS, private=_PRIVATE, rng=args.seed)
    anchors = mdata.obs_names[mdata.obs["paired"]][::_ANCHOR_STEP]
    print(f"Simulated {_N_CELLS:,} cells a side, {_PRIVATE:.0%} of them of a type that the other side lacks.")
    print(f"Aligning from {len(anchors)} known pairs. The first run also compiles the solver.", flush=True)
    dta.tl.align(mdata, "rna", "atac", anchors=anchors, rng=args.seed)
    print(summary(judge(mdata, "dta", "cell_type")))
    print(f"FOSCTTM of the hidden pairs: {dta.metrics.foscttm(mdata):.3f} (0 is perfect, 0.5 is chance)")
    dta.tl.cross_validate(mdata, "cell_type", rng=args.seed)
    save(args, mdata, draw=lambda: dta.pl.summary(mdata, "cell_type"))
