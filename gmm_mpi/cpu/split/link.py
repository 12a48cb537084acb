"""Point-to-point MPI from compiled code, so that a whole batch of steps is one call from Python.

The functions are those of the library that mpi4py has loaded. A handle is an int in MPICH and a
pointer in Open MPI; on 64-bit machines either travels as one word.
"""

import ctypes
from functools import cache
from typing import Any, NamedTuple

import numpy as np
from llvmlite import ir
from numba import types

from gmm_mpi.collective import Comm
from gmm_mpi.cpu.kernels.memory import address
from gmm_mpi.engine.memory import Pointer, shifted
from gmm_mpi.rules.jit import inline
from gmm_mpi.rules.lanes import operation

PENDING, MESSAGES, BYTES = range(3)
_LARGEST_COUNT = 2**31 - 1  # a C int; room for a worst case can be more


class Link(NamedTuple):
    isend: int
    irecv: int
    wait: int
    comm: int
    int64: int
    requests: Pointer
    status: Pointer
    tally: Pointer  # requests pending; messages and bytes sent


@cache
def _duplicate_key() -> int:
    from mpi4py import MPI

    return MPI.Comm.Create_keyval(delete_fn=lambda comm, key, duplicate: duplicate.Free())


@cache
def _address_of(name: str) -> int:
    """In the linker's order, so that a preloaded profiler comes before the library."""
    from mpi4py import MPI

    function = getattr(ctypes.CDLL(None), name, None) or getattr(ctypes.CDLL(MPI.__file__), name)
    return ctypes.cast(function, ctypes.c_void_p).value or 0


def connect(comm: Comm | None) -> Link:
    """Collective. Messages use a duplicate of `comm` that lives as long as it does."""
    buffers = np.zeros(64, np.int64), np.zeros(16, np.int64), np.zeros(3, np.int64)
    if comm is None or comm.size == 1:
        return Link(0, 0, 0, 0, 0, *buffers)
    from mpi4py import MPI

    duplicate: Any = comm.Get_attr(_duplicate_key())
    if duplicate is None:
        duplicate = comm.Dup()
        duplicate.Set_errhandler(MPI.ERRORS_ARE_FATAL)  # compiled code reads no return codes
        comm.Set_attr(_duplicate_key(), duplicate)
    isend, irecv, wait = map(_address_of, ("MPI_Isend", "MPI_Irecv", "MPI_Wait"))
    handles = [ctypes.c_int64(owner.handle).value for owner in (duplicate, MPI.INT64_T)]
    return Link(isend, irecv, wait, handles[0], handles[1], *buffers)


@operation
def _call(function: Any, words: Any) -> Any:
    """Call the C function at this address with a tuple of word-sized arguments."""

    def emit(_: Any, builder: Any, target: Any, packed: Any) -> Any:
        values = [builder.extract_value(packed, i) for i in range(len(words))]
        signature = ir.FunctionType(ir.IntType(32), [value.type for value in values])
        return builder.call(builder.inttoptr(target, signature.as_pointer()), values)

    return types.int32, emit


@inline
def _post(link: Link, function: int, buffer: Pointer, count: int, peer: int, tag: int) -> None:
    start = address(buffer)
    words = (address(shifted(buffer, count)) - start + 7) >> 3
    request = address(shifted(link.requests, link.tally[PENDING]))
    _call(function, (start, words, link.int64, peer, tag, link.comm, request))
    link.tally[PENDING] += 1


@inline
def send(link: Link, buffer: Pointer, count: int, peer: int, tag: int) -> None:
    """Start sending `count` elements, rounded up to 8 bytes."""
    _post(link, link.isend, buffer, count, peer, tag)
    link.tally[MESSAGES] += 1
    link.tally[BYTES] += address(shifted(buffer, count)) - address(buffer)


@inline
def receive(link: Link, buffer: Pointer, room: int, peer: int, tag: int) -> None:
    """Start receiving at most `room` elements, rounded up to 8 bytes."""
    _post(link, link.irecv, buffer, min(room, _LARGEST_COUNT), peer, tag)


@inline
def wait(link: Link) -> None:
    """Until all that was started has finished."""
    for request in range(link.tally[PENDING]):
        _call(link.wait, (address(shifted(link.requests, request)), address(link.status)))
    link.tally[PENDING] = 0
