"""Read labels that say which cells belong together, where many may be missing."""

from typing import Any

import numpy as np
import pandas as pd

#: What people write for a cell that they have not labelled. Taken as a type, these would join unrelated cells.
NOT_LABELS = ("", "nan", "unknown", "unassigned", "unlabeled", "unlabelled")


def label_codes(labels: Any) -> tuple[np.ndarray, pd.Index]:
    """Give each cell's position among the sorted labels, or -1 if it has none, and those labels."""
    codes, values = pd.factorize(np.asarray(labels, dtype=object))
    names = pd.Index([str(value) for value in values], dtype=object)
    known = names[~names.str.strip().str.lower().isin(NOT_LABELS)].unique().sort_values()
    return np.append(known.get_indexer(names), -1)[codes], known
