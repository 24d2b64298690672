import gzip
import os
import signal
import subprocess
import sys

import anndata as ad
import h5py
import mudata as md
import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp

import dta
from dta.io._atomic import staged

posix = pytest.mark.skipif(sys.platform == "win32", reason="needs POSIX signals and limits")


def contents(folder):
    return {file.relative_to(folder): file.read_bytes() for file in folder.rglob("*") if file.is_file()}


@pytest.mark.parametrize("name", ["cells.h5mu", "cells.zarr"])
def test_an_alignment_survives_saving(aligned, tmp_path, name):
    dta.io.write(aligned, tmp_path / name)
    loaded = dta.io.read(tmp_path / name)
    assert list(loaded.mod) == ["rna", "atac"]
    assert (dta.get.coupling(loaded) != dta.get.coupling(aligned)).nnz == 0
    assert loaded.obs["cell_type"].to_dict() == aligned.obs["cell_type"].to_dict()
    assert [path.name for path in tmp_path.iterdir()] == [name]


@pytest.mark.parametrize("name", ["cells.h5ad", "cells.zarr"])
def test_an_anndata_survives_saving_with_raw_and_nullable_text(counts, tmp_path, name):
    adata = counts["rna"].copy()
    adata.raw = adata
    adata.obs["note"] = pd.array(adata.obs_names, "string")
    dta.io.write(adata, tmp_path / name)
    loaded = dta.io.read(tmp_path / name)
    assert (loaded.X != adata.X).nnz == (loaded.raw.X != adata.X).nnz == 0
    assert list(loaded.obs["note"]) == list(adata.obs_names)


def test_the_libraries_own_readers_open_what_we_write(counts, tmp_path):
    dta.io.write(counts, tmp_path / "cells.h5mu")
    dta.io.write(counts["rna"], tmp_path / "cells.h5ad")
    assert (tmp_path / "cells.h5mu").read_bytes().startswith(b"MuData")
    for loaded in (md.read_h5ad(tmp_path / "cells.h5mu", "rna"), ad.read_h5ad(tmp_path / "cells.h5ad")):
        assert (loaded.X != counts["rna"].X).nnz == 0


def test_what_mudata_read_can_be_saved_as_zarr(counts, tmp_path):
    dta.io.write(counts, tmp_path / "cells.h5mu")
    dta.io.write(md.read_h5mu(tmp_path / "cells.h5mu"), tmp_path / "cells.zarr")
    assert dta.io.read(tmp_path / "cells.zarr").shape == counts.shape


def test_modalities_that_early_muon_left_unmarked_are_read(counts, tmp_path):
    dta.io.write(counts, tmp_path / "old.h5mu")
    with h5py.File(tmp_path / "old.h5mu", "r+") as file:
        for group in (file, file["mod"], *file["mod"].values()):
            group.attrs.clear()
    assert (dta.io.read(tmp_path / "old.h5mu")["atac"].X != counts["atac"].X).nnz == 0


def test_a_cell_ranger_file_is_split_into_modalities(tmp_path):
    values = np.arange(12, dtype=np.int32).reshape(3, 4)
    matrix = sp.csr_array(values)
    with h5py.File(tmp_path / "matrix.h5", "w") as file:
        group = file.create_group("matrix")
        group.update({"data": matrix.data, "indices": matrix.indices, "indptr": matrix.indptr, "shape": [4, 3]})
        group["barcodes"] = np.array(["AAA-1", "CCC-1", "GGG-1"], "S")
        group["features/id"] = np.array(["1", "2", "3", "4"], "S")
        group["features/name"] = np.array(["CD4", "TBCE", "TBCE", "CD4"], "S")
        group["features/feature_type"] = np.array(["Gene Expression"] * 3 + ["Antibody Capture"], "S")
    mdata = dta.io.read(tmp_path / "matrix.h5")
    assert {mod: list(part.var_names) for mod, part in mdata.mod.items()} == {
        "rna": ["CD4", "TBCE", "TBCE-1"],
        "adt": ["CD4"],
    }
    np.testing.assert_array_equal(mdata["rna"].X.toarray(), values[:, :3])


def test_unreadable_files_are_named(counts, tmp_path):
    dta.io.write(counts, tmp_path / "whole.h5mu")
    (tmp_path / "cut.h5mu").write_bytes((tmp_path / "whole.h5mu").read_bytes()[:5000])
    (tmp_path / "seurat.rds").write_text("not HDF5")
    (tmp_path / "folder").mkdir()
    h5py.File(tmp_path / "other.h5", "w").close()
    for name in ("cut.h5mu", "seurat.rds", "folder", "other.h5"):
        with pytest.raises(ValueError, match=f"Cannot read .*{name}"):
            dta.io.read(tmp_path / name)
    with pytest.raises(FileNotFoundError, match="absent"):
        dta.io.read(tmp_path / "absent.h5mu")


