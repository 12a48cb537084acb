"""A user's own h or r, in a .npy or HDF5 file that is never read whole."""

import hashlib
import math
import os
import time
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from functools import cache
from typing import Any

import numpy as np

from gmm_mpi.boxes import Shape, slabs, whole
from gmm_mpi.errors import BadInput
from gmm_mpi.model.action import Model, Term

SLAB_SITES = 2**21
SETTLED_SECONDS = 2.0  # within this, a second change may leave a file's time as it is


@contextmanager
def open_array(term: Term) -> Iterator[Any]:
    """The array of a file term, which reads from disk only what is sliced from it."""
    if term.path.lower().endswith(".npy"):
        yield np.lib.format.open_memmap(term.path, mode="r")
        return
    import h5py

    with h5py.File(term.path, "r", locking=False) as file:
        names: list[str] = []
        file.visititems(lambda name, n: names.append(name) if isinstance(n, h5py.Dataset) else None)
        wanted = term.dataset.lstrip("/") or (names[0] if len(names) == 1 else None)
        if wanted not in names:
            raise BadInput(f"set dataset to one of {names}")
        yield file[wanted]


def survey(term: Term) -> tuple[str, Shape, float, float]:
    """The array's hash, which no kind of file changes, its shape, and its least and most."""
    try:
        with open_array(term) as array:
            if array.dtype.kind not in "biuf" or not array.shape or not array.size:
                raise BadInput(f"it holds {array.dtype} of shape {array.shape}, not a real array")
            shape = tuple(array.shape)
            digest, low, high = hashlib.sha256(str(shape).encode()), math.inf, -math.inf
            for index in slabs(whole(shape), SLAB_SITES):
                values = np.ascontiguousarray(array[index], "<f8")
                if not np.isfinite(values).all():
                    raise BadInput("it holds NaN or infinity")
                digest.update(values.data)
                low, high = min(low, values.min()), max(high, values.max())
    except (OSError, ValueError) as error:
        raise BadInput(f"cannot use {term.path} as a .npy or HDF5 array: {error}") from None
    return digest.hexdigest(), shape, float(low), float(high)


@cache
def _hash_as_of(path: str, dataset: str, version: tuple[float, ...]) -> str:
    return survey(Term("file", path=path, dataset=dataset))[0]


def require_unchanged(models: Iterable[Model]) -> None:
    """Raises BadInput unless their files hold the arrays that name their chains.

    A study may have been pinned long ago, so each process hashes each version of a file once.
    """
    terms = (term for model in models for term in model.terms if term.sha256)
    for path, dataset, sha256 in {(term.path, term.dataset, term.sha256) for term in terms}:
        try:
            with open(path, "rb") as file:  # on NFS, opening refreshes what `stat` says
                facts = os.fstat(file.fileno())
        except OSError as error:
            raise BadInput(f"cannot read {path}: {error.strerror}") from None
        now = time.time()
        unsettled = now * (abs(now - facts.st_ctime) < SETTLED_SECONDS)
        version = facts.st_ino, facts.st_size, facts.st_ctime_ns, unsettled
        if _hash_as_of(path, dataset, version) != sha256:
            raise BadInput(f"{path} has changed since the study was read; restore it")
