"""Turn the files on a command line into one MuData or AnnData."""

import re
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import anndata as ad
from anndata import AnnData
from mudata import MuData

from dta._core.checks import listing
from dta._data.cells import annotations, as_list, modality
from dta._data.joining import batches_within, check_feature_map, join_sets, table_of, with_columns
from dta._data.recipe_choice import named_recipe
from dta._mudata import new_mudata
from dta._warn import warn
from dta.cli._options import path
from dta.io import read
from dta.io._read import alignable, split_by_feature_type
from dta.io._table import read_text, split_rows


def modalities_together(texts: Sequence[str], mods: Sequence[str | None]) -> tuple[MuData, list[str]]:
    """Read one multimodal file or a file for each modality; give the names of the modalities to align too."""
    given, files = zip(*map(_name_and_path, texts), strict=True)
    if len(files) == 1:
        mdata = multimodal(files[0], "Give the other modality's file too.")
        return mdata, _choose(mdata, [*mods, None][: max(len(mods), 2)])
    if len(mods) > len(files):
        raise ValueError(f"--mod names {len(mods)} modalities for {len(files)} files. Give a file for each.")
    wanted = [name or mod for name, mod in zip(given, [*mods, *[None] * len(files)], strict=False)]
    sides = [one_modality(file, mod, "MODALITY=FILE") for file, mod in zip(files, wanted, strict=True)]
    names = [mod or _name(adata, file) for mod, adata, file in zip(wanted, sides, files, strict=True)]
    names = [name + str(side) * (name == "mod" or names.count(name) > 1) for side, name in enumerate(names, 1)]
    return new_mudata(dict(zip(names, sides, strict=True))), names


def batches_together(texts: Sequence[Any], mod: str | None, batch_key: Any, feature_map: Any = None) -> AnnData:
    """Read one file of batches, or join several. A file without a column of `batch_key` is one batch in it."""
    sets = {name: one_modality(file, mod, "--mod") for name, file in named_files(texts).items()}
    if len(sets) == 1:
        if feature_map:
            raise ValueError("--feature-map matches the features of several files, and there is one. Leave it out.")
        return sets.popitem()[1]
    check_feature_map(feature_map, sets.values())
    own = {name for part in sets.values() for name in with_columns(part.obs, batch="")}
    filled = [column for column in as_list(batch_key) if column in own or column != "dataset"]
    if absent := [column for column in filled if column not in own]:
        warn(f"No file has the column {listing(absent)}, so each file is one batch in it.")
    obs = {}
    for name, part in sets.items():
        table = with_columns(part.obs, batch=batches_within(name, [part.obs]), cell=part.obs_names)
        obs[name] = table.assign(**{column: name for column in filled if column not in table})
    # As in `dta.pp.concat`, but layers and embeddings stay, for --layer and --use-rep.
    adata = join_sets(sets, "the files", feature_map=feature_map, obs=obs, keep_layers=True)
    embeddings = ad.concat([AnnData(obs=own.obs[[]], obsm=dict(own.obsm)) for own in sets.values()], index_unique="-")
    embeddings.obs_names = adata.obs_names
    adata.obsm = dict(embeddings.obsm)
    if "dataset" in filled:
        # The user's batches keep their column, and what is missing must then be told from the zeros.
        adata.obs["dataset"] = table_of(adata, "obs").pop("original_dataset")
        del adata.varm["measured"]
    return adata


def named_files(texts: Sequence[Any], alone: str = "only") -> dict[str, Path]:
    """Read `[NAME=]FILE`. Files without a name get the last part of their paths that tells them apart."""
    given = [_name_and_path(str(text)) for text in texts]
    unnamed = [file for name, file in given if not name]
    stems = [Path(re.sub(r"(\.(h5|h5ad|h5mu|zarr|mtx))?(\.gz)?$", "", str(file.absolute()))) for file in unnamed]
    levels = [(alone,)] if len(given) == 1 else zip(*(reversed(stem.parts) for stem in stems), strict=False)
    labels = iter(next((parts for parts in levels if len(set(parts)) == len(unnamed)), ()))
    files = {name or next(labels, ""): file for name, file in given}
    if min(len(files), len({file.resolve() for _, file in given})) < len(given):
        raise ValueError(f"Nothing tells {listing(texts)} apart. Give each file once, under its own name: NAME=FILE.")
    return files


