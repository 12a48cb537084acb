"""Steps on the emulator with each array against a page that may not be touched."""

import numpy as np

from gmm_mpi import Chain
from gmm_mpi.gpu.emulator import EMULATOR
from gmm_mpi.sampling import trial
from tests.chain.cases import CLUSTER, RANDOM_H, spec
from tests.fences import fenced
from tests.gpu.test_engine import SHAPES, with_defects

for at_end in (True, False):
    EMULATOR.put = lambda *args, at_end=at_end: fenced(np.asarray(*args), at_end)
    EMULATOR.zeros = lambda *args: EMULATOR.put(np.zeros(*args))
    trial._passed.clear()
    trial.trusted_device("emulated-gpu", with_defects((4, 6, 12)).point, has_teams=True)
    for shape in SHAPES:
        singles, whole = (
            spec(shape, (CLUSTER,), v=1e-9, h=RANDOM_H),
            spec(shape, v=9.0, start="plus"),
        )
        for case in (with_defects(shape), singles, whole):
            chain, reference = Chain(case, device="emulated-gpu"), Chain(case)
            assert chain.sample(2)["z"].tolist() == reference.sample(2)["z"].tolist()
            assert chain.checksum() == reference.checksum()
