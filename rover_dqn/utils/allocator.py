"""Allocator and garbage collector tuning for this package's own executables."""

import ctypes
import gc

# Parameters of mallopt, from malloc.h.
_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD = -1, -3


def tune_allocator() -> None:
    """Raise the thresholds of malloc and the garbage collector, for the whole process."""
    # By default glibc returns each frame's buffers to the kernel, so the next frame causes page
    # faults. For a 640x480 frame they take longer than inference does. The trim threshold
    # also exceeds the temporary tensors of an update on Atari frames.
    libc = ctypes.CDLL(None)
    libc.mallopt(_M_TRIM_THRESHOLD, 512 << 20)
    libc.mallopt(_M_MMAP_THRESHOLD, 32 << 20)
    # Garbage collection during the import of PyTorch is a large fraction of a short run. The
    # collection at exit must stay enabled, or Triton prints a long list of leaks.
    gc.set_threshold(50_000)
