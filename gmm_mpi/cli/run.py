"""gmm-mpi run"""

import sys
import time

import click

from gmm_mpi.cli.exits import WORK_LEFT
from gmm_mpi.spec import BadInput


def parse_shard(text: str) -> tuple[int, int]:
    index, _, count = text.partition("/")
    if not (index.isdecimal() and count.isdecimal()):
        raise BadInput(f"--shard {text}: expected I/N, such as 0/8")
    return int(index), int(count)


@click.command("run")
@click.argument("path", metavar="STUDY.toml")
@click.option("-o", "--output", default="gmm_output", metavar="DIR", help="Default: gmm_output.")
@click.option("--ranks-per-chain", type=int, metavar="K", help="Default: chosen for each chain.")
@click.option("--walltime", metavar="HH:MM:SS", help="Commit and exit with 75 before this time.")
@click.option("--checkpoint-every", default=300.0, metavar="SECONDS", help="Default: 300.")
@click.option("--set", "overrides", multiple=True, metavar="KEY=VALUE", help="Replace a key.")
@click.option("--shard", metavar="I/N", help="Run part I of N, for I from 0 to N-1.")
def command(
    path: str,
    output: str,
    ranks_per_chain: int | None,
    walltime: str | None,
    checkpoint_every: float,
    overrides: tuple[str, ...],
    shard: str | None,
) -> None:
    """Run a study. The same line resumes it, or extends it if it has grown."""
    from gmm_mpi.campaign.stopping import catching_signals, parse_duration

    began = time.monotonic()
    # Before the slow imports, so that an early signal is not fatal.
    with catching_signals(for_good=True):
        from mpi4py import MPI

        from gmm_mpi.campaign.runner import run
        from gmm_mpi.store.collective import on_root
        from gmm_mpi.study import Study

        limit = None if walltime is None else parse_duration(walltime)
        outcome = run(
            on_root(MPI.COMM_WORLD, lambda: Study.from_file(path, overrides)),
            output,
            ranks_per_chain=ranks_per_chain,
            walltime=limit and max(limit - (time.monotonic() - began), 1e-3),
            checkpoint_every=checkpoint_every,
            shard=None if shard is None else parse_shard(shard),
        )
        sys.exit(0 if outcome.complete else WORK_LEFT)
