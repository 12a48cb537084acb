"""Opening a directory, even if its study.json is lost: every data file carries the study too."""

import os
from pathlib import Path

from gmm_mpi.campaign.growth import Growth
from gmm_mpi.campaign.rounds import next_round
from gmm_mpi.errors import BadInput
from gmm_mpi.store import Damage, Store
from gmm_mpi.store.catalog import SERIES_FILE, Catalog, FileName
from gmm_mpi.store.manifest import NAME, Manifest, Provenance, read_manifest
from gmm_mpi.study import Study


def stored_study(provenance: Provenance) -> Study:
    was_single = provenance.code_version == "0.1.0"  # float32 was its default at every point
    return Study.from_dict({"precision": "float32" if was_single else None} | provenance.study)


def open_store(directory: Path) -> Store | None:
    """None if the directory holds no study."""
    lost = None
    try:
        manifest = read_manifest(directory)
    except Damage as damage:
        manifest, lost = None, damage
    catalog = Catalog(directory, (SERIES_FILE,))
    if manifest:
        return Store(manifest, catalog)
    if not (files := catalog.contents or Catalog(directory).contents):
        if lost:  # it may well be a file of the user's
            raise BadInput(f"{directory / NAME} is damaged, or not gmm_mpi's: move it away")
        return None
    newest = max(files, key=lambda path: FileName.of(path).number)
    provenance = files[newest].segment.footer.provenance
    bare = Store(Manifest(provenance, [], [], final=False), catalog)
    manifest = next_round(stored_study(provenance), bare, provenance.observables, Growth())
    manifest.provenance = provenance
    return Store(manifest, catalog, lost or Damage(f"{directory / NAME} is missing"))


def load(directory: str | os.PathLike[str]) -> Store:
    """The results so far, of all shards. Safe while a run is writing."""
    if store := open_store(Path(directory).absolute()):
        return store
    raise BadInput(f"{directory} is not an output directory of gmm_mpi: it has no {NAME}")
