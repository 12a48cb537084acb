"""A device gets no chain until it has given the processor's results on one of that kind."""

from dataclasses import replace

import numpy as np

from gmm_mpi.cpu.engine import CpuEngine
from gmm_mpi.engine.stint import Stint
from gmm_mpi.gpu.device import Device, Untrusted, open_device
from gmm_mpi.gpu.engine import GpuEngine
from gmm_mpi.gpu.estimates import require_room
from gmm_mpi.gpu.fleet import Fleet, fleet_kind, suits_teams
from gmm_mpi.gpu.kernels.grid import SITES
from gmm_mpi.sampling.disorder import terms_of
from gmm_mpi.spec import ChainSpec, Point

STEPS = 4
EXTENTS = {1: 16384, 2: 128, 3: 24, 4: 8}  # about; threads enough to race one another
TOLERANCE = 1e-9  # of a sum: relative, or for each site
_passed: set[tuple] = set()


def _compare(spec: ChainSpec, device: Device, has_teams: bool) -> None:
    point, stint = spec.point, Stint(STEPS, range(2, STEPS + 1), True)
    fleet = Fleet(point, 2, device, has_teams)  # the second chain has to find its own memory
    _, ours = (GpuEngine(x, fleet, *terms_of(x)) for x in (replace(spec, seed=1), spec))
    engines = ours, CpuEngine(spec, None, (1,) * point.model.dim, *terms_of(spec))
    sums = fleet.parted(device.fetch(fleet.run([stint] * 2))[1], True), engines[1].sample(stint)
    fields = [([x.tobytes() for x in e.read(e.box)], e.checksum()) for e in engines]
    if fields[0] != fields[1]:
        raise Untrusted(device, f"the field after {STEPS} steps")
    pairs = zip(*sums, strict=True)
    if not all(np.allclose(a, b, TOLERANCE, TOLERANCE * point.sites) for a, b in pairs):
        raise Untrusted(device, "the sums over the lattice")


def trusted_device(name: str, point: Point, has_teams: bool = False) -> Device:
    """The trial's lattice is small, but its rows end alike, and so it has the same kernels."""
    require_room(point, (device := open_device(name)).free_bytes())
    shape = tuple(min(n, EXTENTS[point.model.dim] + n % SITES) for n in point.shape)
    small = point if has_teams else replace(point, shape=shape)
    if (kind := (device, fleet_kind(small), has_teams)) not in _passed:
        _compare(ChainSpec(small, seed=0, start="hot"), device, has_teams)
        _passed.add(kind)
    return device


def trusted_fleet(name: str, point: Point, seats: int) -> Fleet:
    has_teams = suits_teams(point, seats)
    return Fleet(point, seats, trusted_device(name, point, has_teams), has_teams)
