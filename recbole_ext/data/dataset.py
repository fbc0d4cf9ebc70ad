"""The dataset that every model shares: ordered events, one split, and RecBole's views of them."""

from __future__ import annotations

import copy
import glob
import hashlib
from functools import cached_property, partial
from pathlib import Path
from typing import Any

import numpy as np
import scipy.sparse as sp
import torch
from recbole.data.dataset import Dataset
from recbole.data.interaction import Interaction
from torch import Tensor

from recbole_ext.data.baskets import MOSTLY_TIED, in_baskets, order_times
from recbole_ext.data.catalogue import Catalogue, read_catalogue
from recbole_ext.data.events import CONTEXT, TEST, TRAIN, VALID, Events
from recbole_ext.data.inputs import basket_keys, basket_numbers, column_type, in_seconds, units_in_a_second
from recbole_ext.data.loading import LoadedDataset
from recbole_ext.data.prefixes import PrefixRows
from recbole_ext.data.splitting import event_order, sequence_starts, split_events
from recbole_ext.errors import UserError, did_you_mean
from recbole_ext.nn.histories import BASKET, TIME, count_within
from recbole_ext.settings.model_entries import DATASET_CONFIGS
from recbole_ext.settings.sizes import chosen_sizes


class EventDataset(LoadedDataset):
    """`events` and `columns` hold one entry for each event. `build()` gives RecBole's three datasets, as views."""

    events: Events
    columns: dict[str, Tensor]
    catalogue: Catalogue

    def __init__(self, config: Any) -> None:
        _fetch_if_missing(config)
        try:
            super().__init__(config)
        except ValueError as error:  # how RecBole refuses a setting that does not fit the files
            raise UserError(str(error)) from error
        Dataset._change_feat_format(self)
        self._drop_unused_col()
        self.columns = dict(self.inter_feat.interaction)
        history_field = self.iid_field + config["LIST_SUFFIX"]
        if self.benchmark_filename_list and history_field in self.columns:
            self._unfold_lists(history_field)
        else:
            self._arrange()
        config.settle({"baskets": self.events.heads is not None})
        del self.exact
        if not len(self.events.targets(TRAIN)):
            raise UserError(
                f"No user has two training {'orders' if self.has_baskets else 'events'}, so there is nothing to learn. "
                f"Check the split, and USER_ID_FIELD.{' --baskets=False predicts single events.' * self.has_baskets}"
            )
        starts, _, stops = self.events.training_spans()
        self.chosen = chosen_sizes(config.final_config_dict, stops - starts, self.item_num)
        config.settle(self.chosen)
        self.max_item_list_len = config["MAX_ITEM_LIST_LENGTH"]
        self.expose_columns()
        self.catalogue = read_catalogue(self, config, config.inputs.vectors)
        self.catalogue.require(config.inputs, config["model"])

    def expose_columns(self) -> None:
        """Show the events to RecBole, and declare the `*_list` fields that sequential models read."""
        self.inter_feat = Interaction(self.columns)
        self.feat_name_list = self._build_feat_name_list()
        self.item_id_list_field = self.iid_field + self.config["LIST_SUFFIX"]
        if self.config.sequential:
            self._aug_presets()

    def _benchmark_presets(self) -> None:
        """RecBole's gives pre-split lists wrong lengths on pandas 3; `_unfold_lists` reads them."""

    def _file_phases(self) -> np.ndarray:
        return np.repeat(np.array([TRAIN, VALID, TEST], dtype=np.int8), self.file_size_list)

    def _arrange(self) -> None:
        """Put the events in order and split them, singly or in baskets."""
        config, times = self.config, self.exact.get(self.time_field)
        users, items = (self.columns[field].numpy() for field in (self.uid_field, self.iid_field))
        files = self._file_phases() if self.benchmark_filename_list else None
        in_time = config["eval_args"]["order"] == "TO"
        if config["baskets"] is True and times is None:
            raise UserError(f"baskets=True needs the time column '{self.time_field}', which orders the baskets.")
        baskets = config["baskets"] is True or (
            config["baskets"] == "auto" and config["has_baskets"] and times is not None
        )
        if not baskets:
            keys = [each for each in (files, times if in_time else None) if each is not None]
            shuffled = not in_time or (config["tie_order"] == "shuffle" and times is not None)
            order = event_order(users, items, keys, config["split_seed"] if shuffled else None)
            self.events = self._split(order, times, None)
            mostly_tied = (self.events.tied_share(TEST) or 0) > MOSTLY_TIED
            baskets = config["baskets"] == "auto" and mostly_tied and files is None
        if baskets:
            assert times is not None
            times = order_times(users, self.exact.get(self.basket_field), times)
            order, heads = in_baskets(users, items, times, files, None if in_time else config["split_seed"])
            self.events = self._split(order, times, heads)
            if not len(self.events.targets(TRAIN)):  # nobody has four orders, so the second of three must train
                self.events = self._split(order, times, heads, kept=1)
        self.columns = {name: column[torch.from_numpy(order)] for name, column in self.columns.items()}

    def _split(self, order: np.ndarray, times: np.ndarray | None, heads: np.ndarray | None, kept: int = 0) -> Events:
        """A customer with two orders is tested on the second, though RecBole tests no user with two events."""
        config, inputs = self.config, self.config.inputs
        users, items = (self.columns[field].numpy()[order] for field in (self.uid_field, self.iid_field))
        times, starts = None if times is None else times[order], sequence_starts(users)
        split = partial(
            split_events, eval_args=config["eval_args"], cuts=self._calcu_split_ids, seed=config["split_seed"]
        )
        if self.benchmark_filename_list:
            phases = self._file_phases()[order]
        elif heads is None or times is None:
            phases = split(users, times)
        else:
            firsts, sizes = np.unique(heads, return_counts=True)
            phases = np.repeat(split(users[firsts], times[firsts], kept=kept), sizes)

        columns = {name: self.exact[name][order].astype(column_type(self, name)) for name in inputs.columns}
        if times is not None and (inputs.times or inputs.times_if_any or heads is not None):
            columns[TIME] = in_seconds(times)
        if heads is not None:
            columns[BASKET] = basket_numbers(heads, starts)
        elif inputs.baskets:
            named = self.exact[self.basket_field][order] if self.basket_field else None
            columns[BASKET] = basket_numbers(basket_keys(named, times), starts)
        return Events(users, items, starts, phases, times, columns, heads)

    def _unfold_lists(self, history_field: str) -> None:
        """Make each row of pre-split files, with its own history, a sequence whose only target is its last event."""
        if self.config["baskets"] is True:
            raise UserError("baskets=True needs files of events, and these hold a list and one target in each row.")
        if declared := self.config.inputs.of_events:
            raise UserError(
                f"{self.config['model']} reads each event's {declared[0]}, so it needs files of events, not lists."
            )
        suffix = self.config["LIST_SUFFIX"]
        lengths = (self.columns[history_field] > 0).sum(1).numpy() + 1
        rows, steps = np.repeat(np.arange(len(lengths)), lengths), count_within(lengths)
        context = steps < lengths[rows] - 1
        unfolded = {}
        for name, column in self.columns.items():
            if not name.endswith(suffix) and name != self.item_list_length_field:
                unfolded[name] = column[rows]
                if name + suffix in self.columns:
                    unfolded[name][context] = self.columns[name + suffix][rows[context], steps[context]]
        self.columns = unfolded
        phases = self._file_phases()[rows]
        # A first event appears once as a whole history, so there it counts as a training event.
        phases[context & ((lengths[rows] > 2) | (phases != TRAIN))] = CONTEXT
        users, items = (unfolded[field].numpy() for field in (self.uid_field, self.iid_field))
        self.events = Events(users, items, np.arange(len(rows)) - steps, phases)

    def require_events(self) -> None:
        """A model that computes something from the events would be silently wrong if it were built from none."""
        if not len(self.events):
            raise UserError(f"{self.config['model']} is built from the training events, so it needs histories.pt.")

    def with_events(self, events: Events) -> EventDataset:
        """The same data under another split."""
        other = copy.copy(self)
        other.events = events
        other.__dict__.pop("fingerprint", None)
        return other

    def view(self, phase: int) -> EventDataset:
        """One phase as RecBole's models expect it: prefix rows for a sequential model, else plain rows."""
        if self.config.sequential:
            return self.copy(PrefixRows(self, self.events.targets(phase)))
        rows = torch.from_numpy(np.flatnonzero(self.events.phases == phase))
        return self.copy(Interaction({name: column[rows] for name, column in self.columns.items()}))

    def build(self) -> list[EventDataset]:
        return [self.view(phase) for phase in (TRAIN, VALID, TEST)]

    def inter_matrix(self, form: str = "coo", value_field: str | None = None) -> sp.spmatrix:
        """Users by items, from the training events alone."""
        self.require_events()
        rows = torch.from_numpy(np.flatnonzero(self.events.phases == TRAIN))
        table = Interaction(
            {name: self.columns[name][rows] for name in (self.uid_field, self.iid_field, value_field) if name}
        )
        return self._create_sparse_matrix(table, self.uid_field, self.iid_field, form, value_field)

    @cached_property
    def repeat_share(self) -> float:
        """That of the training events; a saved model remembers it."""
        return float(self.events.repeat_share())

    @property
    def has_baskets(self) -> bool:
        return self.config["baskets"] is True

    @cached_property
    def dated(self) -> bool:
        """Whether its times are dates, and not positions or the like; a saved model remembers it."""
        return self.events.times is not None and units_in_a_second(self.events.times) is not None

    @property
    def user_tokens(self) -> np.ndarray:
        return self.field2id_token[self.uid_field]

    @property
    def item_tokens(self) -> np.ndarray:
        return self.field2id_token[self.iid_field]

    @cached_property
    def fingerprint(self) -> str:
        """A hash of the ids, the events' order and the split. It is the same for every model."""
        digest = hashlib.sha256()
        self.events.update_digest(digest)
        for tokens in (self.user_tokens, self.item_tokens):
            digest.update("\n".join(tokens).encode())
        return digest.hexdigest()

    @property
    def features_fingerprint(self) -> str:
        """A hash of what else a model or a metric may read: other columns, features and categories."""
        digest = hashlib.sha256()
        self.catalogue.hash_categories(digest)
        tables = [self.columns] + [feat.interaction for feat in (self.user_feat, self.item_feat) if feat is not None]
        for table in tables:
            for name in sorted(table.keys() - {self.uid_field, self.iid_field}):
                digest.update(table[name].contiguous().numpy().data)
        for weights in self._preloaded_weight.values():
            digest.update(weights.tobytes())
        for name, column in self.events.columns.items():
            if name in self.config.inputs.of_events or self.has_baskets:
                digest.update(np.ascontiguousarray(column).data)
        self.catalogue.hash_content(digest, self.config)
        return digest.hexdigest()


def _fetch_if_missing(config: Any) -> None:
    folder, name = Path(config["data_path"]), config["dataset"]
    if any(folder.glob(f"{glob.escape(name)}*.inter")):
        return
    if config["source"]:
        from recbole_ext.conversion.download import fetch_dataset

        fetch_dataset(name, folder.parent, config["source"], config["download_url"])
        return
    known = {path.stem for path in DATASET_CONFIGS.glob("*.yaml")} | {
        path.parent.name for path in folder.parent.glob("*/*.inter")
    }
    raise UserError(
        f"There is no dataset '{name}': {folder / name}.inter does not exist.{did_you_mean(name, known - {name})} "
        "Set --data_path to the folder that holds the dataset's folder, or make one with `recbole-ext convert`."
    )
