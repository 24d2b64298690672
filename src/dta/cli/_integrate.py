"""`dta integrate`."""

from argparse import ArgumentParser, Namespace
from pathlib import Path
from typing import Any

from anndata import AnnData

import dta
from dta._core.reduce.recipes import RECIPES
from dta._data.cells import batches
from dta.cli._inputs import batches_together
from dta.cli._options import add_output_options, add_seed, chosen, new_command
from dta.cli._output import check_color, check_outputs, save, statuses
from dta.io._anchors import read_pairs


def add_command(commands: Any) -> ArgumentParser:
    """Describe the command."""
    examples = [
        "cells.h5ad --batch-key donor --use-rep X_pca -o corrected.h5ad",
        "*/outs/filtered_feature_bc_matrix.h5 -o corrected.h5ad --figure qc.png",
    ]
    summary = "Correct batch effects, leaving alone the populations that only one batch has."
    parser = new_command(commands, "integrate", summary, examples)
    parser.add_argument(
        "input",
        nargs="+",
        type=Path,
        help="one file with all batches, or several to join: .h5ad, .h5mu, .zarr, 10x .h5",
    )
    parser.add_argument(
        "--batch-key",
        default="batch",
        metavar="COLUMN",
        help="the .obs column of batches (default: batch); of several files, one without it is one batch",
    )
    parser.add_argument("--mod", metavar="NAME", help="the modality to take from multimodal files")
    add_output_options(parser, ".h5ad")

    group = parser.add_argument_group("input")
    group.add_argument("--layer", metavar="NAME", help="the layer to read in place of .X")
    group.add_argument("--use-rep", metavar="KEY", help="an .obsm key such as X_pca, or X, to correct as it stands")
    group.add_argument("--recipe", choices=list(RECIPES), help="the normalisation (default: by the values)")
    group.add_argument("--n-comps", type=int, metavar="N", help="components of the SVD")

    group = parser.add_argument_group("method")
    group.add_argument("--reference", metavar="BATCH", help="the batch that stays where it is")
    group.add_argument(
        "--anchors", type=Path, metavar="FILE", help="a CSV or TSV file of cells known to be alike, two a line"
    )
    group.add_argument("--labels-key", metavar="COLUMN", help="an .obs column of cell types that guides the correction")
    group.add_argument("--genes", nargs="+", metavar="GENE", help="also write a corrected layer for these features")
    add_seed(group)
    return parser


def run(args: Namespace) -> None:
    """Read, correct and save."""
    check_outputs(args, AnnData)
    adata = batches_together(args.input, args.mod, args.batch_key)
    check_color(args.color, adata)
    names = {str(batch): batch for batch in batches(adata, None, args.batch_key).categories}
    options = chosen(args, "layer", "use_rep", "recipe", "n_comps", "labels_key", "genes", "key_added")
    if args.anchors is not None:
        first, second = read_pairs(args.anchors, ("cell1", "cell2"), [set(adata.obs_names)] * 2)
        options["anchors"] = list(zip(first, second, strict=True))
    dta.tl.integrate(
        adata, args.batch_key, reference=names.get(args.reference, args.reference), rng=args.seed, **options
    )
    recipe = adata.uns[args.key_added]["recipe"]["recipe"]
    print(f"{len(names)} batches (recipe {recipe}): {statuses(adata, None, args.key_added)}")
    save(adata, args)
