"""What started this process. A launcher's variables are inherited, so they alone do not say."""

import os

from gmm_mpi.collective import Comm
from gmm_mpi.errors import BadInput

MPIRUN_VARIABLES = ("OMPI_COMM_WORLD_RANK", "MPI_LOCALRANKID")  # srun sets neither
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


def is_started_by_mpirun() -> bool:
    """Directly, and not by a rank's script: mpirun gives each rank a process group."""
    return _is_below_mpirun() and os.getpgrp() == os.getpid()


def _is_in_shell_of_srun() -> bool:
    """In `srun --pty bash` the shell is the task, and what is typed there runs alone."""
    is_task = os.environ.get("SLURM_TASK_PID") == str(os.getpid())
    return "SLURM_PTY_PORT" in os.environ and not is_task and not _is_below_mpirun()


def leave_shell_of_srun() -> None:
    """Call before MPI starts, or it would wait for the other tasks of the shell's step."""
    if _is_in_shell_of_srun() and any(map(os.isatty, range(3))):
        for name in [name for name in os.environ if name.startswith(("PMI_", "PMIX_"))]:
            del os.environ[name]


def is_repeated(arguments: list[str]) -> bool:
    """Whether mpirun gave a lower rank the same command. It starts and ends MPI to ask."""
    if not is_started_by_mpirun():
        return False
    from mpi4py import MPI

    mine = os.getcwd(), arguments
    repeated = MPI.COMM_WORLD.allgather(mine).index(mine) < MPI.COMM_WORLD.rank
    MPI.Finalize()
    return repeated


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
