import click


@click.command("analyze")
@click.argument("directories", nargs=-1, required=True, metavar="DIR...")
@click.option("--method", type=click.Choice(["default", "paper"]), default="default")
@click.option(
    "-o", "--out", metavar="OUT", help="Where to write; the first DIR's analysis/ if absent."
)
@click.option("--set", "overrides", multiple=True, metavar="KEY=VALUE", help="A key of [analysis].")
def command(
    directories: tuple[str, ...], method: str, out: str | None, overrides: tuple[str, ...]
) -> None:
    """Find v_c and the exponents; write figures and a report."""
    from gmm_mpi.fss.pipeline import analyze
    from gmm_mpi.fss.settings import parse_overrides

    analysis = analyze(directories, method, out, parse_overrides(overrides))
    click.echo(analysis.table())
    click.echo(f"\nFigures and the report: {analysis.out / 'report.html'}")
