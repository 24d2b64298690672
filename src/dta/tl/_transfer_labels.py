"""Label the cells of one side from those of the other."""

import numpy as np
from anndata import AnnData
from mudata import MuData

from dta._data.edits import apply, check_name, check_writable, writable
from dta._data.keys import COLUMNS
from dta._data.labels import labelled_side, learn_labels, read_labels, transferred_name
from dta._data.problem import anchors_were_given, trusted_anchors
from dta._data.result import Result, Side, read_result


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
    """Label the cells of one modality from the labels of the other, with calibrated probabilities.

    A cell's nearest labelled cells in the joint embedding vote, so any number of cells can take a label and the
    proportions of the labels may differ between the sides. To turn votes into probabilities, a sample of the cells is
    aligned again with some anchors hidden, which shows how often such votes are right on this data.

    After :func:`dta.tl.integrate`, the cells without a label get one from those with one.

    Parameters
    ----------
    data
        A MuData after :func:`dta.tl.align`, or an AnnData after :func:`dta.tl.integrate`.
    labels_key
        The `.obs` column of labels. Cells with a missing value, or one such as `"unknown"`, do not vote.
    source
        The modality whose labels are carried to the other. By default the one that has the column; if both have it,
        the more fully labelled one, or else the first.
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
    The copy if `copy` is set. These slots of the other modality, or of the AnnData, are written:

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
    side = result.opposite(voting)
    known = _known_codes(result, voting, read_labels(result, voting, labels_key).codes)
    name = transferred_name(result, labels_key) if key_added is None else key_added
    _check_free(result, side, name, labels_key)
    labeller = learn_labels(result, voting, labels_key, np.random.default_rng(rng))

    target = data.copy() if copy else data
    adata, placed = writable(target, side.mod)
    apply([*placed, *labeller.edits(adata, name, side.embedding, side.status, known)])
    return target if copy else None


def _known_codes(result: Result, source: Side, codes: np.ndarray) -> np.ndarray:
    """Give the label of each cell opposite `source` for which no vote is needed, and -1 for the others."""
    if source.mod is None:
        return codes
    anchors, own = trusted_anchors(result), result.index(source)
    known = np.full(result.opposite(source).adata.n_obs, -1)
    if anchors_were_given(result):
        known[anchors[:, 1 - own]] = codes[anchors[:, own]]
    return known


def _check_free(result: Result, side: Side, name: str, labels_key: str) -> None:
    check_name(name)
    earlier = side.adata.uns.get(name, {"held_out": None})
    ours = isinstance(earlier, dict) and "held_out" in earlier
    if not ours or name in map(result.keys.column, COLUMNS) or (name == labels_key and name in side.adata.obs):
        raise ValueError(f"`key_added={name!r}` would overwrite something else in {side.cells.owner}. Choose another.")
