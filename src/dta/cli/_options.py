"""What the commands' arguments have in common."""

import textwrap
from argparse import ArgumentParser, ArgumentTypeError, Namespace, RawDescriptionHelpFormatter
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NoReturn


class Parser(ArgumentParser):
    """A parser whose errors are one line, and whose options cannot change meaning when new ones are added."""

    def __init__(self, **options: Any) -> None:
        super().__init__(formatter_class=RawDescriptionHelpFormatter, allow_abbrev=False, **options)

    def error(self, message: str) -> NoReturn:
        """Exit with status 2."""
        self.exit(2, f"dta: error: {message}. See `{self.prog} --help`.\n")


def new_command(commands: Any, name: str, summary: str, examples: Sequence[str]) -> ArgumentParser:
    """Add a command whose help ends with examples."""
    lines = "".join(f"\n  dta {name} {example}".rstrip() for example in examples)
    return commands.add_parser(name, help=summary, description=textwrap.fill(summary, 78), epilog=f"examples:{lines}")


def add_output_options(parser: ArgumentParser, suffix: str) -> None:
    """Add the options that say what to write."""
    group = parser.add_argument_group("output")
    group.add_argument(
        "-o", "--output", type=Path, required=True, metavar="FILE", help=f"the data with results: {suffix} or .zarr"
    )
    group.add_argument("--figure", type=Path, metavar="FILE", help="also save the summary figure: .png, .pdf or .svg")
    group.add_argument("--color", metavar="COLUMN", help="the .obs column of cell types to show in the figure")
    group.add_argument("--overwrite", action="store_true", help="replace files that exist")
    group.add_argument("--key-added", default="dta", metavar="KEY", help="names the results' slots (default: dta)")


def add_seed(group: Any) -> None:
    """Add the option behind `rng`."""
    group.add_argument("--seed", type=_seed, default=0, metavar="N", help="the random seed (default: 0)")


def chosen(args: Namespace, *names: str) -> dict[str, Any]:
    """Collect the options that were given, so that the API's own defaults apply to the rest."""
    return {name: getattr(args, name) for name in names if getattr(args, name) is not None}


def flag(name: str) -> str:
    """Spell a parameter as its option."""
    return "--" + name.replace("_", "-")


def _seed(text: str) -> int:
    if not text.isdecimal():
        raise ArgumentTypeError(f"must be a whole number from 0, not {text!r}")
    return int(text)
