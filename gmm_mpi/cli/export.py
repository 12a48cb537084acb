import click


@click.command("export")
@click.argument("directories", nargs=-1, required=True, metavar="DIR...")
@click.option("--format", "form", type=click.Choice(["csv", "json"]), default="csv")
@click.option("--per-realization", is_flag=True, help="One row for each disorder realization.")
def command(directories: tuple[str, ...], form: str, per_realization: bool) -> None:
    """Print the averages of each point, with errors."""
    from gmm_mpi.fss import export

    rows = export.summarize(directories, per_realization)
    click.echo(export.as_json(rows) if form == "json" else export.as_csv(rows), nl=False)
    if withheld := [row for row in rows if row["reason"]]:
        click.echo(
            f"{len(withheld)} of {len(rows)} rows have no estimate; see `reason`. "
            f"The first: {withheld[0]['reason']}.",
            err=True,
        )
