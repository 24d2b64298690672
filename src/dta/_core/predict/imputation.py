"""Predict what another modality would have measured in a cell."""

from dataclasses import dataclass, field

import numpy as np
import scipy.sparse as sp

from dta._core.graph.clusters import sums_by
from dta._core.linalg import multiply
from dta._core.predict.holdout import Problem, Trial
from dta._core.predict.parameters import DEFAULTS, Parameters
from dta._core.predict.voting import neighbor_weights


@dataclass(frozen=True)
class Imputer:
    """Predicts, for the `served` rows of the embedding `target`, values that the `donors` among `source` have."""

    source: np.ndarray
    donors: np.ndarray
    target: np.ndarray
    served: np.ndarray
    #: Pairs of rows, of `source` and of `target`.
    anchors: np.ndarray
    parameters: Parameters = DEFAULTS
    _weights: dict[bytes, sp.csr_array] = field(default_factory=dict)

    def __call__(self, values: np.ndarray, measured: np.ndarray) -> np.ndarray:
        """Predict each feature from the donors that `measured` it. Other rows of `target` get NaN."""
        predicted = np.full((len(self.target), values.shape[1]), np.nan, np.float32)
        patterns: dict[bytes, list[int]] = {}
        for column, packed in enumerate(np.packbits(measured & self.donors[:, None], axis=0).T):
            patterns.setdefault(packed.tobytes(), []).append(column)
        for pattern, columns in patterns.items():
            if any(pattern) and len(self.served):
                if pattern not in self._weights:
                    self._weights.clear()  # one is large, and most features share it
                    self._weights[pattern] = self._weigh(measured[:, columns[0]] & self.donors)
                predicted[self.served[:, None], columns] = multiply(self._weights[pattern], values[:, columns])
        return predicted

    def _weigh(self, donors: np.ndarray) -> sp.csr_array:
        """Link each cell to its nearest donors, and to its nearest anchors' partners.

        The second route never crosses the gap between the views in the embedding, but has fewer cells to draw on.
        """
        queries, identity = self.target[self.served], sp.eye_array(len(donors), dtype=np.float32, format="csr")
        parameters = self.parameters
        weights = neighbor_weights(self.source[donors], queries, parameters.donors) @ identity[donors]
        anchors = self.anchors[donors[self.anchors[:, 0]]]
        if not len(anchors):
            return weights
        share = parameters.anchor_share * len(anchors) / (len(anchors) + parameters.half_at)
        through_anchors = neighbor_weights(self.target[anchors[:, 1]], queries, parameters.anchor_donors)
        return (1 - share) * weights + share * through_anchors @ identity[anchors[:, 0]]


@dataclass(frozen=True)
class Validator:
    """Predicts hidden anchors, whose true values are known."""

    #: The source's rows that the imputers know; for each fold its imputer and the hidden anchors' rows among those.
    rows: np.ndarray
    folds: list[tuple[Imputer, np.ndarray]]
    types: np.ndarray

    @classmethod
    def of(cls, problem: Problem, source: int, target: int, types: np.ndarray) -> "Validator":
        """Align without each fold of the given pairs between two views. `types` are those of all cells of `source`."""

        def fold(trial: Trial) -> tuple[Imputer, np.ndarray]:
            used, hidden = (
                next(link for link in links if set(link.views) == {source, target} and link.source == "given")
                for links in (trial.used, trial.hidden)
            )
            donors = ~np.isin(np.arange(len(trial.points[source])), hidden.end(source))
            anchors = np.column_stack([used.end(source), used.end(target)])
            imputer = Imputer(trial.points[source], donors, trial.points[target], hidden.end(target), anchors)
            return imputer, hidden.end(source)

        return cls(problem.rows[source], problem.trials(fold)[0], types[problem.rows[source]])

    def __call__(self, values: np.ndarray, measured: np.ndarray) -> np.ndarray:
        """Correlate each feature's predictions with its measurements: overall, and within types."""
        scores = np.full((2, values.shape[1]), np.nan)
        if self.folds:
            values, measured = values[self.rows], measured[self.rows]
            predicted = np.concatenate([imputer(values, measured)[imputer.served] for imputer, _ in self.folds])
            hidden = np.concatenate([rows for _, rows in self.folds])
            known = measured[hidden] & np.isfinite(predicted)
            for row, groups in enumerate((0 * hidden, np.unique(self.types[hidden], return_inverse=True)[1])):
                first, second = (_centred(own, known, groups) for own in (predicted, values[hidden]))
                lengths = np.linalg.norm(first, axis=0) * np.linalg.norm(second, axis=0)
                scores[row] = np.sum(first * second, axis=0) / np.where(lengths > 1e-9, lengths, np.nan)
        return scores


def _centred(values: np.ndarray, known: np.ndarray, groups: np.ndarray) -> np.ndarray:
    values = np.where(known, values, 0).astype(np.float64)
    return known * (values - (sums_by(groups, values) / np.maximum(sums_by(groups, 1.0 * known), 1))[groups])
