"""From output directories to results."""

import os
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from gmm_mpi.errors import BadInput
from gmm_mpi.fss.report import tables
from gmm_mpi.fss.results import Findings, Joint, ModelResult, Scan
from gmm_mpi.fss.scaling.joint import joint_fits
from gmm_mpi.fss.scaling.models import analyze_chains
from gmm_mpi.fss.scaling.scans import find_scans
from gmm_mpi.fss.statistics.loading import Directories, as_paths, read_stores
from gmm_mpi.study.settings import read_settings

METHODS = ("default", "paper")


@dataclass(frozen=True)
class Analysis:
    directories: list[str]
    method: str
    complete: bool
    models: list[ModelResult]
    scans: list[Scan]
    joint: list[Joint]
    out: Path

    def named(self) -> dict[str, Findings]:
        """By what the names of their files begin with."""
        several = len(self.models) > 1
        found: dict[str, Findings] = {f"joint{i}_": x for i, x in enumerate(self.joint, 1)}
        found |= {f"scan{i}_": x for i, x in enumerate(self.scans, 1)}
        return found | {f"model{i}_" * several: x for i, x in enumerate(self.models, 1)}

    def shown(self) -> dict[str, Findings]:
        """Without the models that scans stand for."""
        hidden = {id(result) for result in self.models if result.is_in_scans}
        return {prefix: x for prefix, x in self.named().items() if id(x) not in hidden}

    def table(self) -> str:
        parts = [tables.terminal(result) for result in self.shown().values()]
        if not self.complete:
            parts.append("The run is unfinished: resume it for the rest of the data.")
        return "\n\n".join(parts)

    def to_json(self) -> list[dict[str, Any]]:
        return [result.to_json() for result in (*self.models, *self.joint)]

    def write(self, processes: int = 1) -> None:
        """The numbers, the figures and the report, into `out`. Each file appears whole.
        Several `processes` are forked, which is unsafe once MPI has started."""
        from gmm_mpi.fss.report import files  # Matplotlib takes a while to import

        if self.out.exists() and not self.out.is_dir():
            raise BadInput(f"{self.out} is a file: name a directory for the results")
        files.write(self, processes)


def analyze(
    directories: Directories,
    method: str = "default",
    out: str | os.PathLike | None = None,
    settings: Mapping[str, Any] | None = None,
    write: bool = True,
    joint: bool = False,
) -> Analysis:
    """Finite-size scaling of one or several output directories, finished or not. One process
    calls this. `settings` replace keys of the first study's [analysis] table. Files go to `out`,
    by default the first directory's analysis/, unless `write` is false. With `joint`, models
    that differ in σ² alone are also fitted together."""
    if method not in METHODS:
        raise BadInput(f"unknown method {method!r}: choose {' or '.join(METHODS)}")
    if joint and method != "default":
        raise BadInput("a joint fit needs the default method")
    paths = as_paths(directories)
    stores = read_stores(paths)
    chosen = read_settings(stores[0].study.get("analysis") or {}, settings or {})
    folder = Path(paths[0], "analysis") if out is None else Path(out)
    models = analyze_chains((chain for store in stores for chain in store.chains), method, chosen)
    complete = all(store.complete for store in stores)
    across = find_scans(models, chosen), joint_fits(models, chosen) if joint and models else []
    analysis = Analysis(paths, method, complete, models, *across, folder)
    if write:
        analysis.write()
    return analysis
