"""Predicts scaling to 4,096 ranks from costs measured on two. These are not measurements.

    mpirun -n 2 python benchmarks/predict.py [FIGURE]

A step on the busiest rank is taken to cost: its sites, at the one-core rate for a block of that
size; its face sites; a latency for each round of messages, and their bytes, with no credit for
overlap; and the ports that pass through the root of the joining tree. Noise from the operating
system, contention in the network and for memory bandwidth are left out.
"""

import math
import sys
import time
from functools import cache
from pathlib import Path

import numpy as np
from gmm_mpi.cpu.split.tree import family, rounds
from mpi4py import MPI
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

from gmm_mpi import Chain, Study
from gmm_mpi.bench.scaling import draw_scaling
from gmm_mpi.bench.timing import STEPS, chain_timer, race, study_keys
from gmm_mpi.collective import rest_until_all_arrive
from gmm_mpi.cpu.grid import choose_grid, largest_share
from gmm_mpi.sampling.chain import compile_kernels

RANKS = (1, 4, 16, 64, 256, 1024, 4096)
LATTICES = {
    2: (32768, 1024),
    3: (1024, 128),
}  # the strong case's extent, and the weak case's per rank
NETWORK = (2e-6, 1e10)  # an assumed latency and bandwidth between nodes
LARGEST_TIMED = {2: 4096, 3: 256}
# Per face site and step: φ of each colour, and after a flip both again, with the join's parcels.
FACE_BYTES = {"heatbath": 4, "default": 16}
world = MPI.COMM_WORLD


def exchange_seconds(size, repeats=2000):
    out, into = np.zeros((2, size), np.uint8)
    world.Barrier()
    began = time.perf_counter()
    for _ in range(repeats):
        world.Sendrecv(out, 1 - world.rank, 0, into)
    return (time.perf_counter() - began) / repeats


def step_seconds(shape, update, comm=None):
    return race({"": chain_timer(study_keys(shape, update), comm)}, 0.3)[""]


@cache
def site_seconds(dim, extent, update):
    return step_seconds((extent,) * dim, update) / extent**dim


def face_site_seconds(update):
    """From a slab split across its thin side, against one of its halves alone."""
    keys = study_keys((16, 4096), update)
    chain = Chain(Study(**keys).chain(), world, (2, 1))
    chain.advance(200)
    began = time.perf_counter()
    chain.advance(2000)
    split = (time.perf_counter() - began) / 2000
    return max(split - step_seconds((8, 4096), update), 0) / (2 * 4096)


@cache
def tree_ports(dim, extent):
    """Per face site: the clusters of a block with bonds across one face and another too."""
    chain = Chain(Study(**study_keys((extent,) * dim)).chain())
    chain.advance(100)
    phi, sites, ends = chain.read()[0], np.arange(extent**dim).reshape((extent,) * dim), []
    leaving = []
    for axis in range(dim):
        chance = np.random.default_rng(axis).random(phi.shape)
        bonded = chance > np.exp(-2 * phi * np.roll(phi, 1, axis))
        across = np.moveaxis(bonded, axis, 0)[0]
        leaving += [np.take(sites, side, axis)[across] for side in (0, -1)]
        across[:] = False
        ends.append([sites[bonded], np.roll(sites, 1, axis)[bonded]])
    ends = tuple(np.hstack(ends))
    label = connected_components(
        coo_array((np.ones(len(ends[0])), ends), (sites.size,) * 2), False
    )[1]
    faces = [set(label[face]) for face in leaving]
    return len(faces[0] & set().union(*faces[1:])) / extent ** (dim - 1)


def predicted_seconds(shape, ranks, update, face_cost, latency, bandwidth):
    dim, grid = len(shape), choose_grid(shape, ranks)
    share = largest_share(shape, grid)
    sites = math.prod(share)
    extent = min(2 ** round(math.log2(sites) / dim), LARGEST_TIMED[dim])
    seconds = sites * site_seconds(dim, extent, update)
    if ranks == 1:
        return seconds
    faces = sum(2 * sites / n for n, parts in zip(share, grid, strict=True) if parts > 1)
    seconds += faces * (face_cost + FACE_BYTES[update] / bandwidth) + 2 * latency
    if update == "default":
        ports = 2 * sum(family(shape, grid, 0).surfaces) * tree_ports(dim, extent)
        # A port is charged as four face sites, and travels with a node.
        seconds += (4 + 2 * rounds(shape, grid)) * latency + ports * (
            4 * face_cost + 32 / bandwidth
        )
    return seconds


def predict(dim, face_costs):
    for kind, extent in zip(("strong", "weak"), LATTICES[dim], strict=True):
        for update in STEPS:
            rates = []
            for ranks in RANKS:
                shape = (2 * round(extent * ranks ** ((kind == "weak") / dim) / 2),) * dim
                rates.append(
                    math.prod(shape)
                    / predicted_seconds(shape, ranks, update, face_costs[update], *NETWORK)
                )
                yield {
                    "scaling": kind,
                    "ranks": ranks,
                    "shape": shape,
                    "update": update,
                    "speedup": rates[-1] / rates[0],
                }


def main(figure=None):
    compile_kernels([Study(**study_keys((8, 8))).chain().point], world)
    latency, bandwidth = exchange_seconds(8), 2**20 / exchange_seconds(2**20, 200)
    face_costs = {update: face_site_seconds(update) for update in STEPS}
    if world.rank == 0:
        print(f"Measured here: {1e6 * latency:.2f} µs an exchange, {bandwidth / 1e9:.0f} GB/s")
        print(
            *(f"{update}: {1e9 * cost:.1f} ns a face site" for update, cost in face_costs.items()),
            sep="; ",
        )
        print("PREDICTED efficiency, for a latency and bandwidth of", NETWORK)
        print(
            "| lattice | step |", " | ".join(map(str, RANKS)), "|\n|---|---|" + "--:|" * len(RANKS)
        )
        for dim in LATTICES:
            rows = list(predict(dim, face_costs))
            for at in range(0, len(rows), len(RANKS)):
                first, line = rows[at], rows[at : at + len(RANKS)]
                name = f"{first['shape'][0]}{'²³'[dim - 2]}" + " a rank" * (
                    first["scaling"] == "weak"
                )
                cells = (f"{row['speedup'] / row['ranks']:.2f}" for row in line)
                print(f"| {name} | {first['update']} |", " | ".join(cells), "|")
            if figure and dim == 2:
                draw_scaling(rows, Path(figure), "Predicted, not measured")
    rest_until_all_arrive(world)


if __name__ == "__main__":
    main(*sys.argv[1:])
