"""Turn the files on a command line into one MuData or AnnData."""

import re
from collections.abc import Sequence
from pathlib import Path

import anndata as ad
from anndata import AnnData
from mudata import MuData

from dta._core.checks import listing
from dta._data.cells import annotations, modality
from dta._data.joining import join_sets
from dta._mudata import new_mudata
from dta.io import read
from dta.io._read import MODALITY_NAMES, split_by_feature_type

_WORDS = {"rna": "rna", "gex": "rna", "atac": "atac", "peaks": "atac", "adt": "adt", "prot": "adt", "protein": "adt"}


def two_modalities(paths: Sequence[Path], mods: Sequence[str | None]) -> tuple[MuData, list[str]]:
    """Read one multimodal file or a file for each side; give the names of the modalities to align too."""
    if len(paths) > 2:
        raise ValueError(f"Give one file with both modalities, or one file for each, not {len(paths)} files.")
    if len(paths) == 1:
        mdata = _multimodal(paths[0])
        return mdata, _two_of(mdata, mods)
    sides = [_one_modality(path, mod, f"--mod{side}") for side, path, mod in zip("12", paths, mods, strict=True)]
    names = [mod or _name(adata, path) for mod, adata, path in zip(mods, sides, paths, strict=True)]
    names = [name + side * (name == "mod" or names[0] == names[1]) for side, name in zip("12", names, strict=True)]
    return new_mudata(dict(zip(names, sides, strict=True))), names


def batches_together(paths: Sequence[Path], mod: str | None, batch_key: str) -> AnnData:
    """Read one file of batches, or join several. A file without the column `batch_key` is one batch."""
    parts = [_one_modality(path, mod, "--mod") for path in paths]
    if len(parts) == 1:
        return parts[0]
    sets = dict(zip(_labels(paths), parts, strict=True))
    for label, part in sets.items():
        part.var_names_make_unique()
        if batch_key not in part.obs:
            part.obs[batch_key] = label
    adata = join_sets(sets, "the files", keep_layers=True)
    embeddings = ad.concat([AnnData(obs=part.obs[[]], obsm=dict(part.obsm)) for part in parts], index_unique="-")
    embeddings.obs_names = adata.obs_names
    adata.obsm = dict(embeddings.obsm)
    if batch_key == "dataset":
        # The user's batches keep their column, and what is missing must then be told from the zeros.
        adata.obs["dataset"] = adata.obs.pop("original_dataset")
        del adata.varm["measured"]
    return adata


def _multimodal(path: Path) -> MuData:
    data = read(path)
    if isinstance(data, MuData):
        return data
    if len(_feature_types(data)) < 2:
        raise ValueError(f"{str(path)!r} holds only one modality. Give the other modality's file too.")
    return new_mudata(split_by_feature_type(data))


def _two_of(mdata: MuData, mods: Sequence[str | None]) -> list[str]:
    for mod in filter(None, mods):
        modality(mdata, mod)
    others = sorted((mod for mod in mdata.mod if mod not in mods), key=lambda mod: mod.lower() != "rna")
    if None in mods and len(others) != list(mods).count(None):
        raise ValueError(f"The file holds {listing(mdata.mod)}. Name the two to align with --mod1 and --mod2.")
    return [mod or others.pop(0) for mod in mods]


def _one_modality(path: Path, mod: str | None, option: str) -> AnnData:
    data = read(path)
    if isinstance(data, AnnData):
        if len(_feature_types(data)) < 2:
            return data
        data = new_mudata(split_by_feature_type(data))
    if mod is None and len(data.mod) > 1:
        raise ValueError(f"{str(path)!r} holds {listing(data.mod)}. Choose one with {option}.")
    mod = mod or next(iter(data.mod))
    adata = modality(data, mod)
    adata.obs = annotations(data, mod)
    return adata


def _feature_types(adata: AnnData) -> list[str]:
    return list(adata.var["feature_types"].dropna().unique()) if "feature_types" in adata.var else []


def _name(adata: AnnData, path: Path) -> str:
    """Tell the modality from the features' type or the file's name. A wrong guess would choose a wrong recipe."""
    declared = {MODALITY_NAMES[kind] for kind in _feature_types(adata) if kind in MODALITY_NAMES}
    named = declared or {_WORDS[word] for word in re.findall("[a-z]+", path.stem.lower()) if word in _WORDS}
    return named.pop() if len(named) == 1 else "mod"


def _labels(paths: Sequence[Path]) -> list[str]:
    """Name files by the last part of their paths that tells them apart, as Cell Ranger calls every output the same."""
    for parts in zip(*(reversed(path.absolute().with_suffix("").parts) for path in paths), strict=False):
        if len(set(parts)) == len(paths):
            return list(parts)
    raise ValueError(f"Nothing in their paths tells {listing(paths)} apart. Give each file once, under its own name.")
