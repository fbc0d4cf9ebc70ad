"""The process that we run in: borrowing its global state, and tuning it when it is our own."""

from __future__ import annotations

import ctypes
import os
import platform
import random
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager, redirect_stdout

M_TRIM_THRESHOLD, M_MMAP_THRESHOLD = -1, -3  # from malloc.h
# oneDNN keeps a bfloat16 kernel for each of 1,024 shapes, and packed batches vary: that would fill a gigabyte.
KERNEL_CACHES = dict.fromkeys(("ONEDNN_PRIMITIVE_CACHE_CAPACITY", "LRU_CACHE_CAPACITY"), "192")
_TURN = threading.RLock()


def keep_freed_memory() -> None:
    """By default glibc returns each batch's tensors to the system. This cannot be undone, so only commands do it."""
    if platform.libc_ver()[0] == "glibc":
        mallopt = ctypes.CDLL(None).mallopt
        mallopt(M_MMAP_THRESHOLD, 2**25)  # the most that glibc takes
        mallopt(M_TRIM_THRESHOLD, 2**29)


@contextmanager
def borrowed() -> Iterator[None]:
    """Within the block, the random generators and torch's switches are ours. Other threads wait for their turn.

    What a model prints goes to standard error, because it is no result.
    """
    import numpy as np
    import torch

    cudnn = torch.backends.cudnn
    with _TURN, torch.random.fork_rng(range(torch.cuda.device_count()) if torch.cuda.is_initialized() else []):
        python_state, numpy_state = random.getstate(), np.random.get_state()
        flags, threads = (cudnn.benchmark, cudnn.deterministic), torch.get_num_threads()
        anomaly = torch.is_anomaly_enabled(), torch.is_anomaly_check_nan_enabled()
        added = {name: value for name, value in KERNEL_CACHES.items() if name not in os.environ}
        os.environ.update(added)
        try:
            with redirect_stdout(sys.stderr):
                yield
        finally:
            random.setstate(python_state)
            np.random.set_state(numpy_state)
            cudnn.benchmark, cudnn.deterministic = flags
            torch.set_num_threads(threads)
            torch.set_anomaly_enabled(*anomaly)
            for name in added:
                os.environ.pop(name, None)
