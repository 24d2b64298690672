"""Scores that the accuracy benchmarks share."""

import numpy as np
import pandas as pd
from anndata import AnnData
from numpy.typing import ArrayLike
from sklearn.model_selection import LeaveOneGroupOut, cross_val_predict
from sklearn.neighbors import KNeighborsClassifier

import dta

VOTERS = 15


def error_by_type(labels: np.ndarray, predicted: np.ndarray, scored: np.ndarray) -> float:
    """Average the error of the `scored` cells over the types that have at least 15 of them."""
    wrong = pd.Series(predicted != labels)[scored].groupby(labels[scored])
    return float(wrong.mean()[wrong.size() >= VOTERS].mean())


def label_error(points: np.ndarray, labels: ArrayLike, groups: ArrayLike) -> float:
    """Let the 15 nearest cells of the other groups vote on each cell whose type they hold that often."""
    cells = pd.DataFrame({"label": np.asarray(labels, str), "group": np.asarray(groups, str)})
    labels = cells["label"].to_numpy()
    voted = cross_val_predict(
        KNeighborsClassifier(VOTERS), points, labels, groups=cells["group"], cv=LeaveOneGroupOut()
    )
    elsewhere = cells.groupby("label").transform("size") - cells.groupby(["label", "group"]).transform("size")
    return error_by_type(labels, voted, elsewhere.to_numpy() >= VOTERS)


def unmixed(points: np.ndarray, labels: ArrayLike, groups: ArrayLike) -> float:
    """Give 0 where the groups are mixed within each label as by chance, and 1 where they are apart."""
    cells = AnnData(obs={"label": np.asarray(labels, str), "group": np.asarray(groups, str)}, obsm={"X_dta": points})
    return abs(1 - dta.metrics.batch_mixing(cells, "group", labels_key="label"))


def intrusion(points: np.ndarray, labels: ArrayLike, kind: str) -> float:
    """Give the share of other types among the neighbours of one."""
    cells = AnnData(obs={"label": np.asarray(labels, str)}, obsm={"X_dta": points})
    return float(1 - dta.metrics.label_conservation(cells, "label")[kind])


def calibration_error(probability: np.ndarray, right: np.ndarray) -> float:
    """Average the gap between confidence and accuracy over ten equal bins of confidence, weighted by their cells."""
    bins = np.minimum((probability * 10).astype(int), 9)
    return float(np.abs(np.bincount(bins, probability - right)).sum() / len(probability))
