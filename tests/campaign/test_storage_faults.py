"""Real ranks on storage that loses writes, runs out of quota, or has no locks."""

import errno
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from gmm_mpi import Study, load, run
from tests.comparison import require_same

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="preloads a library")

HERE = Path(__file__).parent
STUDY = """
shape = [60, 512]
sigma2 = 0.2
v = 0.84
seed = 2
chains = 1
thermalize = 0
steps = 80
measure = ["profile"]  # wide rows, so that few steps fill a file
"""
SPLIT = ("--ranks-per-chain", 3)


def built(name, folder):
    library = folder / f"{name}.so"
    subprocess.run(
        ["cc", "-shared", "-fPIC", HERE / f"{name}.c", "-ldl", "-o", library], check=True
    )
    return str(library)


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("storage")
    (folder / "study.toml").write_text(STUDY)
    run(Study.from_file(folder / "study.toml"), folder / "calm")
    return folder


@pytest.fixture(scope="module")
def library(folder):
    return built("bad_storage", folder)


@pytest.fixture
def attempt(mpirun, library, folder, tmp_path):
    def attempt(faults="", *options, files="", byte=None, error=0, **env):
        env |= {"LD_PRELOAD": library, "BAD_FILES": files, "BAD_ERRNO": str(error)}
        env |= {} if byte is None else {"BAD_BYTE": str(byte)}
        line = ["run", folder / "study.toml", "-o", tmp_path / "out", *SPLIT, *options]
        return mpirun(3, HERE / "faults.py", faults, *line, env=env)

    return attempt


def test_no_file_locks_are_needed(attempt, folder, tmp_path):
    result = attempt()
    assert result.returncode == 0, result.stderr
    require_same(tmp_path / "out", folder / "calm")


@pytest.mark.parametrize(
    ("faults", "files", "byte", "error"),
    [
        ("", "checkpoint", 100_000, 0),  # in φ
        ("", "checkpoint", 100_000, errno.ENOSPC),
        ("serial_h5py", "checkpoint", 100_000, 0),
        ("", "series", 100_000, 0),
        ("", "series", 0, 0),  # the spare footer
        ("", "series", 4096, 0),  # HDF5's own metadata
    ],
)
def test_a_write_that_fails_or_vanishes_is_never_published(
    attempt, folder, tmp_path, faults, files, byte, error
):
    failed = attempt(faults, files=f"*/{files}-*.tmp", byte=byte, error=error)
    assert failed.returncode == 1, failed.stderr
    assert failed.stderr.count("gmm-mpi:") == 1 and f"data/{files}-all" in failed.stderr
    assert not list(tmp_path.glob("out/data/*.tmp")) and not load(tmp_path / "out").complete
    assert run(Study.from_file(folder / "study.toml"), tmp_path / "out").complete
    require_same(tmp_path / "out", folder / "calm")


def test_a_lost_write_of_the_manifest_is_noticed(attempt, tmp_path):
    failed = attempt(files="*/study.json.*")
    assert failed.returncode == 1 and "does not read back" in failed.stderr
    assert not (tmp_path / "out/study.json").exists()


@pytest.mark.parametrize(
    ("faults", "byte", "error"),
    [
        ("", None, errno.EDQUOT),
        ("", 100_000, errno.EDQUOT),
        ("serial_h5py", 100_000, errno.EDQUOT),
        ("", 100_000, 0),
    ],
)
def test_a_failed_merge_leaves_the_study_finished(attempt, folder, tmp_path, faults, byte, error):
    """Files 1 and 2 are the commits of the two runs, and the next is the merge of their series."""
    run(Study.from_file(folder / "study.toml", ["steps=40"]), tmp_path / "out")
    result = attempt(faults, files="*/series-all-000003.*", byte=byte, error=error)
    assert result.returncode == 0, result.stderr
    assert result.stderr.count("could not be merged") == 1
    assert not list(tmp_path.glob("out/data/*.tmp"))
    require_same(tmp_path / "out", folder / "calm")


def test_an_unreadable_block_is_damage_like_any_other(attempt, folder, tmp_path):
    shutil.copytree(folder / "calm", tmp_path / "out")
    (path,) = tmp_path.glob("out/data/series-*")
    result = attempt(files=str(path), byte=100_000, error=errno.EIO)
    assert result.returncode == 0 and f"{path} is damaged" in result.stderr
    require_same(tmp_path / "out", folder / "calm")


def test_an_unreadable_footer_costs_no_chain(gmm, library, folder):
    (path,) = folder.glob("calm/data/series-*")
    env = {"LD_PRELOAD": library, "BAD_FILES": str(path), "BAD_ERRNO": str(errno.EIO)}
    env["BAD_BYTE"] = str(path.stat().st_size - 5)
    assert gmm("export", folder / "calm", env=env).stdout == gmm("export", folder / "calm").stdout


def test_an_unreadable_manifest_is_named(gmm, library, folder):
    path = folder / "calm/study.json"
    env = {"LD_PRELOAD": library, "BAD_FILES": str(path), "BAD_ERRNO": str(errno.EIO)}
    result = gmm("status", folder / "calm", env=env)
    assert f"{path} is damaged" in result.stdout + result.stderr


def test_a_preloaded_profiler_sees_every_send(mpirun, tmp_path):
    script = """if True:
        import ctypes, os
        from mpi4py import MPI
        from gmm_mpi import Chain, Study
        os.environ["MPI_MODULE"] = MPI.__file__
        chain = Chain(Study(L=16, sigma2=0.2, v=0.84).chain(), MPI.COMM_WORLD)
        chain.sample(5)
        assert ctypes.c_long.in_dll(ctypes.CDLL(None), "sends").value == chain.traffic[0] > 0
    """
    result = mpirun(
        2, "-m", "mpi4py", "-c", script, env={"LD_PRELOAD": built("profiler", tmp_path)}
    )
    assert result.returncode == 0, result.stderr
