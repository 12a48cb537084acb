"""A study: checked once, when it is made, and unchanged from then on."""

import copy
import os
from collections.abc import Iterable, Mapping
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import Any, Self

from gmm_mpi.errors import BadInput
from gmm_mpi.spec import USUAL_STEP, ChainSpec
from gmm_mpi.study import reading, schema, terms
from gmm_mpi.study.conversion import BadKey, Keys, at, converted
from gmm_mpi.study.expansion import CRITICAL, Sampling, Task, expand, merged
from gmm_mpi.study.settings import Settings, read_settings


def checked(keys: Mapping[str, Any], folder: Path) -> Keys:
    """The keys in their one spelling, with the files, which lie relative to `folder`, pinned."""
    study = converted(keys, schema.StudyKeys)
    read_settings(study.get("analysis", {}))
    scans = [(("scan", index), scan) for index, scan in enumerate(study.get("scan", []))]
    for place, table in [((), study), *scans]:
        for field in ("linear", "quadratic"):
            for index, entry in enumerate(table.get(field, [])):
                with at(*place, field, index):
                    terms.complete(entry, folder)
    return study


class Study:
    """What to simulate. It takes the keys of a study file: Study(L=[8, 16], sigma2=0.2, v=0.84).

    Making one needs no MPI. It reads the arrays of file terms, so on many ranks make it on one
    and broadcast it.
    """

    def __init__(self, /, **keys: Any) -> None:
        self._keys = checked(keys, Path.cwd())
        self._samplings = expand(self._keys)

    @classmethod
    def from_dict(cls, keys: Mapping[str, Any]) -> Self:
        return cls(**keys)

    @classmethod
    def from_file(cls, path: str | os.PathLike[str], overrides: Iterable[str] = ()) -> Self:
        """Reads a TOML file, and applies overrides of the form KEY=VALUE."""
        text = reading.read_text(Path(path))
        try:
            keys = reading.parse(text)
        except BadInput as error:
            raise BadInput(f"{path}, {error}") from None
        overridden = reading.overridden(keys, overrides)
        try:
            return cls(**checked(keys, Path(path).parent))
        except BadKey as error:
            setting = overridden.get(str(error.place[0]).lower(), "") if error.place else ""
            line = reading.line_of(text, error.place)
            source = f"--set {setting}" if setting else f"{path}, line {line}" if line else path
            raise BadInput(f"{source}: {error}") from None

    def to_dict(self) -> Keys:
        """The keys as JSON types. `from_dict` restores them without opening any file."""
        return copy.deepcopy(self._keys)

    @property
    def seed(self) -> int | None:
        return self._keys.get("seed")

    @cached_property
    def settings(self) -> Settings:
        """Of the analysis."""
        return read_settings(self._keys.get("analysis", {}))

    def with_seed(self, seed: int) -> Self:
        return self.from_dict(self._keys | {"seed": seed})

    def with_scans(self, scans: Iterable[Keys]) -> Self:
        """Beside what it has. Each gives all its keys, and keeps those it would not inherit."""
        step = [{"kind": update.kind} for update in USUAL_STEP]
        inherited = schema.DEFAULTS | {"dim": 2, "update": step} | self._keys
        own = self._keys.get("scan") or [{}]
        sizes = ("L", "shape")
        short = [{k: x for k, x in s.items() if k in sizes or x != inherited.get(k)} for s in scans]
        added = [scan for scan in short if scan not in own]
        return self.from_dict(self._keys | {"scan": own + added}) if added else self

    @property
    def samplings(self) -> list[Sampling]:
        """The points whose v is given."""
        return [sampling for sampling in self._samplings if sampling.point.v != CRITICAL]

    @property
    def searches(self) -> list[Sampling]:
        """The points with v = "critical". Their `point.v` is a placeholder."""
        return [sampling for sampling in self._samplings if sampling.point.v == CRITICAL]

    @property
    def is_critical(self) -> bool:
        return bool(self.searches)

    def require_output(self) -> None:
        """Raises BadInput if a run would end before it had stored what the study asks for."""
        for s in self._samplings:
            every, row = s.point.measure_every, s.point.measure_every * (s.block or 1)
            if s.snapshot_every > s.steps:
                what, cause = "snapshot", f"snapshot_every = {s.snapshot_every:,}"
            elif row > s.steps and (s.block or not s.snapshot_every):
                factors = {"measure_every": every, "block": s.block}
                what, cause = "row", " × ".join(f"{k} = {n:,}" for k, n in factors.items() if n > 1)
            else:
                continue
            raise BadInput(
                f"steps = {s.steps:,} would store no {what} at shape {list(s.point.shape)}, "
                f"since that takes {cause} steps: raise the one, or lower the other"
            )

    def tasks(self, found: Iterable[Sampling] = ()) -> list[Task]:
        """Every chain whose v is given, and those of the points that a search has `found`."""
        return [task for sampling in merged([*self.samplings, *found]) for task in sampling.tasks()]

    def chain(self, index: int = 0, realization: int = 0) -> ChainSpec:
        """One chain of a study of one point, for `Chain`. Without a seed it takes 0."""
        if len(self._samplings) > 1 or self.is_critical:
            raise BadInput("chain() needs a study of one point with a given v; else use tasks()")
        sampling = self._samplings[0]
        return replace(sampling, seed=sampling.seed or 0).chain(index, realization)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Study) and self._keys == other._keys

    def __repr__(self) -> str:
        return f"Study({', '.join(f'{key}={value!r}' for key, value in self._keys.items())})"
