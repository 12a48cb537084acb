"""With GMM_TEST_DEVICE=gpu, the tests that take `device` or `gpu` run on a real GPU."""

import os
import sys
from pathlib import Path

import pytest

MOCK = Path(__file__).with_name("mock")
IS_REAL = os.environ.get("GMM_TEST_DEVICE") == "gpu"


@pytest.fixture
def device():
    return "gpu" if IS_REAL else "emulated-gpu"


@pytest.fixture
def mock_cupy(monkeypatch):
    from gmm_mpi.gpu import cuda

    monkeypatch.syspath_prepend(MOCK)
    monkeypatch.setitem(sys.modules, "cupy", None)  # so that it is put back
    del sys.modules["cupy"]
    monkeypatch.setattr(cuda, "ptx", cuda.ptx)
    cuda._opened.cache_clear()
    yield __import__("cupy")
    cuda._opened.cache_clear()


@pytest.fixture
def gpu(request):
    """The device "gpu", be it the mock's."""
    if not IS_REAL:
        request.getfixturevalue("mock_cupy")
    return "gpu"


@pytest.fixture
def mock_env():
    return {"PYTHONPATH": os.pathsep.join([str(MOCK), os.environ["PYTHONPATH"]])}
