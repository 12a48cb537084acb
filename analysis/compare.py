"""Do two runs agree, at the points that they share? For instance two updates, or two precisions.

    python analysis/compare.py DIR DIR

The runs must be independent, so give them different seeds.
"""

import sys

import numpy as np
from scipy.stats import chi2

from gmm_mpi.fss import summarize

POINT = ("shape", "v", "potential", "sigma2", "boundary", "linear", "quadratic")

first, second = (
    {str([row.get(key) for key in POINT]): row for row in summarize(directory) if not row["reason"]}
    for directory in sys.argv[1:3]
)
pairs = [(row, second[point]) for point, row in first.items() if point in second]
if not pairs:
    sys.exit("The runs have no sound point in common.")
for name in ("abs_m", "m2", "phi2", "chi", "binder"):
    pulls = [(a[name] - b[name]) / np.hypot(a[f"{name}_err"], b[f"{name}_err"]) for a, b in pairs]
    total = np.square(pulls).sum()
    print(
        f"{name:7} χ² = {total:.1f} for {len(pulls)} points, p = {chi2.sf(total, len(pulls)):.2f}"
    )
