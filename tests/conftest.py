"""Real MPI ranks for the tests, under MPICH or Open MPI, on any number of cores."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parent.parent
# They let Open MPI have more ranks than cores, and run as root.
MPI_SETTINGS = {
    "OMPI_ALLOW_RUN_AS_ROOT": "1",
    "OMPI_ALLOW_RUN_AS_ROOT_CONFIRM": "1",
    "OMPI_MCA_btl": "self,sm",
    "OMPI_MCA_mpi_yield_when_idle": "1",
    "OMPI_MCA_pml": "ob1",
    "PRTE_MCA_rmaps_default_mapping_policy": ":oversubscribe",
    "MPIR_CVAR_ENABLE_HEAVY_YIELD": "1",  # a waiting rank leaves its core to other tests
    "OPENBLAS_NUM_THREADS": "1",  # the tests run side by side
    "UCX_MEM_EVENTS": "no",  # its hooks cost each process a quarter of a second
}
for name, value in MPI_SETTINGS.items():
    os.environ.setdefault(name, value)
os.environ["PYTHONPATH"] = os.pathsep.join(filter(None, [str(ROOT), os.environ.get("PYTHONPATH")]))


def run_to_end(command, cwd=None, env=None, timeout=120):
    """Like subprocess.run, but a timeout sends TERM, which lets a launcher stop its ranks."""
    with subprocess.Popen(
        list(map(str, command)),
        cwd=cwd,
        env=os.environ | (env or {}),
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        text=True,
    ) as process:
        try:
            out, err = process.communicate(timeout=timeout)
        except subprocess.TimeoutExpired:
            process.terminate()
            try:
                process.communicate(timeout=10)
            finally:
                process.kill()
            raise
    return subprocess.CompletedProcess(process.args, process.returncode, out, err)


@pytest.fixture(scope="session")
def launcher():
    """The mpirun that was installed with this Python, or else the one on the path."""
    path = os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]])
    return shutil.which("mpirun", path=path)


@pytest.fixture(scope="session")
def mpirun(launcher):
    """Runs `mpirun -n RANKS python ARGUMENTS`. `env` adds to the environment."""

    def run(ranks, *arguments, **options):
        return run_to_end([launcher, "-n", ranks, sys.executable, *arguments], **options)

    return run


@pytest.fixture(scope="session")
def gmm():
    """Runs `python -m gmm_mpi ARGUMENTS` without a launcher."""

    def run(*arguments, **options):
        return run_to_end([sys.executable, "-m", "gmm_mpi", *arguments], **options)

    return run


@pytest.fixture
def steps_taken(monkeypatch):
    """Counts the steps of each chain, by its id."""
    from gmm_mpi.campaign.running_chain import (
        RunningChain,
    )  # starts MPI, which must first see the settings above

    counts, advance = {}, RunningChain.advance

    def counting(self, most):
        before = self.chain.step
        advance(self, most)
        counts[self.entry.id] = counts.get(self.entry.id, 0) + self.chain.step - before

    monkeypatch.setattr(RunningChain, "advance", counting)
    return counts
