"""The dataset that every model shares: ordered events, one split, and RecBole's views of them."""

import copy
import glob
import hashlib
import logging
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import scipy.sparse as sp
import torch
from recbole.data.dataset import Dataset
from recbole.data.interaction import Interaction
from torch import Tensor

from recbole_ext.data.arranging import Unarranged
from recbole_ext.data.catalogue import Catalogue, read_catalogue
from recbole_ext.data.events import CONTEXT, TEST, TRAIN, VALID, Events
from recbole_ext.data.inputs import basket_keys, basket_numbers, column_type, in_seconds, units_in_a_second
from recbole_ext.data.loading import LoadedDataset
from recbole_ext.data.prefixes import PrefixRows
from recbole_ext.data.presplit import Parts, with_validation
from recbole_ext.errors import UserError, did_you_mean, quoted
from recbole_ext.nn.histories import BASKET, TIME, count_within
from recbole_ext.settings.model_entries import DATASET_CONFIGS
from recbole_ext.settings.sizes import chosen_sizes

log = logging.getLogger(__name__)


class EventDataset(LoadedDataset):
    """`events` and `columns` hold one entry for each event. `build()` gives RecBole's three datasets, as views."""

    events: Events
    columns: dict[str, Tensor]
    catalogue: Catalogue

    def __init__(self, config: Any) -> None:
        _fetch_if_missing(config)
        try:
            super().__init__(config)
        except UserError:
            raise
        except ValueError as error:  # how RecBole refuses a setting that does not fit the files
            raise UserError(
                f"RecBole cannot prepare the data, and says {quoted(str(error))}. Check the settings that name "
                "columns, such as preload_weight, threshold and discretization, against load_col and the files."
            ) from error
        Dataset._change_feat_format(self)
        self._drop_unused_col()
        self.columns = dict(self.inter_feat.interaction)
        history_field = self.iid_field + config["LIST_SUFFIX"]
        of_lists = self.benchmark_filename_list and history_field in self.columns
        parts = self._unfold_lists(history_field) if of_lists else self._arrange()
        if parts and parts.lacks_validation:
            self.events = with_validation(self.events, config["split_seed"])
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

    def _parts(self, *identity: np.ndarray | None) -> Parts:
        ids = [self.columns[field].numpy() for field in (self.uid_field, self.iid_field)]
        return Parts(self.config, self.file_size_list, ids + [each for each in identity if each is not None])

    def _arrange(self) -> Parts | None:
        """Put the events in order, split them, and give them the columns that the model declares."""
        config, inputs, exact = self.config, self.config.inputs, self.exact
        owners, files, phases = self.columns[self.uid_field].numpy(), None, None
        parts = self._parts(exact.get(self.time_field)) if self.benchmark_filename_list else None
        if parts:
            rows, owners, phases = parts.sequences(owners)
            files, exact = parts.phases[rows], {name: column[rows] for name, column in exact.items()}
            self._take(rows)
        elif self.time_field not in exact and config["eval_args"]["order"] == "TO":
            log.warning("There are no times in %r (TIME_FIELD), so the split is in random order.", self.time_field)
            config.settle({"eval_args": config["eval_args"] | {"order": "RO"}})
        users, items = (self.columns[field].numpy() for field in (self.uid_field, self.iid_field))
        times, orders = exact.get(self.time_field), exact.get(self.basket_field)
        unarranged = Unarranged(config, self._calcu_split_ids, users, items, times, orders, owners, files, phases)
        order, events = unarranged.arranged()
        self._take(order)

        columns = {name: exact[name][order].astype(column_type(self, name)) for name in inputs.columns}
        if events.times is not None and (inputs.times or inputs.times_if_any or events.heads is not None):
            columns[TIME] = in_seconds(events.times)
        if events.heads is not None:
            columns[BASKET] = basket_numbers(events.heads, events.starts)
        elif inputs.baskets:
            keys = basket_keys(None if orders is None else orders[order], events.times)
            columns[BASKET] = basket_numbers(keys, events.starts)
        self.events = replace(events, columns=columns)
        return parts

    def _take(self, rows: np.ndarray) -> None:
        self.columns = {name: column[torch.from_numpy(rows)] for name, column in self.columns.items()}

    def _unfold_lists(self, history_field: str) -> Parts:
        """Make each row of pre-split files, with its own history, a sequence whose only target is its last event."""
        if self.config["baskets"] is True:
            raise UserError(
                "baskets=True needs files of events, and these hold a list in each row. Leave the setting out."
            )
        if declared := self.config.inputs.of_events:
            raise UserError(
                f"{self.config['model']} reads each event's {declared[0]}, so it needs files of events, not lists."
            )
        suffix = self.config["LIST_SUFFIX"]
        lists = self.columns[history_field].numpy()
        parts = self._parts(lists @ np.random.default_rng(0).integers(2**62, size=lists.shape[1]))
        if len(parts.kept) < len(lists):
            self._take(parts.kept)
        lengths = (self.columns[history_field] > 0).sum(1).numpy() + 1
        rows, steps = np.repeat(np.arange(len(lengths)), lengths), count_within(lengths)
        context = steps < lengths[rows] - 1
        unfolded = {}
        for name, column in self.columns.items():
            if not name.endswith(suffix) and name != self.item_list_length_field:
                unfolded[name] = column[torch.from_numpy(rows)]
                if name + suffix in self.columns:
                    earlier = self.columns[name + suffix]
                    known = context & (steps < earlier.shape[1])
                    unfolded[name][context] = 0
                    unfolded[name][known] = earlier[rows[known], steps[known]].to(column.dtype)
        self.columns = unfolded
        phases = parts.phases[parts.kept][rows]
        # A first event appears once as a whole history, so there it counts as a training event.
        phases[context & ((lengths[rows] > 2) | (phases != TRAIN))] = CONTEXT
        users, items = (unfolded[field].numpy() for field in (self.uid_field, self.iid_field))
        self.events = Events(users, items, np.arange(len(rows)) - steps, phases)
        return parts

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
