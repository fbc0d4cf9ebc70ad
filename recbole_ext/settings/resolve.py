"""Layering the sources of settings into one checked mapping."""

from __future__ import annotations

import copy
import os
from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any

from recbole_ext.errors import UserError, did_you_mean
from recbole_ext.settings import keys
from recbole_ext.settings.checks import check_settings
from recbole_ext.settings.model_entries import DATASET_CONFIGS, RECBOLE, ModelEntry, find_model, known_models
from recbole_ext.settings.networks import Share
from recbole_ext.settings.values import COMMON_TYPES, NETWORK_TYPES, read_yaml, type_like, typed

ConfigFiles = str | os.PathLike[str] | Iterable[str | os.PathLike[str]] | None
_Layer = tuple[Path | None, Mapping[str, Any]]  # settings, and the file that they come from

# One protocol for every model, in place of RecBole's defaults for each kind of model.
PROTOCOL: dict[str, Any] = {
    "eval_args": {"split": {"LS": "valid_and_test"}, "group_by": "user", "order": "TO", "mode": "full"},
    "metrics": ["Recall", "MRR", "NDCG", "Hit"],
    "topk": [5, 10, 20],
    "valid_metric": "NDCG@10",
    "filter_inter_by_user_or_item": False,
    "load_col": {"inter": []},  # the user, item and time columns are always loaded
    "gpu_id": None,
}
MERGED = ("eval_args", "train_neg_sample_args")


@dataclass(frozen=True)
class Settings:
    """Every setting of a run, as plain data."""

    model: ModelEntry
    values: dict[str, Any]
    given: frozenset[str] = frozenset()  # the keys that the user changed from their defaults
    unused: tuple[str, ...] = ()  # keys that were set, but have no effect on this model

    @property
    def dataset_folder(self) -> Path:
        """The one under `data_path`; ml-100k is RecBole's own copy unless there is one there."""
        folder = Path(self.values["data_path"], self.values["dataset"])
        shipped = RECBOLE / "dataset_example" / folder.name
        return shipped if shipped.is_dir() and not any(folder.glob("*.inter")) else folder

    @property
    def recipe(self) -> str:
        """What tables say of it: a model that is not built on ours follows none of our recipes."""
        return self.values["recipe"] if self.model.packed else "recbole"

    @property
    def saved_values(self) -> dict[str, Any]:
        """What config.yaml holds: all but the folder, so that the file can repeat the run."""
        return {key: value for key, value in self.values.items() if key != "output_dir"}


def resolve(options: Mapping[str, Any], config_files: ConfigFiles = None) -> Settings:
    """Lay `options` over the config files, the dataset's config, the model's properties and RecBole's defaults."""
    layers: list[_Layer] = [(path, read_yaml(path)) for path in config_paths(config_files)]
    return _resolve([*layers, (None, options)], read_dataset_folder=True)


def resolve_call(
    model: str | None, dataset: str | None, config_files: ConfigFiles, options: dict[str, Any]
) -> Settings:
    """For the arguments of `train` and `tune`. A model or dataset of None is left to the config files."""
    named = {key: value for key, value in (("model", model), ("dataset", dataset)) if value is not None}
    return resolve(named | options, config_files)


def resolve_saved(saved: Mapping[str, Any], changes: Mapping[str, Any]) -> Settings:
    """A run's own settings, with `changes`. A user's model is imported only when `changes` names it."""
    name = str(saved.get("model"))
    if ".py" in name and not changes.get("model"):
        raise UserError(
            f"This run's model is your own code, which is imported only when you name it: add --model={name}"
        )
    named = str(changes.get("model") or name)
    if named.rpartition(":")[1:] != name.rpartition(":")[1:]:
        raise UserError(f"This run holds {name}, not {named}.")
    if changes.keys() & {"topk", "metrics"}:  # it chose the epoch, and need not be among the new metrics
        saved = {key: value for key, value in saved.items() if key != "valid_metric"}
    changed = with_budget_in_force({**saved, **changes, "model": named}, changes)
    settings = _resolve([(None, saved), (None, changed)], read_dataset_folder=False)
    for key in ("routing", "budget", "route_threshold"):
        if key in settings.unused and changes.get(key) is not None:
            raise UserError(f"{settings.model.name} has no slow system, so {key} does not apply.")
    return settings


