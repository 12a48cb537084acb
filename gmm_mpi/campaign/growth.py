"""What `--until` has added to a study. It is kept with the directory's decisions."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import msgspec

from gmm_mpi.store import Store
from gmm_mpi.store.durable import write_whole
from gmm_mpi.store.manifest import GROWN, GROWTH, Provenance
from gmm_mpi.study import Study
from gmm_mpi.study.conversion import Keys
from gmm_mpi.study.writing import as_toml

HEADING = "# The study that `run --until` has arrived at. Run by itself, it repeats the result.\n"


class Growth(msgspec.Struct, frozen=True, omit_defaults=True):
    scans: dict[str, Keys] = {}  # by their point, which a later round may give more
    targets: dict[str, float] = {}  # the errors that are still to be reached
    blind_since: float = 0.0  # the study's cost when it first had no estimate to plan from

    @classmethod
    def of(cls, provenance: Provenance) -> Growth:
        return msgspec.convert(provenance.decisions.get(GROWTH, {}), cls)

    def among(self, decisions: dict[str, Any]) -> dict[str, Any]:
        has_grown = GROWTH in decisions or self != Growth()
        return decisions | ({GROWTH: msgspec.to_builtins(self)} if has_grown else {})

    def applied(self, study: Study) -> Study:
        return study.with_scans(self.scans.values())


def write_study(keys: Keys, directory: Path) -> None:
    write_whole(directory / GROWN, (HEADING + as_toml(keys)).encode())


# Looks at a finished round. What it returns has no targets once there is nothing left to add.
Grower = Callable[[Study, Store], Growth]
