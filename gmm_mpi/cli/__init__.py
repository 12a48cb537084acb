"""The command line, and how it ends."""

import os
import sys
from typing import NoReturn

import click

from gmm_mpi import __version__
from gmm_mpi.campaign.failure import BAD_INPUT, FAILED, explained, fail, leave_to_rank_0
from gmm_mpi.campaign.launcher import WrongLauncher, is_repeated, launcher_rank, leave_shell_of_srun
from gmm_mpi.cli import parallel, serial

COMMANDS = [*parallel.COMMANDS, *serial.COMMANDS]


@click.group(commands=COMMANDS, invoke_without_command=True, subcommand_metavar="[COMMAND ...]")
@click.version_option(__version__, prog_name="gmm_mpi")
@click.option("-o", "--output", metavar="DIR", help="Where the built-in study goes.")
@click.option("--set", "overrides", multiple=True, metavar="KEY=VALUE", help="Change a key of it.")
@click.pass_context
def program(ctx: click.Context, output: str | None, overrides: tuple[str, ...]) -> None:
    """Lattice Monte Carlo for a scalar field whose potential is a mixture of Gaussians.

    With no command, runs the built-in 2D study into ./gmm_output, and prints v_c and the exponents.

    Exit status: 0 done, 2 bad input, 75 stopped in good order with work left, 1 anything else.
    """
    if ctx.invoked_subcommand is None:
        parallel.run_built_in(output or "gmm_output", overrides)
    elif output or overrides:
        raise click.UsageError("a command's options go after its name.")


def main() -> NoReturn:
    arguments = sys.argv[1:]
    only_prints = {"--help", "--version"} & set(arguments)
    is_serial = only_prints or any([command.name] == arguments[:1] for command in serial.COMMANDS)
    # A rank has one core; a pool of BLAS threads on each would only slow the start.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    leave_shell_of_srun()
    try:
        if is_serial and is_repeated():
            sys.exit(0)
        status = program.main(arguments, prog_name="gmm-mpi", standalone_mode=False)
    except click.UsageError as error:
        command = error.ctx.command_path if error.ctx else "gmm-mpi"
        fail(f"{error.format_message()} Try '{command} --help'.", BAD_INPUT)
    except Exception as error:
        if isinstance(error, WrongLauncher) and launcher_rank():
            leave_to_rank_0(BAD_INPUT)
        if isinstance(error.__cause__, KeyboardInterrupt):  # click's Abort may be an EOFError too
            fail("interrupted", FAILED)
        if str(error).startswith("cannot load MPI library"):  # mpi4py's words
            fail(f"{error}\nLoad your site's MPI, or install one: pip install mpich", FAILED)
        fail(*explained(error))
    sys.exit(status or 0)
