"""Runs the command line, after arranging the faults that the first argument lists."""

import itertools
import os
import resource
import signal
import sys
import time
from contextlib import suppress
from types import SimpleNamespace

import h5py
from mpi4py import MPI

from gmm_mpi.campaign.running_chain import RunningChain
from gmm_mpi.cli import main
from gmm_mpi.store.directory import OutputDirectory
from gmm_mpi.store.writer import Draft

WORLD = MPI.COMM_WORLD
IS_LAST = WORLD.rank == WORLD.size - 1


def before_call(owner, method, count, action):
    calls, original = itertools.count(1), getattr(owner, method)

    def patched(*arguments):
        if next(calls) == count:
            action()
        return original(*arguments)

    setattr(owner, method, patched)


def serial_h5py():
    h5py.get_config = lambda: SimpleNamespace(mpi=False)


def signal_to_one_rank():
    advance = RunningChain.advance
    RunningChain.advance = lambda job, _: advance(job, 5)  # so that the study cannot end first
    if IS_LAST:
        before_call(RunningChain, "advance", 20, lambda: os.kill(os.getpid(), signal.SIGUSR1))


def exception_on_one_rank():
    if IS_LAST:
        before_call(RunningChain, "advance", 8, lambda: 1 / 0)


def skewed_clocks():
    """The last rank's run a year ahead, and three times as fast."""

    def skewed(clock):
        return lambda: 3 * clock() + 3e7

    for name in ("time", "monotonic", "perf_counter") * IS_LAST:
        setattr(time, name, skewed(getattr(time, name)))


def quota():
    """The disk has room, but files cannot grow."""
    before_call(
        OutputDirectory, "commit", 3, lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (999, 999))
    )


def fill_the_disk():
    if WORLD.rank == 0:
        with suppress(OSError), open("filler", "wb", buffering=0) as file:
            while True:
                file.write(bytes(4096))
    WORLD.Barrier()


def disk_full_between_commits():
    before_call(OutputDirectory, "commit", 5, fill_the_disk)


def disk_full_within_a_commit():
    before_call(Draft, "write", 5, fill_the_disk)


for fault in filter(None, sys.argv.pop(1).split(",")):
    globals()[fault]()
main()
