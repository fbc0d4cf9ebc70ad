"""One run: train, resume or evaluate. Torch is imported only once the settings are known to be sound."""

from __future__ import annotations

import re
import traceback
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from recbole_ext.errors import UserError
from recbole_ext.host import borrowed
from recbole_ext.logs import logging_to_terminal
from recbole_ext.runs.folder import Run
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
    return carry_out(settings, Run.new(settings))


def resume(run: str | Path, **options: Any) -> Run:
    """Go on from the last complete epoch, to the result that an uninterrupted run has. A finished run is left alone."""
    refuse_other_keys(options, keys_for(Role.MACHINE) | {"metrics"}, "resume")
    started = Run.existing(run)
    if started.finished:
        return started
    if not same_metrics(started.settings, options):
        raise UserError(f"resume takes metrics only to name the run's own again: {started.settings['metrics']}.")
    return carry_out(resolve_saved(started.settings, options), started, resuming=True)


def evaluate(run: str | Path, **options: Any) -> Run:
    """Test a run's model again under other serving or measuring settings, without training, into a new folder."""
    refuse_other_keys(options, keys_for(Role.MACHINE | Role.SERVING | Role.MEASURING) | {"output_dir"}, "evaluate")
    source = Run.existing(run)
    if not source.finished:
        raise UserError(f"{source.path} is not finished. Go on with `recbole-ext resume {source.path}`.")
    changes = options | {"refit": False}
    settings = resolve_saved(source.settings, changes)
    target = Run.new(settings)
    with running(settings):
        from recbole_ext.runs import execution

        return execution.evaluate(settings, source, target, changes)


def carry_out(settings: Settings, run: Run, resuming: bool = False) -> Run:
    with running(settings):
        from recbole_ext.runs import execution

        return execution.train(settings, run, resuming)


@contextmanager
def running(settings: Settings) -> Iterator[None]:
    """Borrow the process, and show the log. One message tells of a failure within RecBole, or of a lack of memory."""
    try:
        with borrowed(), logging_to_terminal(settings.values["state"]):
            yield
    except (UserError, OSError):
        raise
    except Exception as error:
        cause = f"{type(error).__name__}: {' '.join(str(error).split())[:300]}"
        if re.search("MemoryError|can't allocate memory", cause):
            sizes = "train_batch_size, eval_batch_size, MAX_ITEM_LIST_LENGTH or the model's size"
            raise UserError(f"The run is out of memory. Lower {sizes}. ({cause})") from error
        files = [Path(frame.filename) for frame in traceback.extract_tb(error.__traceback__)]
        if settings.model.stock and any(file.is_relative_to(RECBOLE) for file in files):
            raise UserError(f"{settings.model.name} fails on this data with these settings: {cause}") from error
        raise
