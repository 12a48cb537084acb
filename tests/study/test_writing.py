"""From points back to a file."""

import pytest

from gmm_mpi import Study
from gmm_mpi.study.writing import as_toml, scan_of

DEFECT = {"kind": "defect", "at": {"x": "3L/4", "y": -1}, "strength": [0, 2]}
TURNS = ["gibbs", "hamiltonian", {"kind": "hamiltonian", "length": 0.4}, "reflect"]


@pytest.mark.parametrize(
    "keys",
    [
        {"L": 8, "dim": 3, "v": "critical", "precision": "float64", "thermalize": 0, "block": 5},
        {"shape": [8, 16], "boundary": ["open", "periodic"], "measure": "surface", "start": "hot"},
        {"L": [8, 12], "quadratic": DEFECT, "update": TURNS, "measure_every": 3},
        {"L": 8, "linear": {"kind": "box", "strength": [0, 0.1]}, "realizations": 3},
    ],
)
def test_a_point_keeps_its_keys_inside_any_study(tmp_path, keys):
    own = Study(**{"sigma2": [0.1, 0.2], "v": 0.8, "seed": 3} | keys)
    wanted = own.samplings + own.searches
    other = {"L": 4, "dim": 4, "sigma2": 1.0, "v": 0.1, "boundary": "antiperiodic", "block": 7}
    for around in (Study(**other), Study(L=4, sigma2=1.0, v=0.1)):
        both = around.with_scans(map(scan_of, wanted))
        (path := tmp_path / "study.toml").write_text(as_toml(both.to_dict()))
        read = Study.from_file(path)
        assert read == both
        assert read.samplings + read.searches == around.samplings + wanted
