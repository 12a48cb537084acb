"""How long the automatic thermalisation takes at v_c, and whether that is long enough.

    python benchmarks/thermalization.py        about 3 minutes

The bias is that of M² at the first measurement, in units of its standard deviation in equilibrium.
"""

import sys
from pathlib import Path

import numpy as np

sys.path.insert(0, str(Path(__file__).parents[1]))  # the tests run short forms of the same trials

from tests.trials.thermalization import trial

DEFAULT, LOCAL = ["heatbath", "cluster"], ["heatbath"]
# L, the step, and the number of chains.
CASES = [(16, DEFAULT, 2000), (64, DEFAULT, 400), (512, DEFAULT, 12)]
CASES += [(16, LOCAL, 2000), (32, LOCAL, 600), (64, LOCAL, 200)]


if __name__ == "__main__":
    for size, update, chains in CASES:
        steps, bias, error = trial(size, update, chains)
        print(
            f"L = {size}, {' + '.join(update)}, {chains} chains: least {min(steps)}, "
            f"median {np.median(steps):.0f}, most {max(steps)} steps; "
            f"bias {bias:+.2f} ± {error:.2f}",
            flush=True,
        )
