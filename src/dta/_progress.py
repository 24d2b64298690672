"""The package's logger and progress bars."""

import logging
from collections.abc import Iterable
from typing import TypeVar

from tqdm import tqdm

logger = logging.getLogger("dta")

_Item = TypeVar("_Item")
_QUIET_SECONDS = 2.0


def track(items: Iterable[_Item], description: str, *, total: int | None = None) -> Iterable[_Item]:
    """Iterate with a bar that appears once the loop has taken seconds; `TQDM_DISABLE=1` turns bars off."""
    # Not `tqdm.auto`: its notebook widget ignores the delay, and shows a bar for every short loop.
    return tqdm(items, desc=description, total=total, delay=_QUIET_SECONDS, leave=False)
