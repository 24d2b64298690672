"""`dta integrate`."""

from argparse import Namespace
from typing import Any

from anndata import AnnData

import dta
from dta.cli._inputs import batches_together, read_feature_map
from dta.cli._options import REPEATED, SEVERAL, add, add_outputs, chosen, new_command, path
from dta.cli._output import check_color, check_outputs, save_result
from dta.io._anchors import read_pairs

_PASSED_ON = ("keep", "layer", "use_rep", "recipe", "n_comps", "labels_key")


def add_commands(commands: Any) -> None:
    """Describe the command."""
    examples = [
        "cells.h5ad --batch-key site --batch-key donor --keep disease -o corrected.h5ad",
        "*/outs/filtered_feature_bc_matrix.h5 -o corrected.h5ad --figure qc.png",
    ]
    parser = new_command(commands, "integrate", run, *examples)
    parser.add_argument("input", nargs="+", help="one file with all batches, or [NAME=]FILE for each of several")
    add(parser, "batch_key", **REPEATED, help="an .obs column of batches; repeat it for several (default: batch)")
    add(parser, "mod", "feature_map", *_PASSED_ON, "seed")
    parser.add_argument("--reference", metavar="BATCH", help="the batch that stays where it is")
    parser.add_argument("--anchors", type=path, metavar="FILE", help="a table of cells known to be alike, two a line")
    parser.add_argument("--genes", **SEVERAL, metavar="GENE", help="also write a corrected layer for these features")
    add_outputs(parser, "the data with results: .h5ad", "table", "quality", "figure", "color", "key_added")


def run(args: Namespace) -> None:
    """Correct batch effects, leaving alone the populations that only one batch has."""
    check_outputs(args, AnnData)
    columns = args.batch_key or ["batch"]
    adata = batches_together(args.input, args.mod, columns, read_feature_map(args.feature_map))
    check_color(args.color, adata)
    options = chosen(args, *_PASSED_ON, "reference", "genes", "key_added")
    if args.anchors is not None:
        first, second = read_pairs(args.anchors, ("cell1", "cell2"), [set(adata.obs_names)] * 2)
        options["anchors"] = list(zip(first, second, strict=True))
    dta.tl.integrate(adata, columns if len(columns) > 1 else columns[0], rng=args.seed, **options)
    save_result(args, adata, args.key_added, args.color or args.labels_key)
