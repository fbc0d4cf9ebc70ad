"""A folder of runs that comparisons share. Each missing run is made in a process of its own."""

import logging
import os
import shutil
import signal
import subprocess
import time
from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import cache, partial
from pathlib import Path

from filelock import BaseFileLock, FileLock, Timeout

from recbole_ext.comparison import worker
from recbole_ext.comparison.plan import Entry, Job
from recbole_ext.host import usable_cores
from recbole_ext.runs.api import carry_out, evaluate, resume
from recbole_ext.runs.folder import LOG, Run
from recbole_ext.settings.keys import keys_for
from recbole_ext.settings.resolve import Settings
from recbole_ext.settings.roles import Role

log = logging.getLogger(__name__)
POLL_SECONDS = 0.1


@dataclass(frozen=True)
class _Started:
    job: Job
    process: subprocess.Popen[bytes]
    claim: BaseFileLock
    began: float
    gpu: int | None


class Pool:
    """`failures` holds the cause, by the job's name, of each run that could not be finished."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self.failures: dict[str, str] = {}
        self._labels: dict[str, str] = {}

    def run_of(self, job: Job) -> Run:
        return Run(self.path / job.name)

    def complete(self, entries: Iterable[Entry], at_once: int) -> None:
        """Finish the entries' jobs, in order. One that another process is at is left to it, and waited for."""
        distinct: dict[str, Job] = {}
        for entry in entries:
            for seed, job in entry.jobs.items():
                distinct.setdefault(job.name, job)
                self._labels.setdefault(job.name, f"{entry.label} on {entry.dataset}, seed {seed}")
        waiting = [job for job in distinct.values() if not self.run_of(job).finished]
        log.info("%d of %d runs are already finished in %s.", len(distinct) - len(waiting), len(distinct), self.path)
        (self.path / ".work").mkdir(parents=True, exist_ok=True)
        environment = _environment(min(at_once, len(waiting)))
        running: list[_Started] = []
        try:
            while waiting or running:
                for started in [each for each in running if each.process.poll() is not None]:
                    running.remove(started)
                    self._conclude(started)
                for job in list(waiting):
                    if job.source and job.source.name in self.failures:
                        self.failures[job.name] = "the run that it evaluates failed"
                    elif len(running) >= at_once or not (claim := self._claim(job)):
                        continue
                    elif self.run_of(job).finished:
                        claim.release()
                    else:
                        gpu = _freest_gpu(job.settings, [each.gpu for each in running]) if at_once > 1 else None
                        running.append(_Started(job, self._start(job, environment, gpu), claim, time.monotonic(), gpu))
                    waiting.remove(job)
                time.sleep(POLL_SECONDS)
        finally:
            for started in running:
                started.process.kill()  # its last complete epoch is on disk
                started.process.wait()
                started.claim.release()

    def _work_file(self, job: Job, suffix: str) -> Path:
        return self.path / ".work" / f"{job.name}.{suffix}"

    def _claim(self, job: Job) -> BaseFileLock | None:
        """The right to start the job, unless it must wait for its source or for another process."""
        if job.source and not self.run_of(job.source).finished:
            return None
        claim, folder = FileLock(self._work_file(job, "lock"), timeout=0), self.run_of(job).path
        try:
            claim.acquire()
            if folder.is_dir():  # a run may outlive the comparison that started it
                with FileLock(folder / ".lock", timeout=0):
                    pass
        except Timeout:
            claim.release()
            return None
        return claim

    def _start(self, job: Job, environment: dict[str, str], gpu: int | None) -> subprocess.Popen[bytes]:
        run, settings = self.run_of(job), job.settings
        if gpu is not None:
            settings = replace(settings, values=settings.values | {"gpu_id": str(gpu)})
        options = {key: settings.values[key] for key in keys_for(Role.MACHINE)} | settings.code
        if job.source:
            changes = {key: settings.values[key] for key in job.changes} | {"output_dir": run.path}
            call = partial(evaluate, self.run_of(job.source).path, **options | changes)
        else:
            call = partial(resume, run.path, **options) if run.checkpoints else partial(carry_out, settings, run)
        log.info("Starting %s; see %s", self._labels[job.name], run.path / LOG)
        with self._work_file(job, "log").open("wb") as output:
            return worker.start(call, output, environment)

    def _conclude(self, started: _Started) -> None:
        job, run, label = started.job, self.run_of(started.job), self._labels[started.job.name]
        if job.current_name() != job.name:  # it must never be reused under that name
            shutil.rmtree(run.path, ignore_errors=True)
            self.failures[job.name] = "its data or model file changed during the comparison"
        elif not run.finished:
            self.failures[job.name] = _cause(started.process.returncode, self._work_file(job, "log"))
        if job.name in self.failures:
            log.warning("%s failed: %s (see %s)", label, self.failures[job.name], self._work_file(job, "log"))
        else:
            log.info("Finished %s in %.1f s.", label, time.monotonic() - started.began)
            self._work_file(job, "log").unlink()
        started.claim.release()


def _environment(processes: int) -> dict[str, str]:
    """Divide the threads among the processes. A run's own `threads` setting overrules this."""
    if processes < 2:
        return dict(os.environ)
    limit = os.environ.get("OMP_NUM_THREADS", "")
    each = max(1, (int(limit) if limit.isdigit() else usable_cores()) // processes)
    return dict(os.environ) | dict.fromkeys(("OMP_NUM_THREADS", "MKL_NUM_THREADS"), str(each))


def _freest_gpu(settings: Settings, taken: list[int | None]) -> int | None:
    """Among those that `gpu_id` lists, or else all that are visible, the GPU with the fewest runs."""
    listed = settings.values["gpu_id"]
    if not settings.values["use_gpu"] or listed == "":
        return None
    gpus = [int(each) for each in (listed.split(",") if isinstance(listed, str) else listed or ())]
    return min(gpus or range(_visible_gpus()), key=taken.count, default=None)


@cache
def _visible_gpus() -> int:
    import torch

    return torch.cuda.device_count()


def _cause(status: int, output: Path) -> str:
    if status < 0:
        return f"killed by signal {-status}" + ", perhaps for lack of memory" * (-status == signal.SIGKILL)
    if status == worker.REFUSED:
        return " ".join(worker.message_in(output.read_bytes()).split()).rstrip(".")
    lines = worker.message_in(output.read_bytes()).splitlines()
    return (
        lines[-1][:300].rstrip(".") if any(line.startswith("Traceback") for line in lines) else f"exit status {status}"
    )
