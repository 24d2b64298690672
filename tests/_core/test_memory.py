import sys

import psutil
import pytest

from dta._core import memory
from dta._core.memory import require_memory


def test_only_a_request_beyond_free_memory_is_refused():
    require_memory(1000, "A little", "Never shown.")
    with pytest.raises(ValueError, match=r"Everything needs about 5,000,000\.0 GB, but .* Ask for less\."):
        require_memory(5e15, "Everything", "Ask for less.")


@pytest.mark.parametrize(
    ("line", "mount", "limit", "use", "prefix", "unlimited"),
    [
        ("0::/job/step", "", "memory.max", "memory.current", "", "max"),
        ("4:memory:/job/step", "memory", "memory.limit_in_bytes", "memory.usage_in_bytes", "total_", str(2**63)),
    ],
)
def test_the_limit_of_an_enclosing_cgroup_counts(tmp_path, monkeypatch, line, mount, limit, use, prefix, unlimited):
    (tmp_path / "own").write_text(f"1:cpu:/\n{line}\n")
    for group, most in (("job", "9000"), ("job/step", unlimited)):
        folder = tmp_path / mount / group
        folder.mkdir(parents=True)
        (folder / limit).write_text(f"{most}\n")
        (folder / use).write_text("8000\n")
        (folder / "memory.stat").write_text(f"anon 5000\n{prefix}active_file 1000\n{prefix}inactive_file 2000\n")
    monkeypatch.setattr(memory, "_OWN_CGROUPS", tmp_path / "own")
    monkeypatch.setattr(memory, "_CGROUPS", tmp_path)
    require_memory(4000, "What fits", "Never shown.")
    with pytest.raises(ValueError, match="Ask for less"):
        require_memory(4001, "More", "Ask for less.")


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux enforces it")
def test_a_limit_on_the_address_space_counts():
    process = psutil.Process()
    before = process.rlimit(psutil.RLIMIT_AS)
    process.rlimit(psutil.RLIMIT_AS, (process.memory_info().vms + 2 * 10**8, before[1]))
    try:
        require_memory(1e8, "What fits", "Never shown.")
        with pytest.raises(ValueError, match=r"but 0\.2 GB are free"):
            require_memory(3e8, "More", "Ask for less.")
    finally:
        process.rlimit(psutil.RLIMIT_AS, before)


def test_a_small_request_is_told_in_megabytes(monkeypatch):
    monkeypatch.setattr(memory, "_left_under_limits", lambda: [3e6])
    with pytest.raises(ValueError, match="needs about 20 MB, but 3 MB are free"):
        memory.require_memory(2e7, "This", "Ask for less.")
