"""A directory as a running job holds it: checked, leased, committed to and kept tidy."""

from collections import defaultdict
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Literal

from gmm_mpi.collective import Comm, is_raised_everywhere, on_all, on_root
from gmm_mpi.store.catalog import (
    CHECKPOINT_FILE,
    DATA,
    SEGMENT_NAME,
    SERIES_FILE,
    Catalog,
    FileName,
)
from gmm_mpi.store.checksums import bad_slabs
from gmm_mpi.store.compaction import Merge, choose_merges, salvage, share_out
from gmm_mpi.store.durable import aside, publish, published_name, sync
from gmm_mpi.store.lease import WHOLE, Lease, Shard
from gmm_mpi.store.manifest import GROWN, NAME, Provenance
from gmm_mpi.store.parts import Part
from gmm_mpi.store.segment import CHECKPOINT_STREAMS, Mark
from gmm_mpi.store.writer import Draft

SET_ASIDE = ".damaged"


class OutputDirectory:
    """Every public method is collective. Only rank 0 holds the lease and the catalog.

    A damaged file stays where it is until `repair`, so that each job finds what is left to redo.
    """

    def __init__(
        self, comm: Comm, directory: Path, shard: Shard, say: Callable[[str], None]
    ) -> None:
        self.comm, self.directory, self.shard, self.say = comm, directory, shard, say
        self.lease = Lease(directory, shard)
        self.catalog = Catalog(directory, kinds=())
        self.provenance = Provenance({})
        self._number = 0
        self._has_failed_to_merge = False

    @property
    def _writer(self) -> str:
        return "all" if self.shard == WHOLE else "{}of{}".format(*self.shard)

    def _owns(self, path: Path) -> bool:
        """Shards run side by side, so each deletes only what it wrote."""
        return self.shard == WHOLE or path.name.split("-")[1] == self._writer

    def open(self, stop: Callable[[], bool]) -> bool:
        """Takes the lease, and checks every stored byte. False if `stop` ended the wait."""
        while not on_root(self.comm, partial(self.lease.acquire, self.say)):
            if stop():
                return False
        self._load()
        return True

    def _load(self) -> None:
        self._number = on_root(self.comm, self._clear)
        self._verify(list(self.catalog.contents))
        self._announce(list(self.catalog.damage))

    def _announce(self, paths: list[Path]) -> None:
        for path in paths if self.comm.rank == 0 else ():
            self.say(
                f"{self.catalog.damage[path]}. What is intact is kept; the rest is recomputed."
            )
            if FileName.of(path).kind == CHECKPOINT_FILE:
                self.say(
                    "If the study is finished and its fields are not needed, delete that file."
                )

    def _clear(self) -> int:
        """Deletes the drafts of dead jobs, and lists the rest. Returns the highest file number."""
        (self.directory / DATA).mkdir(exist_ok=True)
        for path in (self.directory / DATA).iterdir():
            if SEGMENT_NAME.fullmatch(published_name(path)) and self._owns(path):
                path.unlink()
        for path in self.directory.iterdir():
            if published_name(path) in (NAME, GROWN) and self.shard == WHOLE:
                path.unlink()
        sync(self.directory)
        self.catalog = Catalog(self.directory)
        return max((FileName.of(path).number for path in self.catalog.paths), default=0)

    def _verify(self, paths: list[Path]) -> list[Path]:
        """The ranks share the reading of rank 0's `paths`. Returns those with new damage."""
        comm = self.comm
        segments = [self.catalog.contents[path].segment for path in paths]
        slabs = [(segment, n) for segment in segments for n in range(len(segment.footer.crc32))]
        mine = comm.scatter([slabs[rank :: comm.size] for rank in range(comm.size)])

        def read_share() -> list[tuple[Path, int]]:
            found = []
            for segment, slab in mine:
                with suppress(FileNotFoundError):  # another shard has merged it
                    found += [(segment.path, n) for n in bad_slabs(segment, [slab])]
            return found

        bad = defaultdict(list)
        for share in on_all(comm, read_share):
            for path, slab in share:
                bad[path].append(slab)
        return on_root(comm, lambda: [p for p in paths if self.catalog.judge(p, bad[p])])

    def take_whole(self) -> bool:
        """Trades a shard's lease for the whole directory's, or for none if another shard runs."""

        def trade() -> bool:
            self.lease.release()
            self.lease = Lease(self.directory)
            return self.lease.acquire(self.say)

        if taken := on_root(self.comm, trade):
            self.shard = WHOLE
            self._load()
        return taken

    def close(self) -> None:
        """Not collective, so that it may follow a failure."""
        if self.comm.rank == 0:
            self.lease.release()

    def commit(self, parts: list[Part], marks: list[Mark]) -> None:
        """The checkpoints count only once the series file, which holds their marks, appears."""
        self._number += 1
        checkpoints = [part for part in parts if part.form.stream in CHECKPOINT_STREAMS]
        series = [part for part in parts if part.form.stream not in CHECKPOINT_STREAMS]
        self._write(CHECKPOINT_FILE, checkpoints, [])
        self._write(SERIES_FILE, series, marks)

    def _write(
        self, kind: str, parts: list[Part], marks: list[Mark], may_fail: bool = False
    ) -> None:
        draft = Draft(self.comm, self.provenance, parts, marks)
        if draft.is_empty:
            return
        path = self.directory / DATA / str(FileName(kind, self._writer, self._number))
        temporary = self.comm.bcast(aside(path))
        try:
            draft.save(temporary, may_fail)
            on_root(self.comm, partial(self._publish, temporary, path))
        except OSError as error:
            if self.comm.rank == 0 or not is_raised_everywhere(error):
                with suppress(OSError):
                    temporary.unlink()
            raise

    def _publish(self, draft: Path, path: Path) -> None:
        self.lease.require_held()
        publish(draft, path)
        self.catalog.add(path)

    def repair(self, stop: Callable[[], bool]) -> bool:
        """Once what damaged files lost is recomputed, copies their rest and sets them aside.

        Returns False if it was stopped, or came upon new damage.
        """
        merges = [salvage(self.catalog, path) for path in self.catalog.damage if self._owns(path)]
        return self._merge(merges, stop) == "done"

    def compact(self, limit: int | None = None, stop: Callable[[], bool] = bool) -> bool:
        """Leaves `limit` files of each kind; without one, does only what is quick.

        `stop` is collective, and is asked between merges. Returns False on new damage.
        """
        catalog = self.catalog
        paths = [p for p in catalog.contents if self._owns(p) and p not in catalog.damage]
        return self._merge(choose_merges(catalog, paths, limit), stop) != "damage"

    def _merge(
        self, merges: list[Merge], stop: Callable[[], bool]
    ) -> Literal["done", "stop", "damage"]:
        """Rank 0's `merges`. Nothing depends on them, so one that fails does not end the job."""
        plan = self.comm.bcast([(m.kind, bool(m.pieces or m.marks)) for m in merges])
        try:
            for place, (kind, copies) in enumerate(plan):
                merge = merges[place] if merges else Merge(kind, [], [], [])
                if copies and stop():
                    return "stop"
                if copies and not self._copy(merge):
                    return "damage"
                on_root(self.comm, partial(self._delete, merge.sources))
        except OSError as error:
            if not is_raised_everywhere(error):
                raise
            if not self._has_failed_to_merge:
                self.say(f"The data is safe, but its files could not be merged: {error}")
            self._has_failed_to_merge = True
        return "done"

    def _copy(self, merge: Merge) -> bool:
        # The copy gets new checksums, which must not vouch for old damage.
        if damaged := self._verify(merge.sources):
            self._announce(damaged)
            return False
        self._number += 1
        parts = self.comm.scatter(share_out(merge.pieces, self.comm.size))
        self._write(merge.kind, parts, merge.marks, may_fail=True)
        return True

    def _delete(self, paths: list[Path]) -> None:
        self.lease.require_held()
        for path in paths:
            with suppress(FileNotFoundError):
                if path in self.catalog.damage:
                    path.rename(path.with_suffix(SET_ASIDE))
                else:
                    path.unlink()
            self.catalog.remove(path)
