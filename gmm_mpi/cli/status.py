"""gmm-mpi status"""

import click


@click.command("status")
@click.argument("directory", metavar="DIR")
@click.option("--json", "as_json", is_flag=True, help="Every chain's steps and checksum.")
def command(directory: str, as_json: bool) -> None:
    """Show how far a study has come. Safe while a run is writing."""
    from gmm_mpi.campaign.recovery import load
    from gmm_mpi.campaign.status import status_json, status_text

    click.echo((status_json if as_json else status_text)(load(directory)))
