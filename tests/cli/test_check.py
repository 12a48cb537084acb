BIASED = """
import gmm_mpi.model.exact as exact
from gmm_mpi.cli import main
honest = exact.moments
exact.moments = lambda shape, sigma2, v, *rest: honest(shape, sigma2, 1.005 * v, *rest)
main()
"""


def test_check_passes_and_leaves_nothing(mpirun, tmp_path):
    result = mpirun(3, "-m", "gmm_mpi", "check", cwd=tmp_path)
    assert result.returncode == 0, result.stderr
    names = [line.split()[1] for line in result.stdout.splitlines()]
    assert names == ["MPI", "files", "kernels", "HDF5", "physics"]
    assert not list(tmp_path.iterdir())


def test_check_finds_a_bias_of_half_a_percent_in_v(mpirun, tmp_path):
    result = mpirun(2, "-c", BIASED, "check", cwd=tmp_path)
    assert result.returncode == 1
    assert result.stderr.count("errors from its exact value") == 1
    assert not list(tmp_path.iterdir())
