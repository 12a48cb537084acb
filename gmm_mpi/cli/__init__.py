"""The command line. Each module here holds one thin command, imported only when it is needed."""

import os
import sys
import time
import traceback
from importlib import import_module
from typing import NoReturn

import click

from gmm_mpi import __version__
from gmm_mpi.campaign.launcher import WrongLauncher, is_repeated, launcher_rank, leave_shell_of_srun
from gmm_mpi.cli.exits import BAD_INPUT, FAILED, fail
from gmm_mpi.spec import BadInput

PARALLEL = ("run", "check", "bench")
SERIAL = ("plan", "status", "analyze", "export")


class Commands(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return [*PARALLEL, *SERIAL]

    def get_command(self, ctx: click.Context, name: str) -> click.Command | None:
        known = name in self.list_commands(ctx)
        return import_module(f"gmm_mpi.cli.{name}").command if known else None


@click.group(cls=Commands, invoke_without_command=True, subcommand_metavar="[COMMAND [ARGS]...]")
@click.version_option(__version__, prog_name="gmm_mpi")
@click.option("-o", "--output", metavar="DIR", help="Where the built-in study goes.")
@click.option("--set", "overrides", multiple=True, metavar="KEY=VALUE", help="Change a key of it.")
@click.pass_context
def program(ctx: click.Context, output: str | None, overrides: tuple[str, ...]) -> None:
    """Lattice Monte Carlo for a scalar field whose potential is a mixture of two Gaussians.

    With no command, runs the built-in 2D study into ./gmm_output, and prints v_c and the exponents.

    Exit status: 0 done, 2 bad input, 75 stopped in good order with work left, 1 anything else.
    """
    if ctx.invoked_subcommand is None:
        import_module("gmm_mpi.cli.builtin").run_builtin(output or "gmm_output", overrides)
    elif output or overrides:
        raise click.UsageError("a command's options go after its name.")


def main() -> NoReturn:
    arguments = sys.argv[1:]
    is_serial = {"--help", "--version"} & set(arguments) or set(arguments[:1]) & set(SERIAL)
    # A rank has one core; a pool of BLAS threads on each would only slow the start.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    leave_shell_of_srun()
    try:
        if is_serial and is_repeated(arguments):
            sys.exit(0)
        status = program.main(arguments, prog_name="gmm-mpi", standalone_mode=False)
    except click.UsageError as error:
        command = error.ctx.command_path if error.ctx else "gmm-mpi"
        fail(f"{error.format_message()} Try '{command} --help'.", BAD_INPUT)
    except BadInput as error:
        if isinstance(error, WrongLauncher) and launcher_rank():
            time.sleep(1)  # Open MPI ends the job at the first exit, before rank 0 has spoken
            sys.exit(BAD_INPUT)
        fail(str(error), BAD_INPUT)
    except click.Abort as error:  # click's answer to Ctrl-C, but also to any EOFError
        interrupted = isinstance(error.__cause__, KeyboardInterrupt)
        fail("interrupted" if interrupted else traceback.format_exc().rstrip(), FAILED)
    except (click.ClickException, OSError, MemoryError) as error:
        fail(str(error) or type(error).__name__, FAILED)
    except Exception as error:
        if str(error).startswith("cannot load MPI library"):  # mpi4py's words
            fail(f"{error}\nLoad your site's MPI, or install one: pip install mpich", FAILED)
        fail(traceback.format_exc().rstrip(), FAILED)
    sys.exit(status or 0)
