"""Process-wide settings for memory: what is freed stays at hand, and caches of kernels stay small."""

import ctypes
import os
import platform
from functools import cache

M_TRIM_THRESHOLD, M_MMAP_THRESHOLD = -1, -3  # from malloc.h


@cache
def keep_freed_memory() -> None:
    """By default glibc returns each batch's tensors to the system, and faults them in again."""
    if platform.libc_ver()[0] == "glibc":
        mallopt = ctypes.CDLL(None).mallopt
        mallopt(M_MMAP_THRESHOLD, 2**25)  # the most that glibc takes
        mallopt(M_TRIM_THRESHOLD, 2**29)


def bound_kernel_caches() -> None:
    """oneDNN keeps a bfloat16 kernel for each of 1,024 shapes, and packed batches vary: that would fill a gigabyte."""
    for variable in ("ONEDNN_PRIMITIVE_CACHE_CAPACITY", "LRU_CACHE_CAPACITY"):
        os.environ.setdefault(variable, "192")
