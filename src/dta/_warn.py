"""Warnings that point at the user's line, however deep in the package they arise."""

import traceback
import warnings
from pathlib import Path

_PACKAGE = Path(__file__).parent


def warn(message: str) -> None:
    """Raise a `UserWarning` from the line that entered the package, past any decorators on the way."""
    ours = [Path(frame.filename).is_relative_to(_PACKAGE) for frame in traceback.extract_stack()]
    warnings.warn(message, stacklevel=len(ours) - ours.index(True) + 1)
