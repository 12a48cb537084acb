"""A user's own h or r, in a .npy or HDF5 file that is never read whole."""

import hashlib
import math
import os
import time
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from typing import Any, NamedTuple

import numpy as np

from gmm_mpi.lattice.grid import slabs
from gmm_mpi.spec import BadInput, Term

SLAB_SITES = 2**21
STARTED = time.time() - 60  # early enough for start-up, and for a file server's clock


class Contents(NamedTuple):
    sha256: str
    shape: tuple[int, ...]
    low: float
    high: float


@contextmanager
def open_array(term: Term) -> Iterator[Any]:
    """The array of a file term, which reads from disk only what is sliced from it."""
    # Reading the study hashed the file, so only one touched since then is hashed again.
    if term.sha256 and (changed := os.stat(term.path).st_ctime) > STARTED:
        unpinned = Term("file", path=term.path, dataset=term.dataset)
        if hash_as_of(unpinned, changed) != term.sha256:
            raise BadInput(f"{term.path} has changed since the study was read; restore it")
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


def survey(term: Term) -> Contents:
    """Reads the array once. The hash is of its shape and values, whatever file holds them."""
    try:
        with open_array(term) as array:
            if array.dtype.kind not in "biuf" or not array.shape or not array.size:
                raise BadInput(f"it holds {array.dtype} of shape {array.shape}, not a real array")
            shape = tuple(array.shape)
            digest, low, high = hashlib.sha256(str(shape).encode()), math.inf, -math.inf
            for index in slabs(tuple(slice(0, n) for n in shape), SLAB_SITES):
                values = np.ascontiguousarray(array[index], "<f8")
                if not np.isfinite(values).all():
                    raise BadInput("it holds NaN or infinity")
                digest.update(values.data)
                low, high = min(low, values.min()), max(high, values.max())
    except (OSError, ValueError) as error:
        raise BadInput(f"cannot use {term.path} as a .npy or HDF5 array: {error}") from None
    return Contents(digest.hexdigest(), shape, float(low), float(high))


@cache
def hash_as_of(term: Term, changed: float) -> str:
    return survey(term).sha256
