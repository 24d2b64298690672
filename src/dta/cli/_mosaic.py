"""`dta mosaic`."""

from argparse import Namespace
from typing import Any

from mudata import MuData

import dta
from dta._data.joining import measured_features
from dta.cli._inputs import multimodal, named_files, one_modality, read_feature_map, renamed
from dta.cli._options import REPEATED, SEVERAL, add, add_outputs, by_modality, new_command
from dta.cli._output import check_outputs, save


def add_commands(commands: Any) -> None:
    """Describe the command."""
    examples = [
        "--bridge multiome.h5mu --unpaired rna rna.h5ad --unpaired atac atac.h5ad -o study.h5mu",
        "--bridge multiome=a.h5 cite=b.h5mu --unpaired rna lab1=c.h5ad lab2=d.h5ad -o study.h5mu",
    ]
    parser = new_command(commands, "mosaic", run, *examples)
    parser.add_argument("--bridge", **SEVERAL, required=True, metavar="[NAME=]FILE", help="files of paired cells")
    text = "a modality of a bridge, and files of cells measured in it alone; repeat it for each modality"
    parser.add_argument("--unpaired", **REPEATED, nargs="+", metavar=("MODALITY", "[SAMPLE=]FILE"), help=text)
    add(parser, "layer", **REPEATED, help="the layer of counts in every file; MODALITY=NAME for one modality")
    parser.add_argument("--rename", **REPEATED, nargs=2, metavar=("OLD", "NEW"), help="rename a modality of a bridge")
    add(parser, "feature_map")
    add_outputs(parser, "the joined data: .h5mu")


def run(args: Namespace) -> None:
    """Join paired bridges and data sets of one modality each in one file, ready for `dta align`."""
    check_outputs(args, MuData)
    feature_map, texts = read_feature_map(args.feature_map), dict[str, list[str]]()
    for mod, *files in args.unpaired or ():
        if not files:
            raise ValueError("--unpaired takes a modality and then its files, as in `--unpaired rna rna.h5ad`.")
        texts.setdefault(mod, []).extend(files)
    remedy = "A bridge has the same cells in two or more; give this file with --unpaired."
    rename = by_modality("rename", ["=".join(pair) for pair in args.rename or ()], [])
    bridges = {name: multimodal(file, remedy) for name, file in named_files(args.bridge, "bridge").items()}
    bridges = renamed(bridges, rename)
    unpaired = {
        mod: {name: one_modality(file, mod, "--unpaired") for name, file in named_files(own).items()}
        for mod, own in texts.items()
    }
    layer = by_modality("layer", args.layer or [], [mod for bridge in bridges.values() for mod in bridge.mod])
    mdata = dta.pp.mosaic(bridges, layer=layer, feature_map=feature_map, **unpaired)
    for mod, adata in mdata.mod.items():
        sets = ", ".join(f"{size:,} of {name}" for name, size in adata.obs["dataset"].value_counts(sort=False).items())
        shared = adata.n_vars if (found := measured_features(adata)) is None else found[1].all(axis=0).sum()
        print(f"{mod}: {adata.n_obs:,} cells ({sets}); {adata.n_vars:,} features, {shared:,} of them in every set")
    print(f"{mdata.obs['anchor'].sum():,} paired cells. Align with: --anchors anchor --batch-key batch")
    save(args, mdata)
