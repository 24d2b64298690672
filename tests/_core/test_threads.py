import multiprocessing
import os
import shutil
import signal
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import joblib
import numba
import numpy as np
import pytest
from threadpoolctl import threadpool_info, threadpool_limits

import dta
from dta._core.threads import parallel_map, row_blocks, serial_blas

forks = pytest.mark.skipif(sys.platform != "linux", reason="Only Linux forks safely.")


@pytest.fixture(autouse=True)
def three_threads(monkeypatch):
    monkeypatch.setenv("DTA_NUM_THREADS", "3")
    yield
    dta.settings.n_jobs = None


def aligned(_=None):
    mdata = dta.datasets.multiome((300, 300))
    dta.tl.align(mdata, anchors=mdata.obs_names[mdata.obs["paired"]][::5])
    return np.concatenate(parallel_map(lambda side: side.obsm["X_dta"], mdata.mod.values()))


def blas_threads():
    return {pool["num_threads"] for pool in threadpool_info() if pool["user_api"] == "blas"}


@pytest.mark.parametrize(("n_rows", "size", "lengths"), [(0, 5, []), (3, 5, [3]), (11, 5, [3, 4, 4]), (2, 0, [1, 1])])
def test_row_blocks_are_even_and_cover_all_rows(n_rows, size, lengths):
    blocks = [range(n_rows)[block] for block in row_blocks(n_rows, size)]
    assert [len(block) for block in blocks] == lengths
    assert [row for block in blocks for row in block] == list(range(n_rows))


@pytest.mark.parametrize("n_jobs", [1, 2])
def test_nested_calls_keep_their_order_and_the_thread_limit(n_jobs):
    dta.settings.n_jobs = n_jobs
    together, seen = threading.Barrier(n_jobs, timeout=60), set()

    def outer(tens):
        together.wait()
        return parallel_map(lambda ones: seen.add(threading.get_ident()) or tens + ones, range(10))

    assert np.ravel(parallel_map(outer, range(0, 40, 10))).tolist() == list(range(40))
    assert len(seen) == n_jobs


def test_the_default_follows_the_environment(monkeypatch):
    monkeypatch.setenv("OMP_NUM_THREADS", "5,2")
    assert dta.settings.n_jobs == 3
    monkeypatch.setenv("DTA_NUM_THREADS", "many")
    with pytest.raises(ValueError, match="DTA_NUM_THREADS"):
        parallel_map(abs, [1, 2])
    monkeypatch.delenv("DTA_NUM_THREADS")
    assert dta.settings.n_jobs == 5
    monkeypatch.delenv("OMP_NUM_THREADS")
    assert dta.settings.n_jobs == joblib.cpu_count()


@pytest.mark.parametrize("count", [0, -2, 1.5, "2"])
def test_a_bad_limit_is_refused(count):
    with pytest.raises(ValueError, match="n_jobs"):
        dta.settings.n_jobs = count


@pytest.mark.skipif(sys.platform == "win32", reason="Needs POSIX signals.")
def test_ctrl_c_drops_the_remaining_work_nested_or_not():
    done = []

    def step(number):
        if number == 5:
            signal.pthread_kill(threading.main_thread().ident, signal.SIGINT)
        done.append(time.sleep(0.01))

    previous = signal.signal(signal.SIGINT, signal.default_int_handler)
    with pytest.raises(KeyboardInterrupt):
        parallel_map(lambda start: parallel_map(step, range(start, start + 1000)), range(0, 9000, 1000))
    signal.signal(signal.SIGINT, previous)
    assert len(done) < 1000


def test_blas_gets_its_threads_back_when_the_last_caller_leaves():
    with threadpool_limits(2, "blas"):
        before, first, second = blas_threads(), serial_blas(), serial_blas()
        first.__enter__()
        second.__enter__()
        first.__exit__(None, None, None)
        assert blas_threads() <= {1}
        second.__exit__(None, None, None)
        assert blas_threads() == before


def test_any_thread_can_set_and_lift_the_limit_on_blas():
    with threadpool_limits(2, "blas"), ThreadPoolExecutor(1) as other:
        before, first, second = blas_threads(), serial_blas(), serial_blas()
        other.submit(first.__enter__).result()
        during = other.submit(blas_threads).result()
        second.__enter__()
        other.submit(first.__exit__, None, None, None).result()
        second.__exit__(None, None, None)
        assert during <= {1}
        assert blas_threads() == before


def test_two_threads_align_as_one_does():
    expected = aligned()
    with threadpool_limits(2, "blas"), ThreadPoolExecutor(2) as pool:
        before = blas_threads()
        np.testing.assert_allclose(list(pool.map(aligned, range(2))), [expected] * 2, atol=1e-3)
        assert blas_threads() == before


@serial_blas()
def test_the_number_of_threads_changes_nothing():
    expected = aligned()
    dta.settings.n_jobs = 1
    np.testing.assert_array_equal(aligned(), expected)


@forks
@pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")
def test_workers_forked_after_a_call_give_its_result():
    expected = aligned()
    with multiprocessing.get_context("fork").Pool(2) as pool:
        np.testing.assert_array_equal(pool.map_async(aligned, range(2)).get(120), [expected] * 2)


def test_joblib_workers_give_the_same_result():
    def job():
        mdata = dta.datasets.multiome((300, 300))
        dta.tl.align(mdata, anchors=mdata.obs_names[mdata.obs["paired"]][::5])
        return mdata["rna"].obsm["X_dta"]

    np.testing.assert_allclose(joblib.Parallel(2, timeout=300)([joblib.delayed(job)()])[0], job(), atol=1e-3)


def test_no_kernel_starts_the_threads_of_numba():
    modules = [module for name, module in sys.modules.items() if name.startswith("dta.")]
    found = [value for module in modules for value in vars(module).values() if numba.extending.is_jitted(value)]
    assert found
    assert not [value for value in found if value.targetoptions.get("parallel")]


def test_kernels_run_where_no_cache_can_be_written(tmp_path):
    shutil.copytree(Path(dta.__file__).parent, tmp_path / "dta", ignore=shutil.ignore_patterns("__pycache__"))
    # A file in a folder's place stops root too, whom permissions do not.
    for blocked in [tmp_path / "home", *(path.parent / "__pycache__" for path in tmp_path.rglob("*.py"))]:
        blocked.touch()
    environment = {name: value for name, value in os.environ.items() if name != "NUMBA_CACHE_DIR"}
    environment |= dict.fromkeys(["HOME", "XDG_CACHE_HOME"], str(tmp_path / "home")) | {"PYTHONPATH": str(tmp_path)}
    code = "import dta, numpy; print(dta._core.graph.search.closest(*[numpy.eye(3, dtype='f4')] * 2)[0])"
    run = subprocess.run([sys.executable, "-c", code], env=environment, capture_output=True, text=True)
    assert run.stdout.strip() == "[0 1 2]", run.stderr
    assert not list(tmp_path.rglob("*.nbi"))
