"""What started this process. A launcher's variables are inherited, so they alone do not say."""

import os
import re
import sys
from contextlib import suppress
from pathlib import Path

from gmm_mpi.collective import Comm
from gmm_mpi.errors import BadInput

MPIRUN_VARIABLES = ("OMPI_COMM_WORLD_RANK", "MPI_LOCALRANKID")  # srun sets neither
MPIRUN = re.compile(rb"(mpirun|mpiexec|prterun)[^/]*$")
OURS = re.compile(rb"gmm[-_]mpi$")
# In this order: an mpirun inside a Slurm job inherits the variables of the srun beneath it.
SIZE_VARIABLES = ("OMPI_COMM_WORLD_SIZE", "PMI_SIZE", "SLURM_STEP_NUM_TASKS")
RANK_VARIABLES = ("OMPI_COMM_WORLD_RANK", "PMI_RANK", "SLURM_PROCID")


class WrongLauncher(BadInput):
    """Every process raises it, and none can reach the others."""


def _first_number(names: tuple[str, ...]) -> tuple[str, int]:
    found = ((n, int(os.environ[n])) for n in names if os.environ.get(n, "").isdecimal())
    return next(found, ("", 0))


def launcher_rank() -> int:
    return _first_number(RANK_VARIABLES)[1]


def _is_below_mpirun() -> bool:
    return any(name in os.environ for name in MPIRUN_VARIABLES)


def _is_in_shell_of_srun() -> bool:
    """In `srun --pty bash` the shell is the task, and what is typed there runs alone."""
    is_task = os.environ.get("SLURM_TASK_PID") == str(os.getpid())
    return "SLURM_PTY_PORT" in os.environ and not is_task and not _is_below_mpirun()


def leave_shell_of_srun() -> None:
    """Call before MPI starts, or it would wait for the other tasks of the shell's step."""
    if _is_in_shell_of_srun() and any(map(os.isatty, range(3))):
        for name in [name for name in os.environ if name.startswith(("PMI_", "PMIX_"))]:
            del os.environ[name]


def is_repeated() -> bool:
    """Whether an mpirun above this process is seen to have given rank 0 the very same command.

    The tasks of a farm have the same variables, so where there is any doubt the answer is no.
    """
    if not (_is_below_mpirun() and launcher_rank()):
        return False
    mine, parent = list(map(os.fsencode, sys.argv[1:])), Path(f"/proc/{os.getppid()}")
    with suppress(OSError):
        if (parent / "comm").read_text().startswith("hydra_pmi_proxy"):  # MPICH's go-between
            parent = Path("/proc", (parent / "stat").read_text().rpartition(")")[2].split()[1])
        program, *line = (parent / "cmdline").read_bytes().split(b"\0")[:-1] or [b""]
        called, *arguments = line[-len(mine) - 1 :] or [b""]
        if MPIRUN.search(program) and OURS.search(called) and arguments == mine:
            is_shared = (parent / "cwd").samefile(".") and not Path("/dev/stdout").is_file()
            return is_shared and b":" not in line
    return False


def checked_world() -> Comm:
    """Starts MPI. Raises BadInput if N processes were started, and each thinks it is alone."""
    from mpi4py import MPI

    name, started = _first_number(SIZE_VARIABLES)
    if MPI.COMM_WORLD.size == 1 and started > 1 and not _is_in_shell_of_srun():
        raise WrongLauncher(
            f"the launcher started {started} processes ({name}={started}), but MPI sees {started} "
            "jobs of one rank each: the launcher does not match the MPI library, which is "
            f"{MPI.get_vendor()[0]}. Use the mpirun that came with it, or srun with --mpi=pmi2 "
            f"for MPICH and --mpi=pmix for Open MPI. If separate jobs are meant, unset {name}."
        )
    return MPI.COMM_WORLD
