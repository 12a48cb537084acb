"""`export --fields`: the snapshots of each point, with the action that they are distributed by."""

import json
import os
from itertools import groupby
from pathlib import Path
from tempfile import TemporaryDirectory

import h5py
import numpy as np

from gmm_mpi import __version__
from gmm_mpi.boxes import shape_text, slabs, whole
from gmm_mpi.errors import BadInput
from gmm_mpi.fss.notation import update_text
from gmm_mpi.fss.statistics.averages import average
from gmm_mpi.fss.statistics.export import model_keys
from gmm_mpi.fss.statistics.loading import Directories, read_points, realization_of
from gmm_mpi.model.arrays import require_unchanged
from gmm_mpi.model.marginal import marginal_action
from gmm_mpi.sampling.states import state_types
from gmm_mpi.spec import ChainSpec
from gmm_mpi.store import StoredChain
from gmm_mpi.store.parts import Arrays

CONTENT = "gmm_mpi fields"


def export_fields(directories: Directories, path: str | os.PathLike) -> str:
    """Returns what there is to say. The file appears whole, and replaces only one of its kind."""
    path = Path(path)
    if path.exists() and not _is_ours(path):
        raise BadInput(f"{path} exists, and is no earlier export of fields: choose another name")
    if not path.parent.is_dir():
        raise BadInput(f"there is no directory {path.parent}")
    groups = read_points(directories)
    groups = [chains for chains in groups if any(chain.snapshot_count for chain in chains)]
    if not groups:
        raise BadInput("no snapshots are stored: run with `snapshot_every`, in a new directory")
    require_unchanged(chain.spec.point.model for chains in groups for chain in chains)
    with TemporaryDirectory(dir=path.parent, prefix=".unfinished-") as folder:
        with h5py.File(Path(folder, path.name), "w", track_order=True, locking=False) as file:
            file.attrs.update(content=CONTENT, code_version=__version__)
            reasons = [_write_point(file, number, chains) for number, chains in enumerate(groups)]
        Path(folder, path.name).replace(path)
    count = sum(chain.snapshot_count for chains in groups for chain in chains)
    text = f"Wrote {count:,} snapshot(s) of {len(groups):,} point(s) to {path}."
    if doubts := [reason for reason in reasons if reason]:
        text += f"\n{len(doubts)} point(s) are not known to be in equilibrium; see their `reason`. "
        text += f"The first: {doubts[0]}."
    return text


def _is_ours(path: Path) -> bool:
    if not (path.is_file() and h5py.is_hdf5(path)):
        return False
    with h5py.File(path, locking=False) as file:
        return file.attrs.get("content") == CONTENT


def _terms(spec: ChainSpec) -> Arrays:
    """h and r, where the model has them."""
    model = spec.point.model
    if not model.terms:
        return {}
    from gmm_mpi.sampling import disorder  # which loads Numba

    makers = {
        "h": (model.linear, disorder.linear_field),
        "r": (model.quadratic, disorder.quadratic_field),
    }
    shapes = {"h": spec.point.shape + model.potential.shape, "r": spec.point.shape}
    found = {name: np.empty(shapes[name]) for name, (terms, _) in makers.items() if terms}
    for name, values in found.items():
        for box in slabs(whole(spec.point.shape)):
            values[box] = makers[name][1](spec, box)
    return found


def _write_point(file: h5py.File, number: int, chains: list[StoredChain]) -> str:
    """Returns why its snapshots may not be in equilibrium."""
    point, averages = chains[0].spec.point, average(chains, reweight=False)
    reason = averages.diagnostics.reason if averages.samples else "it has no measurements to judge"
    group = file.create_group(f"point{number:03}_{shape_text(point.shape)}_v{point.v}")
    facts = model_keys(point.model) | {"update": list(map(update_text, point.update))}
    group.attrs.update(
        {k: json.dumps(x) if isinstance(x, list | dict) else x for k, x in facts.items()}
    )
    group.attrs.update(shape=point.shape, v=point.v, reason=reason)

    chains = [chain for chain in chains if chain.snapshot_count]
    count, done = sum(chain.snapshot_count for chain in chains), 0
    phis, signs = (
        group.create_dataset(name, (count, *point.shape, *kind.shape), kind.base)
        for name, kind in list(state_types(point).items())[:2]
    )
    action, labels = np.empty(count), np.empty((3, count), np.int64)
    realizations = [
        list(own) for _, own in groupby(enumerate(chains), lambda x: realization_of(x[1]))
    ]
    for realization, own in enumerate(realizations):
        terms = _terms(own[0][1].spec)
        for name, values in terms.items():
            group.require_dataset(name, (len(realizations), *values.shape), float)[realization] = (
                values
            )
        for index, chain in own:
            for steps, phi, z in chain.snapshot_batches():
                rows, done = slice(done, done + len(steps)), done + len(steps)
                phis[rows], signs[rows] = phi, z
                action[rows] = marginal_action(point, phi, **terms)
                labels[0, rows], labels[1, rows], labels[2, rows] = steps, index, realization
    group.update(zip(("action", "step", "chain", "realization"), (action, *labels), strict=True))
    return reason