def multimodal(file: Path, remedy: str) -> MuData:
    """Read a file that must hold several modalities."""
    data = _read(file)
    if isinstance(data, AnnData) or len(data.mod) < 2:
        raise ValueError(f"{str(file)!r} holds only one modality. {remedy}")
    return data


def renamed(bridges: Mapping[str, MuData], rename: Mapping[str, str]) -> dict[str, MuData]:
    """Give modalities of the bridges other names."""
    if unknown := set(rename).difference(*(data.mod for data in bridges.values())):
        raise ValueError(f"--rename finds no modality {listing(sorted(unknown))} in any bridge. Check its spelling.")
    result = dict(bridges)
    for name, data in bridges.items() if rename else ():
        result[name] = new_mudata({rename.get(mod, mod): _annotated(data, mod) for mod in data.mod})
        if len(result[name].mod) < len(data.mod):
            raise ValueError(f"--rename gives two modalities of the bridge {name!r} the same name.")
    return result


def one_modality(file: Path, mod: str | None, option: str) -> AnnData:
    """Read a file's only modality, tags and guides aside, or else the one that `option` named."""
    data = _read(file)
    if isinstance(data, AnnData):
        return data
    choices = _candidates(data) or list(data.mod)
    if mod not in data.mod and len(choices) > 1:
        raise ValueError(f"{str(file)!r} holds {listing(data.mod)}. Choose one with {option}.")
    return _annotated(data, mod or choices[0])


def read_feature_map(file: Path | None, *, one_to_many: bool = False) -> dict[str, Any] | None:
    """Read two columns of names. A header does no harm, since it names no feature."""
    if file is None:
        return None
    text, matches = read_text(file), dict[str, list[str]]()
    tables = (split_rows(text, delimiter).values() for delimiter in "\t;,")
    for name, match in next((rows for rows in tables if set(map(len, rows)) == {2}), ()):
        matches[name] = list(dict.fromkeys([*matches.get(name, ()), match]))
    if not matches:
        raise ValueError(f"--feature-map {str(file)!r} must have two names on each line, as in 'T4,CD4'.")
    if not one_to_many and (repeated := [name for name, own in matches.items() if len(own) > 1]):
        raise ValueError(f"--feature-map {str(file)!r} gives {listing(repeated)} several matches. Keep one.")
    return {name: own if len(own) > 1 else own[0] for name, own in matches.items()}


def _name_and_path(text: str) -> tuple[str, Path]:
    name, file = text.split("=", 1) if re.match(r"[^/=]+=", text) and not path(text).exists() else ("", text)
    return name, path(file)


def _annotated(mdata: MuData, mod: str) -> AnnData:
    modality(mdata, mod).obs = annotations(mdata, mod)
    return mdata.mod[mod]


def _read(file: Path) -> AnnData | MuData:
    data = read(file)
    is_mixed = isinstance(data, AnnData) and len(_feature_types(data)) > 1
    return new_mudata(split_by_feature_type(data)) if is_mixed else data


def _candidates(mdata: MuData) -> list[str]:
    """List the modalities that neither their names nor their feature types mark as tags or guides, RNA first."""
    mods = [mod for mod in alignable(mdata.mod) if alignable(_feature_types(mdata.mod[mod]) or [mod])]
    return sorted(mods, key=lambda mod: mod.lower() != "rna")


def _choose(mdata: MuData, mods: list[str | None]) -> list[str]:
    for mod in filter(None, mods):
        modality(mdata, mod)
    others = [mod for mod in _candidates(mdata) if mod not in mods]
    if not any(mods) and len(others) > 1:
        return others
    if None in mods and len(others) != mods.count(None):
        raise ValueError(f"The file holds {listing(mdata.mod)}. Name two or more to align, each with --mod.")
    return [mod or others.pop(0) for mod in mods]


def _feature_types(adata: AnnData) -> list[str]:
    var = table_of(adata, "var")
    return list(map(str, var["feature_types"].dropna().unique())) if "feature_types" in var else []


def _name(adata: AnnData, file: Path) -> str:
    """Tell the modality from the features' type or the file's name."""
    recipe = next(filter(None, map(named_recipe, [*_feature_types(adata), file.name])), "mod")
    return "adt" if recipe == "protein" else recipe
