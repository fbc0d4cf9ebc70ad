"""The processes that torchrun starts. Only the first has the run's folder, so their machines need share no disk."""

import atexit
import logging
import os
import re
import secrets
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any

from recbole_ext.errors import UserError
from recbole_ext.files import scratch_folder
from recbole_ext.runs.folder import CONFIG, FINGERPRINT, Run

_LOST = (
    "Another process of this run has stopped, or cannot be reached. To go on from the last complete epoch, "
    "start the same command on every node, with the run's folder as --output_dir."
)


def several() -> bool:
    return int(os.environ.get("WORLD_SIZE", 1)) > 1


def is_first() -> bool:
    return not several() or os.environ["RANK"] == "0"


def join() -> Any:
    """Meet the other processes, if there are any, and return `torch.distributed`."""
    from torch import cuda, distributed

    if several() and not distributed.is_initialized():
        backend = "cpu:gloo,cuda:nccl" if cuda.is_available() and distributed.is_nccl_available() else "gloo"
        store, rank, size = next(distributed.rendezvous("env://"))
        own = distributed.PrefixStore(_name_of_attempt(store, rank, size), store)
        distributed.init_process_group(backend, store=own, rank=rank, world_size=size)
        atexit.register(distributed.destroy_process_group)
    return distributed


def _name_of_attempt(store: Any, rank: int, size: int) -> str:
    """A new name that the living processes share. After a restart, the store still holds dead ones' addresses."""
    token = secrets.token_hex(8)
    if rank:
        store.set(f"asking/{rank}", token)
        name = store.get(f"answer/{token}").decode()
        store.add(f"joined/{name}", 1)
        return name
    deadline = time.monotonic() + store.timeout.total_seconds()
    while store.add(f"joined/{token}", 0) < size - 1:
        if time.monotonic() > deadline:
            raise UserError(_LOST)
        for asker in store.multi_get([f"asking/{other}" for other in range(1, size)]):
            store.set(f"answer/{asker.decode()}", token)
        time.sleep(0.05)
    return token


@contextmanager
def in_touch() -> Iterator[None]:
    """Tell of a lost process in our words."""
    try:
        yield
    except RuntimeError as error:
        if several() and re.search("^Dist|[Gg]loo|NCCL|Connection (closed|reset)", f"{type(error).__name__} {error}"):
            raise UserError(_LOST) from error
        raise


@in_touch()
def by_first[Result](call: Callable[[], Result]) -> Result:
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
    files = by_first(lambda: _contents(run) if several() else {})
    with ExitStack() as stack:
        if not is_first():
            run = Run(stack.enter_context(scratch_folder()))
            _write(files, run)
        files.clear()
        yield run


@in_touch()
def bring_to_first(path: str | Path | None) -> None:
    """Copy an unfinished run to the first process from any other, because a restart may rank the nodes anew."""
    if not several():
        return
    run, distributed = Run(Path(path).expanduser()) if path else None, join()
    states: list[Any] = [None] * distributed.get_world_size()
    distributed.all_gather_object(
        states, run and ("finished" if run.finished else "begun" if run.started else "absent")
    )
    if run and states[0] == "absent" and "begun" in states and None not in states:
        files = [_contents(run) if distributed.get_rank() == states.index("begun") else {}]
        distributed.broadcast_object_list(files, states.index("begun"))
        by_first(run.check_free)
        by_first(lambda: _write(files[0], run))


def _contents(run: Run) -> dict[str, bytes]:
    """The fingerprint, which marks a folder as a run's, is last."""
    paths = (path for pattern in (CONFIG, "*.pt", "*.json") for path in run.path.glob(pattern))
    return {path.name: path.read_bytes() for path in sorted(paths, key=lambda path: path.name == FINGERPRINT)}


def _write(files: dict[str, bytes], run: Run) -> None:
    run.path.mkdir(parents=True, exist_ok=True)
    for name, content in files.items():
        (run.path / name).write_bytes(content)
