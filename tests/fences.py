"""Arrays that a kernel cannot leave without a segmentation fault."""

import ctypes
import mmap

import numpy as np

PAGE, protect = mmap.PAGESIZE, ctypes.CDLL(None).mprotect


def fenced(array, at_end):
    """A copy that ends at a forbidden page, or else begins at one."""
    room = -(-array.nbytes // PAGE) * PAGE
    pages = np.frombuffer(mmap.mmap(-1, room + 2 * PAGE), np.uint8)
    for fence in (0, PAGE + room):
        assert protect(ctypes.c_void_p(pages.ctypes.data + fence), PAGE, 0) == 0
    start = PAGE + (room - array.nbytes) * at_end
    copy = pages[start : start + array.nbytes].view(array.dtype).reshape(array.shape)
    copy[...] = array
    return copy
