"""Scores for an alignment."""

from dta.metrics._batches import batch_mixing, label_conservation
from dta.metrics._foscttm import foscttm
from dta.metrics._partner_rank import partner_rank
from dta.metrics._transfer import feature_mapping_error, label_transfer_accuracy

__all__ = [
    "batch_mixing",
    "feature_mapping_error",
    "foscttm",
    "label_conservation",
    "label_transfer_accuracy",
    "partner_rank",
]
