"""Sum peaks by gene."""

from os import PathLike

import numpy as np
import pandas as pd
import scipy.sparse as sp
from anndata import AnnData

from dta._core.checks import surveyed
from dta._data.cells import cells_of
from dta._data.features.annotation import peaks_to_genes
from dta._data.joining import table_of
from dta._data.matrices import matrix_of


def gene_activity(
    atac: AnnData,
    gene_annotation: str | PathLike[str] | pd.DataFrame,
    *,
    layer: str | None = None,
    upstream: int = 2000,
) -> AnnData:
    """Sum each cell's counts over the peaks that touch a gene's body or promoter.

    Parameters
    ----------
    atac
        Cells by peaks or bins, named by their ranges. A backed or lazy matrix is read in chunks.
    gene_annotation
        A GTF, GFF or BED file, plain or gzipped, or a frame with the columns `chrom`, `start`, `end`, `name` and
        `strand`. It must be on the peaks' genome build.
    layer
        The layer to read in place of `.X`.
    upstream
        The length of the promoter, in bases. A gene without a strand gets one at both ends.

    Returns
    -------
    A new AnnData of the same cells by all annotated genes, with a sparse `.X`. `.var["n_peaks"]` counts each gene's
    peaks, and `.var["gene_ids"]` holds the annotation's IDs, if it has any.

    Examples
    --------
    >>> import anndata, dta, numpy as np, pandas as pd
    >>> peaks = pd.DataFrame(index=["chr1:4000-4500", "chr1:6000-6500", "chr1:20000-20500"])
    >>> atac = anndata.AnnData(np.array([[1, 2, 4]]), var=peaks)
    >>> genes = pd.DataFrame({"chrom": ["1"], "start": [5000], "end": [9000], "name": ["A"], "strand": ["+"]})
    >>> dta.pp.gene_activity(atac, genes).to_df()
         A
    0  3.0
    """
    if not isinstance(atac, AnnData):
        raise ValueError(f"Expected an AnnData of peaks, not {type(atac).__name__}. Pass one modality.")
    cells = cells_of(atac)
    matrix, source = matrix_of(atac, cells, layer=layer)
    var, weights = peaks_to_genes(atac.var_names, gene_annotation, cells.owner, upstream)
    parts = surveyed(matrix, cells, source)[0].map(lambda chunk: sp.csr_matrix(chunk @ weights), "Gene activities")
    var["n_peaks"] = np.bincount(weights.indices, minlength=len(var))
    return AnnData(sp.vstack(parts, format="csr").sorted_indices(), obs=table_of(atac, "obs").copy(), var=var)
