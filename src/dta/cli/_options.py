"""The options that commands share, each described once."""

import textwrap
from argparse import Action, ArgumentParser, ArgumentTypeError, Namespace, RawDescriptionHelpFormatter
from collections.abc import Callable
from pathlib import Path
from typing import Any, NoReturn

from dta._core.reduce.recipes import RECIPES

#: Each option's placeholder and help.
OPTIONS = {
    "mod": ("NAME", "the modality to take from a multimodal file"),
    "layer": ("NAME", "the layer to read in place of .X"),
    "use_rep": ("KEY", "an .obsm key such as X_pca, or X, to use as it stands, with no normalisation or SVD"),
    "recipe": ("NAME", f"the normalisation: {', '.join(RECIPES)} (default: by the features and their values)"),
    "n_comps": ("N", "components of the SVD"),
    "batch_key": ("COLUMN", "an .obs column of batches to correct; repeat it for several"),
    "keep": ("COLUMN", "an .obs column of biology, such as a disease, that the batch correction must preserve"),
    "neighbors_key": ("KEY", "your own graph in place of the kernel"),
    "weights_key": ("COLUMN", "the .obs column of the cells' relative masses"),
    "labels_key": ("COLUMN", "an .obs column of cell types that guides the fit"),
    "features_key": ("KEY", "the .obsm entry of shared features such as gene activity, for --anchors features"),
    "feature_map": ("FILE", "a CSV or TSV file of two columns: a feature's name, and the name that it matches"),
    "features": ("NAME", "genes, peaks or antibodies, in any usual spelling"),
    "source": ("MODALITY", "the modality to predict from (default: the one that has what you ask for)"),
    "key": ("KEY", "the --key-added of the result (default: dta)"),
    "key_added": ("KEY", "names the results' slots (default: dta)"),
    "seed": ("N", "the random seed (default: 0)"),
    "table": ("FILE", "a row for each cell: .csv or .tsv, with or without .gz"),
    "quality": ("FILE", "figures for a pipeline to check: .json"),
    "figure": ("FILE", "a figure of the result: .png, .pdf or .svg"),
    "color": ("COLUMN", "the .obs column of cell types to show in the figure, table and summary"),
}
#: For an option that is repeated, and for one that also takes several values at once.
REPEATED: dict[str, Any] = {"action": "append"}
SEVERAL: dict[str, Any] = {"action": "extend", "nargs": "+"}


class Parser(ArgumentParser):
    """A parser whose errors are one line, and whose options cannot change meaning when new ones are added."""

    def __init__(self, **options: Any) -> None:
        super().__init__(formatter_class=RawDescriptionHelpFormatter, allow_abbrev=False, **options)
        self.register("action", None, _Once)

    def error(self, message: str) -> NoReturn:
        """Exit with status 2."""
        self.exit(2, f"dta: error: {message}. See `{self.prog} --help`.\n")


class _Once(Action):
    """Store a value and refuse a second, which argparse would let replace the first."""

    def __call__(self, parser: ArgumentParser, args: Namespace, value: Any, option: str | None = None) -> None:
        if self.dest in (given := vars(args).setdefault("_given", set())):
            parser.error(f"{option} takes one value, but is given twice")
        given.add(self.dest)
        setattr(args, self.dest, value)


def new_command(commands: Any, name: str, run: Callable[[Namespace], None], *examples: str) -> ArgumentParser:
    """Add a command that the docstring of `run` describes, and whose help ends with examples."""
    summary, lines = run.__doc__ or "", "".join(f"\n  dta {name} {example}".rstrip() for example in examples)
    parser = commands.add_parser(name, help=summary, description=textwrap.fill(summary, 78), epilog=f"examples:{lines}")
    parser.add_argument("--threads", type=int, metavar="N", help="the most threads to use (default: the job's CPUs)")
    parser.add_argument("--overwrite", action="store_true", help="replace files that exist")
    parser.add_argument("--debug", action="store_true", help="show the traceback of an error")
    parser.set_defaults(run=run)
    return parser


def result_command(commands: Any, name: str, run: Callable[[Namespace], None], example: str) -> ArgumentParser:
    """Add a command that starts from a saved result."""
    parser = new_command(commands, name, run, example)
    parser.add_argument("input", type=path, help="a file from `dta align`, `dta integrate` or `dta reference`")
    add(parser, "key")
    return parser


def add(group: Any, *names: str, **how: Any) -> None:
    """Add options from `OPTIONS`. `how` changes what argparse is told about them."""
    for name in names:
        own: dict[str, Any] = dict(zip(("metavar", "help"), OPTIONS[name], strict=True))
        own["type"] = {"FILE": path, "N": _whole}.get(own["metavar"])
        own["default"] = {"key": "dta", "key_added": "dta", "seed": 0}.get(name)
        group.add_argument(flag(name), **own | how)


def add_outputs(parser: ArgumentParser, text: str, *names: str, required: bool = True) -> None:
    """Add `--output`, which `text` describes, and the other things that the command can write."""
    group = parser.add_argument_group("output")
    group.add_argument("-o", "--output", type=path, required=required, metavar="FILE", help=f"{text} or .zarr")
    add(group, *names)


def chosen(args: Namespace, *names: str) -> dict[str, Any]:
    """Collect the options that were given, so that the API's own defaults apply to the rest."""
    return {name: getattr(args, name) for name in names if getattr(args, name, None) is not None}


def by_modality(name: str, values: list[str], mods: list[str]) -> dict[str, Any]:
    """Read `VALUE` and `MODALITY=VALUE`; the second wins for its modality. Only batches can be several."""
    given: dict[str, list[Any]] = {}
    for text in values:
        mod, value = text.split("=", 1) if "=" in text else ("", text)
        own = given.setdefault(mod, [])
        own.append(int(value) if name == "n_comps" and value.isdecimal() else value)
        if len(own) > 1 and name != "batch_key":
            raise ValueError(f"{flag(name)} takes one value for each modality. Give each once.")
    given = (dict.fromkeys(mods, given.pop("")) if "" in given else {}) | given
    return {mod: own if len(own) > 1 else own[0] for mod, own in given.items()}


def flag(name: str) -> str:
    """Spell a parameter as its option."""
    return "--" + name.replace("_", "-")


def path(text: str) -> Path:
    """Read a path, in which a shell leaves `~` as it is after `=`."""
    return Path(text).expanduser()


def _whole(text: str) -> int:
    if not text.isdecimal():
        raise ArgumentTypeError(f"must be a whole number from 0, not {text!r}")
    return int(text)
