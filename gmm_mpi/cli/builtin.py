"""The program without a command: run the built-in study, and analyse it."""

import sys
from pathlib import Path

from gmm_mpi.cli import analyze
from gmm_mpi.cli.exits import WORK_LEFT

STUDY = Path(__file__).parents[1] / "study" / "builtin.toml"


def run_builtin(output: str, overrides: tuple[str, ...]) -> None:
    from mpi4py import MPI

    from gmm_mpi import Study, run
    from gmm_mpi.store.collective import on_root

    world = MPI.COMM_WORLD
    if not run(on_root(world, lambda: Study.from_file(STUDY, overrides)), output).complete:
        sys.exit(WORK_LEFT)
    rank = world.rank
    MPI.Finalize()  # or the other ranks would spin while one analyses
    if rank == 0:
        analyze.command.main(["--", output], standalone_mode=False)
