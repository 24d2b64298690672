"""Two real data sets, as the authors of scMoMaT (Zhang et al., 2023) prepared and published them."""

from itertools import product
from pathlib import Path

import anndata as ad
import numpy as np
import pandas as pd
import scipy.sparse as sp
from anndata import AnnData
from mudata import MuData

from dta._mudata import new_mudata
from dta.datasets._download import Source, fetch

_URL = "https://raw.githubusercontent.com/PeterZZQ/scMoMaT/dbd954de4b1be415cdea543baf2856df0fda6992/data/real"
_SHA256 = {
    "ASAP-PBMC/PxC1.npz": "79d1e6b50b420e32f0a7da9271e58dff39653c3f8b7047459c90b590086c4c63",
    "ASAP-PBMC/PxC2.npz": "611625ac33908133f3fc19101c860108d8608bcc33ff27ede08fd4027b86a546",
    "ASAP-PBMC/PxC3.npz": "590391f97b1482aa5619595b5fd4e123410525f0579dc44b54dd5b675862f24a",
    "ASAP-PBMC/PxC4.npz": "22487402b45824bfa5c7d46c9c64c9000d02bea70c0c80d857886c2a03998254",
    "ASAP-PBMC/meta_c1.csv": "6076d9a6b66d5411a07c1f7c3a36b6079bf55b2b6f386d6f70e3aa05cf2669d0",
    "ASAP-PBMC/meta_c2.csv": "29c42636a269ae6f4ea80145c493d01db47b08c3666b7eb2523e42a98021f9b1",
    "ASAP-PBMC/meta_c3.csv": "2e9ff07810c1b6d48105a49c120852ab9dba7529c934deeaaf024ac039c47f5d",
    "ASAP-PBMC/meta_c4.csv": "017b41088daed1d0daf0a0d6d696fa5f6620ec23d597e166d06dad22ac179368",
    "ASAP-PBMC/proteins.txt": "234124f9eaffbcc75b8ef9de674e49802d5c45ff08c66f4bc4b19c43a94d439d",
    "MOp_5batches/GxC1.npz": "44e48e6243954feafe0541f33b6b116093ca1ed4a25fc2f3ca146d89d1ab1bab",
    "MOp_5batches/RxC1.npz": "59d6f46dc4e908194bfc859b7773bc666d96ab74d9386b0a8f92d6b29dfcacf7",
    "MOp_5batches/genes.txt": "9d722d1d281f5ff152dc8a1fb257fec883b8aa28ea3f4f79783d0595dd8b4833",
    "MOp_5batches/meta_c1.csv": "05ea13be8042f66ee51516ccf9fd28ca43972498a69748a9e89b5b1ca280b037",
    "MOp_5batches/regions.txt": "d77319b1ad8a51af2c97ffa5d23d5458e95356b1926e9ae4e0ab821cc7e492a3",
}
_CLASSES = {
    "L2/3 neuron": ["L2/3"],
    "L4/5 neuron": ["L4/5"],
    "L6 neuron": ["L6"],
    "Claustrum": ["Clau"],
    "Interneuron": ["Pvalb", "Sst", "CGE", "Npy"],
    "Astrocyte": ["Astro"],
    "Oligo/OPC": ["Oligo", "OPC"],
    "Microglia": ["MGC"],
    "Vascular": ["Endo", "Peri"],
}


def snare_cortex() -> MuData:
    """Load paired RNA and ATAC counts of 10,309 cells from adult mouse cortex (SNARE-seq; Chen et al., 2019).

    The first call downloads 6 MB into the folder `DTA_DATA_DIR`, or else the system's cache. The files are those of
    scMoMaT's repository, cut to 1,677 genes and 25,734 peaks on mm10.

    Returns
    -------
    Raw counts in the modalities `"rna"` and `"atac"`. A name in both is the same cell. The `.obs` of the whole and of
    each modality has the study's `cell_type`, scMoMaT's broader `cell_type_coarse`, and the `library`.
    `cell_class` merges the broader types into nine, and is missing for the cells that the study left as miscellaneous.

    Examples
    --------
    This needs the network.

    >>> import dta
    >>> mdata = dta.datasets.snare_cortex()  # doctest: +SKIP
    >>> dta.tl.align(mdata, anchors=mdata.obs_names[::20])  # doctest: +SKIP
    """
    columns = {"Ident": "cell_type", "cluster (remapped)": "cell_type_coarse", "Batch": "library"}
    obs = _cells("MOp_5batches/meta_c1.csv", columns)
    classes = {member: name for name, members in _CLASSES.items() for member in members}
    obs["cell_class"] = pd.Categorical(obs["cell_type_coarse"].map(classes), list(_CLASSES))
    rna = _counts("MOp_5batches/GxC1.npz", obs, "MOp_5batches/genes.txt")
    atac = _counts("MOp_5batches/RxC1.npz", obs, "MOp_5batches/regions.txt")
    mdata = new_mudata({"rna": rna, "atac": atac})
    mdata.obs = obs
    return mdata


def asap_pbmc() -> AnnData:
    """Load counts of 216 surface proteins on 17,055 human blood cells in four batches (Mimitou et al., 2021).

    The first call downloads 5 MB from scMoMaT's repository into the folder `DTA_DATA_DIR`, or else the system's cache.

    Returns
    -------
    Raw counts. `.obs` has the `batch`, its `assay` (`"CITE"` for `b1` and `b2`, `"ASAP"` for `b3` and `b4`), and the
    `cell_type` and finer `cluster` that scMoMaT's authors published. The `condition` is `"control"` for `b1` and `b3`
    and `"stimulated"` for `b2` and `b4`; the files do not state it, but CD69 and CD25 show it.

    Examples
    --------
    This needs the network.

    >>> import dta
    >>> adata = dta.datasets.asap_pbmc()  # doctest: +SKIP
    >>> dta.tl.integrate(adata, "batch")  # doctest: +SKIP
    """
    parts = []
    for number, (assay, condition) in enumerate(product(("CITE", "ASAP"), ("control", "stimulated")), 1):
        obs = _cells(f"ASAP-PBMC/meta_c{number}.csv", {"coarse_cluster": "cell_type", "cluster": "cluster"})
        obs = obs.assign(batch=f"b{number}", assay=assay, condition=condition).add_prefix(f"b{number}_", axis="index")
        parts.append(_counts(f"ASAP-PBMC/PxC{number}.npz", obs, "ASAP-PBMC/proteins.txt"))
    adata = ad.concat(parts)
    adata.obs = pd.DataFrame(adata.obs[["batch", "assay", "condition", "cell_type", "cluster"]]).astype("category")
    adata.var["feature_types"] = pd.Categorical(["Antibody Capture"] * adata.n_vars)
    return adata


def _file(name: str) -> Path:
    return fetch(Source(f"{_URL}/{name}", _SHA256[name], folder=name.split("/")[0]))


def _cells(name: str, columns: dict[str, str]) -> pd.DataFrame:
    return pd.read_csv(_file(name), index_col=0, dtype=str)[list(columns)].rename(columns=columns).astype("category")


def _counts(matrix: str, obs: pd.DataFrame, features: str) -> AnnData:
    var = pd.DataFrame(index=_file(features).read_text(encoding="utf-8").splitlines())
    return AnnData(sp.csr_matrix(sp.load_npz(_file(matrix)).T, dtype=np.float32), obs=obs.copy(), var=var)