def test_every_real_file_loads(data_dir):
    paths = list((data_dir / "native").iterdir())
    assert paths
    for path in paths:
        data = dta.io.read(path)
        assert all(part.n_obs >= 100 and part.X.sum() for part in getattr(data, "mod", {"": data}).values()), path


@pytest.mark.parametrize("name", ["cells.h5ad", "cells.zarr"])
def test_nothing_is_replaced_unasked(tmp_path, name):
    dta.io.write(ad.AnnData(np.ones((2, 2))), tmp_path / name)
    before = contents(tmp_path)
    with pytest.raises(FileExistsError, match="overwrite=True"):
        dta.io.write(ad.AnnData(np.ones((3, 2))), tmp_path / name)
    assert contents(tmp_path) == before
    dta.io.write(ad.AnnData(np.ones((3, 2))), tmp_path / name, overwrite=True)
    assert dta.io.read(tmp_path / name).n_obs == 3
    assert [path.name for path in tmp_path.iterdir()] == [name]


def test_a_folder_of_other_things_is_never_replaced(counts, tmp_path):
    (tmp_path / "thesis.zarr").mkdir()
    with pytest.raises(FileExistsError, match="not a zarr store"):
        dta.io.write(counts, tmp_path / "thesis.zarr", overwrite=True)


def test_a_file_that_appears_meanwhile_stays(tmp_path):
    with pytest.raises(FileExistsError), staged(tmp_path / "result", overwrite=False) as draft:
        draft.write_text("ours")
        (tmp_path / "result").write_text("theirs")
    assert list(contents(tmp_path).values()) == [b"theirs"]


#: A limit on the size of files fails writes as a full disk does or, with the signal's default, kills the writer.
CRAMPED = """
import resource, signal, sys, dta
mdata = dta.datasets.multiome(400)
resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
resource.setrlimit(resource.RLIMIT_FSIZE, (20_000, 20_000))
signal.signal(signal.SIGXFSZ, getattr(signal, sys.argv[2]))
dta.io.write(mdata, sys.argv[1], overwrite=True)
"""


@posix
@pytest.mark.parametrize(("name", "handler"), [("a.h5mu", "SIG_IGN"), ("a.zarr", "SIG_IGN"), ("a.h5mu", "SIG_DFL")])
def test_a_full_disk_or_a_kill_keeps_the_old_file(counts, tmp_path, name, handler):
    dta.io.write(counts, tmp_path / name)
    before = contents(tmp_path)
    run = subprocess.run([sys.executable, "-c", CRAMPED, tmp_path / name, handler], capture_output=True, text=True)
    if handler == "SIG_DFL":
        assert run.returncode == -signal.SIGXFSZ
        assert before.items() < contents(tmp_path).items()
    else:
        assert run.returncode == 1
        assert "File too large. Nothing was replaced." in run.stderr.splitlines()[-1]
        assert contents(tmp_path) == before


def test_a_gzipped_file_opens(counts, tmp_path):
    dta.io.write(counts["rna"], tmp_path / "cells.h5ad")
    packed = gzip.compress((tmp_path / "cells.h5ad").read_bytes())
    (tmp_path / "cells.h5ad.gz").write_bytes(packed)
    assert (dta.io.read(tmp_path / "cells.h5ad.gz").X != counts["rna"].X).nnz == 0
    (tmp_path / "cells.h5ad.gz").write_bytes(packed[:-100])
    with pytest.raises(ValueError, match=r"cells\.h5ad\.gz' is cut off"):
        dta.io.read(tmp_path / "cells.h5ad.gz")


@pytest.mark.parametrize("allowed", [False, True])
def test_the_setting_for_nullable_strings_is_respected(counts, tmp_path, allowed):
    rna = counts["rna"]
    rna.obs["note"] = pd.array([None, *rna.obs_names[1:]], "string")
    rna.obs["kind"] = pd.Categorical(pd.array(["a", "b"] * 100, "string"))
    rna.var["symbol"] = pd.array(rna.var_names, "string")
    rna.raw = rna
    counts.uns["table"] = pd.DataFrame({"name": ["a", None]}, pd.Index(["x", "y"], dtype="string"), dtype="string")
    before = [table.copy() for table in (counts.obs, rna.obs, rna.var, rna.raw.var, counts.uns["table"])]
    with ad.settings.override(allow_write_nullable_strings=allowed):
        dta.io.write(counts, tmp_path / "cells.h5mu")
    encodings = set()
    with h5py.File(tmp_path / "cells.h5mu") as file:
        file.visititems(lambda _, item: encodings.add(item.attrs.get("encoding-type")))
    assert ("nullable-string-array" in encodings) == allowed
    loaded = dta.io.read(tmp_path / "cells.h5mu")
    assert list(loaded["rna"].obs["note"].dropna()) == list(rna.obs_names[1:])
    assert list(loaded["rna"].raw.var["symbol"]) == list(rna.var_names)
    assert loaded.uns["table"]["name"].isna().to_dict() == {"x": False, "y": True}
    for old, new in zip(before, (counts.obs, rna.obs, rna.var, rna.raw.var, counts.uns["table"]), strict=True):
        pd.testing.assert_frame_equal(old, new)


