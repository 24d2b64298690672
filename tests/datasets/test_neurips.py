import gzip
import hashlib
import os
import socket
import threading
import tracemalloc
from http.server import BaseHTTPRequestHandler, HTTPServer

import anndata as ad
import numpy as np
import pytest
import scipy.sparse as sp
from neurips_files import simulated, write_old_h5ad

import dta
from dta.datasets import _download, _neurips
from dta.datasets._download import Source

SIZES = {"n_genes": 40, "n_features": 20}
REAL_SAMPLE = dict(_neurips.SAMPLE)


class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        self.server.requests.append(self.path)
        if self.path not in self.server.files:
            return self.send_error(404)
        body = self.server.files[self.path]
        self.send_response(200)
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(self.server.spoil(body))

    def log_message(self, *_):
        pass


class Server(HTTPServer):
    def __init__(self):
        super().__init__(("127.0.0.1", 0), Handler)
        self.files, self.requests, self.spoil = {}, [], bytes

    def publish(self, name, body):
        self.files[f"/{name}"] = body
        return Source(f"http://127.0.0.1:{self.server_port}/{name}", hashlib.sha256(body).hexdigest())


@pytest.fixture(autouse=True)
def cache(tmp_path, monkeypatch):
    """An empty cache. The real addresses are removed, so that no test can reach them."""
    monkeypatch.setenv("DTA_DATA_DIR", str(tmp_path / "cache"))
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    monkeypatch.setattr(_neurips, "FULL", {"multiome": [], "cite": []})
    monkeypatch.setattr(_neurips, "SAMPLE", {})
    monkeypatch.setattr(_download, "_PAUSES", (0, 0, 0))
    return tmp_path / "cache"


@pytest.fixture
def server(tmp_path):
    with Server() as server:
        for kind in ("multiome", "cite"):
            write_old_h5ad(tmp_path / f"{kind}.h5ad", *simulated(kind, 90, **SIZES))
            packed = gzip.compress((tmp_path / f"{kind}.h5ad").read_bytes())
            _neurips.FULL[kind] = [server.publish(f"{kind}.h5ad.gz", packed)]
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield server
        server.shutdown()


@pytest.fixture
def offline(server):
    """Point the multiome's address at a port that is ours but accepts no connections."""
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        url = f"http://127.0.0.1:{closed.getsockname()[1]}/multiome.h5ad.gz"
        _neurips.FULL["multiome"] = [_neurips.FULL["multiome"][0]._replace(url=url)]
        yield url


def assert_holds(mdata, kind, batches):
    counts, obs, var = simulated(kind, 90, **SIZES)
    rows = obs["batch"].isin(batches).to_numpy()
    assert list(mdata.mod) == ["rna", "atac" if kind == "multiome" else "adt"]
    np.testing.assert_array_equal(sp.hstack([part.X for part in mdata.mod.values()]).toarray(), counts[rows].toarray())
    assert [name for part in mdata.mod.values() for name in part.var_names] == list(var.index)
    for data in (mdata, *mdata.mod.values()):
        assert data.obs["cell_type"].to_dict() == obs["cell_type"][rows].to_dict()
        assert set(data.obs["batch"].cat.categories) == set(batches)


@pytest.mark.parametrize("kind", ["multiome", "cite"])
def test_downloads_once_and_gives_the_counts_of_the_wanted_batches(server, kind):
    assert_holds(dta.datasets.neurips2021(kind), kind, ["s1d1"])
    assert_holds(dta.datasets.neurips2021(kind, ["s2d1", "s1d2"]), kind, ["s1d2", "s2d1"])
    assert_holds(dta.datasets.neurips2021(kind, None), kind, ["s1d1", "s1d2", "s2d1"])
    assert server.requests == [f"/{kind}.h5ad.gz"]


