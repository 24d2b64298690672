"""How far a result can be trusted, and what it could not place."""

from collections.abc import Sequence

import pandas as pd
from anndata import AnnData
from mudata import MuData

from dta._data.result import read_result
from dta._data.scores import anchor_scores, chosen_pair, dataset_table, population_table


def populations(
    data: MuData | AnnData, labels_key: str | None = None, *, mods: Sequence[str] | None = None, key: str = "dta"
) -> pd.DataFrame:
    """List the populations that the evidence does not cover, the largest first: the ones to pair next.

    Parameters
    ----------
    data
        A MuData after :func:`dta.tl.align`, or an AnnData after :func:`dta.tl.integrate`.
    labels_key
        An `.obs` column of labels or clusters, to name each population by its most common one.
    mods
        Two of three or more modalities, to list what each lacks in the other. By default, what no other one covers.
    key
        The `key_added` of that run.

    Returns
    -------
    One row for each connected group of at least 10 cells with low `dta_support`: its `modality`, `n_cells`, mean
    `support`, `label` and the names of its `cells`. The `verdict` is `absent from the others`, or `too few anchors`
    if it is too small for the anchors to have found it, or another modality has an uncovered group like it. For
    batches, the second verdict is `scarce in the others`. Where two modalities each have an absent population, compare
    their markers: they can be one type that has no anchors.

    Examples
    --------
    >>> import dta
    >>> mdata = dta.datasets.multiome(600, n_types=4, private=0.2)
    >>> dta.tl.align(mdata, anchors=mdata.obs_names[mdata.obs["paired"]][::5])
    >>> list(dta.get.populations(mdata)["verdict"][:2])
    ['absent from the others', 'absent from the others']
    """
    result = read_result(data, key)
    return population_table(result if mods is None else chosen_pair(result, mods)[0], labels_key)


def quality(data: MuData | AnnData, *, key: str = "dta") -> dict[str, pd.DataFrame]:
    """Give the figures by which to judge a result, without fitting anything again.

    Parameters
    ----------
    data
        A MuData after :func:`dta.tl.align`, or an AnnData after :func:`dta.tl.integrate`.
    key
        The `key_added` of that run.

    Returns
    -------
    Tables by name, which for a reference count the cells and anchors that it kept:

    `anchors`
        For each two modalities and `source` of anchors, the `foscttm` of pairs that were left out of the fit: 0 is
        perfect and 0.5 chance. Pairs inferred from features are `checked_on` links that had no part in finding them.
        It is missing after `refine=False`, which holds nothing out, and a batch correction has no rows. With few
        anchors, mind its standard error, `foscttm_se`.
    `datasets`
        For each modality and batch: its cells by status, their mean `support`, and its `mixing`: how often its
        cells' neighbours are from the other batches, from 0 (never) to 1 (as often as by chance). It tells how well a
        separate run was joined to the bridge. Other proportions of cell types lower it too, so under about 0.5, check
        that the data set's cell types landed where they should.
    `cross_validation`
        The table of :func:`dta.tl.cross_validate`, if that has been run.

    Examples
    --------
    >>> import dta
    >>> mdata = dta.datasets.multiome(300)
    >>> dta.tl.align(mdata, anchors=mdata.obs_names[::5])
    >>> bool(dta.get.quality(mdata)["anchors"]["foscttm"][0] < 0.2)
    True
    """
    result = read_result(data, key)
    tables = {"anchors": anchor_scores(result), "datasets": dataset_table(result)}
    if "cross_validation" in result.record:
        tables["cross_validation"] = pd.DataFrame(result.record["cross_validation"]).reset_index(drop=True)
    return tables
