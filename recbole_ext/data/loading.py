"""RecBole's loading and filtering, with the steps replaced that are slow or wrong on today's pandas."""

import logging
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import torch
from recbole.data.dataset import SequentialDataset
from recbole.data.interaction import Interaction
from recbole.utils import FeatureSource, FeatureType

from recbole_ext import compat as _compat  # noqa: F401
from recbole_ext.data.atomic import AtomicFile
from recbole_ext.data.column_choice import columns_to_load, declared_columns, is_listed, named_columns, needs_times
from recbole_ext.data.memory import require_memory
from recbole_ext.errors import UserError, did_you_mean, quoted
from recbole_ext.k_core import CountRule, core_rows
from recbole_ext.settings.keys import interval
from recbole_ext.settings.recbole_files import FILTERS

log = logging.getLogger(__name__)
_SEQUENCES = {FeatureType.TOKEN_SEQ: object, FeatureType.FLOAT_SEQ: np.float64}


class _JoiningSeries(pd.Series):
    def agg(self, how: Any) -> Any:
        return self.map(how) if how is len else how(list(self))


class _JoiningFrame(pd.DataFrame):
    _constructor_sliced = _JoiningSeries


class LoadedDataset(SequentialDataset):
    """Ids are text, and are numbered in sorted order. Only under `new_items` does a feature file add any."""

    inter_feat: Any
    user_feat: Any
    item_feat: Any
    exact: dict[Any, np.ndarray]  # some columns as they were read, before RecBole rounds or scales them

    def _load_data(self, token: str, dataset_path: str) -> None:
        parts = [f"{token}.{part}" for part in self.benchmark_filename_list or ()] or [token]
        wanted = [f"{part}.inter" for part in parts] + [
            f"{token}.{suffix}" for suffix in self.config["additional_feat_suffix"] or ()
        ]
        for name in wanted:
            if not Path(dataset_path, name).is_file():
                raise UserError(
                    f"The file {Path(dataset_path, name)} does not exist. "
                    "Check benchmark_filename and additional_feat_suffix."
                )
        super()._load_data(token, dataset_path)

    def _load_feat(self, filepath: str, source: FeatureSource | str) -> pd.DataFrame | None:
        config, name = self.config, getattr(source, "value", source)
        elsewhere = [field for field, origin in self.field2source.items() if origin != source]
        asked = name == "inter" or is_listed(config, name)
        if not (asked or named_columns(config).keys() - elsewhere):
            return None
        try:
            file = AtomicFile(Path(filepath), config["field_separator"], config["encoding"])
        except UserError:
            if asked or name == "item":
                raise
            return None
        columns = columns_to_load(file, name, config, elsewhere)
        if name == "inter":
            declared, self.basket_field = declared_columns(file, config)
            frame = self._read_events(file, [each for each in file.types if each in (*columns, *declared)])
        elif columns:
            frame = file.read(columns)
        else:
            return None
        for field in frame:
            kind = FeatureType.FLOAT if (name, field) == ("inter", self.time_field) else file.types[field]
            self.set_field_property(field, kind, source, 1)
            if "float" in kind.value:
                self.field2bucketnum[field] = 2
            if kind in _SEQUENCES:
                frame[field] = self._split_sequences(frame[field], _SEQUENCES[kind], filepath)
                self.field2seqlen[field] = longest = max(map(len, frame[field]), default=0)
                what = f"{filepath}: {quoted(field)}, with each row as long as the longest ({longest:,}),"
                require_memory(what, 8 * len(frame) * longest, "Cut it with seq_len, or leave it out of load_col")
        for field in filter(frame.columns.__contains__, (self.uid_field, self.iid_field)):
            frame, ids = _without(frame, frame[field].isna(), field, filepath), frame[field].cat.categories
            if twin := next((each for each in ids.tolist() if each != each.strip() and each.strip() in ids), None):
                log.warning(
                    "%s: %s and %s are two ids. Remove the spaces if they are one.",
                    filepath,
                    quoted(twin),
                    quoted(twin.strip()),
                )
        return frame

    def _read_events(self, file: AtomicFile, columns: list[str]) -> pd.DataFrame:
        """Times that cannot be read are left out, if the run can do without them."""
        config, time = self.config, self.time_field
        if time not in columns:
            return file.read(columns)
        try:
            frame = file.read(columns, time)
            frame[time] = frame[time].where(np.isfinite(frame[time]))
            if len(frame) and frame[time].isna().all():
                raise UserError(f"{file.path}: the time column '{time}' is empty. Name another with TIME_FIELD.")
        except UserError as error:
            if needs_times(config):
                raise
            frame = file.read([each for each in columns if each != time])
            log.warning("%s The run goes on without times.", error)
            return frame
        placed_by_time = config["eval_args"]["order"] == "TO" and not self.benchmark_filename_list
        return _without(frame, frame[time].isna(), time, file.path) if placed_by_time else frame

    def _split_sequences(self, column: pd.Series, dtype: Any, filepath: str) -> pd.Series:
        limit, separator = (self.config["seq_len"] or {}).get(column.name), self.config["seq_separator"]
        rows = []
        for line, text in column.fillna("").items():
            try:
                rows.append(np.array([*filter(None, text.split(separator))][:limit], dtype=dtype))
            except ValueError:
                raise UserError(
                    f"{filepath}, line {line}: {quoted(text)} in {quoted(column.name)} should be numbers with "
                    f"{quoted(separator)} between them. Mend it, or set seq_separator."
                ) from None
        return pd.Series(rows, index=column.index, dtype=object)

    def _init_alias(self) -> None:
        history = self.iid_field + self.config["LIST_SUFFIX"]
        if history in self.field2type:
            if self.field2type[history] != FeatureType.TOKEN_SEQ:
                raise UserError(f"The column {quoted(history)} holds histories. Give it the type token_seq in line 1.")
            self.config["alias_of_item_id"] = [*(self.config["alias_of_item_id"] or []), history]
        aliases = {field: key for key in ("alias_of_user_id", "alias_of_item_id") for field in self.config[key] or ()}
        for field, setting in (aliases | named_columns(self.config)).items():
            if setting == "val_interval" and self.benchmark_filename_list:  # no filter applies to them
                continue
            if field not in self.field2type:
                cure = did_you_mean(field, self.field2type) or " Name a column of the files, and add it to load_col."
                raise UserError(f"{setting} names the column {quoted(field)}, which is not loaded.{cure}")
            if field in aliases and "token" not in self.field2type[field].value:
                raise UserError(f"{setting} names the column {quoted(field)}. Give that the type token or token_seq.")
        super()._init_alias()
        aliased = {field for alias in self.alias.values() for field in alias}  # RecBole's rest omits additional files
        self._rest_fields = [
            name for name, kind in self.field2type.items() if "token" in kind.value and name not in aliased
        ]

    def _data_processing(self) -> None:
        if self.inter_feat.empty:
            raise UserError(f"The dataset '{self.dataset_name}' has no interactions. Put rows under its header.")
        self.feat_name_list = self._build_feat_name_list()
        with_events = self._tokens_in_events(self.alias["item_id"]) if self.config["new_items"] else set()
        if self.benchmark_filename_list is None:
            self._data_filtering()
        self.new_items = self._listed_items() - with_events if self.config["new_items"] else set()
        self._keep_features_of_known_ids()
        self._remap_ID_all()
        del self.new_items
        self._user_item_feat_preparation()
        self._fill_nan()
        names = (self.time_field, self.basket_field, *self.config.inputs.columns)
        self.exact = {name: self.inter_feat[name].to_numpy(copy=True) for name in names if name in self.inter_feat}
        loaded = self.config["load_col"]
        if (
            self.basket_field
            and loaded is not None
            and loaded.get("inter") != "*"
            and self.basket_field not in (*loaded.get("inter", ()), *self.config.inputs.columns)
        ):
            self._del_col(self.inter_feat, self.basket_field)  # it arranges the events, and is no feature of them
        self._set_label_by_threshold()
        self._normalize()
        self._discretization()
        self._preload_weight_matrix()

    def _data_filtering(self) -> None:
        read = len(self.inter_feat)
        if (keep := self.config["rm_dup_inter"]) is not None:
            if keep is False:
                log.warning("As in RecBole, rm_dup_inter=False drops every row of a repeated pair. None keeps them.")
            inter = self.inter_feat
            by_time = inter.sort_values(self.time_field, kind="stable") if self.time_field in inter else inter
            self.inter_feat = inter.drop(by_time.index[by_time.duplicated([self.uid_field, self.iid_field], keep=keep)])
        self._filter_by_field_value()
        self._filter_inter_by_user_or_item()
        self._filter_by_inter_num()
        if self.inter_feat.empty:
            filters = ", ".join(f"{key}={quoted(self.config[key])}" for key in FILTERS if self.config[key])
            raise UserError(
                f"Filtering leaves the dataset empty: none of its {read:,} interactions passes. Loosen {filters}."
            )
        self.inter_feat = self.inter_feat.reset_index(drop=True)

    def _filter_by_field_value(self) -> None:
        for field, allowed in (self.config["val_interval"] or {}).items():
            if self.field2type[field] == FeatureType.FLOAT:  # without its quotes, [3,5] is a list
                with suppress(ValueError):
                    allowed = interval(allowed)
            if self.field2type[field] != (FeatureType.FLOAT if isinstance(allowed, str) else FeatureType.TOKEN):
                raise UserError(
                    f"val_interval {field}: {quoted(allowed)} does not fit a {self.field2type[field].value} column. "
                    'A float column takes an interval in quotes, such as "[3,inf)", and a token column a list.'
                )
            for name in self.feat_name_list:
                if field not in (feat := getattr(self, name)):
                    continue
                if isinstance(allowed, str):
                    kept = self._within_intervals(feat[field].to_numpy(), self._parse_intervals_str(allowed))
                else:
                    kept = feat[field].isin(allowed).to_numpy()
                setattr(self, name, feat[kept].copy())
                if id_field := {"user_feat": self.uid_field, "item_feat": self.iid_field}.get(name):
                    self.inter_feat = self.inter_feat[self.inter_feat[id_field].isin(feat[id_field][kept])].copy()

    def _filter_by_inter_num(self) -> None:
        settings = {self.uid_field: "user_inter_num_interval", self.iid_field: "item_inter_num_interval"}
        rules: list[CountRule] = [
            (self.inter_feat[field].cat.codes.to_numpy(), partial(self._within_intervals, intervals=intervals))
            for field, setting in settings.items()
            if (intervals := self._parse_intervals_str(self.config[setting] or None))
        ]
        rows = core_rows(len(self.inter_feat), rules)
        if len(rows) < len(self.inter_feat):
            self.inter_feat = self.inter_feat.iloc[rows]

    def _tokens_in_events(self, fields: np.ndarray) -> set[str]:
        parts = [
            _tokens(self.inter_feat[field], self.field2type[field]) for field in fields if field in self.inter_feat
        ]
        return {token for part in parts for token in part.categories.tolist()}

    def _listed_items(self) -> set[str]:
        """Those of the item file that `val_interval` allows, whether or not `load_col` names the file."""
        listed, path = self.item_feat, Path(self.dataset_path, f"{self.dataset_name}.item")
        if listed is None:
            if not path.is_file():
                return set()
            file = AtomicFile(path, self.config["field_separator"], self.config["encoding"])
            file.require(self.iid_field, "ITEM_ID_FIELD, which new_items=True needs")
            listed = file.read([self.iid_field])
        return set(listed[self.iid_field].tolist())

    def _keep_features_of_known_ids(self) -> None:
        for kind, others in (("user", set()), ("item", self.new_items)):
            if (feat := getattr(self, f"{kind}_feat")) is not None:
                alias = self.alias[f"{kind}_id"]
                setattr(self, f"{kind}_feat", feat[feat[alias[0]].isin(self._tokens_in_events(alias) | others)].copy())

    def _remap(self, remap_list: list[tuple[pd.DataFrame, str, FeatureType]]) -> None:
        columns = [_tokens(feat[field], kind) for feat, field, kind in remap_list]
        tokens = {token for column in columns for token in column.categories.tolist()}
        tokens |= self.new_items if remap_list[0][1] == self.iid_field else set()
        vocabulary = pd.Index(sorted(tokens), dtype=object)
        id_to_token = np.array(["[PAD]", *vocabulary], dtype=object)
        token_to_id = {token: index for index, token in enumerate(id_to_token)}
        for (feat, field, kind), column in zip(remap_list, columns, strict=True):
            self.field2id_token[field], self.field2token_id[field] = id_to_token, token_to_id
            ids = np.append(vocabulary.get_indexer(column.categories) + 1, 0)[column.codes]  # a missing code is -1
            if kind == FeatureType.TOKEN:
                feat[field] = ids
            else:
                rows = np.split(ids, np.cumsum([len(row) for row in feat[field]]))[:-1]
                feat[field] = pd.Series(rows, index=feat.index, dtype=object)

    def _fill_nan(self) -> None:
        for feat in (getattr(self, name) for name in self.feat_name_list):
            for field in feat:
                kind = self.field2type[field]
                if kind in _SEQUENCES:
                    empty = np.array([], dtype=np.int64 if kind == FeatureType.TOKEN_SEQ else np.float64)
                    feat[field] = pd.Series(
                        [empty if isinstance(row, float) else row for row in feat[field]], feat.index, object
                    )
                elif feat[field].hasnans:
                    feat[field] = feat[field].fillna(0 if kind == FeatureType.TOKEN else feat[field].mean())

    def _normalize(self) -> None:
        fields = self.config["normalize_field"] or (self.float_like_fields if self.config["normalize_all"] else [])
        for field in set(fields) & set(self.float_like_fields):
            for feat in self.field2feats(field):
                values = np.concatenate(feat[field].tolist()) if self.field2type[field] in _SEQUENCES else feat[field]
                low, spread = values.min(), values.max() - values.min()
                feat[field] = (feat[field] - low) / spread if spread else feat[field] * 0 + 1

    def _discretization(self) -> None:
        """RecBole's measures and joins sequences through `Series.agg`, whose meaning changed in pandas 3."""
        plain = {name: getattr(self, name) for name in self.feat_name_list}
        if self.config["numerical_features"] or self.config["discretization"]:
            self.__dict__.update({name: _JoiningFrame(feat) for name, feat in plain.items()})
            super()._discretization()
            self.__dict__.update({name: pd.DataFrame(getattr(self, name)) for name in plain})

    def _drop_unused_col(self) -> None:
        for source, fields in (self.config["unused_col"] or {}).items():
            feat = getattr(self, f"{source}_feat", None)
            for field in fields:
                if field in (self.uid_field, self.iid_field):
                    raise UserError(f"unused_col names '{field}', which every model needs. Take it out of there.")
                if feat is not None and field in feat:
                    self._del_col(feat, field)

    def _dataframe_to_interaction(self, data: pd.DataFrame) -> Interaction:
        """As RecBole's, but plain columns are converted whole."""
        dtypes = {FeatureType.TOKEN: np.int64, FeatureType.FLOAT: np.float32}
        plain = [field for field in data if self.field2type[field] in dtypes and data[field].dtype != object]
        rest = super()._dataframe_to_interaction(data.drop(columns=plain))
        whole = {
            field: torch.from_numpy(data[field].to_numpy(dtypes[self.field2type[field]], copy=True)) for field in plain
        }
        return Interaction(whole | rest.interaction)


def _without(frame: pd.DataFrame, missing: pd.Series, field: str, path: str | Path) -> pd.DataFrame:
    if not len(lines := frame.index[missing]):
        return frame
    log.warning("%s, line %d: rows without %s are left out (%d in all).", path, lines[0], field, len(lines))
    return frame.drop(lines)


def _tokens(column: pd.Series, kind: FeatureType) -> pd.Categorical:
    """A column's tokens, those of sequences end to end, with no unused category."""
    tokens = pd.Categorical(column if kind == FeatureType.TOKEN else np.concatenate([np.array([], object), *column]))
    used = np.bincount(tokens.codes.astype(np.int64) + 1, minlength=len(tokens.categories) + 1)[1:] > 0
    return tokens if used.all() else tokens.set_categories(tokens.categories[used])