def _resolve(layers: list[_Layer], read_dataset_folder: bool) -> Settings:
    named = {key: value for _, layer in layers for key, value in layer.items()}
    for key, example in (("model", "DSFrameSASRec"), ("dataset", "ml-100k")):
        if named.get(key) is None:
            near = [other for other in named if other not in COMMON_TYPES and did_you_mean(other, [key])]
            hint = f" There is no setting named '{near[0]}'." if near else ""
            raise UserError(f"Name a {key}, as in --{key}={example}.{hint}")
    model, dataset = find_model(_common("model", named["model"])), _common("dataset", named["dataset"])
    own = model.defaults(_common("recipe", named.get("recipe", "tuned")))
    values = _base_defaults(model, dataset)
    data_path = Path(_common("data_path", (values | own | named)["data_path"])).expanduser().resolve()
    if read_dataset_folder and (file := data_path / dataset / f"{dataset}.yaml").is_file():
        layers = [(file, read_yaml(file)), *layers]

    kinds = dict.fromkeys(model.keys_read(), Any) | {key: type_like(value) for key, value in (values | own).items()}
    kinds |= COMMON_TYPES | {key: kind for key, kind in NETWORK_TYPES.items() if key in own and model.packed}
    if key := keys.TRANSFORM_KEYS.get(str((own | named).get("transform")), ""):
        kinds[key] = Share
    if model.origin == "user":  # it may build on any model, so it is given their keys too
        kinds = dict.fromkeys(_keys_of_models(), Any) | kinds
        unused = _lay(values, (model.properties, own), kinds, model)  # such a file often holds a whole experiment
    else:
        values, unused = values | own, []
    if (file := DATASET_CONFIGS / f"{dataset}.yaml").is_file():
        unused += _lay(values, (file, read_yaml(file)), kinds, model)
    defaults = dict(values)
    for layer in layers:
        unused += _lay(values, layer, kinds, model)

    values = {"model": None, "dataset": None} | values
    values |= {"model": model.reference, "dataset": dataset, "data_path": str(data_path)}
    if not any("valid_metric" in layer for layer in (own, *(layer for _, layer in layers))):
        if 10 not in values["topk"]:
            values["valid_metric"] = f"NDCG@{max(values['topk'])}"
        if "ndcg" not in map(str.lower, values["metrics"]):
            values["metrics"] = [*values["metrics"], "NDCG"]
    check_settings(values, model)
    given = frozenset(key for key, value in values.items() if value != defaults.get(key))
    return Settings(model, values, given, tuple(dict.fromkeys(unused)))


def _lay(values: dict[str, Any], layer: _Layer, kinds: dict[str, Any], model: ModelEntry) -> list[str]:
    """Put a layer's settings into `values`, and return those of its keys that have no effect on this model."""
    file, settings = layer
    unused = []
    try:
        for key, value in settings.items():
            if key in kinds and key not in keys.IGNORED:
                values[key] = _merge(key, values.get(key), typed(key, value, kinds[key]))
            elif key in keys.IGNORED or key in _keys_of_models() or key in NETWORK_TYPES:
                if key in ("budget", "routing", "train_budget"):
                    typed(key, value, NETWORK_TYPES[key])
                unused.append(key)
            else:
                hint = did_you_mean(key, kinds) or did_you_mean(key, _keys_of_models())
                if model.origin == "user":
                    hint += f" If {model.name} reads it, give it a default in {model.properties}."
                raise UserError(f"There is no setting named '{key}'.{hint}")
    except UserError as error:
        raise UserError(f"{file}: {error}" if file else str(error)) from None
    return unused


def with_budget_in_force(values: dict[str, Any], changes: Mapping[str, Any]) -> dict[str, Any]:
    """A budget given for an existing run overrules the run's own fixed route or threshold, which would ignore it."""
    if changes.get("budget") is None or "routing" not in values:
        return values
    fixed = values["routing"] in ("fast", "slow") and changes.get("routing") is None
    return (
        values
        | ({"route_threshold": changes.get("route_threshold")} if "route_threshold" in values else {})
        | ({"routing": "learned"} if fixed else {})
    )


def refuse_other_keys(options: Mapping[str, Any], allowed: Collection[str], verb: str) -> None:
    """Refuse the settings that a command on an existing run cannot change."""
    for key in options:
        if key not in allowed:
            listing = f" It takes: {', '.join(sorted(allowed))}."
            raise UserError(f"{verb} cannot set '{key}'.{did_you_mean(key, allowed) or listing}")


def _common(key: str, value: Any) -> Any:
    return typed(key, value, COMMON_TYPES[key])


def config_paths(config_files: ConfigFiles) -> list[Path]:
    """As in RecBole, one text may name several files, with spaces between them."""
    given = [config_files] if isinstance(config_files, str | os.PathLike) else config_files or ()
    return [
        Path(name)
        for each in given
        for name in (each.split() if isinstance(each, str) and not os.path.isfile(each) else [each])
    ]


def _base_defaults(model: ModelEntry, dataset: str) -> dict[str, Any]:
    folder = RECBOLE / "properties"
    recbole = read_yaml(folder / "overall.yaml") | read_yaml(folder / "dataset" / "sample.yaml")
    values = {key: value for key, value in recbole.items() if key not in keys.IGNORED}
    values |= copy.deepcopy(PROTOCOL) | keys.RunKeys().model_dump()
    if model.reference in ("DIN", "DIEN") and dataset == "ml-100k":  # the features that RecBole gives them there
        values |= read_yaml(folder / "quick_start_config" / "sequential_DIN_on_ml-100k.yaml")
    return values


@cache
def _keys_of_models() -> frozenset[str]:
    return frozenset(key for entry in known_models().values() for key in (*entry.defaults(), *entry.keys_read()))


def _merge(key: str, old: Any, new: Any) -> Any:
    """Nested settings merge by their own keys, so a `split` that is given replaces the default whole."""
    return old | new if key in MERGED and old and new else new
