"""Kills runs at random instants, resumes each on a random number of ranks, and checks the results.

    python benchmarks/kills.py --kills 200

About ten minutes. Linux only: it finds the ranks through /proc.
"""

import argparse
import sys
import tempfile
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[1]))  # the tests run short forms of the same trials

from tests.trials.kills import torture

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--kills", type=int, default=200)
    with tempfile.TemporaryDirectory() as temporary:
        tally = torture(Path(temporary), parser.parse_args().kills)
    print("All results equal the undisturbed run's:", dict(tally))