@pytest.mark.parametrize(
    ("spoil", "error", "message"),
    [
        (lambda body: body[: len(body) // 2], ConnectionError, "cut off"),
        (lambda body: body[:500] + b"????" + body[504:], ValueError, "wrong checksum"),
    ],
)
def test_a_bad_download_leaves_nothing_and_can_be_repeated(server, cache, spoil, error, message):
    server.spoil = spoil
    with pytest.raises(error, match=message):
        dta.datasets.neurips2021("multiome")
    assert not list(cache.iterdir())
    server.spoil = bytes
    assert_holds(dta.datasets.neurips2021("multiome"), "multiome", ["s1d1"])


def test_a_file_that_has_moved_is_not_blamed_on_the_network(server):
    server.files.clear()
    with pytest.raises(ConnectionError, match="answered 404"):
        dta.datasets.neurips2021("cite")
    assert len(server.requests) == 1


def test_a_transfer_that_is_cut_off_is_tried_again(server):
    server.spoil = lambda body: body if len(server.requests) == 3 else body[:100]
    assert_holds(dta.datasets.neurips2021("cite"), "cite", ["s1d1"])
    assert len(server.requests) == 3


@pytest.mark.skipif(os.name != "posix", reason="needs POSIX permissions")
@pytest.mark.parametrize("umask", [0o002, 0o077])
def test_the_umask_decides_who_can_read_downloads(server, cache, umask):
    before = os.umask(umask)
    try:
        _download.fetch(_neurips.FULL["cite"][0]._replace(folder="study"))
    finally:
        os.umask(before)
    modes = {path.name: path.stat().st_mode & 0o777 for path in cache.rglob("*")}
    assert modes == {"study": 0o777 & ~umask, "cite.h5ad.gz": 0o666 & ~umask, "cite.h5ad": 0o666 & ~umask}


def test_offline_the_message_says_where_to_put_the_file_and_that_works(server, offline, cache):
    place, body = cache / "multiome.h5ad.gz", server.files["/multiome.h5ad.gz"]
    with pytest.raises(ConnectionError, match="offline") as refusal:
        dta.datasets.neurips2021("multiome")
    assert offline in str(refusal.value)
    assert repr(str(place)) in str(refusal.value)
    place.write_bytes(body[:-1])
    with pytest.raises(ConnectionError, match="cache has the wrong checksum"):
        dta.datasets.neurips2021("multiome")
    place.write_bytes(body)
    assert_holds(dta.datasets.neurips2021("multiome"), "multiome", ["s1d1"])


def test_a_local_file_needs_no_download(server, tmp_path, cache):
    packed = tmp_path / "mine.h5ad.gz"
    packed.write_bytes(server.files["/cite.h5ad.gz"])
    for path in (tmp_path / "cite.h5ad", str(packed)):
        assert_holds(dta.datasets.neurips2021("cite", path=path), "cite", ["s1d1"])
    packed.write_bytes(server.files["/cite.h5ad.gz"][:-100])
    with pytest.raises(ValueError, match="cut off or damaged"):
        dta.datasets.neurips2021("cite", path=packed)
    assert not server.requests
    assert not list(cache.iterdir())


def test_bad_requests_are_explained(server, tmp_path):
    ad.AnnData(np.ones((3, 2))).write_h5ad(tmp_path / "other.h5ad")
    with pytest.raises(KeyError, match=r"no batch 's9d9'.*s1d1, s1d2, s2d1"):
        dta.datasets.neurips2021("cite", "s9d9")
    with pytest.raises(ValueError, match="`kind` must be"):
        dta.datasets.neurips2021("atac")
    with pytest.raises(ValueError, match="Check `kind`"):
        dta.datasets.neurips2021("multiome", path=tmp_path / "cite.h5ad")
    with pytest.raises(ValueError, match="not laid out"):
        dta.datasets.neurips2021("cite", path=tmp_path / "other.h5ad")
    with pytest.raises(ValueError, match="either `path` or"):
        dta.datasets.neurips2021("cite", path=tmp_path / "cite.h5ad", sample=True)


def test_other_batches_are_not_read_into_memory(tmp_path):
    counts, obs, var = simulated("multiome", 3000)
    obs["batch"] = obs["batch"].where(np.arange(3000) % 50 == 0, "s2d1")
    write_old_h5ad(tmp_path / "large.h5ad", counts, obs, var)
    dta.datasets.neurips2021("multiome", path=tmp_path / "large.h5ad")  # imports would count too
    tracemalloc.start()
    dta.datasets.neurips2021("multiome", path=tmp_path / "large.h5ad")
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < counts.data.nbytes / 2


def test_the_sample_comes_as_one_file_for_each_modality(server, tmp_path):
    counts, obs, var = simulated("cite", 90, **SIZES)
    _neurips.SAMPLE["cite"] = []
    for name, columns in (("rna.h5ad", slice(40)), ("mod2.h5ad", slice(40, None))):
        write_old_h5ad(tmp_path / name, counts[:, columns].tocsc(), obs, var[columns])
        _neurips.SAMPLE["cite"].append(server.publish(name, (tmp_path / name).read_bytes()))
    assert_holds(dta.datasets.neurips2021("cite", sample=True), "cite", ["s1d1"])


@pytest.mark.parametrize(("kind", "mod2", "n_cells"), [("multiome", "atac", 221), ("cite", "adt", 311)])
def test_the_organisers_files_match_the_recorded_checksums(server, data_dir, kind, mod2, n_cells):
    _neurips.SAMPLE[kind] = [
        server.publish(mod, (data_dir / "native" / f"neurips_{kind}_starter_{mod}.h5ad").read_bytes())._replace(
            sha256=real.sha256
        )
        for mod, real in zip(("rna", mod2), REAL_SAMPLE[kind], strict=True)
    ]
    mdata = dta.datasets.neurips2021(kind, sample=True)
    assert [part.n_obs for part in (mdata, mdata["rna"], mdata[mod2])] == [n_cells] * 3
    assert all((part.X.data % 1 == 0).all() for part in mdata.mod.values())
