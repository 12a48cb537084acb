"""Does `--until` reach its target, at the cost that it forecasts, and with honest errors?

python benchmarks/until.py NAME ERROR [SEEDS]          studies that grow
python benchmarks/until.py NAME ERROR SEEDS STEPS L…   for comparison, equal steps at these sizes
"""

import sys
from pathlib import Path

import numpy as np

sys.path.insert(0, str(Path(__file__).parents[1]))

from tests.trials.until import TRUTH, trial

FIRST_SEED = 31  # those before it set the forecast's allowance


def spread(values):
    return "{:.3g} (from {:.3g} to {:.3g})".format(*np.quantile(values, [0.5, 0, 1]))


def main(name, target, seeds=30, steps=0, *sizes):
    equal = {"L": sizes, "steps": steps, "v": 0.8411} if sizes else {"until": {name: target}}
    trials = [trial(seed, **equal) for seed in range(FIRST_SEED, FIRST_SEED + seeds)]
    errors = np.array([x.result.estimates[name].error for x in trials]) / target
    seconds = np.array([x.seconds for x in trials])
    print(f"met the target: {sum(errors <= 1)} of {seeds}; error over target: {spread(errors)}")
    print(f"seconds: {spread(seconds)}, mean {seconds.mean():.3g}")
    if sizes:
        return print(f"seconds, scaled to the target by error²: {spread(seconds * errors**2)}")
    ratios = np.array([left / said for said, left in (x.forecasts[0] for x in trials)])
    held = sum(abs(np.log(ratios)) <= np.log(1.5))
    print(f"cost over the first forecast: {spread(ratios)}; within a factor 1.5: {held}")
    for own, truth in TRUTH.items():
        found = [x.result.estimates[own] for x in trials]
        pulls = np.array([(x.value - truth) / np.array([x.error, x.statistical]) for x in found])
        mean, (total, statistical) = pulls[:, 0].mean(), pulls.std(axis=0, ddof=1)
        print(
            f"pulls of {own}: mean {mean:+.2f}, width {total:.2f} ({statistical:.2f} statistical)"
        )
    return None


if __name__ == "__main__":
    main(sys.argv[1], float(sys.argv[2]), *map(int, sys.argv[3:]))
