import os
from pathlib import Path

import pytest


@pytest.fixture(scope="session")
def data_dir():
    """The folder of real data sets that `DTA_TEST_DATA` names."""
    folder = os.environ.get("DTA_TEST_DATA")
    if not folder:
        pytest.skip("Set DTA_TEST_DATA to a folder of real data sets.")
    return Path(folder)
