"""Carrying out a run, in one process or in several under torchrun, of which the first writes the folder."""

import logging
import time
from pathlib import Path
from typing import Any

import torch

from recbole_ext.config import ExtConfig
from recbole_ext.data.dataset import EventDataset
from recbole_ext.evaluation.evaluator import Evaluator
from recbole_ext.evaluation.routing import choose_budget
from recbole_ext.files import write_json
from recbole_ext.host import usable_cores
from recbole_ext.models.building import build_model
from recbole_ext.nn.processes import rank
from recbole_ext.report import drawing_report
from recbole_ext.runs import nodes
from recbole_ext.runs.folder import CURVES, FINGERPRINT, METRICS, Run, decisive
from recbole_ext.runs.own_keys import confirm_keys
from recbole_ext.runs.testing import Results, measure
from recbole_ext.runs.tracking import tracked
from recbole_ext.settings.resolve import Settings, resolve_saved
from recbole_ext.storage import checkpoints, saved
from recbole_ext.training import stages
from recbole_ext.training.limits import check_size

log = logging.getLogger(__name__)


def load_dataset(settings: Settings) -> EventDataset:
    """The split dataset; its `config` is the run's."""
    config = ExtConfig(settings)
    torch.set_num_threads(config["threads"] or min(torch.get_num_threads(), usable_cores()))
    if config["device"].type == "cuda":
        torch.cuda.set_device(config["device"])
    if settings.unused:
        log.warning("%s", settings.unused_warning)
    dataset = EventDataset(config)
    check_size(config, dataset)
    return dataset


def prepare(settings: Settings) -> Evaluator:
    """An untrained model, with its data, inside its evaluator."""
    dataset = load_dataset(settings)
    confirm_keys(dataset)
    adapter = build_model(dataset)
    adapter.check()
    return Evaluator(adapter)


def fingerprint(dataset: EventDataset) -> dict[str, str]:
    return {"data": dataset.fingerprint, "features": dataset.features_fingerprint}


def train(settings: Settings, run: Run, resuming: bool = False) -> Run:
    evaluator = prepare(settings)
    config, dataset = evaluator.config, evaluator.dataset
    _require_alike(dataset)
    with nodes.holding(run), tracked(config, run):
        if not nodes.by_first(lambda: _begin(run, dataset, resuming)):
            return run
        sizes = (f"{count:,}" for count in (dataset.user_num - 1, dataset.item_num - 1, len(dataset.events)))
        log.info(
            "%s on %s (%s users, %s items, %s events), on %s, into %s",
            config["model"],
            config["dataset"],
            *sizes,
            config["device"],
            run.path,
        )
        if dataset.chosen:
            log.info("Chosen from the data: %s.", ", ".join(f"{key}={value}" for key, value in dataset.chosen.items()))
        with nodes.mirrored(run) as own:
            fitted = stages.fit(evaluator, own.path)
            retrained = _retrain(fitted) if config["retrain_with_valid"] else None
            results = measure(evaluator, retrained)
            refitted = stages.refit(fitted) if config["refit"] else None
        progress = fitted.training.progress
        seconds, targets = (sum(entry[key] for entry in progress.curve) for key in ("seconds", "targets"))
        results.curves["learning"] = progress.curve
        results.metrics["timing"] |= {
            "epochs": len(progress.curve),
            "best_epoch": progress.best_epoch,
            "train_seconds": progress.seconds,
            "targets_per_second": targets / seconds if seconds else 0.0,
        }
        if rank() == 0:
            saved.save_model(run.path, dataset, evaluator.model, retrained and retrained.model, refitted)
            _finish(run, results)
    return run


def _retrain(fitted: stages.Fitting) -> Evaluator:
    """Its time counts as training, because it makes the model that is tested."""
    began, earlier = time.perf_counter(), fitted.resumed_seconds
    model = stages.retrain_with_valid(fitted)
    fitted.training.progress.seconds += time.perf_counter() - began + fitted.resumed_seconds - earlier
    return _with_validation_events(model, fitted.dataset)


def _with_validation_events(model: Any, dataset: EventDataset) -> Evaluator:
    return Evaluator(dataset.config.adapter_class(model, dataset.with_events(dataset.events.validation_for_training())))


def _begin(run: Run, dataset: EventDataset, resuming: bool) -> bool:
    """Start the folder, or check the one that is there. Returns whether anything is left to do."""
    if resuming and run.finished:  # by another process, while this one loaded the data
        return False
    if not resuming and nodes.several() and run.checkpoints:  # torchrun restarts a run by giving its command again
        run.check_same_command(dataset.config.settings)
    elif not resuming:
        run.start(dataset.config.settings, fingerprint(dataset))
    run.check_data(fingerprint(dataset))
    return True


def evaluate(settings: Settings, source: Run, run: Run, changes: dict[str, Any]) -> Run:
    again = settings.values["retrain_with_valid"]
    validated, tested = (source.path / name for name in saved.model_files(again, source.metrics["protocol"]["refit"]))
    if "settings" not in source.read(FINGERPRINT):  # an earlier release recorded them only with the model
        source.check_unedited(settings.saved_values, _settings_in(tested, changes))
    dataset = load_dataset(settings)
    recategorised = changes.keys() & {"category_column", "category_level"}
    source.check_data({"data": dataset.fingerprint} if recategorised else fingerprint(dataset))
    evaluator = Evaluator(dataset.config.adapter_class(saved.load_model(validated, changes).adapter.model, dataset))
    retrained = _with_validation_events(saved.load_model(tested, changes).adapter.model, dataset) if again else None
    _require_alike(dataset)
    with nodes.holding(run), tracked(dataset.config, run):
        if changes.get("budget") is not None and dataset.config["budget"] == "auto":
            choose_budget(evaluator)
            if retrained:
                retrained.model.calibration.chosen_budget.copy_(evaluator.model.calibration.chosen_budget)
        results = measure(evaluator, retrained)
        results.curves["learning"] = source.read(CURVES)["learning"]
        results.metrics["timing"] = source.metrics["timing"] | results.metrics["timing"]
        if rank() == 0:
            run.start(settings, fingerprint(dataset))
            saved.copy_model(tested, run.path / saved.MODEL, settings, (retrained or evaluator).model)
            if retrained:
                saved.copy_model(validated, run.path / saved.VALIDATED_MODEL, settings, evaluator.model)
            _finish(run, results)
    return run


def _settings_in(model_file: Path, changes: dict[str, Any]) -> dict[str, Any]:
    return resolve_saved(checkpoints.load(model_file, "model")["settings"], changes).saved_values


def _require_alike(dataset: EventDataset) -> None:
    if nodes.several():
        settings = dataset.config.settings
        names = {"model": settings.model.name, "metrics": [each.name for each in settings.metrics]}  # files may move
        nodes.require_alike(fingerprint(dataset) | decisive(settings.saved_values) | names)
        dataset.config["local_rank"] = rank()


def _finish(run: Run, results: Results) -> None:
    results.write_details(run.path)
    write_json(run.path / METRICS, results.metrics)
    for checkpoint in run.checkpoints:
        checkpoint.unlink()
    if results.evaluator.config["report"]:
        with drawing_report():
            from recbole_ext.runs.report import write_run_report

            write_run_report(run)
