"""`dta align`."""

from argparse import ArgumentParser, ArgumentTypeError, Namespace
from collections.abc import Sequence
from pathlib import Path
from typing import Any, get_args

from mudata import MuData

import dta
from dta._core.checks import listing
from dta._core.model import CostName, Settings, SolverName
from dta._core.reduce.recipes import RECIPES
from dta.cli._inputs import two_modalities
from dta.cli._options import add_output_options, add_seed, chosen, flag, new_command
from dta.cli._output import check_color, check_outputs, describe_alignment, save

_INFERRED = ("labels", "features")
_KEYWORDS = ("shared", *_INFERRED)
_BY_MODALITY = {
    "layer": ("NAME", "the layer to read in place of .X"),
    "use_rep": ("KEY", "an .obsm key, or X, to use as it stands, with no normalisation or SVD"),
    "batch_key": ("COLUMN", "the .obs column of batches to correct within the modality"),
    "recipe": ("NAME", f"the normalisation: {', '.join(RECIPES)} (default: by the modality's name and values)"),
    "n_comps": ("N", "components of the SVD"),
    "neighbors_key": ("KEY", "your own graph in place of the kernel"),
    "weights_key": ("COLUMN", "the .obs column of the cells' relative masses"),
    "labels_key": ("COLUMN", "the .obs column of cell types, for --anchors labels"),
    "features_key": ("KEY", "the .obsm entry of shared features such as gene activity, for --anchors features"),
}
_NUMBERS = {
    "n_neighbors": (int, "the neighbour whose distance is a cell's bandwidth"),
    "alpha": (float, "how fast the kernel decays"),
    "t": (int, "steps of diffusion; without --no-refine they only affect the confidence"),
    "epsilon": (float, "entropic regularisation; 0 gives hard matches"),
    "mu": (float, "the weight of each side's own geometry in the embedding"),
    "n_components": (int, "dimensions of the joint embedding"),
}


def add_command(commands: Any) -> ArgumentParser:
    """Describe the command."""
    examples = [
        "rna.h5ad atac.h5ad --anchors pairs.csv -o aligned.h5mu",
        "cells.h5mu --anchors is_bridge --layer rna=counts -o out.zarr --figure qc.png",
    ]
    parser = new_command(commands, "align", "Align two modalities from a few cells known in both.", examples)
    parser.add_argument(
        "input",
        nargs="+",
        type=Path,
        help="one file with both modalities, or one for each: .h5mu, .h5ad, .zarr, 10x .h5",
    )
    parser.add_argument(
        "--anchors",
        required=True,
        help="the cells known in both: a CSV or TSV file with two names a line (or one, if both sides use it), "
        "a boolean .obs column, or 'shared' for every name that is in both modalities; with no paired cells, "
        "'labels' or 'features' infers anchors from those",
    )
    for side, place in (("1", "first"), ("2", "second")):
        parser.add_argument(
            f"--mod{side}", metavar="NAME", help=f"the {place} modality, or the name to give the {place} file's"
        )
    add_output_options(parser, ".h5mu")

    group = parser.add_argument_group("input", "Give VALUE for both modalities, or MODALITY=VALUE once for each.")
    for name, (metavar, text) in _BY_MODALITY.items():
        group.add_argument(flag(name), action="append", metavar=metavar, help=text)

    group = parser.add_argument_group("method")
    group.add_argument(
        "--mass",
        type=_mass,
        metavar="SHARE",
        help="the share of the smaller side to transport (default: auto, the knee)",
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
        help="also score hidden anchors, which takes some twenty more alignments",
    )
    add_seed(group)
    return parser


def run(args: Namespace) -> None:
    """Read, align and save."""
    check_outputs(args, MuData)
    if args.cross_validate and args.anchors in _INFERRED:
        raise ValueError(f"--cross-validate hides known pairs, and --anchors {args.anchors} gives none. Drop one.")
    mdata, mods = two_modalities(args.input, (args.mod1, args.mod2))
    tables = [mdata, *(mdata.mod[mod] for mod in mods)]
    check_color(args.color, *tables)
    options = chosen(args, "mass", "cost", "solver", "key_added", *_NUMBERS)
    options |= {name: _by_modality(name, values, mods) for name, values in chosen(args, *_BY_MODALITY).items()}
    anchors = args.anchors
    if anchors not in _KEYWORDS and not any(anchors in table.obs for table in tables):
        anchors = _read_anchors(anchors, mdata, mods)
    dta.tl.align(mdata, *mods, anchors=anchors, refine=not args.no_refine, rng=args.seed, **options)
    print(describe_alignment(mdata, args.key_added))
    if args.cross_validate:
        scores = dta.tl.cross_validate(mdata, args.color, key=args.key_added, rng=args.seed)
        print(scores.round(3).to_string(index=False))
    save(mdata, args)


def _read_anchors(value: str, mdata: MuData, mods: Sequence[str]) -> Any:
    if not Path(value).exists():
        raise FileNotFoundError(
            f"--anchors {value!r} is not a file, a column of `.obs`, or one of {listing(_KEYWORDS)}."
        )
    return dta.io.read_anchors(value, mdata, *mods)


def _by_modality(name: str, values: list[str], mods: Sequence[str]) -> dict[str, Any]:
    """Read `VALUE` and `MODALITY=VALUE`; the second wins for its modality."""
    given = dict.fromkeys(mods, next((text for text in values[::-1] if "=" not in text), None))
    given |= dict(text.split("=", 1) for text in values if "=" in text)
    return {
        mod: int(value) if name == "n_comps" and value and value.isdecimal() else value for mod, value in given.items()
    }


def _mass(text: str) -> float | str:
    try:
        return text if text == "auto" else float(text)
    except ValueError:
        raise ArgumentTypeError(f"must be 'auto' or a share such as 0.8, not {text!r}") from None
