"""DSFramePlus, this project's own extension of DS-Frame: a slow system that brings new evidence."""

from typing import Any

import numpy as np
import torch
from torch import Tensor

from recbole_ext.data.events import TRAIN, VALID, Cases, Events
from recbole_ext.data.inputs import Inputs
from recbole_ext.errors import UserError
from recbole_ext.models.fastsasrec import FastSASRec
from recbole_ext.models.rescoring import fit_slow_system
from recbole_ext.models.routed import RoutedRecommender
from recbole_ext.nn.bags import Bags
from recbole_ext.nn.encoder import Encoding
from recbole_ext.nn.evidence import Evidence
from recbole_ext.nn.head import ContentTable
from recbole_ext.nn.histories import BASKET, TIME, Histories
from recbole_ext.nn.repurchase import RepurchaseEvidence
from recbole_ext.nn.rescorer import CrossFitted, Regressor, above_the_rest
from recbole_ext.nn.shortlist import Shortlist
from recbole_ext.nn.time_evidence import TimeEvidence
from recbole_ext.nn.word_evidence import WordEvidence
from recbole_ext.settings.networks import RescorerSettings


class DSFramePlus(RoutedRecommender, FastSASRec):
    """It trains as FastSASRec does. Its stages fit the re-scorer and the selector."""

    inputs = Inputs(times_if_any=True)
    slow_ready = False

    def __init__(self, config: Any, dataset: Any) -> None:
        super().__init__(config, dataset)
        if self.routing_settings.route_threshold is not None:
            raise UserError("DSFramePlus's selector predicts a gain, not a chance, so use budget, not route_threshold.")
        self.rescorer_settings = settings = self.settings(RescorerSettings)
        self.evidence = self._evidence(dataset)
        self.fitted_on_validation = settings.fit_slow_on == "validation"
        self.rescorer, self.selector = (
            self._network(n_inputs) for n_inputs in (self.evidence.n_features, self.evidence.n_signals)
        )

    def _evidence(self, dataset: Any) -> Evidence | RepurchaseEvidence:
        settings, catalogue = self.rescorer_settings, self.catalogue_of(dataset)
        titled, dated = "words" in settings.evidence and any(catalogue.titles), getattr(dataset, "dated", False)
        baskets, categories = self._config["baskets"] is True, Bags(catalogue.category_weights)
        timed = dated and (baskets or "times" in settings.evidence)
        self.note_inputs(titles=titled, categories="categories" in settings.evidence and catalogue.n_categories > 0)
        self.note_inputs(times=timed)
        words = WordEvidence(catalogue.title_words, catalogue.first_words) if titled else None
        if baskets:
            return RepurchaseEvidence(settings, categories, words, dated)
        times = TimeEvidence(after_training="TS" in self._config["eval_args"]["split"]) if timed else None
        return Evidence(settings, categories, Bags(catalogue.category_sets), words, times)

    def _network(self, n_inputs: int) -> Any:
        size = self.rescorer_settings.rescorer_size
        network = (
            CrossFitted(Regressor(n_inputs, size) for _ in range(2))
            if self.fitted_on_validation
            else Regressor(n_inputs, size)
        )
        return network.requires_grad_(False)

    def _ask(self, network: Any, inputs: Tensor, histories: Histories) -> Tensor:
        if self.fitted_on_validation and self.validating and histories.users is not None:
            return network(inputs, torch.from_numpy(histories.users % 2).to(inputs.device))
        return network(inputs)

    def get_extra_state(self) -> bool:
        return self.slow_ready

    def set_extra_state(self, state: bool) -> None:
        self.slow_ready = state

    def gather_evidence(self, events: Events) -> None:
        self.note_training(events)
        training = events.phases == TRAIN
        if isinstance(self.evidence, RepurchaseEvidence):
            columns = (events.users, events.items, events.columns[BASKET], events.columns[TIME])
            self.evidence.fit(*(column[training] for column in columns))
            return
        times, counts = events.columns.get(TIME), events.training_counts(self.n_items)
        if self.evidence.times and times is not None:
            self.evidence.times.fit(events.users[training], events.items[training], times[training])
        self.evidence.fit(events.items, events.starts, events.targets(TRAIN), counts, times)

    def early_events(self, events: Events) -> Events | None:
        """All but each user's latest training events, which show what the evidence is worth on unseen ones."""
        if self.fitted_on_validation:
            return None
        share = self.rescorer_settings.holdout_share
        share = (0.1 if events.heads is None else 0.25) if share == "auto" else share
        by_time = isinstance(self.evidence, Evidence) and self.evidence.times and self.evidence.times.after_training
        earlier = events.hold_out_latest(share) if by_time else None
        if earlier is None or not (len(earlier.targets(TRAIN)) and len(earlier.targets(VALID))):
            earlier = events.hold_out(share)
        if not len(earlier.targets(TRAIN)):
            unit = "events" if events.heads is None else "baskets"
            raise UserError(
                f"DSFramePlus needs users with three training {unit}, to fit its slow system on the latest."
            )
        return earlier

    def before_decay(self, fitting: Any) -> None:
        """`fitting` holds a model that has trained on `early_events` alone."""
        self._fit_slow_system(self.rescorer, self.selector, fitting, fitting.dataset.events.cases(VALID, self.device))

    def _fit_slow_system(self, rescorer: Regressor, selector: Regressor, fitting: Any, unseen: Cases) -> None:
        """Items drawn at random stand for new ones.

        Those that really have no event are left out. A benchmark lists them only because they sell later, so they
        would teach that having no events is a merit.
        """
        events, share = fitting.dataset.events, self.rescorer_settings.hidden_item_share
        hidden = np.random.default_rng(0).random(self.n_items) < share * isinstance(self.item_embedding, ContentTable)
        fitting.model.gather_evidence(events.hiding(hidden))
        fit_slow_system(rescorer, selector, fitting, unseen, events.training_counts(self.n_items) == 0)

    def after_training(self, fitting: Any) -> None:
        if fitting.chosen is not None and not fitting.had_early_phase:
            self.rescorer, self.selector = fitting.chosen.rescorer, fitting.chosen.selector
        elif self.fitted_on_validation:
            halves = [fitting.valid[np.asarray(fitting.valid.histories.users) % 2 == half] for half in (0, 1)]
            if not all(halves):
                raise UserError("fit_slow_on=validation needs more validation cases than this split has.")
            for rescorer, selector, cases in zip(self.rescorer, self.selector, halves, strict=True):
                self._fit_slow_system(rescorer, selector, fitting, cases)
        elif not fitting.had_early_phase:
            self.before_decay(fitting.train_another("stand-in", self.early_events(fitting.dataset.events)))
        self.gather_evidence(fitting.dataset.events)
        self.slow_ready = True

    def shortlist(self, histories: Histories, scores: Tensor, fixed_size: bool = False) -> Shortlist:
        return self.evidence.shortlist(scores, histories, self.item_embedding.whole(), fixed_size)

    def signals(self, histories: Histories, scores: Tensor) -> Tensor:
        return self.evidence.signals(scores, histories, self.item_embedding.whole())

    def slow_worth(self, encoding: Encoding, histories: Histories, scores: Tensor) -> Tensor:
        return self._ask(self.selector, self.signals(histories, scores), histories)

    def slow_rescore(self, encoding: Encoding, histories: Histories, scores: Tensor, rows: Tensor) -> None:
        routed, fast = (
            (histories, scores) if len(rows) == len(scores) else (histories[rows.cpu().numpy()], scores[rows])
        )
        shortlist = self.shortlist(routed, fast)
        corrections = self._ask(self.rescorer, shortlist.features, routed)
        scores[rows[:, None], shortlist.items] = above_the_rest(shortlist.scores, corrections, shortlist.floor)
