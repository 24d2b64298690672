"""`dta reference` and `dta map`."""

from argparse import Namespace
from typing import Any

import pandas as pd
from anndata import AnnData
from mudata import MuData

import dta
from dta._data.labels import transferred_name
from dta._data.result import read_result
from dta.cli._inputs import one_modality, read_feature_map
from dta.cli._options import REPEATED, SEVERAL, add, add_outputs, chosen, path, result_command
from dta.cli._output import check_outputs, save
from dta.cli._report import cell_table, count_cells, summary


def add_commands(commands: Any) -> None:
    """Describe the commands."""
    parser = result_command(commands, "reference", reference, "aligned.h5mu --labels-key cell_type -o atlas.h5mu")
    add(parser, "labels_key", **REPEATED, help="an .obs column of labels that mapped cells get; repeat it for several")
    add(parser, "features", **SEVERAL, help="features to impute for mapped cells")
    add(parser, "source", help="the modality of --features; alone, it keeps all features of that modality")
    parser.add_argument("--basis", metavar="KEY", help="your own map in .obsm, such as umap")
    parser.add_argument("--max-cells", type=int, metavar="N", help="about how many cells of each modality to keep")
    add_outputs(parser, "the reference: .h5mu")

    parser = result_command(commands, "map", map_cells, "atlas.h5mu new.h5ad --table cells.csv --figure map.png")
    parser.add_argument("query", type=path, help="the new cells")
    add(parser, "mod", help="the modality of the new cells, if their file or their features do not tell")
    add(parser, "labels_key", **REPEATED, help="a column of labels to carry over (default: all of a reference)")
    add(parser, "batch_key", **REPEATED)
    add(parser, "layer", "feature_map", "seed")
    add_outputs(parser, "the new cells with results: .h5ad", "table", "quality", "figure", required=False)


def reference(args: Namespace) -> None:
    """Cut a result down to a small reference, onto which `dta map` places new cells."""
    check_outputs(args, MuData)
    features = {args.source: args.features or True} if args.source else args.features
    options = chosen(args, "labels_key", "basis", "max_cells", "key")
    atlas = dta.get.reference(dta.io.read(args.input), features=features, **options)
    for mod, adata in atlas.mod.items():
        print(f"{mod}: {adata.n_obs:,} cells, {adata.n_vars:,} features to impute")
    print("Labels:", ", ".join(args.labels_key or ["none; --labels-key adds some"]))
    save(args, atlas)


def map_cells(args: Namespace) -> None:
    """Place new cells on a reference, with its labels and imputed features, without fitting it again."""
    check_outputs(args, AnnData)
    options = chosen(args, "labels_key", "batch_key", "layer", "key")
    feature_map, atlas = read_feature_map(args.feature_map), dta.io.read(args.input)
    result, query = read_result(atlas, args.key), one_modality(args.query, args.mod, "--mod")
    mod = args.mod if args.mod in getattr(atlas, "mod", ()) else None  # the query's file may call it otherwise
    dta.tl.map_cells(atlas, query, mod, feature_map=feature_map, rng=args.seed, **options)
    record = query.uns[result.keys.column("mapping")]
    columns = args.labels_key or list(result.record.get("reference", {}).get("labels", ()))
    sides, names = {record.get("modality"): query}, [transferred_name(result, column) for column in columns]
    quality = count_cells(sides, args.key, names) | {"batches": record["batches"].rename_axis("batch").reset_index()}
    print(summary(quality))

    def table() -> pd.DataFrame:
        cells = cell_table(sides, args.key, args.batch_key or [], names)
        imputed: Any = query.obsm.get(result.keys.imputed, query.obs[[]])
        return pd.concat([cells, imputed.add_prefix("imputed_").set_axis(cells.index)], axis=1)

    save(args, query, quality, table, lambda: dta.pl.embedding(atlas, [*names, "status"], query=query, key=args.key))
