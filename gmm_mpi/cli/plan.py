"""gmm-mpi plan"""

import click


@click.command("plan")
@click.argument("path", metavar="STUDY.toml")
@click.option(
    "--ranks", type=click.IntRange(1, 1 << 20), default=1, metavar="N", help="Default: 1."
)
@click.option("--ranks-per-chain", type=int, metavar="K", help="Default: chosen for each chain.")
@click.option(
    "--memory",
    type=click.FloatRange(0, min_open=True),
    metavar="GB",
    help="For each rank. Default: this machine's, per core.",
)
@click.option("--set", "overrides", multiple=True, metavar="KEY=VALUE", help="Replace a key.")
def command(
    path: str,
    ranks: int,
    ranks_per_chain: int | None,
    memory: float | None,
    overrides: tuple[str, ...],
) -> None:
    """Show a study's layout, memory, disk and time. Runs nothing."""
    from gmm_mpi.campaign.forecast import forecast
    from gmm_mpi.study import Study

    click.echo(
        forecast(Study.from_file(path, overrides), ranks, ranks_per_chain, memory and memory * 1e9)
    )
