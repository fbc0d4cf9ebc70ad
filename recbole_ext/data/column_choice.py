"""Which columns of an atomic file are loaded: those in `load_col`, and those that a setting or the model needs."""

import logging
from collections.abc import Collection
from typing import Any

from recbole.utils import FeatureType

from recbole_ext.data.atomic import AtomicFile
from recbole_ext.data.catalogue import choose_column
from recbole_ext.errors import UserError, listing, near_miss

log = logging.getLogger(__name__)


def named_columns(config: Any) -> dict[str, str]:
    """The columns that settings name, each with its setting."""
    settings = ("val_interval", "threshold", "normalize_field", "numerical_features", "selected_features")
    return {column: setting for setting in settings for column in config[setting] or ()}


def is_listed(config: Any, source: str) -> bool:
    return config["load_col"] is None or bool(config["load_col"].get(source))


def needs_times(config: Any) -> bool:
    """A general model can do without, unless the user asks for an order or a split in time."""
    eval_args = config["eval_args"]
    if config.inputs.times or config["benchmark_filename"]:
        return bool(config.inputs.times)
    return eval_args["order"] == "TO" and (
        config.sequential or config.settings.order_given or "TS" in eval_args["split"]
    )


def columns_to_load(file: AtomicFile, source: str, config: Any, elsewhere: Collection[str]) -> list[str]:
    """`elsewhere` are the columns that other files have given."""
    user, item, time = config["USER_ID_FIELD"], config["ITEM_ID_FIELD"], str(config["TIME_FIELD"])
    wanted = dict.fromkeys(_listed(file, source, config), "load_col")
    wanted |= {name: by for name, by in named_columns(config).items() if name in file.types and name not in elsewhere}
    if source == "item":
        wanted |= dict.fromkeys(config["selected_features"] or (), "selected_features")
    if source == "inter" or (source == "user" and wanted):
        wanted[user] = "USER_ID_FIELD"
    if source == "inter" or (source == "item" and wanted):
        wanted[item] = "ITEM_ID_FIELD"
    if source == "inter":
        unasked = [time, item + config["LIST_SUFFIX"], *[config["RATING_FIELD"]] * config.settings.model.needs.ratings]
        wanted |= {name: "" for name in unasked if name in file.types}
        if needs_times(config):
            wanted[time] = "TIME_FIELD, which order=TO needs"
    for column, setting in wanted.items():
        file.require(column, setting)
    for name in {user, item} & wanted.keys():
        if file.types[name] != FeatureType.TOKEN:
            raise UserError(f"{file.path}: the id column '{name}' should have the type token. Change it in line 1.")
    return [column for column in file.types if column in wanted]


def _listed(file: AtomicFile, source: str, config: Any) -> list[str]:
    """As in RecBole, `load_col` may name columns that the file lacks."""
    named = "*" if config["load_col"] is None else config["load_col"].get(source, [])
    listed = list(file.types) if named == "*" else named
    absent = [name for name in listed if name not in file.types]
    for name in absent[:100]:
        if near_miss(name, file.types.keys() - set(listed)):
            file.require(name, "load_col")
    if absent:
        log.warning("%s lacks columns that load_col names: %s.", file.path, listing(absent))
    return [name for name in listed if name in file.types and name not in (config["unload_col"] or {}).get(source, ())]


def declared_columns(file: AtomicFile, config: Any) -> tuple[list[str], str | None]:
    """The columns of events that the model's `inputs` and the baskets need, and among them that of the baskets."""
    inputs, reader = config.inputs, f"{config['model']} reads it"
    basket = choose_column(file, config, "basket_column") if inputs.baskets or config["baskets"] is not False else None
    if basket and file.types[basket] != FeatureType.TOKEN:
        if config["basket_column"] != "auto":
            raise UserError(
                f"{file.path}: the basket column '{basket}' should have the type token. Change it in line 1."
            )
        basket = None
    timed = inputs.times or (inputs.baskets and not basket)
    columns = [*inputs.columns, *filter(None, [basket]), *[str(config["TIME_FIELD"])] * timed]
    for name in columns:
        file.require(name, reader)
        if file.types[name].value.endswith("seq"):
            raise UserError(f"{file.path}: '{name}' should have the type token or float, because {reader}.")
    return columns, basket
