"""Is this MPI, file system and HDF5 sound, and is the physics exact? Everything is collective.

Each check returns what it found, or raises `Unsound` on every rank.
"""

import os
import platform
import shutil
import tempfile
import time
from collections.abc import Iterator
from importlib.metadata import version
from pathlib import Path

import h5py
import numpy as np
from mpi4py import MPI

from gmm_mpi import __version__
from gmm_mpi.campaign.recovery import load
from gmm_mpi.collective import Comm, on_all, on_root
from gmm_mpi.job import run
from gmm_mpi.sampling.chain import Chain
from gmm_mpi.sampling.compiling import compile_kernels
from gmm_mpi.store.durable import publish, write_and_compare
from gmm_mpi.study import Study

# Every update, boundary and field, on lattices small enough to sum exactly.
CLEAN = Study(L=4, sigma2=0.2, v=0.8, seed=1)
MIXED = Study(
    shape=[2, 2, 4],
    boundary=["periodic", "open", "antiperiodic"],
    sigma2=0.5,
    v=0.9,
    update=["hamiltonian", "reflect", "gibbs", "cluster"],
    linear={"kind": "constant", "strength": 0.1},
    quadratic={"kind": "constant", "strength": -0.3},
    seed=1,
)
WIDE = Study(L=128, sigma2=0.2, v=0.84, seed=1)  # for threads enough to race
EXACT_CHAINS, EXACT_STEPS = 32, 40_000
MOST_ERRORS = 5


class Unsound(OSError):
    """A check failed."""


def require(comm: Comm, holds: bool, fault: str) -> None:
    if failed := [rank for rank, ok in enumerate(comm.allgather(holds)) if not ok]:
        raise Unsound(f"{fault} (on {len(failed)} of {comm.size} ranks, first on {failed[0]})")


def check_mpi(comm: Comm) -> str:
    library = " ".join(MPI.Get_library_version().splitlines()[0].split(",")[0].split()).strip("\0")
    software = (library, __version__, platform.python_version(), version("numba"))
    require(comm, software == comm.bcast(software), "the software differs from rank 0's")
    right, left = (comm.rank + 1) % comm.size, (comm.rank - 1) % comm.size
    pattern, received = np.arange(2**19), np.zeros(2**19, int)
    comm.Sendrecv(pattern + comm.rank, right, recvbuf=received, source=left)
    require(comm, np.array_equal(received, pattern + left), "a message of 4 MB arrived changed")
    started = time.perf_counter()
    for _ in range(20):
        comm.Sendrecv(pattern[:512], right, recvbuf=received[:512], source=left)
    latency = comm.allreduce(time.perf_counter() - started, MPI.MAX) / 20
    nodes = len(set(comm.allgather(MPI.Get_processor_name())))
    return f"{library}; ranks: {comm.size}, nodes: {nodes}; a 4 KB halo in {latency * 1e6:.0f} µs"


