"""Are the analysis's errors right? Repeats whole studies, and compares scatter with errors.

python benchmarks/calibration.py repeated [STUDIES]    real 2D studies that differ in their seed
python benchmarks/calibration.py disordered [STUDIES]  likewise, with random quadratic disorder
python benchmarks/calibration.py planted [STUDIES]     synthetic data with known, non-Ising laws
python benchmarks/calibration.py joint [STUDIES]       likewise, four models for `analyze --joint`
"""

import sys
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[1]))  # the tests run short forms of the same trials

from tests.trials.calibration import (
    TRUTH,
    collect,
    coverage,
    disordered_study,
    planted_study,
    pulls_of_families,
    real_study,
    scatter_over_error,
)


def joint(count):
    print(f"{'':14} estimates  mean miss  within 1 and 2 total errors (68%, 95%)")
    for name, pulls in pulls_of_families(range(1, count + 1)).items():
        covered = (f"{(abs(pulls) <= errors).mean():.0%}" for errors in (1, 2))
        print(f"{name:14} {len(pulls):9}  {pulls.mean():+9.2f} ", *covered)


def single(kind, count):
    study = {"repeated": real_study, "disordered": disordered_study, "planted": planted_study}[kind]
    print(f"{'':14} estimates  scatter/statistical  within 1 and 2 total errors (68%, 95%)")
    for name, rows in collect(map(study, range(1, count + 1))).items():
        if kind != "planted":
            print(f"{name:14} {len(rows):9}  {scatter_over_error(rows):19.2f}")
        else:
            covered = (f"{coverage(rows, TRUTH[name], errors):.0%}" for errors in (1, 2))
            print(f"{name:14} {len(rows):9}  {'':19} ", *covered)


if __name__ == "__main__":
    kind, count = sys.argv[1], int(sys.argv[2]) if len(sys.argv) > 2 else 400
    if kind == "joint":
        joint(count)
    else:
        single(kind, count)
