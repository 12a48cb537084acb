"""HDF5 files opened for writing, by one rank or by all, so that a failed write is reported."""

import io
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import h5py
import numpy as np
from mpi4py import MPI

from gmm_mpi.collective import Comm

# The oldest HDF5 format whose own metadata is checksummed. Locks do not hold across nodes.
OPTIONS = {"libver": ("v108", "v108"), "locking": False}
# MPICH's MPI-IO takes locks to sieve data, whatever HDF5 is told, and Lustre may have none.
HINTS = {"romio_ds_write": "disable"}


class ShieldedFile(io.FileIO):
    """Keeps errors from HDF5, which answers a failed write by losing data or by crashing."""

    error: OSError | None = None

    def write(self, data: Any) -> int:
        rest = whole = memoryview(data).cast("B")
        try:
            while rest:
                rest = rest[super().write(rest) :]
        except OSError as error:
            self.error = error.with_traceback(None)
        return len(whole)

    def truncate(self, size: int | None = None) -> int:
        try:
            return super().truncate(size)
        except OSError as error:
            self.error = error.with_traceback(None)
            return 0


def failed_write(path: Path, error: Exception) -> OSError:
    return OSError(f"cannot write {path}: {' '.join(str(error).split())}")


@contextmanager
def opened_alone(path: Path, mode: str, **options: Any) -> Iterator[h5py.File]:
    """Not collective. `mode` is "w" or "r+"."""
    with (
        ShieldedFile(path, "w+" if mode == "w" else mode) as raw,
        h5py.File(raw, mode, **OPTIONS, **options) as file,
    ):
        yield file
    if raw.error:
        raise OSError(raw.error.errno, raw.error.strerror, str(path))


@contextmanager
def opened_together(path: Path, comm: Comm) -> Iterator[h5py.File]:
    """Collective. After an exception the file stays open, since a lone rank would hang in close."""
    hints = MPI.Info.Create(HINTS)
    try:
        file = h5py.File(path, "r+", driver="mpio", comm=comm, info=hints, **OPTIONS)
        yield file
        file.close()
    except (OSError, RuntimeError) as error:
        raise failed_write(path, error) from error
    hints.Free()


def write_hyperslab(
    dataset: h5py.Dataset, start: tuple, array: np.ndarray | None, together: bool
) -> None:
    """If `together`, every rank must call this, even one with no array to write."""
    transfer = h5py.h5p.create(h5py.h5p.DATASET_XFER)
    if together:
        transfer.set_dxpl_mpio(h5py.h5fd.MPIO_COLLECTIVE)
    space = dataset.id.get_space()
    if array is None:
        array = np.zeros(1, dataset.dtype)
        memory = h5py.h5s.create_simple((1,))
        memory.select_none()
        space.select_none()
    else:
        memory = h5py.h5s.create_simple(array.shape)
        space.select_hyperslab(start + (0,) * (array.ndim - len(start)), array.shape)
    dataset.id.write(memory, space, array, dxpl=transfer)
