"""Steps and sums on large, awkward shapes, site by site against plain NumPy."""

from dataclasses import replace

import numpy as np
import pytest

from gmm_mpi.cpu import engine
from gmm_mpi.cpu.block import Block
from gmm_mpi.cpu.split.halo import SELF
from gmm_mpi.engine.stint import Stint
from gmm_mpi.model.action import Term
from gmm_mpi.sampling.chain import Chain
from tests.chain.cases import CLUSTER, EVERY_UPDATE, HEATBATH, mazes, spec, varied
from tests.chain.reference import Reference

SHAPES = [
    (2,),
    (4102,),
    (2, 2),
    (18, 18),
    (50, 130),
    (6, 4102),
    (1030, 2),
    (2, 6, 10),
    (6, 50, 54),
    (4, 6, 2, 10),
    (4, 4, 46, 50),
]
TOLERANCE = {"float32": 2e-5, "float64": 1e-8}  # trajectories turn in units of 2⁻³²


def assert_follows_reference(chain, tolerance):
    reference = Reference(chain.spec, *chain.read())
    reference.step(chain.step + 1)
    columns = chain.sample(1)
    phi, z = chain.read()
    np.testing.assert_array_equal(z, reference.z)
    np.testing.assert_allclose(phi, reference.phi, rtol=0, atol=tolerance)
    expected = reference.sums()
    for name, values in columns.items():
        assert values == pytest.approx(
            [expected[name]], rel=tolerance, abs=tolerance * phi.size**0.5
        ), name


@pytest.mark.parametrize("precision", TOLERANCE)
@pytest.mark.parametrize("shape", SHAPES, ids=str)
def test_a_step_of_every_update(shape, precision):
    for case in varied(shape, precision=precision, measure=("action",)):
        chain = Chain(case)
        chain.advance(3)
        assert_follows_reference(chain, TOLERANCE[precision])


@pytest.mark.parametrize(("sigma2", "v"), [(1e-4, 0.66), (2.0, 1.9), (0.2, 0.1), (0.2, 4.0)])
def test_extreme_couplings(sigma2, v):
    assert_follows_reference(Chain(spec((50, 54), sigma2=sigma2, v=v)), TOLERANCE["float32"])


def test_steps_past_two_to_the_32():
    chain = Chain(spec((18, 18), EVERY_UPDATE))
    chain.step = 2**40 + 5
    assert_follows_reference(chain, TOLERANCE["float32"])


@pytest.mark.parametrize("shape", [(34, 34), (70, 134)], ids=str)
def test_clusters_that_wind(shape):
    chain = Chain(spec(shape, (CLUSTER,), ("open",)))
    for maze in mazes(shape):
        chain.write(maze)
        assert_follows_reference(chain, TOLERANCE["float32"])


def test_sites_past_two_to_the_32(monkeypatch):
    """The last rank of 2²⁴, on 2³⁴ sites, closed on itself: only its random numbers tell."""
    small = spec((16, 64), (HEATBATH, CLUSTER), start="plus")
    block = Block((2**28, 64), small.point.model.boundary, (2**24, 1), 2**24 - 1)
    phi, z = Chain(replace(small, start="hot")).read()
    monkeypatch.setattr(engine, "shared_block", lambda *_: block)
    last = engine.CpuEngine(small, None, (1, 1), None, None)
    last.machine.halo.peer[:] = SELF
    last.machine = last.machine._replace(join=last.machine.join._replace(hops=0))
    last.write(block.box, phi, z)
    last.sample(Stint(1))
    machine = last.machine

    far, near = (
        Reference(small, phi, z, offset=2**34 - phi.size),
        Reference(small, phi, z, offset=2**32 - phi.size),
    )
    far.step(1)
    near.step(1)
    np.testing.assert_allclose(block.read(machine.field.phi, block.box), far.phi, atol=2e-5)
    assert not np.allclose(near.phi, far.phi, atol=0.1)


def test_cluster_energies_do_not_overflow_where_r_all_but_cancels_the_wells():
    case = spec((8, 8), (CLUSTER,), h=(Term("constant", 0.1),), r=(Term("constant", -4.9999),))
    chain = Chain(case)
    for size in np.geomspace(1e2, 4e4, 12):  # up to its equilibrium value
        chain.write(-size)
        chain.advance()
        assert (chain.read()[0] > 0).all()
