"""Whether a study may run in a directory, and the list of chains that results. Not collective."""

import os
import secrets
from collections.abc import Hashable, Iterable
from dataclasses import replace
from pathlib import Path

from msgspec import structs

from gmm_mpi.spec import SAMPLER_VERSION, BadInput, Point
from gmm_mpi.store.catalog import SERIES_FILE, Catalog, FileName
from gmm_mpi.store.lease import live_holders
from gmm_mpi.store.manifest import Entry, Manifest, Provenance, read_manifest
from gmm_mpi.study import Sampling, Study, Task
from gmm_mpi.study.expansion import CRITICAL


def listing(tasks: Iterable[Task], provenance: Provenance, pilot: bool, final: bool) -> Manifest:
    """In the order to run them: a chain at every point, smallest first, before a second at any."""
    points: dict[Point, int] = {}
    entries = []
    for task in sorted(
        tasks, key=lambda t: (t.chain.realization, t.chain.index, t.chain.point.sites)
    ):
        spec, effort = task.chain, (task.steps, task.thermalize, task.snapshot_every, task.block)
        place = points.setdefault(spec.point, len(points))
        identity = (spec.id, place, spec.seed, spec.realization, spec.index, spec.start)
        entries.append(Entry(*identity, *effort, pilot))
    return Manifest(provenance, list(points), entries, final)


def with_earlier_chains(new: Manifest, old: Manifest, catalog: Catalog) -> Manifest:
    """Pilots, and chains that this round does not run, stay listed for what they have done."""
    listed = {entry.id for entry in new.chains}
    points = {point: place for place, point in enumerate(new.points)}
    earlier = []
    for entry in old.chains:
        if entry.id not in listed and (marks := catalog.marks(entry.id)):
            place = points.setdefault(old.points[entry.point], len(points))
            earlier.append(structs.replace(entry, point=place, steps=marks[0].steps))
    return Manifest(new.provenance, list(points), new.chains + earlier, new.final)


def recovered_manifest(catalog: Catalog) -> Manifest | None:
    """Stands in for a lost study.json."""
    if not catalog.segments:
        return None
    newest = max(catalog.segments, key=lambda path: FileName.of(path).number)
    provenance = catalog.segments[newest].footer.provenance
    return listing(Study.from_dict(provenance.study).tasks(), provenance, False, False)


def identity_of(point: Point) -> Hashable:
    return point.model.without_paths(), point.shape, point.v, point.update, point.precision


def objection(entry: Entry, point: Point, sampling: Sampling | None) -> str | None:
    """What keeps a stored chain from going on as part of `sampling`."""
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
        "block": (entry.block, sampling.block),
    }
    for key, values in settings.items():
        if values[0] != values[1]:
            old, new = ("auto" if value is None else value for value in values)
            return f"it was run with {key} = {old}, not {new}"
    return None


def first_objection(
    study: Study, old: Manifest, begun: list[Entry], names: list[str]
) -> str | None:
    if study.seed != (seed := old.provenance.study.get("seed")):
        return f"it was run with seed = {seed}, not {study.seed}"
    if (version := old.provenance.sampler_version) != SAMPLER_VERSION:
        return f"it was run by sampler version {version}, and this release has {SAMPLER_VERSION}"
    if begun and names != old.provenance.observables:
        return f"it recorded the observables {old.provenance.observables}, not {names}"
    samplings = {identity_of(s.point): s for s in study.samplings + study.searches}
    # A stored point may be one that was given, or one that a search has found.
    was_search = Study.from_dict(old.provenance.study).is_critical
    matches = [
        samplings.get(identity_of(point))
        or (samplings.get(identity_of(replace(point, v=CRITICAL))) if was_search else None)
        for point in old.points
    ]
    objections = (objection(e, old.points[e.point], matches[e.point]) for e in begun)
    return next(filter(None, objections), None)


def admit(study: Study, directory: Path, observables: list[str]) -> tuple[Study, Manifest | None]:
    """The study with its seed, and what the directory holds so far. Changes nothing."""
    if directory.exists() and not directory.is_dir():
        raise BadInput(f"{directory} is not a directory")
    catalog = Catalog.read(directory, (SERIES_FILE,))
    old = read_manifest(directory) or recovered_manifest(catalog)
    if study.seed is None:
        study = study.with_seed(old.provenance.study["seed"] if old else secrets.randbits(48))
    if old is None:
        return study, None
    # A chain without data may be dropped, unless a running shard is about to give it some.
    shared = any(job.pid != os.getpid() for job in live_holders(directory))
    begun = [e for e in old.chains if not e.pilot and (shared or catalog.marks(e.id))]
    if reason := first_objection(study, old, begun, observables):
        raise BadInput(
            f"{directory} holds an incompatible study: {reason}. A study can only grow, "
            "by sizes, couplings, chains or steps; for anything else choose another directory."
        )
    return study, old
