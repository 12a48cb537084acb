"""A stand-in for CuPy 14, as strict as it is, whose GPU is the emulator.

Its arrays do not mix with NumPy's, and answer only to functions that CuPy has. MOCK_GPUS is the
number of GPUs.
"""

import os
from types import SimpleNamespace

import numpy as np
from numpy.lib.mixins import NDArrayOperatorsMixin

from gmm_mpi.gpu import cuda as product
from gmm_mpi.gpu import emulator, launches

FUNCTIONS = [
    "abs",
    "absolute",
    "add",
    "asarray",
    "bincount",
    "concatenate",
    "divide",
    "exp",
    "greater",
    "irfft",
    "less",
    "log",
    "matmul",
    "maximum",
    "minimum",
    "multiply",
    "negative",
    "norm",
    "power",
    "rfft",
    "sqrt",
    "square",
    "stack",
    "subtract",
    "vander",
    "where",
]
METHODS = [
    "astype",
    "copy",
    "max",
    "mean",
    "min",
    "ravel",
    "reshape",
    "sum",
    "swapaxes",
    "take",
    "transpose",
    "T",
]
state = SimpleNamespace(device=0, capture=None, graphs=0, fetched=0, functions=set())


def _inner(x):
    if isinstance(x, np.ndarray):
        raise TypeError("Unsupported type <class 'numpy.ndarray'>")
    return type(x)(map(_inner, x)) if type(x) in (list, tuple) else getattr(x, "on_device", x)


def _call(function, *args, **options):
    result = function(*_inner(args), **{key: _inner(x) for key, x in options.items()})
    return ndarray(np.asarray(result))


class ndarray(NDArrayOperatorsMixin):
    def __init__(self, values):
        self.on_device = values
        self.shape, self.ndim, self.size = values.shape, values.ndim, values.size
        self.dtype, self.nbytes = values.dtype, values.nbytes

    def __array__(self, *args, **options):
        raise TypeError("Implicit conversion to a NumPy array is not allowed.")

    def __array_ufunc__(self, ufunc, method, *args, **options):
        return self.__array_function__(ufunc, (), args, options)

    def __array_function__(self, function, types, args, options):
        state.functions.add(function.__name__)
        if function.__name__ not in FUNCTIONS:
            return NotImplemented
        return asarray(*args) if function is np.asarray else _call(function, *args, **options)

    def __getattr__(self, name):
        if name not in METHODS:
            raise AttributeError(name)
        found = getattr(self.on_device, name)
        return (lambda *a, **k: _call(found, *a, **k)) if callable(found) else ndarray(found)

    def __getitem__(self, index):
        return _call(self.on_device.__getitem__, index)

    def __setitem__(self, index, values):
        self.on_device[_inner(index)] = _inner(values)

    def __len__(self):
        return len(self.on_device)

    def __iter__(self):
        return (self[i] for i in range(len(self)))

    def __bool__(self):
        return bool(self.on_device)

    def __float__(self):
        return float(self.on_device)


def zeros(shape, dtype):
    return ndarray(np.zeros(shape, dtype))


def asarray(values, dtype=None):
    return values if isinstance(values, ndarray) else ndarray(np.array(values, dtype))


def asnumpy(array):
    assert state.capture is None, "no transfer during a capture"
    state.fetched += array.on_device.nbytes
    return array.on_device.copy()


def get_default_memory_pool():
    return SimpleNamespace(free_bytes=lambda: 0)


class Device:
    compute_capability, mem_info = "90", (8e9, 8e9)

    def __init__(self, number=None):
        self.id = state.device if number is None else number
        self.pci_bus_id = f"0000:{self.id:02x}:00.0"

    def use(self):
        state.device = self.id


class Module:
    def load(self, code):
        assert state.capture is None, "modules are loaded before a capture"
        self.variant = VARIANTS[code]

    def get_function(self, name):
        def function(grid, block, arguments, shared_mem):
            count, *parameters = (getattr(x, "on_device", x) for x in arguments)
            assert name == "entry" and block == (launches.THREADS,)
            assert 0 <= grid[0] * block[0] - count < block[0] and count.dtype == np.int64
            assert shared_mem <= 48 * 1024 and 8 * len(arguments) <= 4096
            assert all(x.flags.c_contiguous for x in parameters)
            assert not any(isinstance(x, np.ndarray) for x in arguments)
            launch = launches.Launch(self.variant, count, parameters)
            if state.capture is None:
                return emulator.EMULATOR.prepare([launch])()
            return state.capture.append(launch)

        return function


class Stream:
    def __init__(self, non_blocking):
        assert non_blocking

    def __enter__(self):
        return self

    def __exit__(self, *error):
        state.capture = None

    def begin_capture(self):
        state.capture = []

    def end_capture(self):
        replay = emulator.EMULATOR.prepare(state.capture)

        def launch():
            state.graphs += 1
            replay()

        return SimpleNamespace(launch=launch)


def _count():
    if not (count := int(os.environ.get("MOCK_GPUS", 1))):
        raise RuntimeError("cudaErrorNoDevice: no CUDA-capable device is detected")
    return count


def _token(variant, capability):
    """In the place of PTX, which nothing here could run."""
    VARIANTS[code := repr(variant).encode()] = variant
    return code


VARIANTS, product.ptx = {}, _token
cuda = SimpleNamespace(
    Device=Device,
    Stream=Stream,
    function=SimpleNamespace(Module=Module),
    runtime=SimpleNamespace(
        getDeviceCount=_count, getDeviceProperties=lambda number: {"name": b"Mock %d" % number}
    ),
)
