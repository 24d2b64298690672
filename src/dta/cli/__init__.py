"""The `dta` command, a thin layer over the Python API."""

import re
import sys
import warnings
from argparse import Namespace
from collections.abc import Sequence
from contextlib import suppress
from typing import Any

import dta
from dta.cli import _align, _demo, _integrate
from dta.cli._options import Parser, flag
from dta.io._atomic import interruptible

_EXPECTED = (ValueError, KeyError, OSError, MemoryError)
#: The API's advice, in the words of the command line.
_SPELLINGS = {"`overwrite=True`": "--overwrite", "`refine=False`": "--no-refine", "`rng`": "--seed"}


def main(argv: Sequence[str] | None = None) -> int:
    """Run a command and give its exit status."""
    args = build_parser().parse_args(argv)
    with interruptible():
        return _run(args)


def build_parser() -> Parser:
    """Describe every command."""
    parser = Parser(
        prog="dta", description="Align single-cell modalities and batches by Diffusion Transport Alignment."
    )
    parser.add_argument("--version", action="version", version=f"dta {dta.__version__}")
    commands = parser.add_subparsers(title="commands", dest="command", required=True)
    for module in (_align, _integrate, _demo):
        command = module.add_command(commands)
        command.add_argument("--debug", action="store_true", help="show the traceback of an error")
        command.set_defaults(run=module.run)
    return parser


def _run(args: Namespace) -> int:
    def show_warning(message: Any, category: type[Warning], *_: Any, **__: Any) -> None:
        if issubclass(category, UserWarning | RuntimeWarning):  # the other kinds are for programmers
            _say("warning", str(message), args)

    try:
        with warnings.catch_warnings():
            warnings.showwarning = show_warning
            args.run(args)
    except KeyboardInterrupt:
        with suppress(OSError):  # the terminal may be gone
            _say("error", "Interrupted.", args)
        return 130
    except Exception as error:
        if args.debug:
            raise
        _say("error", _describe(error), args)
        return 1
    return 0


def _describe(error: Exception) -> str:
    if not isinstance(error, _EXPECTED):
        return f"Unexpected {type(error).__name__}: {error}. Run again with --debug, and please report it."
    return str(error.args[0]) if isinstance(error, KeyError) else str(error) or type(error).__name__


def _say(kind: str, message: str, args: Namespace) -> None:
    spellings = {f"`{name}`": flag(name) for name in vars(args)} | _SPELLINGS
    message = re.sub(r"`[\w=]+`", lambda found: spellings.get(found[0], found[0]), message)
    print(f"dta: {kind}: {' '.join(message.splitlines())}", file=sys.stderr)
