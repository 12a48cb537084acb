import signal
import sys
from pathlib import Path

import pytest

from tests.conftest import run_to_end

GUARDED = Path(__file__).with_name("guarded.py")


@pytest.mark.parametrize("ranks", [1, 4])
def test_no_kernel_leaves_its_buffers(mpirun, ranks):
    result = mpirun(ranks, "-X", "faulthandler", "-m", "mpi4py", GUARDED)
    assert result.returncode == 0, result.stderr


def test_that_a_short_buffer_would_be_caught(tmp_path):
    result = run_to_end([sys.executable, GUARDED, "normals"], cwd=tmp_path)
    assert result.returncode in (-signal.SIGSEGV, -signal.SIGBUS)
