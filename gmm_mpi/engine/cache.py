"""Compiled kernels, kept in memory and on disk under a name that says all they depend on.

Numba's own cache misses changes to callees in other files, trusts a truncated file, and keeps an
index in which two kinds of processor can swap their code. Here a kernel is one checksummed file.
"""

import hashlib
import os
import pickle
import platform
import secrets
import sys
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple

import llvmlite
import numba
from llvmlite.binding import get_host_cpu_name
from numba.core.caching import NullCache
from numba.core.codegen import get_host_cpu_features
from numba.core.compiler import CompileResult
from numba.core.serialize import dumps

DIGEST_BYTES = 32
SOURCES = (
    "rules/*.py",
    "engine/*.py",
    "[cg]pu/**/*.py",
    "model/wells.py",
    "updates.py",
    "measurements.py",
)


class Processor(NamedTuple):
    name: str
    features: str


# As Numba compiles for it, which the user may have restricted.
PROCESSOR = Processor(
    numba.config.CPU_NAME or get_host_cpu_name(),
    get_host_cpu_features() if numba.config.CPU_FEATURES is None else numba.config.CPU_FEATURES,
)
# Processes that agree in this can run each other's kernels.
TARGET = repr((PROCESSOR, platform.machine(), sys.version, numba.__version__, llvmlite.__version__))
LOADED: dict[str, bytes] = {}  # by file name


def has_feature(name: str) -> bool:
    return f"+{name}" in PROCESSOR.features.split(",")


@cache
def _folder() -> Path:
    from platformdirs import user_cache_path

    package = Path(__file__).parents[1]
    sources = sorted(path for pattern in SOURCES for path in package.glob(pattern))
    version = hashlib.sha256(b"".join(path.read_bytes() for path in sources)).hexdigest()[:16]
    return Path(os.environ.get("NUMBA_CACHE_DIR") or user_cache_path("gmm_mpi")) / version


def _read(name: str) -> bytes | None:
    with suppress(OSError):
        data = (_folder() / name).read_bytes()
        if hashlib.sha256(code := data[DIGEST_BYTES:]).digest() == data[:DIGEST_BYTES]:
            return code
    return None


def _write(name: str, code: bytes) -> None:
    """A full or read-only disk only means compiling again next time."""
    draft = _folder() / f"{name}.{secrets.token_hex(8)}"
    with suppress(OSError):
        try:
            draft.parent.mkdir(parents=True, exist_ok=True)
            draft.write_bytes(hashlib.sha256(code).digest() + code)
            draft.replace(_folder() / name)
        finally:
            draft.unlink(missing_ok=True)


def _name(function: str, inputs: Any) -> str:
    return f"{function}-{hashlib.sha256(f'{TARGET}{inputs}'.encode()).hexdigest()[:32]}"


def kept(function: str, inputs: Any, make: Callable[[], bytes]) -> bytes:
    """What `make` gave for these inputs: in this process, in an earlier one, or else now."""
    name = _name(function, inputs)
    if not (code := LOADED.get(name) or _read(name)):
        _write(name, code := make())
    LOADED[name] = code
    return code


class KernelCache(NullCache):
    """Takes the place of a Numba dispatcher's own."""

    def __init__(self, function: str) -> None:
        self.function = function

    def load_overload(self, signature: Any, context: Any) -> Any:
        name = _name(self.function, signature)
        if not (code := LOADED.get(name) or _read(name)):
            return None
        LOADED[name] = code
        return CompileResult._rebuild(context, *pickle.loads(code))

    def save_overload(self, signature: Any, result: Any) -> None:
        name = _name(self.function, signature)
        LOADED[name] = dumps(result._reduce())
        _write(name, LOADED[name])
