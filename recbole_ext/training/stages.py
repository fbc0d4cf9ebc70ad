"""Fitting a model from start to end: training, any second stage, and the refit on every event."""

from __future__ import annotations

import logging
from pathlib import Path
from typing import Any

import numpy as np
from recbole.utils import init_seed
from torch import distributed

from recbole_ext.data.dataset import EventDataset
from recbole_ext.data.events import TEST, TRAIN, VALID
from recbole_ext.errors import UserError
from recbole_ext.evaluation.evaluator import Evaluator
from recbole_ext.evaluation.routing import Paths, path_queries, smallest_sufficient_budget
from recbole_ext.models.dsframeplus import DSFramePlus
from recbole_ext.models.routed import RoutedRecommender
from recbole_ext.nn.processes import world_size
from recbole_ext.ranking.pipeline import Ranker
from recbole_ext.training.rescoring import collect_examples, fit_rescorer
from recbole_ext.training.trainer import EpochCallback, ExtTrainer, Progress, seed_all

log = logging.getLogger(__name__)
CHECKPOINTS = {"train": "checkpoint.pt", "stand-in": "checkpoint-stand-in.pt", "refit": "checkpoint-refit.pt"}
MAX_CALIBRATION_SCORES, MIN_CALIBRATION_CASES = 10**9, 10_000
# The ways in which RecBole's models and users' own refuse data or settings.
_REFUSALS = (ValueError, KeyError, TypeError, AttributeError, AssertionError, ImportError, OSError, NotImplementedError)


def build_model(config: Any, dataset: EventDataset) -> Any:
    init_seed(config["seed"], config["reproducibility"])
    try:
        return config.model_class(config, dataset.view(TRAIN)).to(config["device"])
    except UserError:
        raise
    except _REFUSALS as error:
        raise UserError(
            f"{config['model']} cannot be built on this data with these settings: {type(error).__name__}: {error}"
        ) from error


def fit(evaluator: Evaluator, folder: Path | None, on_epoch: EpochCallback | None = None) -> Progress:
    """Fit the evaluator's model. With a folder, each stage keeps a checkpoint there and goes on from it."""
    config, dataset, model = evaluator.config, evaluator.dataset, evaluator.model
    if evaluator.valid_is_sample:
        log.info("Validation uses a fixed sample of %s cases; valid_users=0 uses all.", f"{len(evaluator.valid):,}")
    trainer = _trainer(config, dataset, model, folder, "train")
    progress = trainer.train(evaluator, on_epoch=on_epoch)
    if isinstance(model, DSFramePlus):
        _fit_slow_system(evaluator, trainer, folder)
    if isinstance(model, RoutedRecommender):
        _calibrate(evaluator)
        if len(evaluator.valid) and model.routing.budget == "auto":
            paths = Paths(*evaluator.run(evaluator.valid, path_queries(evaluator.policy, max(config["topk"])), VALID))
            model.calibration.chosen_budget.fill_(smallest_sufficient_budget(evaluator, paths))
    return progress


def refit(evaluator: Evaluator, epochs: int, folder: Path) -> Any:
    """A new model, trained on every event for the chosen number of epochs."""
    config, chosen = evaluator.config, evaluator.model
    log.info("Refitting on every event, up to epoch %d.", epochs)
    dataset = evaluator.dataset.with_events(evaluator.dataset.events.all_for_training())
    model = build_model(config, dataset)
    _trainer(config, dataset, model, folder, "refit").train(None, epochs)
    if isinstance(model, DSFramePlus):
        model.rescorer, model.selector, model.slow_ready = chosen.rescorer, chosen.selector, True
        model.gather_evidence(dataset.events)
    if isinstance(model, RoutedRecommender):
        model.calibration.chosen_budget.copy_(chosen.calibration.chosen_budget)
        _calibrate(Evaluator(config, dataset, model))
    return model


def _trainer(config: Any, dataset: EventDataset, model: Any, folder: Path | None, stage: str) -> ExtTrainer:
    return ExtTrainer(config, dataset, model, folder and folder / CHECKPOINTS[stage])


def _fit_slow_system(evaluator: Evaluator, trainer: ExtTrainer, folder: Path | None) -> None:
    config, model, cases = evaluator.config, evaluator.model, evaluator.valid
    model.gather_evidence(evaluator.dataset.events)
    if model.fitted_on_validation:
        halves = [cases[np.asarray(cases.histories.users) % 2 == half] for half in (0, 1)]
        if not all(halves):
            raise UserError("fit_slow_on=validation needs more validation cases than this split has.")
        lessons = [(*each, evaluator.ranker) for each in zip(model.rescorer, model.selector, halves, strict=True)]
    else:
        ranker = _stand_in(evaluator, trainer.progress.best_epoch, folder)
        lessons = [(model.rescorer, model.selector, ranker.dataset.events.cases(VALID, config["device"]), ranker)]
    for rescorer, selector, unseen, ranker in lessons:
        examples = collect_examples(ranker, unseen, evaluator.policy.mask_seen)
        seed_all(config["seed"], 0)
        fit_rescorer(rescorer, selector, examples, model.rescorer_settings.rescorer_epochs, trainer.bfloat16)
    for weight in (*model.rescorer.parameters(), *model.selector.parameters()) if world_size() > 1 else ():
        distributed.broadcast(weight, 0)
    model.slow_ready = True


def _stand_in(evaluator: Evaluator, epochs: int, folder: Path | None) -> Ranker:
    config, dataset = evaluator.config, evaluator.dataset
    earlier = dataset.with_events(dataset.events.hold_out(evaluator.model.rescorer_settings.holdout_share))
    if not len(earlier.events.targets(TRAIN)):
        raise UserError("DSFramePlus needs users with three training events, to fit its slow system on the latest.")
    log.info("Training a stand-in without each user's latest training events, to fit the slow system on those.")
    model = build_model(config, earlier)
    _trainer(config, earlier, model, folder, "stand-in").train(None, epochs)
    model.gather_evidence(earlier.events)
    return Ranker(model, earlier)


def _calibrate(evaluator: Evaluator) -> None:
    """Calibrate on the next requests: each history as it stands when validation ends. No test event is read."""
    events, config = evaluator.dataset.events, evaluator.config
    known = np.flatnonzero(events.phases < TEST)
    ends = known[np.diff(events.starts[known], append=len(events)) > 0] + 1
    count = max(MIN_CALIBRATION_CASES, MAX_CALIBRATION_SCORES // evaluator.dataset.item_num)
    ends = np.random.default_rng(config["split_seed"]).permutation(ends)[:count]
    evaluator.calibrate(events.histories(ends, config["device"]))
