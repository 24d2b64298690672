import pytest

from dta._core.memory import require_memory


def test_only_a_request_beyond_free_memory_is_refused():
    require_memory(1000, "A little", "Never shown.")
    with pytest.raises(ValueError, match=r"Everything needs about 5,000,000\.0 GB, but .* Ask for less\."):
        require_memory(5e15, "Everything", "Ask for less.")
