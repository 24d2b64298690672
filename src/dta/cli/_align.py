"""`dta align`."""

from argparse import ArgumentTypeError, Namespace
from typing import Any, get_args

from mudata import MuData

import dta
from dta._core.checks import listing
from dta._core.model import CostName, Settings, SolverName
from dta.cli._inputs import modalities_together, read_feature_map
from dta.cli._options import REPEATED, add, add_outputs, by_modality, chosen, flag, new_command, path
from dta.cli._output import check_color, check_outputs, save_result

_INFERRED = ("labels", "features")
_KEYWORDS = ("shared", *_INFERRED)
_READING = ("layer", "use_rep", "recipe", "n_comps", "neighbors_key", "weights_key")
_BY_MODALITY = (*_READING, "batch_key", "keep", "labels_key", "features_key")
_NUMBERS = {
    "n_neighbors": (int, "the neighbour whose distance is a cell's bandwidth"),
    "alpha": (float, "how fast the kernel decays"),
    "t": (int, "steps of diffusion; without --no-refine they only affect the confidence"),
    "epsilon": (float, "entropic regularisation; 0 gives hard matches"),
    "mu": (float, "the weight of each side's own geometry in the embedding"),
    "n_components": (int, "dimensions of the joint embedding"),
}


def add_commands(commands: Any) -> None:
    """Describe the command."""
    examples = [
        "study.h5mu --anchors anchor --batch-key batch -o aligned.h5mu --figure qc.png",
        "rna.h5ad atac.h5ad --anchors pairs.csv --anchors features --gene-annotation genes.gtf -o out.zarr",
    ]
    parser = new_command(commands, "align", run, *examples)
    parser.add_argument("input", nargs="+", help="one multimodal file, or [MODALITY=]FILE for each modality")
    parser.add_argument(
        "--anchors",
        required=True,
        action="append",
        help="the paired cells: a CSV or TSV file of their names, a boolean .obs column, or 'shared' for every name "
        "that is in two modalities; 'labels' or 'features' infers anchors from those; repeat it to combine them",
    )
    add(parser, "mod", **REPEATED, help="a modality to align; repeat it for each (default: all but tags and guides)")
    for side, place in (("1", "first"), ("2", "second")):
        text = f"the {place} modality, or the name to give the {place} file's"
        parser.add_argument(f"--mod{side}", metavar="NAME", help=text)
    parser.add_argument("--gene-annotation", type=path, metavar="FILE", help="a GTF or BED file to link peaks to genes")
    add(parser, "feature_map")
    add_outputs(parser, "the data with results: .h5mu", "table", "quality", "figure", "color", "key_added")
    group = parser.add_argument_group("input", "Give VALUE for all modalities, or MODALITY=VALUE for one.")
    add(group, *_BY_MODALITY, **REPEATED, type=str)

    group = parser.add_argument_group("method")
    group.add_argument(
        "--mass", type=_mass, metavar="SHARE", help="the share of the smaller side to transport (default: auto)"
    )
    group.add_argument("--no-refine", action="store_true", help="run the published method, exactly")
    for name, (kind, text) in _NUMBERS.items():
        default = getattr(Settings, name)
        group.add_argument(
            flag(name), type=kind, metavar="N", help=f"{text} (default: {'auto' if default is None else default})"
        )
    for name, choices, text in (("cost", CostName, "with --no-refine"), ("solver", SolverName, "of the transport")):
        text = f"the {name} {text}: {', '.join(get_args(choices))} (default: {getattr(Settings, name)})"
        group.add_argument(flag(name), choices=get_args(choices), metavar="NAME", help=text)
    group.add_argument(
        "--cross-validate",
        action="store_true",
        help="also score hidden anchors at several numbers of anchors",
    )
    add(group, "seed")


def run(args: Namespace) -> None:
    """Put two or more modalities in one space, from a few paired cells or from shared labels or features."""
    check_outputs(args, MuData)
    known = [text for text in args.anchors if text not in _INFERRED]
    if len(known) > 1:
        raise ValueError(f"--anchors gives paired cells twice, as {listing(known)}. Put them in one table or column.")
    if args.cross_validate and not known:
        raise ValueError(f"--cross-validate hides known pairs, and --anchors {args.anchors[0]} gives none. Drop one.")
    options = chosen(args, "mass", "cost", "solver", "key_added", "gene_annotation", *_NUMBERS)
    options["feature_map"] = read_feature_map(args.feature_map, one_to_many=True)
    if args.mod and (args.mod1 or args.mod2):
        raise ValueError("Name the modalities with --mod, or with --mod1 and --mod2, but not both.")
    mdata, mods = modalities_together(args.input, args.mod or [args.mod1, args.mod2])
    tables = [mdata, *(mdata.mod[mod] for mod in mods)]
    check_color(args.color, *tables)
    options |= {name: by_modality(name, values, mods) for name, values in chosen(args, *_BY_MODALITY).items()}
    anchors: list[Any] = []
    for text in dict.fromkeys(args.anchors):
        is_file = text not in _KEYWORDS and not any(text in table.obs for table in tables)
        if is_file and not path(text).exists():
            raise KeyError(f"--anchors {text!r} is not a file, a column of `.obs`, or one of {listing(_KEYWORDS)}.")
        anchors.append(dta.io.read_anchors(text, mdata, *mods) if is_file else text)
    options["anchors"] = anchors if len(anchors) > 1 else anchors[0]
    dta.tl.align(mdata, *mods, refine=not args.no_refine, rng=args.seed, **options)
    if args.cross_validate:
        dta.tl.cross_validate(mdata, args.color, key=args.key_added, rng=args.seed)
    save_result(args, mdata, args.key_added, args.color)


def _mass(text: str) -> float | str:
    try:
        return text if text == "auto" else float(text)
    except ValueError:
        raise ArgumentTypeError(f"must be 'auto' or a share such as 0.8, not {text!r}") from None
