"""What `plan` prints: a study's layout, memory, disk and time on a number of ranks."""

import os
from collections import Counter, defaultdict

from gmm_mpi.boxes import shape_text
from gmm_mpi.campaign.capacity import node_memory, sampling_bytes
from gmm_mpi.campaign.costs import Costs, gigabytes, work_of
from gmm_mpi.campaign.progress import aligned, clock
from gmm_mpi.campaign.schedule import Work, least_seconds, make_schedule
from gmm_mpi.gpu import worker_of
from gmm_mpi.sampling.thermalization import TYPICAL_STEPS
from gmm_mpi.study import Sampling, Study

# A search for v_c samples about this many couplings at each size, after this many pilot steps.
SEARCH_COUPLINGS, SEARCH_STEPS = 2, 10_000
# Python, the libraries and the buffered series.
BASE_BYTES = 400e6
GPU_BYTES = 80e9


def chains_of(sampling: Sampling, costs: Costs, searching: bool) -> list[Work]:
    thermalize = TYPICAL_STEPS if sampling.thermalize is None else sampling.thermalize
    chains = sampling.chains * sampling.realizations * (SEARCH_COUPLINGS if searching else 1)
    steps = thermalize + sampling.steps + searching * SEARCH_STEPS / chains
    return [work_of(steps, costs.estimated(sampling.point))] * chains


def assumed_costs(
    study: Study, ranks: int, ranks_per_chain: int | None, memory: float | None, device: str
) -> Costs:
    """It needs no GPU, since plans are made on login nodes."""
    if device == "cpu":
        memory = memory or node_memory() / min(ranks, os.cpu_count() or 1)
        return Costs(ranks, ranks_per_chain, memory)
    from gmm_mpi.campaign.gpu_costs import GpuCosts

    return GpuCosts(study, ranks, ranks_per_chain, memory or GPU_BYTES)


def forecast(
    study: Study, ranks: int, ranks_per_chain: int | None, memory: float | None, device: str = "cpu"
) -> str:
    """Raises BadInput if the study cannot be placed. `memory` is in bytes, for each rank."""
    study.require_output()
    costs = assumed_costs(study, ranks, ranks_per_chain, memory, device)
    worker = worker_of(device)
    work: list[Work] = []
    owners: list[Sampling] = []
    disk: Counter = Counter()
    for searching, samplings in enumerate((study.samplings, study.searches)):
        for sampling in samplings:
            work += (chains := chains_of(sampling, costs, bool(searching)))
            owners += [sampling] * len(chains)
            disk[sampling.point.shape] += sampling_bytes(sampling) * SEARCH_COUPLINGS**searching
    groups = make_schedule(work, ranks).groups
    width_of = {place: len(group.ranks) for group in groups for place in group.queue}
    places = defaultdict(list)
    for place, sampling in enumerate(owners):
        places[sampling.point.shape].append(place)

    rows: list[tuple[str, ...]] = [
        ("shape", "chains", "ranks per chain", "memory per rank", "disk", f"{worker}-hours")
    ]
    for shape, own in sorted(places.items()):
        layouts = {(id(owners[p]), width_of.get(p, work[p].options[0].ranks)): p for p in own}
        widths = [width for _, width in layouts]
        field = max(costs.nbytes(owners[p].point, width) for (_, width), p in layouts.items())
        spread = " to ".join(map(str, sorted({min(widths), max(widths)})))
        sizes = map(gigabytes, (BASE_BYTES + field, disk[shape]))
        hours = sum(work[p].core_seconds for p in own) / 3600
        rows.append((shape_text(shape), f"{len(own):,}", spread, *sizes, f"{hours:.3g}"))
    used = sum(len(group.ranks) for group in groups)
    core_hours = sum(w.core_seconds for w in work) / 3600
    lines = [
        aligned(rows),
        f"In all: {core_hours:.3g} {worker}-hours, {gigabytes(disk.total())} of disk, and about "
        f"{clock(least_seconds(work, ranks))} on {ranks:,} rank(s) in {len(groups):,} group(s).",
        f"Times are estimates for a recent {worker}; `bench` measures this machine's.",
    ]
    if used < ranks:
        lines.append(f"Only {used:,} rank(s) have work: ask for fewer, or for more chains.")
    if any(
        s.thermalize is None and not s.point.has_clusters for s in study.samplings + study.searches
    ):
        lines.append(
            'Without "cluster" in update, thermalising near v_c takes about 5 L^2.17 steps more.'
        )
    return "\n".join(lines)