def check_files(comm: Comm, folder: Path) -> str:
    require(comm, folder.is_dir(), f"{folder.parent} is not on a shared file system")

    def write() -> None:
        draft = folder / f"{comm.rank}.draft"
        write_and_compare(draft, [(0, b"%d" % comm.rank)])
        publish(draft, draft.with_suffix(".txt"))

    on_all(comm, write)
    far = (comm.rank + comm.size // 2) % comm.size
    texts = on_all(comm, (folder / f"{far}.txt").read_text)
    require(comm, texts[comm.rank] == str(far), "another rank's file reads back wrong")
    free = shutil.disk_usage(folder).free
    return f"{folder.parent} is shared and writable; {free / 1e9:.0f} GB free"


def check_kernels(comm: Comm) -> str:
    compile_kernels([CLEAN.chain().point], comm)
    chain = Chain(Study(L=50, sigma2=0.2, v=0.84).chain())
    chain.advance(20)
    checksum = chain.checksum()
    require(comm, checksum == comm.bcast(checksum), "the same chain differs from rank 0's")
    return "every rank's processor gives the same field, bit for bit"


def check_gpus(comm: Comm, device: str) -> str:
    from gmm_mpi.campaign.gpus import claim_gpus
    from gmm_mpi.gpu.device import open_device

    free = claim_gpus(comm, device)
    compile_kernels([study.chain().point for study in (WIDE, MIXED)], comm, device)
    names = ", ".join(sorted(set(comm.allgather(open_device(device).name))))
    return f"{names}, {free / 1e9:.0f} GB free; every rank's gives the CPU's fields, bit for bit"


def check_crew(comm: Comm, folder: Path, device: str) -> str:
    """Each rank has chains that share launches. They go from the device to the processor."""
    keys = {"L": 12, "sigma2": 0.2, "v": 0.84, "chains": 2 * comm.size, "block": 5, "seed": 1}
    for name, steps, on in (("moved", 500, device), ("moved", 600, "cpu"), ("still", 600, "cpu")):
        run(
            Study(**keys, steps=steps, thermalize=0),
            folder / name,
            comm=comm,
            device=on,
            quiet=True,
        )

    def agrees() -> bool:
        moved, still = (load(folder / name).chains for name in ("moved", "still"))
        return all(
            a.checksum == b.checksum
            and all(np.allclose(x, b.series([name])[name]) for name, x in a.series().items())
            for a, b in zip(moved, still, strict=True)
        )

    require(comm, on_root(comm, agrees), "a study begun on the device differs from the CPU's")
    return "chains that were begun there together, and resumed on the CPU, equal the CPU's own"


def check_store(comm: Comm, folder: Path) -> str:
    """Splits one lattice over all ranks, commits, resumes, and compares with one rank."""
    shape = (4 * comm.size + 2, 64)  # uneven shares, on any number of ranks
    keys = {"shape": shape, "sigma2": 0.2, "v": 0.84, "chains": 1, "thermalize": 0, "seed": 1}
    for steps in (3, 6):
        study = Study(**keys, steps=steps)
        run(study, folder / "store", comm=comm, ranks_per_chain=comm.size, quiet=True)

    def agrees() -> bool:
        alone, (stored,) = Chain(study.chain()), load(folder / "store").chains
        series = alone.sample(steps)
        fields = zip(alone.read(), stored.field(), strict=True)
        same_series = np.array_equal(series["z"], stored.series(["z"])["z"])
        return same_series and all(np.array_equal(*pair) for pair in fields)

    require(
        comm, on_root(comm, agrees), "a split, stored and resumed chain differs from one rank's"
    )
    driver = "parallel" if h5py.get_config().mpi else "serial, so ranks write in turn"
    return f"{h5py.version.hdf5_version}, {driver}; a split, resumed chain equals one rank's"


def exact_deviations(comm: Comm, study: Study) -> tuple[np.ndarray, np.ndarray]:
    """Sampled less exact moments, and their errors from the scatter of independent chains."""
    point = study.chain().point
    means = np.zeros((EXACT_CHAINS, 4))
    for index in range(comm.rank, EXACT_CHAINS, comm.size):
        chain = Chain(study.chain(index))
        chain.advance(200)
        sums = {name: column / point.sites for name, column in chain.sample(EXACT_STEPS).items()}
        means[index] = np.mean([sums["phi"], sums["phi"] ** 2, sums["phi2"], sums["z_phi"]], axis=1)
    means = comm.allreduce(means)

    def exact_means() -> list[float]:
        from gmm_mpi.model.exact import moments

        model = point.model
        h, r = (sum(t.strength for t in terms) for terms in (model.linear, model.quadratic))
        exact = moments(point.shape, model.sigma2, point.v, h, r, model.boundary)
        return [exact[name] for name in ("m", "m2", "phi2", "z_phi")]

    errors = means.std(axis=0, ddof=1) / np.sqrt(EXACT_CHAINS)
    return means.mean(axis=0) - on_root(comm, exact_means), errors


def check_physics(comm: Comm) -> str:
    deviations, errors = np.hstack([exact_deviations(comm, study) for study in (CLEAN, MIXED)])
    worst = np.max(np.abs(deviations) / errors)
    require(comm, worst < MOST_ERRORS, f"a moment lies {worst:.1f} errors from its exact value")
    return (
        f"{len(errors)} moments lie within {worst:.1f} errors (≤ {errors.max():.0e}) of exact sums"
    )


def run_checks(
    comm: Comm, directory: str | os.PathLike[str], device: str = "cpu"
) -> Iterator[tuple[str, str]]:
    """Yields each check's name and finding. Its files, in `directory`, are removed afterwards."""
    yield "MPI", check_mpi(comm)
    parent = Path(directory).absolute()
    folder = Path(on_root(comm, lambda: tempfile.mkdtemp(prefix="gmm_check_", dir=parent)))
    try:
        yield "files", check_files(comm, folder)
        yield "kernels", check_kernels(comm)
        yield "HDF5", check_store(comm, folder)
        if device != "cpu":
            yield "GPU", check_gpus(comm, device)
            yield "resume", check_crew(comm, folder, device)
        yield "physics", check_physics(comm)
    finally:
        if comm.rank == 0:
            shutil.rmtree(folder, ignore_errors=True)
