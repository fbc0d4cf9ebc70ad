"""A run's epochs and results, for TensorBoard and, under `log_wandb`, for W&B. Both write into the run's folder."""

import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from functools import cached_property
from typing import Any

from tensorboard.compat.proto.event_pb2 import Event
from tensorboard.compat.proto.summary_pb2 import Summary
from tensorboard.summary.writer.record_writer import RecordWriter

from recbole_ext.config import ExtConfig
from recbole_ext.errors import UserError, quoted
from recbole_ext.nn.processes import rank
from recbole_ext.runs.folder import Run


@contextmanager
def tracked(config: ExtConfig, run: Run) -> Iterator[None]:
    """Record each epoch that trains within the block, and at its end the results of a run that has finished."""
    if rank() or run.finished:
        yield
        return
    with ExitStack() as closing:
        tracker = _Tracker(config, run, closing)
        config.watchers.append(tracker.add_epoch)
        closing.callback(config.watchers.remove, tracker.add_epoch)
        yield
        if run.finished:
            tracker.add_results(run.metrics)


class _Tracker:
    def __init__(self, config: ExtConfig, run: Run, closing: ExitStack) -> None:
        self.config, self.run, self.closing = config, run, closing
        self.wandb = self._start_wandb() if config["log_wandb"] else None

    def add_epoch(self, stage: str, entry: dict[str, Any]) -> None:
        figures = {f"{stage or 'train'}/{name}": entry[name] for name in ("loss", "seconds")}
        figures |= {f"valid/{self.config['valid_metric'].lower()}": entry["valid"]} if "valid" in entry else {}
        self._write(figures, entry["epoch"])
        if self.wandb:
            self.wandb.log(figures | {"epoch": entry["epoch"]})

    def add_results(self, metrics: dict[str, Any]) -> None:
        parts = {"best_valid": metrics["valid"], "test": metrics["test"], "test_unmasked": metrics["test_unmasked"]}
        figures = {f"{part}/{name}": value for part, values in parts.items() for name, value in values.items()}
        self._write(figures, metrics["timing"]["best_epoch"])
        if self.wandb:
            self.wandb.summary.update(figures)

    def _write(self, figures: dict[str, float], epoch: int) -> None:
        values = [Summary.Value(tag=name, simple_value=value) for name, value in figures.items() if value is not None]
        self.records.write(Event(wall_time=time.time(), step=epoch, summary=Summary(value=values)).SerializeToString())
        self.records.flush()

    @cached_property
    def records(self) -> RecordWriter:
        """torch's SummaryWriter writes from a thread, where a full disk would end in a traceback."""
        (folder := self.run.path / "tensorboard").mkdir(exist_ok=True)
        records = RecordWriter(
            self.closing.enter_context((folder / f"events.out.tfevents.{time.time_ns()}").open("wb"))
        )
        records.write(Event(wall_time=time.time(), file_version="brain.Event:2").SerializeToString())
        return records

    def _start_wandb(self) -> Any:
        """As in RecBole, a W&B run that the calling program has begun is used, and left for it to finish."""
        import wandb

        active = wandb.run
        if active is None:
            project, settings = self.config["wandb_project"], self.config.settings.saved_values
            try:
                active = wandb.init(project=project, name=self.run.path.name, dir=self.run.path, config=settings)
            except wandb.Error as error:
                raise UserError(
                    f"W&B did not start ({quoted(str(error))}). Run `wandb login`, or set WANDB_MODE=offline."
                ) from error

            @self.closing.push
            def finish(failure: Any, *_: Any) -> None:
                active.finish(exit_code=int(failure is not None))

        active.define_metric("*", step_metric="epoch")
        return active
