"""The processes that torchrun starts. Only the first has the run's folder, so their machines need share no disk."""

from __future__ import annotations

import atexit
import logging
import os
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from typing import Any, TypeVar

from recbole_ext.errors import UserError
from recbole_ext.files import scratch_folder
from recbole_ext.runs.folder import CONFIG, Run

Result = TypeVar("Result")


def several() -> bool:
    return int(os.environ.get("WORLD_SIZE", 1)) > 1


def is_first() -> bool:
    return not several() or os.environ["RANK"] == "0"


def join() -> Any:
    """Meet the other processes, if there are any, and return `torch.distributed`."""
    from torch import cuda, distributed

    if several() and not distributed.is_initialized():
        on_gpus = cuda.is_available() and distributed.is_nccl_available()
        distributed.init_process_group("cpu:gloo,cuda:nccl" if on_gpus else "gloo")
        atexit.register(distributed.destroy_process_group)
    return distributed


def by_first(call: Callable[[], Result]) -> Result:
    """The first process makes the call, and all get its result or its refusal."""
    if not several():
        return call()
    distributed = join()
    outcome: list[Any] = [None]
    if is_first():
        try:
            outcome = [call()]
        except (UserError, OSError) as error:
            outcome = [error]
    distributed.broadcast_object_list(outcome)
    if isinstance(outcome[0], Exception):
        raise outcome[0]
    return outcome[0]


def require_alike(basis: dict[str, Any]) -> None:
    """Each node reads its own files and its own command, and a difference would spoil the run unseen."""
    if not several():
        return
    every: list[Any] = [None] * join().get_world_size()
    join().all_gather_object(every, basis)
    for rank, other in enumerate(every):
        if differing := [key for key in every[0] | other if other.get(key) != every[0].get(key)]:
            raise UserError(
                f"Process {rank} differs from the first in: {', '.join(differing[:6])}. "
                "Give every node the same command, and a copy of the same dataset."
            )


@contextmanager
def holding(run: Run) -> Iterator[None]:
    """The first process holds the folder, and alone tells of the run."""
    with ExitStack() as stack:
        by_first(lambda: stack.enter_context(run.held()))
        if not is_first():
            logging.getLogger("recbole_ext").setLevel(logging.ERROR)
        yield


@contextmanager
def mirrored(run: Run) -> Iterator[Run]:
    """The run, for reading. The processes but the first get a temporary copy of its settings, figures and weights."""

    def contents() -> dict[str, bytes]:
        paths = (path for pattern in (CONFIG, "*.json", "*.pt") for path in run.path.glob(pattern))
        return {path.name: path.read_bytes() for path in paths if several()}

    files = by_first(contents)
    with ExitStack() as stack:
        if not is_first():
            run = Run(stack.enter_context(scratch_folder()))
            for name in files:
                (run.path / name).write_bytes(files[name])
        files.clear()
        yield run
