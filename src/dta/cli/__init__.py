"""The `dta` command, a thin layer over the Python API."""

import re
import sys
import warnings
from argparse import Namespace
from collections.abc import Sequence
from contextlib import suppress
from typing import Any

import dta
from dta.cli import _align, _demo, _integrate, _mosaic, _predict, _reference
from dta.cli._options import Parser, flag
from dta.io._atomic import interruptible

_EXPECTED = (ValueError, KeyError, OSError, MemoryError)
#: The API's advice, in the words of the command line.
_SPELLINGS = {
    r"Run `dta.tl.align` on a MuData.*": "Give a file that `dta align` or `dta integrate` wrote.",
    r"`dta\.(?:tl|pp|get)\.(align|integrate|mosaic|reference|impute)`": r"`dta \1`",
    r"`dta\.get\.quality`": "--quality",
    r",? or call `\.\w+\(\)`": "",
    r"`overwrite=True`": "--overwrite",
    r"`refine=False`": "--no-refine",
    r"`rng`": "--seed",
    r"`n_jobs`(.*), or None": r"--threads\1",
}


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
    for module in (_mosaic, _align, _integrate, _predict, _reference, _demo):
        module.add_commands(commands)
    return parser


def _run(args: Namespace) -> int:
    def show_warning(message: Any, category: type[Warning], *_: Any, **__: Any) -> None:
        if issubclass(category, UserWarning | RuntimeWarning):  # the other kinds are for programmers
            args.warnings.append(_say("warning", str(message), args))

    args.warnings = []
    try:
        with warnings.catch_warnings():
            warnings.showwarning = show_warning
            if args.threads is not None:
                dta.settings.n_jobs = args.threads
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


def _say(kind: str, message: str, args: Namespace) -> str:
    def as_option(found: re.Match[str]) -> str:
        return f"{flag(found[1])} {found[2] or ''}".strip() if found[1] in args else found[0]

    message = " ".join(message.splitlines())
    for pattern, words in _SPELLINGS.items():
        message = re.sub(pattern, words, message)
    message = re.sub(r"`(\w+)(?:='?([^`']*)'?)?`", as_option, message)
    print(f"dta: {kind}: {message}", file=sys.stderr)
    return message
