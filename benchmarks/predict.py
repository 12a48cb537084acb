"""Predicts scaling to 4,096 ranks. These are not measurements.

    mpirun -n 8 python benchmarks/predict.py [FIGURE]      2 cores are enough

A step on the busiest rank costs:
- its sites and its face sites, as timed on one rank and on two;
- the words of the join's later hops, as counted on 2 × 2 × 2 blocks of the same size;
- a latency for each round of messages, and their bytes, with no credit for overlap;
- a wait for the slowest rank, which grows as the largest of so many normal deviates does.
The latency and the wait are fitted to the measurements on 16 cores. Contention in a network is
left out.
"""

import ctypes
import math
import sys
import timeit
from functools import cache
from pathlib import Path

import numba
import numpy as np
from mpi4py import MPI
from numpy.random import default_rng
from scipy.optimize import nnls
from scipy.special import ndtri

from gmm_mpi import Chain, Study
from gmm_mpi.bench.scaling import draw_scaling, weak_lattices
from gmm_mpi.bench.timing import STEPS, chain_timer, race, study_keys
from gmm_mpi.collective import rest_until_all_arrive
from gmm_mpi.cpu.block import Block
from gmm_mpi.cpu.grid import choose_grid, largest_share
from gmm_mpi.cpu.kernels.memory import pointers
from gmm_mpi.cpu.split.join import plan_join
from gmm_mpi.cpu.split.nodes import HEAD, NODES, PORTS, absorb, pack_ports
from gmm_mpi.cpu.split.route import ACROSS, SHIFT, TREE, rounds, route, tree_hops
from gmm_mpi.sampling.compiling import compile_kernels

RANKS = (1, 4, 16, 64, 256, 1024, 4096)
LATTICES = {2: (32768, 1024), 3: (1024, 128)}  # the strong case's extent, and the weak one's share
LARGEST_TIMED = {2: 2048, 3: 128}
BANDWIDTH = 1e10  # assumed, between nodes
HALO_BYTES = {"heatbath": 4, "default": 6}  # for a face site and step
# On 16 cores: the rounds of a step, the seconds of a site, and the efficiencies.
MEASURED_SHAPES = (4096,) * 2, (1024,) * 2, (512,) * 2, (256,) * 3, (128,) * 3
MEASURED = {
    "heatbath": (2, 3.9e-9, (0.92, 0.90, 0.80, 0.91, 0.79)),
    "default": (14, 12e-9, (0.92, 0.73, 0.66, 0.85, 0.68)),
}
world = MPI.COMM_WORLD


def slowest(ranks):
    """The expected largest of so many standard normals, by Blom's formula."""
    return ndtri((ranks - 0.375) / (ranks + 0.25))


def geometry(shape, ranks):
    """The grid, and the busiest rank's sites and face sites."""
    grid = choose_grid(shape, ranks)
    share = largest_share(shape, grid)
    sites = math.prod(share)
    return grid, sites, sum(2 * sites / n * (p > 1) for n, p in zip(share, grid, strict=True))


def fit_waiting():
    """The ranks' spread in speed, and the latency. That host's face sites get their own costs."""
    terms, losses = [], []
    for update, (count, site, efficiencies) in MEASURED.items():
        for shape, efficiency in zip(MEASURED_SHAPES, efficiencies, strict=True):
            _, sites, faces = geometry(shape, 16)
            own = [faces / sites * (update == name) for name in MEASURED]
            terms.append([slowest(16), 1e-6 * count / (sites * site), *own])
            losses.append(1 / efficiency - 1)
    fitted = nnls(terms, losses)[0]
    misses = 1 / (1 + terms @ fitted) - 1 / (1 + np.array(losses))
    print(f"Fitted on 16 cores: a spread of {fitted[0]:.3f}, and {fitted[1]:.1f} µs a round.")
    print(f"It misses by {np.mean(misses**2) ** 0.5:.3f} rms, {abs(misses).max():.3f} at most.")
    return fitted[0], 1e-6 * fitted[1]


def among(ranks, function, *arguments):
    """Call it with a group of the first ranks while the others sleep. All get the last's result."""
    group = world.Split(world.rank < ranks)
    result = function(group, *arguments) if world.rank < ranks else None
    rest_until_all_arrive(world)
    group.Free()
    return world.bcast(result, ranks - 1)


def time_site(group, dim, extent, update):
    return race({"": chain_timer(study_keys((extent,) * dim, update))}, 0.5)[""] / extent**dim


def time_face_site(group, dim, update):
    """From a slab split across its thin side, against its halves alone."""
    face = {2: (4096,), 3: (128, 128)}[dim]
    half = chain_timer(study_keys((8, *face), update))
    whole = chain_timer(study_keys((16, *face), update), group, grid=(2, *[1] * len(face)))
    times = race({"split": whole, "alone": lambda steps: group.allreduce(half(steps), max)}, 1)
    return max(times["split"] - times["alone"], 0) / (2 * math.prod(face))


