"""A directory's progress, for people and for programs."""

import json
from collections import defaultdict

from gmm_mpi.boxes import shape_text
from gmm_mpi.campaign.progress import aligned, clock
from gmm_mpi.store import Damage, Store, StoredChain
from gmm_mpi.store.lease import WHOLE, live_holders


def examined(store: Store) -> tuple[Store, list[Damage]]:
    """Every byte is checked before a study is called complete. Until then `run` checks them."""
    if not store.is_sampled:
        return store, store.damage
    store = store.intact()
    return store, store.damage + store.damaged_checkpoints()


def status_json(store: Store) -> str:
    store, damage = examined(store)
    chains = [
        {"id": c.id, "steps": c.steps, "checksum": c.checksum, "thermalization": c.thermalization}
        for c in store.chains
        if not c.pilot
    ]
    keys = ("host", "pid", "shard", "fraction_done", "seconds_left")
    running = [{key: getattr(job, key) for key in keys} for job in live_holders(store.directory)]
    seed = store.study.get("seed")
    state = {"complete": store.is_sampled and not damage, "damage": list(map(str, damage))}
    return json.dumps(state | {"seed": seed, "running": running, "chains": chains})


def status_text(store: Store) -> str:
    store, damage = examined(store)
    sizes: dict[tuple[int, ...], list[StoredChain]] = defaultdict(list)
    for chain in store.chains:
        if not chain.pilot:
            sizes[chain.spec.point.shape].append(chain)
    rows: list[tuple[str, ...]] = [("shape", "chains", "finished", "steps committed", "of")]
    for shape, chains in sorted(sizes.items()):
        counts = zip(*((1, c.steps >= c.target, c.steps, c.target) for c in chains), strict=True)
        rows.append((shape_text(shape), *(f"{sum(count):,}" for count in counts)))
    lines = [aligned(rows)] if sizes else []
    if pilots := sum(chain.pilot for chain in store.chains):
        state = "is over" if store.manifest.final else "is not over"
        lines.append(f"The search for v_c {state}; it has {pilots:,} pilot chains.")
    if wanted := " and ".join(f"{name} to {error:g}" for name, error in store.targets.items()):
        lines.append(f"The study grows until it has {wanted}.")
    jobs = live_holders(store.directory)
    for job in jobs:
        shard = "" if job.shard == WHOLE else ", shard {}/{}".format(*job.shard)
        progress = "starting"
        if job.seconds_left is not None:
            progress = f"{job.fraction_done:.0%} done, about {clock(job.seconds_left)} left"
        lines.append(f"Running on {job.host} (process {job.pid}{shard}): {progress}.")
    lines += [f"{finding}." for finding in damage]
    if damage and not jobs:
        lines.append("The same run command keeps what is intact, and recomputes the rest.")
    elif store.is_sampled and not damage:
        lines.append("The study is complete.")
    elif not jobs:
        lines.append(
            "The study is unfinished, and no job is running. The same run command resumes."
        )
    return "\n".join(lines)
