"""Notices a launcher that belongs to another MPI library than the one in use."""

import os
from typing import TYPE_CHECKING

from gmm_mpi.spec import BadInput

if TYPE_CHECKING:
    from mpi4py.MPI import Intracomm

# In this order: an mpirun inside a Slurm job inherits the variables of the srun beneath it.
SIZE_VARIABLES = ("OMPI_COMM_WORLD_SIZE", "PMI_SIZE", "SLURM_STEP_NUM_TASKS")


def check_launcher(world: "Intracomm") -> None:
    """Not collective. Raises BadInput if N processes were started, and each thinks it is alone."""
    name = next((name for name in SIZE_VARIABLES if os.environ.get(name, "").isdecimal()), None)
    if name and world.size == 1 and (started := int(os.environ[name])) > 1:
        from mpi4py import MPI

        raise BadInput(
            f"the launcher started {started} processes ({name}={started}), but MPI sees {started} "
            "jobs of one rank each: the launcher does not match the MPI library, which is "
            f"{MPI.get_vendor()[0]}. Use the mpirun that came with it, or srun with --mpi=pmi2 "
            "for MPICH and --mpi=pmix for Open MPI."
        )
