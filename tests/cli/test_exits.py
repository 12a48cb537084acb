import subprocess
import sys

import pytest

from tests.conftest import ROOT, run_to_end

STORED = ROOT / "tests/fixtures/format1"
FAIL = """
import sys
from mpi4py import MPI
from gmm_mpi.campaign.failure import fail
if MPI.COMM_WORLD.rank in {ranks}:
    fail("the cause", 2)
MPI.COMM_WORLD.Barrier()
"""


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["rnu"], "No such command"),
        (["run", "--no-such-option"], "--no-such-option"),
        (["-o", "out", "check"], "after its name"),
        (["run", "odd.toml", "-o", "out"], "line 1: L: extents must be even"),
        (["plan", "odd.toml", "--ranks", "4"], "line 1: L: extents must be even"),
        (["status", "."], "not an output directory"),
        (["--set", "sigma2=nan"], "sigma2"),
    ],
)
def test_bad_input_gets_one_message_and_touches_nothing(mpirun, tmp_path, arguments, message):
    (tmp_path / "odd.toml").write_text("L = 7\nsigma2 = 0.2\nv = 0.8")
    result = mpirun(2, "-m", "gmm_mpi", *arguments, cwd=tmp_path)
    assert result.returncode == 2
    assert result.stderr.count("gmm-mpi: ") == 1
    assert message in result.stderr
    assert "Traceback" not in result.stderr
    assert [path.name for path in tmp_path.iterdir()] == ["odd.toml"]


@pytest.mark.parametrize("ranks", [(0, 1, 2), (0,), (1, 2)])
def test_a_failure_on_any_ranks_ends_the_job_with_one_message(mpirun, ranks):
    result = mpirun(3, "-c", FAIL.format(ranks=ranks), timeout=60)
    assert result.returncode != 0
    assert result.stderr.count("the cause") == 1


@pytest.mark.parametrize("variable", ["SLURM_PROCID", "PMI_RANK", "OMPI_COMM_WORLD_RANK"])
def test_any_task_of_a_farm_does_its_work_and_reports_its_errors(gmm, tmp_path, variable):
    assert gmm("export", STORED, env={variable: "1"}).stdout.startswith("shape,")
    failed = gmm("analyze", tmp_path, env={variable: "1"})
    assert failed.returncode == 2 and "not an output directory" in failed.stderr


def test_a_command_that_mpirun_gives_to_all_is_done_once(mpirun):
    assert mpirun(3, "-m", "gmm_mpi", "export", STORED).stdout.count("shape,v,") == 1


@pytest.mark.parametrize("first", ["true", "[ $RANK = 0 ] && exit"])
def test_each_ranks_script_does_its_own_and_waits_for_no_other(launcher, tmp_path, first):
    line = f"exec {sys.executable} -m gmm_mpi export '{STORED}' > $RANK.csv"
    script = f"RANK=$PMI_RANK$OMPI_COMM_WORLD_RANK; {first}; {line}"
    assert run_to_end([launcher, "-n", 2, "sh", "-c", script], cwd=tmp_path).returncode == 0
    assert (tmp_path / "1.csv").read_text().startswith("shape,")


@pytest.mark.parametrize("given", [0, 3])
def test_a_wrapper_that_passes_on_its_arguments_does_its_own(launcher, tmp_path, given):
    command = [sys.executable, "-m", "gmm_mpi"]
    line = " ".join(command[given:]) + ' "$@" | cat > $PMI_RANK$OMPI_COMM_WORLD_RANK.csv'
    (tmp_path / "wrapper").write_text(line)
    arguments = ["sh", "wrapper", *command[:given], "export", STORED]
    assert run_to_end([launcher, "-n", 2, *arguments], cwd=tmp_path).returncode == 0
    assert (tmp_path / "1.csv").read_text().startswith("shape,")


def test_help_is_printed_once(mpirun):
    result = mpirun(2, "-m", "gmm_mpi", "--help")
    assert (result.returncode, result.stdout.count("Usage:")) == (0, 1)


@pytest.mark.parametrize(
    ("statement", "heavy"),
    [
        ("import gmm_mpi.cli as c; c.program(['--help'], standalone_mode=False)", "numpy mpi4py"),
        ("from gmm_mpi import Study", "numba scipy h5py mpi4py"),
        ("from gmm_mpi import load, analyze", "numba mpi4py.MPI"),
        (
            "from gmm_mpi import run, Chain; import gmm_mpi.campaign.critical",
            "matplotlib scipy.optimize",
        ),
    ],
)
def test_imports_stay_light(statement, heavy):
    script = f"{statement}; import sys; print(*sys.modules)"
    modules = subprocess.check_output([sys.executable, "-c", script], text=True).split()
    assert not set(heavy.split()) & set(modules)
