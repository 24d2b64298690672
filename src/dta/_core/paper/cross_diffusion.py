"""Three distances between a walk that crosses sides at the anchors and a walk that stays on its own side.

The crossing walk is read as `P_12 = P_1^t[:, C] @ P_2^t[C, :]`: `t` steps to an anchor, then `t` steps from its
partner. Each row is scaled to sum to one, so that it is a distribution like the row of `P_2^t` it is compared with.
"""

import numpy as np
import scipy.sparse as sp

from dta._core.linalg import multiply, unit_rows
from dta._core.transport.cost import ALL, DenseCost, PointCost

#: These distances need dense walks and cubic time.
MAX_CELLS = 8_000
#: Added to probabilities before the logarithm, as in PHATE's potential distance.
LOG_FLOOR = 1e-7


def check_size(n: int, m: int) -> None:
    """Refuse sides that are too large for a cross-diffusion distance."""
    if max(n, m) > MAX_CELLS:
        raise ValueError(
            f"The cross-diffusion costs are dense and take at most {MAX_CELLS:,} cells a side, not {n:,} and {m:,}. "
            'Use cost="cosine" or cost="all_steps", or subsample the cells.'
        )


def cross_cost(name: str, operators: tuple[sp.csr_array, sp.csr_array], anchors: np.ndarray, t: int) -> DenseCost:
    """Compute "cross_euclidean", "cross_log" or "cross_cosine" between all cells; `anchors` holds pairs of rows."""
    check_size(operators[0].shape[0], operators[1].shape[0])
    distance = {"cross_euclidean": _euclidean, "cross_log": _log, "cross_cosine": _cosine}[name]
    first, second = (_power(operator, t) for operator in operators)
    matrix = distance(_cross(first, second, anchors), second)
    matrix += distance(_cross(second, first, anchors[:, ::-1]), first).T
    return DenseCost(matrix)


def _power(operator: sp.csr_array, t: int) -> np.ndarray:
    walks = np.eye(operator.shape[0], dtype=np.float32)
    for _ in range(t):
        walks = multiply(operator, walks)
    return walks


def _cross(source: np.ndarray, target: np.ndarray, anchors: np.ndarray) -> np.ndarray:
    arrivals = source[:, anchors[:, 0]]
    reach = arrivals.sum(axis=1, keepdims=True)
    return (arrivals / np.where(reach > 0, reach, 1)) @ target[anchors[:, 1]]


def _euclidean(left: np.ndarray, right: np.ndarray) -> np.ndarray:
    return np.sqrt(2 * np.maximum(PointCost(left, right).block(ALL, ALL), 0))


def _log(left: np.ndarray, right: np.ndarray) -> np.ndarray:
    return _euclidean(np.log(left + LOG_FLOOR), np.log(right + LOG_FLOOR))


def _cosine(left: np.ndarray, right: np.ndarray) -> np.ndarray:
    return np.maximum(1 - unit_rows(left) @ unit_rows(right).T, 0)
