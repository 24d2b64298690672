"""Label the cells of one side from those of the other."""

import numpy as np
from anndata import AnnData
from mudata import MuData

from dta._data.edits import apply, check_writable
from dta._data.labels import labelled_side, transfer_edits, transferred_name
from dta._data.result import read_result


def transfer_labels(
    data: MuData | AnnData,
    labels_key: str,
    *,
    source: str | None = None,
    key: str = "dta",
    key_added: str | None = None,
    rng: int | np.random.Generator | None = 0,
    copy: bool = False,
) -> MuData | AnnData | None:
    """Label the cells of the other modalities from the labels of one, with calibrated probabilities.

    A cell's nearest labelled cells in the joint embedding vote, so any number of cells can take a label and the
    proportions of the labels may differ between the sides. To turn votes into probabilities, a sample of the cells is
    aligned again with some anchors hidden, which shows how often such votes are right on this data. A cell's
    probabilities are then flattened as far as it lacks `dta_support`.

    After :func:`dta.tl.integrate`, the cells without a label get one from those with one.

    Parameters
    ----------
    data
        A MuData after :func:`dta.tl.align`, or an AnnData after :func:`dta.tl.integrate`.
    labels_key
        The `.obs` column of labels. Cells with a missing value, or one such as `"unknown"`, do not vote.
    source
        The modality whose labels are carried to the others. By default the one that has the column; if several have
        it, the most fully labelled one, or else the first.
    key
        The `key_added` of the alignment.
    key_added
        The name of the new column, `dta_<labels_key>` by default.
    rng
        A seed or a generator, for the calibration.
    copy
        Return a copy with the results.

    Returns
    -------
    The copy if `copy` is set. These slots of each other modality, or of the AnnData, are written:

    `.obs["dta_<labels_key>"]`, `.obs["dta_<labels_key>_probability"]`
        The most probable label and its probability; missing for a `no_counterpart` cell. A trusted anchor takes its
        partner's label, and a cell of an integrated AnnData keeps the one it has, with probability 1.
    `.obsm["dta_<labels_key>_probabilities"]`
        The probability of every label.
    `.uns["dta_<labels_key>"]`
        The `labels` that name those columns, and the number and accuracy of the `held_out` cells.

    Examples
    --------
    >>> import dta
    >>> mdata = dta.datasets.multiome(300)
    >>> dta.tl.align(mdata, anchors=mdata.obs_names[::5])
    >>> dta.tl.transfer_labels(mdata, "cell_type", source="rna")
    >>> cells = mdata["atac"].obs
    >>> bool((cells["dta_cell_type"].astype(str) == cells["cell_type"].astype(str)).mean() > 0.9)
    True
    """
    result = read_result(data, key)
    check_writable(data, copy)
    voting = labelled_side(result, labels_key, source)
    name = transferred_name(result, labels_key) if key_added is None else key_added
    target = data.copy() if copy else data
    apply(transfer_edits(result, target, labels_key, voting, name, np.random.default_rng(rng)))
    return target if copy else None
