"""Whether a study may run in a directory. Not collective."""

import os
import secrets
from dataclasses import replace
from pathlib import Path

from gmm_mpi.campaign.growth import Growth
from gmm_mpi.campaign.recovery import open_store, stored_study
from gmm_mpi.errors import BadInput
from gmm_mpi.spec import SAMPLER_VERSION, Point
from gmm_mpi.store import Store
from gmm_mpi.store.lease import live_holders
from gmm_mpi.store.manifest import GROWTH, Entry
from gmm_mpi.study import Sampling, Study
from gmm_mpi.study.expansion import CRITICAL


def objection(entry: Entry, point: Point, sampling: Sampling | None, block: int) -> str | None:
    """What keeps a stored chain from going on as part of `sampling`. `block` is 0 unless it has
    begun to sum."""
    if sampling is None:
        kinds = ", ".join(update.kind for update in point.update)
        return (
            f"this one lacks its point with sigma2 = {point.model.sigma2:g}, shape "
            f"{list(point.shape)}, v = {point.v:g} ({kinds}; {point.precision}), "
            "or gives it other boundaries or fields"
        )
    if entry.index >= sampling.chains or entry.realization >= sampling.realizations:
        return "this one has fewer chains or realizations"
    settings = {
        "seed": (entry.seed, sampling.seed),
        "start": (entry.start, sampling.chain(entry.index).start),
        "thermalize": (entry.thermalize, sampling.thermalize),
        "measure_every": (point.measure_every, sampling.point.measure_every),
        "measure": (list(point.measure), list(sampling.point.measure)),
        "snapshot_every": (entry.snapshot_every, sampling.snapshot_every),
        "block": (block or sampling.block, sampling.block),
    }
    for key, values in settings.items():
        if values[0] != values[1]:
            old, new = ("auto" if value is None else value for value in values)
            return f"it was run with {key} = {old}, not {new}"
    return None


def first_objection(study: Study, store: Store, names: list[str]) -> str | None:
    old = store.manifest
    # A chain without data may be dropped, unless a running shard is about to give it some.
    shared = any(job.pid != os.getpid() for job in live_holders(store.directory))
    begun = [e for e in old.chains if not e.pilot and (shared or store.catalog.furthest_step(e.id))]
    if study.seed != (seed := old.provenance.study.get("seed")):
        return f"it was run with seed = {seed}, not {study.seed}"
    if (version := old.provenance.sampler_version) != SAMPLER_VERSION:
        return f"it was run by sampler version {version}, and this release has {SAMPLER_VERSION}"
    if begun and names != old.provenance.observables:
        return f"it recorded the observables {old.provenance.observables}, not {names}"
    samplings = {s.point.identity: s for s in study.samplings + study.searches}
    # A stored point may be one that was given, or one that a search has found.
    was_search = stored_study(old.provenance).is_critical
    matches = [
        samplings.get(point.identity)
        or (samplings.get(replace(point, v=CRITICAL).identity) if was_search else None)
        for point in old.points
    ]
    for entry in begun:
        point, sampling = old.points[entry.point], matches[entry.point]
        block = entry.block * store.catalog.has_summed(entry.id, point.measure_every)
        if reason := objection(entry, point, sampling, block):
            return reason
        if shared and sampling and sampling.block != entry.block:
            return f"a running job has block = {entry.block}; only a job that is alone changes it"
    return None


def admit(study: Study, directory: Path, observables: list[str]) -> tuple[Study, Store | None]:
    """The study with its seed, and what the directory holds so far. Changes nothing.

    A study that gives no seed, or no precision, takes the directory's. If `--until` has grown
    that, it takes its steps and realizations too.
    """
    if directory.exists() and not directory.is_dir():
        raise BadInput(f"{directory} is not a directory")
    if not (store := open_store(directory)):
        return study if study.seed is not None else study.with_seed(secrets.randbits(48)), None
    stored, keys = stored_study(store.manifest.provenance).to_dict(), study.to_dict()
    kept = ["seed", "precision"] + ["steps", "realizations"] * (GROWTH in store.decisions)
    if taken := {k: stored[k] for k in kept if k in stored and k not in keys}:
        study = Study.from_dict(keys | taken)
    grown = Growth.of(store.manifest.provenance).applied(study)
    if reason := first_objection(grown, store, observables):
        raise BadInput(
            f"{directory} holds an incompatible study: {reason}. A study can only grow, "
            "by sizes, couplings, chains or steps; for anything else choose another directory."
        )
    return study, store
