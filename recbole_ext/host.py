"""The process that we run in: borrowing its global state, and tuning it when it is our own."""

import ctypes
import os
import platform
import random
import signal
import sys
import threading
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, redirect_stdout

M_TRIM_THRESHOLD, M_MMAP_THRESHOLD = -1, -3  # from malloc.h
# Each is read once, when its library is first used. A user's own value stands.
ENVIRONMENT = {
    "OMP_WAIT_POLICY": "PASSIVE",  # a thread that spins while it waits keeps the core from the one that it waits for
    # oneDNN keeps a kernel for each of 1,024 shapes, and packed batches vary: that would fill a gigabyte.
    **dict.fromkeys(("ONEDNN_PRIMITIVE_CACHE_CAPACITY", "LRU_CACHE_CAPACITY"), "192"),
}
_TURN = threading.RLock()


def own_process() -> None:
    """Set what cannot be undone, so only commands call it."""
    os.environ.update(ENVIRONMENT | dict(os.environ))
    if _has_glibc():  # by default it returns each batch's tensors to the system
        mallopt = ctypes.CDLL(None).mallopt
        mallopt(M_MMAP_THRESHOLD, 2**25)  # the most that glibc takes
        mallopt(M_TRIM_THRESHOLD, 2**29)


def release_memory() -> None:
    """Give back what the allocator has kept, before a stage that asks for blocks of other sizes."""
    if _has_glibc():
        ctypes.CDLL(None).malloc_trim(0)


def _has_glibc() -> bool:
    return platform.libc_ver()[0] == "glibc"


@contextmanager
def interruptible() -> Iterator[list[int]]:
    """Within the block, SIGTERM and SIGHUP act as Ctrl-C. Yields the signals received.

    Whatever error follows one is that interruption, which DuckDB and a half-done import report as their own.
    """
    received: list[int] = []
    latest = -1.0

    def interrupt(number: int, _frame: object) -> None:
        nonlocal latest
        received.append(number)
        if time.monotonic() - latest > 1:  # `timeout` sends two at once, and the second would cut the clean-up short
            latest = time.monotonic()
            raise KeyboardInterrupt

    with ExitStack() as undo:
        for name in ("SIGINT", "SIGTERM", "SIGHUP") if threading.current_thread() is threading.main_thread() else ():
            number = getattr(signal, name, None)
            if number and signal.getsignal(number) in (signal.SIG_DFL, signal.default_int_handler):  # not under nohup
                undo.callback(signal.signal, number, signal.signal(number, interrupt))
        try:
            yield received
        except Exception as error:
            if received:
                raise KeyboardInterrupt from error
            raise


def usable_cores() -> int:
    """Those that the affinity mask and a container's quota allow. Torch itself knows no quota."""
    from joblib import cpu_count

    return cpu_count()


@contextmanager
def borrowed() -> Iterator[None]:
    """Within the block, the random generators and torch's switches are ours. Other threads wait for their turn.

    What a model prints goes to standard error, because it is no result.
    """
    with _TURN, ExitStack() as undo:
        for name in ENVIRONMENT.keys() - os.environ.keys():
            os.environ[name] = ENVIRONMENT[name]
            undo.callback(os.environ.pop, name, None)
        import numpy as np
        import torch

        undo.enter_context(
            torch.random.fork_rng(range(torch.cuda.device_count()) if torch.cuda.is_initialized() else [])
        )
        undo.callback(random.setstate, random.getstate())
        undo.callback(np.random.set_state, np.random.get_state())
        for flag in ("benchmark", "deterministic"):
            undo.callback(setattr, torch.backends.cudnn, flag, getattr(torch.backends.cudnn, flag))
        undo.callback(torch.set_num_threads, torch.get_num_threads())
        undo.callback(torch.set_anomaly_enabled, torch.is_anomaly_enabled(), torch.is_anomaly_check_nan_enabled())
        undo.enter_context(redirect_stdout(sys.stderr))
        yield
