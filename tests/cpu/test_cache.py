"""The cache of compiled kernels, tried on the smallest of them."""

import sys

import pytest

from tests.conftest import run_to_end

WORDS = """
import numpy as np
from gmm_mpi.cpu.kernels.draws import fill_words
fill_words(1, np.arange(32), words := np.zeros(32, np.uint32))
print(words.sum(), "compiled" if fill_words.stats.cache_misses else "cached")
"""


@pytest.fixture
def words(tmp_path):
    def words(before="", **env):
        env = {"NUMBA_CACHE_DIR": str(tmp_path)} | env
        result = run_to_end([sys.executable, "-c", before + WORDS], env=env)
        assert result.returncode == 0, result.stderr
        return result.stdout.split()

    return words


def test_a_damaged_kernel_is_compiled_again(words, tmp_path):
    total, _ = words()
    (path,) = tmp_path.glob("*/*")
    sound = path.read_bytes()
    for damaged in (b"", sound[: len(sound) // 2], sound[:999] + b"?" + sound[1000:]):
        path.write_bytes(damaged)
        assert words() == [total, "compiled"]
    assert words() == [total, "cached"]


def test_each_kind_of_processor_has_a_file_of_its_own(words, tmp_path):
    """No index is shared, so two kinds that compile at once cannot mix their code."""
    total, _ = words()
    assert words(NUMBA_CPU_NAME="generic") == [total, "compiled"]
    assert len(list(tmp_path.glob("*/*"))) == 2
    assert words() == words(NUMBA_CPU_NAME="generic") == [total, "cached"]


def test_a_full_or_unwritable_cache_stops_nothing(words, tmp_path):
    full = "import resource; resource.setrlimit(resource.RLIMIT_FSIZE, (99, 99))"
    assert words(full) == words(NUMBA_CACHE_DIR="/dev/null/cache")
    assert not list(tmp_path.glob("*/*"))


def test_only_one_rank_touches_the_cache(mpirun):
    script = """if True:
        from mpi4py import MPI
        from gmm_mpi import Study
        from gmm_mpi.sampling.compiling import compile_kernels
        from gmm_mpi.engine import cache
        if MPI.COMM_WORLD.rank:
            cache._folder = None
        compile_kernels([Study(L=4, sigma2=1, v=1).chain().point], MPI.COMM_WORLD)
    """
    result = mpirun(3, "-m", "mpi4py", "-c", script)
    assert result.returncode == 0, result.stderr


def test_running_without_the_compiler_is_refused(gmm, tmp_path):
    result = gmm(cwd=tmp_path, env={"NUMBA_DISABLE_JIT": "1"})
    assert result.returncode == 2 and "unset NUMBA_DISABLE_JIT" in result.stderr
