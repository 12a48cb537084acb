"""The chains that a study calls for next, as a manifest lists them. Not collective."""

import copy
from collections.abc import Iterable

from msgspec import structs

from gmm_mpi.campaign.critical import search
from gmm_mpi.campaign.growth import Growth
from gmm_mpi.spec import Point
from gmm_mpi.store import Store
from gmm_mpi.store.catalog import Catalog
from gmm_mpi.store.manifest import Entry, Manifest, Provenance
from gmm_mpi.study import Study, Task


def listing(tasks: Iterable[Task], provenance: Provenance, pilot: bool) -> Manifest:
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
    return Manifest(provenance, list(points), entries, final=not pilot)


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


def note_raw_rows(new: Manifest, store: Store) -> None:
    """Of the chains that go on in blocks. Once it is listed, the number stands."""
    listed = {(entry.id, entry.block): entry.raw_rows for entry in store.manifest.chains}
    for entry in filter(lambda entry: entry.block, new.chains):
        if (rows := listed.get((entry.id, entry.block))) is None:
            every = new.points[entry.point].measure_every
            rows = store.catalog.raw_rows(entry.id, every, entry.block)
        entry.raw_rows = rows


def next_round(study: Study, store: Store, observables: list[str], growth: Growth) -> Manifest:
    """Pilots, while a search for v_c needs any, and then the whole study."""
    study, decisions = growth.applied(study), growth.among(copy.deepcopy(store.decisions))
    provenance = Provenance(study.to_dict(), decisions, observables)
    pilots, found = search(study, store, provenance.decisions)
    manifest = listing(pilots or study.tasks(found), provenance, pilot=bool(pilots))
    note_raw_rows(manifest, store)
    return manifest
