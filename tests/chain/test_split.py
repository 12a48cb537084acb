from pathlib import Path

import pytest

HERE = Path(__file__).parent


@pytest.mark.parametrize("ranks", [2, 3, 4, 6, 8])
def test_fields_are_bit_identical_on_every_grid(mpirun, ranks):
    result = mpirun(ranks, "-m", "mpi4py", HERE / "split_ranks.py", timeout=400)
    assert result.returncode == 0, result.stderr
    assert int(result.stdout) > 50


@pytest.mark.parametrize("ranks", [2, 3])
def test_observables_get_their_neighbours_and_cannot_depend_on_the_split(mpirun, ranks):
    result = mpirun(ranks, "-m", "mpi4py", HERE / "split_observables.py")
    assert result.returncode == 0, result.stderr
