"""The results in an output directory, as NumPy arrays."""

from collections.abc import Callable
from functools import cached_property
from pathlib import Path
from typing import Any

from gmm_mpi.store.catalog import CHECKPOINT_FILE, Catalog
from gmm_mpi.store.durable import Damage
from gmm_mpi.store.manifest import GROWTH, Manifest, read_manifest
from gmm_mpi.store.stored_chain import StoredChain, SwitchedChain

RETRIES = 10


class Store:
    """A directory as it was at one commit. Later commits and compactions do not change it."""

    def __init__(self, manifest: Manifest, catalog: Catalog, lost: Damage | None = None) -> None:
        """`lost` says why the manifest had to be rebuilt."""
        self.manifest, self.catalog, self.lost_manifest = manifest, catalog, lost
        self.directory: Path = catalog.directory
        self.study: dict[str, Any] = manifest.provenance.study
        self.decisions: dict[str, Any] = manifest.provenance.decisions
        self.chains = [
            (SwitchedChain if e.raw_rows else StoredChain)(self, e) for e in manifest.chains
        ]
        self.targets: dict[str, float] = self.decisions.get(GROWTH, {}).get("targets", {})
        is_final = manifest.final and not self.targets
        self.is_sampled = is_final and all(c.steps >= c.target for c in self.chains)
        self._is_refreshed = False

    @cached_property
    def complete(self) -> bool:
        """Whether every measurement is there and intact. To say yes, it reads them all."""
        return self.is_sampled and (intact := self.intact()).is_sampled and not intact.damage

    @property
    def damage(self) -> list[Damage]:
        """What has been found so far. `intact` finds all that the measurements have."""
        return [*filter(None, [self.lost_manifest]), *self.catalog.damage.values()]

    def intact(self) -> Store:
        """Checks every series file. In the result a chain stands at its last intact mark."""
        self.reading(lambda: self.catalog.verify(self.catalog.contents))
        # Later files may hold another kind of rows, which only the later list of chains explains.
        later = read_manifest(self.directory) if self._is_refreshed else None
        return Store(later or self.manifest, self.catalog, self.lost_manifest)

    def damaged_checkpoints(self) -> list[Damage]:
        """Checks every checkpoint file."""
        self.reading(lambda: self.checkpoints.verify(self.checkpoints.contents))
        return list(self.checkpoints.damage.values())

    @cached_property
    def checkpoints(self) -> Catalog:
        return Catalog(self.directory, (CHECKPOINT_FILE,))

    def reading[T](self, read: Callable[[], T]) -> T:
        """Reads again from the merged files if a run has compacted the directory meanwhile."""
        for _ in range(RETRIES):
            try:
                return read()
            except FileNotFoundError:
                self.catalog.refresh()
                self._is_refreshed = not self.lost_manifest
                self.__dict__.pop("checkpoints", None)
        return read()
