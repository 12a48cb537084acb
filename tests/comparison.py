"""Comparing two output directories."""

import numpy as np

from gmm_mpi import load

SINCE_0_3 = ("grid_virial", "grid_virial2", "mean_z_links")  # in every block sum


def require_same(directory, reference, newer=()):
    """Fields must be identical, and series equal to rounding, but for any `newer` columns."""
    ours, theirs = load(directory), load(reference)
    assert ours.complete and theirs.complete
    assert sorted(c.id for c in ours.chains) == sorted(c.id for c in theirs.chains)
    expected_by_id = {chain.id: chain for chain in theirs.chains}
    for chain in ours.chains:
        expected = expected_by_id[chain.id]
        for key in ("steps", "thermalization", "checksum", "rows"):
            assert getattr(chain, key) == getattr(expected, key), (chain, key)
        absent = set(newer) - set(chain.columns)
        assert chain.columns == tuple(name for name in expected.columns if name not in absent)
        np.testing.assert_equal(chain.field(), expected.field())
        np.testing.assert_equal(list(chain.snapshots()), list(expected.snapshots()))
        for name, column in chain.series().items():
            wanted = expected.series([name])[name]
            tolerance = 1e-9 * np.abs(wanted).max(initial=1)
            np.testing.assert_allclose(column, wanted, rtol=0, atol=tolerance, err_msg=name)
