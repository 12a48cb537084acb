"""gmm-mpi bench"""

from pathlib import Path

import click

IN_CHECKOUT = Path(__file__).parents[2] / "benchmarks" / "baseline.c"
SCALING_EXTENT = {2: 1024, 3: 128, 4: 32}


@click.command("bench")
@click.option("-o", "--output", default="gmm_bench", metavar="DIR", help="Default: gmm_bench.")
@click.option("--dim", default=2, type=click.IntRange(2, 4), help="Of -L. Default: 2.")
@click.option("-L", "extent", type=int, help="Time this size alone, on one core and split.")
@click.option("--seconds", default=0.5, type=click.FloatRange(0.001, 600), help="Of each timing.")
@click.option(
    "--baseline",
    type=click.Path(exists=True, dir_okay=False, path_type=Path),
    help="benchmarks/baseline.c, to time beside. A checkout with a C compiler uses its own.",
)
def command(
    output: str, dim: int, extent: int | None, seconds: float, baseline: Path | None
) -> None:
    """Measure speed on one core and, under mpirun, strong and weak scaling."""
    import shutil

    from mpi4py import MPI

    from gmm_mpi.bench.report import run_bench
    from gmm_mpi.bench.speed import SHAPES
    from gmm_mpi.campaign.launcher import check_launcher

    check_launcher(MPI.COMM_WORLD)
    if baseline is None and IN_CHECKOUT.exists() and shutil.which("cc"):
        baseline = IN_CHECKOUT
    split = (SCALING_EXTENT[dim] if extent is None else extent,) * dim
    run_bench(
        MPI.COMM_WORLD,
        SHAPES if extent is None else (split,),
        split,
        baseline,
        seconds,
        Path(output),
    )
