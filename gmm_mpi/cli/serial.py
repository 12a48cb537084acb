"""The commands that need one process. Each imports what it needs, so that --help is quick."""

import gc
import os
import sys

import click

import gmm_mpi
from gmm_mpi.gpu import DEVICES

overrides = click.option(
    "--set", "overrides", multiple=True, metavar="KEY=VALUE", help="Replace a key."
)
ranks_per_chain = click.option(
    "--ranks-per-chain", type=int, metavar="K", help="Default: chosen for each chain."
)
device = click.option(
    "--device",
    type=click.Choice(DEVICES),
    default="cpu",
    help="What each rank drives. Default: cpu.",
)
directories = click.argument("directories", nargs=-1, required=True, metavar="DIR...")
RANKS = click.IntRange(1, 1 << 20)


def a_number(context: click.Context, option: click.Parameter, value: float | None) -> float | None:
    """Since NaN is outside no range."""
    if value != value:
        raise click.BadParameter("nan is not a number")
    return value


@click.command()
@click.argument("path", metavar="STUDY.toml")
@click.option("--ranks", type=RANKS, default=1, metavar="N", help="Default: 1.")
@ranks_per_chain
@click.option(
    "--memory",
    type=click.FloatRange(0, min_open=True),
    callback=a_number,
    metavar="GB",
    help="A rank's. Default: as a core has here, or 80 on a GPU.",
)
@device
@overrides
def plan(
    path: str,
    ranks: int,
    ranks_per_chain: int | None,
    memory: float | None,
    device: str,
    overrides: tuple,
) -> None:
    """Show a study's layout, memory, disk and time. Runs nothing."""
    from gmm_mpi.campaign.forecast import forecast

    study = gmm_mpi.Study.from_file(path, overrides)
    click.echo(forecast(study, ranks, ranks_per_chain, memory and memory * 1e9, device))


@click.command()
@click.argument("directory", metavar="DIR")
@click.option("--json", "as_json", is_flag=True, help="Every chain's steps and checksum.")
def status(directory: str, as_json: bool) -> None:
    """Show how far a study has come. Safe while a run is writing."""
    from gmm_mpi.campaign.status import status_json, status_text

    click.echo((status_json if as_json else status_text)(gmm_mpi.load(directory)))


@click.command()
@directories
@click.option("--method", type=click.Choice(["default", "paper"]), default="default")
@click.option("-o", "--out", metavar="OUT", help="Default: the first DIR's analysis/.")
@click.option("--set", "overrides", multiple=True, metavar="KEY=VALUE", help="A key of [analysis].")
@click.option("--joint", is_flag=True, help="Also fit the values of sigma2 together.")
def analyze(
    directories: tuple, method: str, out: str | None, overrides: tuple, joint: bool
) -> None:
    """Find v_c and the exponents; write figures and a report."""
    from gmm_mpi.study.reading import overridden

    gc.set_threshold(100_000)  # Matplotlib's many objects would set it off all the time
    keys: dict = {}
    overridden(keys, ("analysis." + pair.lower().removeprefix("analysis.") for pair in overrides))
    analysis = gmm_mpi.analyze(
        directories, method, out, keys.get("analysis"), write=False, joint=joint
    )
    may_fork = sys.platform == "linux" and "mpi4py.MPI" not in sys.modules
    analysis.write(len(os.sched_getaffinity(0)) if may_fork else 1)
    gc.freeze()  # which spares a last collection
    click.echo(f"{analysis.table()}\n\nFigures and the report: {analysis.out / 'report.html'}")


@click.command()
@directories
@click.option("--format", "form", type=click.Choice(["csv", "json"]), default="csv")
@click.option("--per-realization", is_flag=True, help="One row for each disorder realization.")
@click.option("--fields", metavar="OUT.h5", help="Write the snapshots there, with their action.")
def export(directories: tuple, form: str, per_realization: bool, fields: str | None) -> None:
    """Print the averages of each point, with errors. Or write its snapshots."""
    if fields is not None:
        if per_realization or form != "csv":
            raise click.UsageError("--fields prints no rows, so it takes no option for them.")
        from gmm_mpi.fss.fields import export_fields

        return click.echo(export_fields(directories, fields), err=True)

    from gmm_mpi.fss.statistics.export import as_csv, as_json, summarize

    rows = summarize(directories, per_realization)
    click.echo(as_json(rows) if form == "json" else as_csv(rows), nl=False)
    if reasons := [row["reason"] for row in rows if row["reason"]]:
        count = f"{len(reasons)} of {len(rows)} rows have no estimate; see `reason`."
        click.echo(f"{count} The first: {reasons[0]}.", err=True)
    return None


COMMANDS = (plan, status, analyze, export)
