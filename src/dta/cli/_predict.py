"""`dta transfer` and `dta impute`."""

from argparse import Namespace
from typing import Any

from anndata import AnnData

import dta
from dta._data.joining import table_of
from dta.cli._options import REPEATED, SEVERAL, add, add_outputs, chosen, result_command
from dta.cli._output import check_outputs, save, save_result
from dta.cli._report import summary


def add_commands(commands: Any) -> None:
    """Describe the commands."""
    parser = result_command(commands, "transfer", transfer, "aligned.h5mu --labels-key cell_type --table cells.csv")
    add(parser, "labels_key", **REPEATED, required=True, help="an .obs column of labels; repeat it for several")
    add(parser, "source", "seed")
    add_outputs(parser, "the data with labels: .h5mu, .h5ad", "table", "quality", "figure", required=False)

    parser = result_command(commands, "impute", impute, "aligned.h5mu --source adt --features CD4 CD8 -o adt.h5ad")
    add(parser, "features", **SEVERAL, help="the features to predict (default: all of --source)")
    parser.add_argument("--target", metavar="MODALITY", help="whose cells get predictions (default: all the others)")
    add(parser, "labels_key", help="an .obs column of cell types, within which each feature is also scored")
    parser.add_argument("--no-normalize", action="store_true", help="predict the values as they are stored")
    add(parser, "source", "layer", "seed")
    add_outputs(parser, "the predictions: .h5ad", "table", "quality", required=False)


def transfer(args: Namespace) -> None:
    """Label cells from the labelled ones of another modality or batch, with probabilities."""
    check_outputs(args)
    data = dta.io.read(args.input)
    check_outputs(args, type(data))
    for column in args.labels_key:
        dta.tl.transfer_labels(data, column, rng=args.seed, **chosen(args, "source", "key"))
    save_result(args, data, args.key, args.labels_key[0])


def impute(args: Namespace) -> None:
    """Predict features that a cell's own data set did not measure, and score each."""
    check_outputs(args, AnnData)
    data = dta.io.read(args.input)
    if not (args.features or args.source or isinstance(data, AnnData)):
        raise ValueError("Say what to predict: --features, or --source for all features of a modality.")
    options = chosen(args, "features", "source", "target", "labels_key", "layer", "key")
    adata = dta.tl.impute(data, normalize=not args.no_normalize, rng=args.seed, **options)
    values, scores = adata.to_df().rename_axis("cell"), table_of(adata, "var").filter(like="held_out_correlation")
    quality = {"features": scores.assign(n_predicted=values.count().to_numpy()).rename_axis("feature").reset_index()}
    print(f"Predicted {adata.n_vars:,} features for {values.notna().any(axis=1).sum():,} of {adata.n_obs:,} cells")
    print(summary(quality))
    save(args, adata, quality, lambda: values)
