"""A directory as a running job holds it: checked, leased, committed to and kept tidy."""

from collections.abc import Callable
from contextlib import suppress
from functools import partial
from pathlib import Path

from mpi4py import MPI

from gmm_mpi.store.catalog import CHECKPOINT_FILE, DATA, SERIES_FILE, Catalog, Checkpoint, FileName
from gmm_mpi.store.collective import on_all, on_root, raised_everywhere
from gmm_mpi.store.compaction import Merge, choose_merges, share_out
from gmm_mpi.store.durable import UNPUBLISHED, Damage, publish, sync
from gmm_mpi.store.lease import WHOLE, Lease, Shard
from gmm_mpi.store.manifest import NAME, Provenance
from gmm_mpi.store.segment import CHECKPOINT_STREAMS, Mark, Segment
from gmm_mpi.store.writer import Part, write_aside


def find_damage(comm: MPI.Intracomm, segments: list[Segment]) -> dict[Path, Damage]:
    """Collective. The ranks share the reading."""
    slabs = [(segment, slab) for segment in segments for slab in range(len(segment.footer.crc32))]

    def check_share() -> dict[Path, Damage]:
        found = {}
        for segment, slab in slabs[comm.rank :: comm.size]:
            try:
                segment.verify_slab(slab)
            except FileNotFoundError:
                continue  # another shard has merged it
            except Damage as damage:
                found[segment.path] = damage
        return found

    return {path: damage for found in on_all(comm, check_share) for path, damage in found.items()}


class Ledger:
    """Every public method is collective. Only rank 0 holds the lease and the catalog."""

    def __init__(
        self, comm: MPI.Intracomm, directory: Path, shard: Shard, say: Callable[[str], None]
    ) -> None:
        self.comm, self.directory, self.shard, self.say = comm, directory, shard, say
        self.lease = Lease(directory, shard)
        self.catalog = Catalog()
        self.provenance = Provenance({})
        self._number = 0

    @property
    def _writer(self) -> str:
        return "all" if self.shard == WHOLE else "{}of{}".format(*self.shard)

    def _owns(self, path: Path) -> bool:
        """Shards run side by side, so each deletes only what it wrote."""
        return self.shard == WHOLE or path.name.split("-")[1] == self._writer

    def open(self) -> None:
        """Takes the lease, and checks every byte that is stored."""
        on_root(self.comm, lambda: self.lease.acquire(self.say))
        self._load()

    def _load(self) -> None:
        def read() -> list[Segment]:
            self.catalog = Catalog.read(self.directory)
            return list(self.catalog.segments.values())

        damaged = find_damage(self.comm, on_root(self.comm, read))
        self._number = on_root(self.comm, partial(self._clear, damaged))

    def _clear(self, damaged: dict[Path, Damage]) -> int:
        """Sets damaged checkpoints aside and deletes drafts. Returns the highest file number."""
        for path, damage in damaged.items():
            if FileName.of(path).kind == SERIES_FILE:
                raise damage
        paths = [*self.catalog.segments, *self.catalog.damaged_checkpoints]
        for path in damaged:
            self.catalog.remove(path)
        for path in [*damaged, *self.catalog.damaged_checkpoints]:
            with suppress(FileNotFoundError):
                path.rename(path.with_suffix(".damaged"))
            self.say(f"The checkpoint {path} is damaged. It is set aside, and will be recomputed.")
        for path in (self.directory / DATA).glob(f"*-*{UNPUBLISHED}"):
            if self._owns(path):
                path.unlink()
        if self.shard == WHOLE:
            for path in self.directory.glob(f"{NAME}.*{UNPUBLISHED}"):
                path.unlink()
        (self.directory / DATA).mkdir(exist_ok=True)
        sync(self.directory)
        return max((FileName.of(path).number for path in paths), default=0)

    def take_whole(self) -> bool:
        """Trades a shard's lease for the whole directory's, or for none if another shard runs."""

        def trade() -> bool:
            self.lease.release()
            self.lease = Lease(self.directory)
            return self.lease.try_acquire()

        if taken := on_root(self.comm, trade):
            self.shard = WHOLE
            self._load()
        return taken

    def close(self) -> None:
        """Not collective, so that it may follow a failure."""
        if self.comm.rank == 0:
            self.lease.release()

    def checkpoints(self, chains: list[str]) -> list[Checkpoint | None]:
        """Valid until the next `compact`, which may move them."""
        return on_root(self.comm, lambda: list(map(self.catalog.newest_checkpoint, chains)))

    def commit(self, parts: list[Part], marks: list[Mark]) -> None:
        """The checkpoints count only once the series file, which holds their marks, appears."""
        self._number += 1
        checkpoints = [part for part in parts if part.layout.stream in CHECKPOINT_STREAMS]
        series = [part for part in parts if part.layout.stream not in CHECKPOINT_STREAMS]
        self._write(CHECKPOINT_FILE, checkpoints, [])
        self._write(SERIES_FILE, series, marks)

    def _write(self, kind: str, parts: list[Part], marks: list[Mark]) -> None:
        path = self.directory / DATA / str(FileName(kind, self._writer, self._number))
        if draft := write_aside(self.comm, path, self.provenance, parts, marks):
            on_root(self.comm, partial(self._publish, draft, path))

    def _publish(self, draft: Path, path: Path) -> None:
        self.lease.require_held()
        publish(draft, path)
        self.catalog.add(path)

    def compact(self, limit: int | None = None, stop: Callable[[], bool] = bool) -> bool:
        """Leaves `limit` files of each kind; without one, does only what is quick.

        `stop` is collective, and is asked between merges. Returns whether all was done.
        """
        merges: list[Merge] = []

        def choose() -> list[bool]:
            paths = [path for path in self.catalog.segments if self._owns(path)]
            merges.extend(choose_merges(self.catalog, paths, limit))
            return [bool(merge.pieces or merge.marks) for merge in merges]

        for place, copies in enumerate(on_root(self.comm, choose)):
            merge = merges[place] if self.comm.rank == 0 else Merge("", [], [], [])
            if copies:
                if stop():
                    return False
                self._copy(merge)
            on_root(self.comm, partial(self._delete, merge.sources))
        return True

    def _copy(self, merge: Merge) -> None:
        comm = self.comm
        sources = [self.catalog.segments[path] for path in merge.sources]
        kind, sources = comm.bcast((merge.kind, sources))
        # The copy gets a new checksum, which must not vouch for old damage.
        for damage in find_damage(comm, sources).values():
            raise raised_everywhere(damage)
        self._number += 1
        self._write(kind, comm.scatter(share_out(merge.pieces, comm.size)), merge.marks)

    def _delete(self, paths: list[Path]) -> None:
        self.lease.require_held()
        for path in paths:
            path.unlink(missing_ok=True)
            self.catalog.remove(path)
