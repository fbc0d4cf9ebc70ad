"""One run: train, resume or evaluate. Torch is imported only once the settings are known to be sound."""

import re
import shlex
import traceback
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from recbole_ext.errors import UserError
from recbole_ext.host import borrowed
from recbole_ext.logs import logging_to_terminal
from recbole_ext.runs import nodes
from recbole_ext.runs.folder import CURVES, Run
from recbole_ext.settings.keys import keys_for
from recbole_ext.settings.model_entries import RECBOLE
from recbole_ext.settings.resolve import (
    ConfigFiles,
    Settings,
    refuse_other_keys,
    resolve_call,
    resolve_saved,
    same_metrics,
)
from recbole_ext.settings.roles import Role


def train(model: Any = None, dataset: str | None = None, config_files: ConfigFiles = None, **options: Any) -> Run:
    """Train and test a model, given by name or as a class. `options` are any settings; they overrule the files."""
    settings = resolve_call(model, dataset, config_files, options)
    nodes.bring_to_first(settings.values["output_dir"])
    return carry_out(settings, nodes.by_first(lambda: Run.new(settings, restartable=nodes.several())))


def resume(run: str | Path, **options: Any) -> Run:
    """Go on from the last complete epoch, to the result that an uninterrupted run has. A finished run is left alone."""
    refuse_other_keys(options, keys_for(Role.MACHINE) | {"metrics"}, "resume")
    nodes.bring_to_first(run)
    started = nodes.by_first(lambda: Run.existing(run))
    saved, finished = nodes.by_first(lambda: (started.settings, started.finished))
    if finished:
        return started
    if not same_metrics(saved, options):
        raise UserError(f"resume takes metrics only to name the run's own again: {saved['metrics']}.")
    return carry_out(resolve_saved(saved, options), started, resuming=True)


def evaluate(run: str | Path, **options: Any) -> Run:
    """Test a run's model again under other serving or measuring settings, without training, into a new folder."""
    refuse_other_keys(options, keys_for(Role.MACHINE | Role.SERVING | Role.MEASURING) | {"output_dir"}, "evaluate")
    source, saved = nodes.by_first(lambda: _finished(run))
    changes = options | {"refit": False}
    settings = resolve_saved(saved, changes)
    target = nodes.by_first(lambda: Run.new(settings))
    with running(settings), nodes.mirrored(source) as source:
        from recbole_ext.runs import execution

        return execution.evaluate(settings, source, target, changes)


def _finished(path: str | Path) -> tuple[Run, dict[str, Any]]:
    run = Run.existing(path)
    if not run.finished:
        raise UserError(f"{run.path} is not finished. Go on with `recbole-ext resume {run.path}`.")
    if updates := run.metrics.get("updates"):
        raise UserError(
            f"{run.path} was updated with every event, so none is left to test on. "
            f"Evaluate {updates[0]['of']}, or train afresh."
        )
    run.read(CURVES)  # damage shows now, not after the data is loaded
    return run, run.settings


def carry_out(settings: Settings, run: Run, resuming: bool = False) -> Run:
    try:
        with running(settings):
            from recbole_ext.runs import execution

            return execution.train(settings, run, resuming)
    except KeyboardInterrupt as stop:
        stop.args = (_way_on(settings, run),)
        raise


def _way_on(settings: Settings, run: Run) -> str:
    if not nodes.is_first():
        return ""
    if run.finished:
        return f"The results are in {run.path}."
    if not run.started:
        return "Training had not begun."
    code = settings.code
    own = [f"--model={code['model']}"] * (bool(settings.model.code) and isinstance(code["model"], str))
    if any(each.code for each in settings.metrics) and all(isinstance(each, str) for each in code["metrics"]):
        own.append(f"--metrics={','.join(code['metrics'])}")
    return f"Go on with: {shlex.join(['recbole-ext', 'resume', str(run.path), *own])}"


@contextmanager
def running(settings: Settings) -> Iterator[None]:
    """Borrow the process, and show the log. One message tells of a failure within RecBole, or of a lack of memory."""
    try:
        with borrowed(), logging_to_terminal(settings.values["state"]), nodes.in_touch():
            yield
    except UserError, OSError:
        raise
    except Exception as error:
        cause = f"{type(error).__name__}: {' '.join(str(error).split())[:300]}"
        if re.search("MemoryError|can't allocate memory", cause):
            sizes = "train_batch_size, eval_batch_size, MAX_ITEM_LIST_LENGTH or the model's size"
            raise UserError(f"The run is out of memory. Lower {sizes}.") from error
        files = [Path(frame.filename) for frame in traceback.extract_tb(error.__traceback__)]
        if settings.model.stock and any(file.is_relative_to(RECBOLE) for file in files):
            name = settings.model.name
            raise UserError(
                f"{name} fails on this data with these settings: {cause.rstrip('.')}. Check the model's own settings, "
                f"such as sizes that must agree, against RecBole's properties/model/{name}.yaml."
            ) from error
        raise
