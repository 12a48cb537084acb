"""Whole studies under `--until`: what they forecast, what they cost, and what they find."""

import io
import re
import tempfile
import time
from contextlib import redirect_stderr
from typing import NamedTuple

import gmm_mpi
from gmm_mpi.fss.results import ModelResult

START = {"L": [16, 24, 32, 48], "sigma2": 0.2, "v": 0.84}
TRUTH = {"v_c": 0.841083, "gamma_over_nu": 1.75, "beta_over_nu": 0.125, "one_over_nu": 1.0}


class Trial(NamedTuple):
    result: ModelResult
    seconds: float  # of processor time, with storage and every analysis
    forecasts: list[tuple[float, float]]  # each one's seconds, and those that were in fact left


class Log(io.StringIO):
    def __init__(self):
        super().__init__()
        self.forecasts = []

    def write(self, text):
        if hours := re.search(r"or (\S+) core-hours", text):
            self.forecasts.append((3600 * float(hours[1]), time.process_time()))
        return super().write(text)


def trial(seed, until=None, **keys):
    study = gmm_mpi.Study(**START | keys, seed=seed)
    with tempfile.TemporaryDirectory() as folder, redirect_stderr(Log()) as log:
        began = time.process_time()
        assert gmm_mpi.run(study, folder, until=until).complete
        ended = time.process_time()
        result = gmm_mpi.analyze(folder, write=False).models[0]
    return Trial(result, ended - began, [(x, ended - then) for x, then in log.forecasts])
