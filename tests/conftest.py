import os
from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings

os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "2")
os.environ.setdefault("MPLBACKEND", "Agg")

settings.register_profile(
    "seeded",
    derandomize=True,
    deadline=None,
    database=None,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def scans():
    """The folder of the measured scans, from PYRONN_SCANS."""
    folder = os.environ.get("PYRONN_SCANS")
    if not folder or not Path(folder).is_dir():
        pytest.skip("PYRONN_SCANS names no folder with tooth.h5 and the Helsinki scan")
    return Path(folder)
