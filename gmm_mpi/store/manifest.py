"""study.json: the study that a directory holds, and the chains that it calls for."""

from pathlib import Path
from typing import Any

import msgspec

from gmm_mpi import __version__
from gmm_mpi.spec import SAMPLER_VERSION, ChainSpec, Point, Start
from gmm_mpi.store.durable import (
    FORMAT_VERSION,
    MIXTURE_VERSION,
    SWITCHED_VERSION,
    Damage,
    read_bytes,
    seal,
    unseal,
    write_whole,
)

NAME = "study.json"
GROWTH = "until"  # among the decisions
GROWN = "grown.toml"  # the study that they have led to, for users


class Provenance(msgspec.Struct):
    """Every file carries this, so that a lost study.json loses neither seed nor decisions."""

    study: dict[str, Any]
    decisions: dict[str, Any] = {}
    observables: list[str] = []
    sampler_version: int = SAMPLER_VERSION
    code_version: str = __version__


class Entry(msgspec.Struct, omit_defaults=True, gc=False):
    """A chain, how far it is to run, and what is kept of it."""

    id: str
    point: int  # a place in Manifest.points
    seed: int
    realization: int
    index: int
    start: Start
    steps: int
    thermalize: int | None = None
    snapshot_every: int = 0
    block: int = 0
    pilot: bool = False
    raw_rows: int = 0  # that come before the block sums, and would fill whole blocks

    def spec(self, points: list[Point]) -> ChainSpec:
        return ChainSpec(points[self.point], self.seed, self.realization, self.index, self.start)

    def rows(self, measurements: int) -> int:
        """That are stored for so many."""
        raw = min(measurements, self.raw_rows)
        return raw + (measurements - raw) // (self.block or 1)

    def carried(self, measurements: int) -> int:
        """So many of them wait for their block to fill."""
        return max(measurements - self.raw_rows, 0) % (self.block or 1)


class Manifest(msgspec.Struct):
    provenance: Provenance
    points: list[Point]
    chains: list[Entry]
    final: bool  # false while a search for v_c may call for more chains


def read_manifest(directory: Path) -> Manifest | None:
    path = directory / NAME
    if not path.is_file():
        return None
    manifest = unseal(read_bytes(path, 0, -1), Manifest, path)
    if manifest is None:
        raise Damage(f"{path} is damaged: it fails its checksum")
    return manifest


def write_manifest(directory: Path, manifest: Manifest, *, exclusive: bool = False) -> None:
    # A release that knows nothing of raw_rows would go on at the wrong row, and one that knows
    # nothing of potentials would see two wells.
    version = FORMAT_VERSION
    if not all(point.model.potential.has_signs for point in manifest.points):
        version = MIXTURE_VERSION
    elif any(entry.raw_rows for entry in manifest.chains):
        version = SWITCHED_VERSION
    write_whole(directory / NAME, seal(manifest, version), exclusive=exclusive)