def count_parcels(group, dim, extent):
    """The words of a parcel on each kind of hop, for each face site that it speaks for."""
    chain = Chain(Study(**study_keys((2 * extent,) * dim)).chain(), group, (2,) * dim)
    chain.advance(40)
    engine, sizes, steps = chain._engine, [], 10
    isend = ctypes.CFUNCTYPE(ctypes.c_int, *[ctypes.c_int64] * 7)
    hops, link = route(chain.spec.point.shape, chain.grid, group.rank), engine.machine.link

    @isend
    def listen(buffer, words, *others):
        sizes.extend([words] * (buffer == engine.machine.join.outgoing.ctypes.data))
        return isend(link.isend)(buffer, words, *others)

    listening = link._replace(isend=ctypes.cast(listen, ctypes.c_void_p).value)
    engine.machine = engine.machine._replace(link=listening)
    chain.advance(steps)
    words = np.reshape(sizes, (steps, -1)).mean(axis=0) / extent ** (dim - 1)
    # The last rank sends on every hop, and on the last one it speaks for all its faces.
    sent = list(zip((hop.kind for hop in hops), words, strict=False))
    means = {kind: np.mean([size for k, size in sent if k == kind]) for kind, _ in sent}
    return means | {TREE: means.get(TREE, 0) / (2 * dim)}


@numba.njit
def merge_and_pass_on(join, parcels):
    nodes, parcel, sent = pointers(join.nodes), pointers(join.outgoing), pointers(join.sent)
    nodes.count[NODES] = nodes.count[PORTS] = 0
    for received in parcels:
        absorb(nodes, pointers(received), parcel)
    for word in range(2 * nodes.count[PORTS]):
        nodes.spare_ports[word] = nodes.ports[word]
    pack_ports(nodes, nodes.count[PORTS], parcel, sent)


def time_word(group, ports=20_000):
    """On a hop up the tree, where a third of two regions' ports meet. Each has its own node."""
    join, random = plan_join(Block((512,) * 3, ("periodic",) * 3, (2, 1, 1), 0)), default_rng(1)
    parcels = np.ones((2, HEAD + 5 * ports), np.int64)
    for parcel in parcels:
        names = np.sort(random.choice(3 * ports, ports, replace=False))
        parcel[:HEAD] = ports, 0, ports
        parcel[-2 * ports :] = np.column_stack([names, random.permutation(ports)]).ravel()
    return min(timeit.repeat(lambda: merge_and_pass_on(join, parcels), number=1)) / parcels[0].size


@cache
def measured(function, *arguments):
    ranks = {time_site: 1, time_word: 1, time_face_site: 2}.get(function) or 2 ** arguments[0]
    return among(ranks, function, *arguments)


def predicted_efficiency(shape, ranks, update, spread, latency):
    dim, (grid, sites, faces) = len(shape), geometry(shape, ranks)
    if ranks == 1:
        return 1.0
    extent = min(2 ** round(math.log2(sites) / dim), LARGEST_TIMED[dim])
    work = sites * measured(time_site, dim, extent, update)
    face_site = measured(time_face_site, dim, update)
    seconds = work * (1 + spread * slowest(ranks)) + 2 * latency
    seconds += faces * (face_site + HALO_BYTES[update] / BANDWIDTH)
    if update == "default":
        words = measured(count_parcels, dim, extent)
        surfaces = sum(hop.most / 2 for hop in tree_hops(shape, grid, 0))
        later = faces / 2 * words.get(SHIFT, 0) + surfaces * words[TREE]
        seconds += later * measured(time_word) + rounds(shape, grid) * latency
        seconds += 8 * (later + faces / 2 * words[ACROSS]) / BANDWIDTH
    return work / seconds


def main(figure=None):
    compile_kernels([Study(**study_keys((8, 8))).chain().point], world)
    waiting, is_root = among(1, lambda _: fit_waiting()), world.rank == 0
    lines = ["| lattice | step | " + " | ".join(map(str, RANKS)), "|---|---" + "|--:" * len(RANKS)]
    for dim, (whole, share) in LATTICES.items():
        rows, weak = [], weak_lattices((share,) * dim, RANKS[-1])
        for kind, name in (("strong", f"{whole}^{dim}"), ("weak", f"{share}^{dim} a rank")):
            for update in STEPS:
                for ranks in RANKS:
                    shape = weak[ranks] if kind == "weak" else (whole,) * dim
                    case = {"scaling": kind, "ranks": ranks, "shape": shape, "update": update}
                    efficiency = predicted_efficiency(shape, ranks, update, *waiting)
                    rows.append(case | {"efficiency": efficiency})
                cells = (f"{row['efficiency']:.2f}" for row in rows[-len(RANKS) :])
                lines.append(f"| {name} | {update} | " + " | ".join(cells))
        if figure and dim == 3 and is_root:
            draw_scaling(rows, Path(figure), "Predicted, not measured")
    if is_root:
        print("PREDICTED efficiency", *(f"{line} |" for line in lines), sep="\n")


if __name__ == "__main__":
    main(*sys.argv[1:])