def test_a_modality_that_was_renamed_since_the_last_update_is_saved(counts, tmp_path):
    counts["rna"].obs_names = "new_" + counts["rna"].obs_names
    dta.io.write(counts, tmp_path / "cells.h5mu")
    assert list(md.read_h5ad(tmp_path / "cells.h5mu", "rna").obs_names) == list(counts["rna"].obs_names)


def test_views_and_backed_data_are_saved(counts, tmp_path):
    dta.io.write(counts[:50], tmp_path / "view.h5mu")
    assert (dta.io.read(tmp_path / "view.h5mu")["atac"].X != counts[:50]["atac"].X).nnz == 0
    dta.io.write(counts["rna"], tmp_path / "cells.h5ad")
    backed = ad.read_h5ad(tmp_path / "cells.h5ad", backed="r")
    dta.io.write(backed, tmp_path / "again.h5ad")
    backed.file.close()
    assert (dta.io.read(tmp_path / "again.h5ad").X != counts["rna"].X).nnz == 0


@posix
@pytest.mark.parametrize("name", ["cells.h5ad", "cells.zarr"])
@pytest.mark.parametrize("hidden", [0o077, 0o007])
def test_overwriting_keeps_the_permissions(tmp_path, name, hidden):
    def modes():
        return {(part.is_dir(), part.stat().st_mode & 0o777) for part in tmp_path.rglob("*")}

    dta.io.write(ad.AnnData(np.ones((2, 2))), tmp_path / name)
    for part in tmp_path.rglob("*"):
        part.chmod((0o777 if part.is_dir() else 0o666) & ~hidden)
        os.utime(part, (0, 0))
    before = modes()
    dta.io.write(ad.AnnData(np.ones((3, 2))), tmp_path / name, overwrite=True)
    assert modes() == before
    assert (tmp_path / name).stat().st_mtime > 0  # pipelines go by it


@posix
def test_others_cannot_reach_the_draft(tmp_path):
    with staged(tmp_path / "result", overwrite=False) as draft:
        draft.touch()
        assert draft.parent.stat().st_mode & 0o077 == 0


@posix
@pytest.mark.parametrize("name", ["cells.h5ad", "cells.zarr"])
def test_writing_through_a_link_updates_its_target(tmp_path, name):
    (tmp_path / "store").mkdir()
    (tmp_path / name).symlink_to("store/target")
    for n_cells in (2, 3):
        dta.io.write(ad.AnnData(np.ones((n_cells, 2))), tmp_path / name, overwrite=True)
        assert (tmp_path / name).is_symlink()
        assert dta.io.read(tmp_path / "store" / "target").n_obs == n_cells


@posix
def test_only_ordinary_files_are_replaced(counts, tmp_path):
    os.mkfifo(tmp_path / "pipe")
    (tmp_path / "cells.h5mu").symlink_to("pipe")
    with pytest.raises(FileExistsError, match="not an ordinary file"):
        dta.io.write(counts, tmp_path / "cells.h5mu", overwrite=True)


#: Sends itself a signal when some of the data is written.
STOPPED = """
import os, signal, sys, anndata, mudata, dta
signal.signal(signal.SIGHUP, getattr(signal, sys.argv[3]))
tidy = anndata.AnnData.strings_to_categoricals

def stop(self, *args):
    os.kill(os.getpid(), getattr(signal, sys.argv[2]))
    return tidy(self, *args)

mdata = dta.datasets.multiome(50)
anndata.AnnData.strings_to_categoricals = lambda self, *args: (tidy if args else stop)(self, *args)
dta.io.write(mdata, sys.argv[1], overwrite=True)
"""


@posix
@pytest.mark.parametrize(
    ("name", "stop", "on_hangup"),
    [("a.h5mu", "SIGHUP", "SIG_DFL"), ("a.zarr", "SIGKILL", "SIG_DFL"), ("a.h5mu", "SIGHUP", "SIG_IGN")],
)
def test_a_signal_while_writing_keeps_the_old_file(counts, tmp_path, name, stop, on_hangup):
    dta.io.write(counts, tmp_path / name)
    run = subprocess.run([sys.executable, "-c", STOPPED, tmp_path / name, stop, on_hangup], capture_output=True)
    expected = (0, 50) if on_hangup == "SIG_IGN" else (-getattr(signal, stop), 200)
    assert (run.returncode, dta.io.read(tmp_path / name).n_obs) == expected
    assert len(list(tmp_path.iterdir())) == 1 + (stop == "SIGKILL")
