"""The commands that every rank runs. Each imports what it needs, so that --help is quick."""

import shutil
import sys
import time
from pathlib import Path
from typing import Any

import click

import gmm_mpi
from gmm_mpi.campaign.failure import WORK_LEFT
from gmm_mpi.campaign.launcher import checked_world
from gmm_mpi.campaign.stopping import catching_signals, parse_duration
from gmm_mpi.cli import serial
from gmm_mpi.collective import on_root
from gmm_mpi.errors import BadInput

BUILT_IN = Path(__file__).parents[1] / "study" / "builtin.toml"
BASELINE = Path(__file__).parents[2] / "benchmarks" / "baseline.c"


def parse_shard(context: Any, option: Any, text: str | None) -> tuple[int, int] | None:
    if text is None:
        return None
    index, _, count = text.partition("/")
    if not (index.isdecimal() and count.isdecimal()):
        raise BadInput(f"--shard {text}: expected I/N, such as 0/8")
    return int(index), int(count)


def parse_targets(context: Any, option: Any, texts: tuple[str, ...]) -> dict[str, str]:
    pairs = [text.partition("=") for text in texts]
    for text, _, _ in (pair for pair in pairs if not pair[1]):
        raise BadInput(f"--until {text}: expected NAME=ERROR, such as v_c=1e-4")
    if len(targets := {name: error for name, _, error in pairs}) < len(pairs):
        raise BadInput("--until names an estimate twice")
    return targets


@click.command()
@click.argument("path", metavar="STUDY.toml")
@click.option("-o", "--output", default="gmm_output", metavar="DIR", help="Default: gmm_output.")
@serial.ranks_per_chain
@serial.device
@click.option("--walltime", metavar="HH:MM:SS", help="Commit and exit with 75 before this time.")
@click.option("--checkpoint-every", default=300.0, metavar="SECONDS", help="Default: 300.")
@serial.overrides
@click.option(
    "--until",
    callback=parse_targets,
    multiple=True,
    metavar="NAME=ERROR",
    help="Grow the study until that estimate has that total error.",
)
@click.option(
    "--shard", callback=parse_shard, metavar="I/N", help="Run part I of N, counted from 0."
)
def run(path: str, output: str, walltime: str | None, overrides: tuple, **options: Any) -> None:
    """Run a study. The same line resumes it, or extends it if it has grown."""
    began = time.monotonic()
    # Before the slow imports, so that an early signal is not fatal.
    with catching_signals(for_good=True):
        from gmm_mpi import run as campaign

        study = on_root(checked_world(), lambda: gmm_mpi.Study.from_file(path, overrides))
        limit = None if walltime is None else parse_duration(walltime)
        left = limit and max(limit - (time.monotonic() - began), 1e-3)
        if not campaign(study, output, walltime=left, **options).complete:
            sys.exit(WORK_LEFT)


def run_built_in(output: str, overrides: tuple) -> None:
    from mpi4py import MPI

    study = on_root(world := checked_world(), lambda: gmm_mpi.Study.from_file(BUILT_IN, overrides))
    if not gmm_mpi.run(study, output).complete:
        sys.exit(WORK_LEFT)
    rank = world.rank
    MPI.Finalize()  # or the other ranks would spin while one analyses
    if rank == 0:
        serial.analyze.main(["--", output], standalone_mode=False)


@click.command()
@click.argument("directory", default=".", type=click.Path(exists=True, file_okay=False))
@serial.device
def check(directory: str, device: str) -> None:
    """Check MPI, HDF5, the file system and the physics.

    Launch it as you would a study. It writes a few files in DIRECTORY, and removes them.
    """
    from gmm_mpi.check import run_checks

    for name, finding in run_checks(world := checked_world(), directory, device):
        if world.rank == 0:
            click.echo(f"ok  {name:8} {finding}")


@click.command()
@click.option("-o", "--output", default="gmm_bench", metavar="DIR", help="Default: gmm_bench.")
@click.option("--dim", default=2, type=click.IntRange(2, 4), help="Of -L and scaling. Default: 2.")
@click.option(
    "-L", "extent", type=int, help="The size to time: on one core, or split under mpirun."
)
@click.option(
    "--seconds",
    default=0.5,
    type=click.FloatRange(0.001, 600),
    callback=serial.a_number,
    help="Of each timing, which takes 6 steps at least. Default: 0.5.",
)
@click.option(
    "--baseline",
    type=click.Path(exists=True, dir_okay=False, path_type=Path),
    default=lambda: BASELINE if BASELINE.exists() and shutil.which("cc") else None,
    help="benchmarks/baseline.c, to time beside. A checkout with a C compiler uses its own.",
)
@serial.device
def bench(output: str, device: str, baseline: Path | None, **options: Any) -> None:
    """Measure speed on one core and, under mpirun, strong and weak scaling. Or on one GPU.

    Under mpirun there are at most 30 timings in a row, on any number of ranks.
    """
    from gmm_mpi.bench.report import bench_device, run_bench

    if device == "cpu":
        return run_bench(checked_world(), Path(output), baseline=baseline, **options)
    if checked_world().size > 1:
        raise BadInput(f"bench --device {device} times one GPU: start one rank")
    return bench_device(Path(output), device, **options)


COMMANDS = (run, check, bench)
