import click


@click.command()
@click.argument("directory", default=".", type=click.Path(exists=True, file_okay=False))
def command(directory: str) -> None:
    """Check MPI, HDF5, the file system and the physics.

    Launch it as you would a study. It writes a few files in DIRECTORY, and removes them.
    """
    from mpi4py import MPI

    from gmm_mpi.campaign.launcher import check_launcher
    from gmm_mpi.check import run_checks

    comm = MPI.COMM_WORLD
    check_launcher(comm)
    for name, finding in run_checks(comm, directory):
        if comm.rank == 0:
            click.echo(f"ok  {name:8} {finding}")
