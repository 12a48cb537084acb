"""A kernel with its arguments, parted into what its code depends on and its parameters.

Python's own integers and booleans are compiled in, so that branches on them vanish. Arrays and
other numbers are parameters.
"""

from collections.abc import Iterable
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from gmm_mpi.rules.jit import Function

THREADS = 128  # in a block


class Slot(NamedTuple):
    """What the code depends on, of an argument that is a parameter."""

    dtype: np.dtype
    is_array: bool


class Variant(NamedTuple):
    """All that a kernel's code depends on."""

    kernel: Function
    form: tuple  # its arguments, with a Slot for each parameter
    registers: int  # the most that a thread may take, or 0 for any number

    @property
    def key(self) -> tuple[str, Any]:
        """A name, and what tells it from others of that name in any process."""
        return self.kernel.__name__, (self.registers, self.form)


class Team(NamedTuple):
    """Likewise, for the code by which a block takes one chain through several steps."""

    # Each kernel, and where `form` has its threads for a chain and then its parameters.
    stages: tuple[tuple[Variant, tuple[int, ...]], ...]
    form: tuple[Slot, ...]  # first the steps, the scratch array, and a chain's bytes of that
    registers: int

    @property
    def key(self) -> tuple[str, Any]:
        return "team", (self.registers, [(variant.key, places) for variant, places in self.stages])


class Launch(NamedTuple):
    variant: Variant | Team
    threads: int
    parameters: list[Any]
    shared_bytes: int = 0  # of each block


def _form_of(x: Any, parameters: list[Any]) -> Any:
    if isinstance(x, tuple):
        return getattr(x, "_make", tuple)([_form_of(member, parameters) for member in x])
    if isinstance(x, int):
        return x
    parameters.append(x := np.float64(x) if isinstance(x, float) else x)
    return Slot(x.dtype, x.ndim > 0)


def launch(kernel: Function, threads: int, *arguments: Any, registers: int = 0) -> Launch:
    """Of `kernel(thread, *arguments)`, for each thread below `threads`."""
    parameters: list[Any] = []
    variant = Variant(kernel, _form_of(arguments, parameters), registers)
    return Launch(variant, int(threads), parameters)


def in_teams(
    step: Iterable[Launch], chains: int, steps: int, scratch: NDArray, registers: int
) -> Launch:
    """One that does the same as the launches of `step`, so many times over.

    Each must number its threads chain by chain, and touch no other chain's memory. `scratch` has a
    row for each chain, and holds nothing between steps. The block's own memory stands in for it.
    """
    # Kernels share most parameters, and a launch has room for few.
    room = scratch[0].nbytes
    shared: dict[int, Any] = {id(x): x for x in (np.int64(steps), scratch, np.int64(room))}
    stages: list[Any] = []
    for variant, threads, parameters, _ in step:
        own = [np.int32(threads // chains), *parameters]
        shared |= {id(x): x for x in own}
        places = {key: place for place, key in enumerate(shared)}
        stages.append((variant, tuple(places[id(x)] for x in own)))
    form = _form_of(tuple(shared.values()), parameters := [])
    return Launch(Team(tuple(stages), form, registers), chains * THREADS, parameters, room)
