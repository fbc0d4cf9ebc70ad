"""Mistakes that lie between keys, found before any data is read."""

import logging
from importlib.util import find_spec
from typing import Any

from recbole_ext.errors import UserError, listing, near_miss, quoted
from recbole_ext.metrics.registry import Metric, find_metric
from recbole_ext.settings.keys import TRANSFORM_KEYS
from recbole_ext.settings.model_entries import ModelEntry
from recbole_ext.settings.recbole_models import LOOPS

log = logging.getLogger(__name__)
SOURCES = ("inter", "user", "item", "kg", "link", "net", "ent", "rel")  # the suffixes of atomic files
LEAVE_ONE_MODES = ("valid_and_test", "valid_only", "test_only")


def check_settings(values: dict[str, Any], model: ModelEntry, metrics: list[Metric]) -> None:
    _check_metrics(values, metrics)
    _check_protocol(values)
    _check_sources(values)
    if model.packed:
        _check_network(values, model.name)
    _check_training(values, model)


def _check_metrics(values: dict[str, Any], metrics: list[Metric]) -> None:
    name, _, k = values["valid_metric"].partition("@")
    chosen = next((each for each in metrics if each.key == name.lower()), None)
    if chosen is None:
        find_metric(name)
        raise UserError(f"valid_metric needs {name} among metrics={quoted(values['metrics'])}. Add it there.")
    if k and not chosen.cut_off:
        raise UserError(f"{name} has no cut-off: write valid_metric={name}.")
    if chosen.cut_off and k not in map(str, values["topk"]):
        raise UserError(
            f"valid_metric={quoted(values['valid_metric'])} needs a cut-off from topk={quoted(values['topk'])}, "
            f"as in {name}@{values['topk'][0]}."
        )


def _check_protocol(values: dict[str, Any]) -> None:
    eval_args = values["eval_args"]
    if "labeled" in str(eval_args["mode"]) or eval_args["mode"] is None:
        raise UserError(f"eval_args mode={eval_args['mode']} does not rank items. Use full, uniN or popN.")
    if values["benchmark_filename"]:  # the files are the split
        return
    split = eval_args["split"] or {}
    if len(split) != 1:
        raise UserError("eval_args split should name one of LS, RS and TS, as in {LS: valid_and_test}.")
    ((kind, given),) = split.items()
    numbers = isinstance(given, list) and all(isinstance(part, int | float) and part >= 0 for part in given)
    ratios = numbers and len(given) == 3 and given[0] > 0
    if kind == "LS" and given not in LEAVE_ONE_MODES:
        raise UserError(f"The split LS: {quoted(given)} should be one of {', '.join(LEAVE_ONE_MODES)}.")
    if kind == "RS" and not ratios:
        raise UserError(f"The split RS: {quoted(given)} should be three ratios, as in [0.8, 0.1, 0.1].")
    if kind == "TS" and not (ratios or (isinstance(given, list) and len(given) == 2)):
        raise UserError(
            f"The split TS: {quoted(given)} should be three ratios, or two cut-offs as in [2014-01-01, 2014-04-01]."
        )
    if kind == "RS" and str(eval_args["group_by"]).lower() not in ("user", "none"):
        raise UserError(f"eval_args group_by={quoted(eval_args['group_by'])} should be user or none.")
    if kind == "TS":  # it goes by the times, whatever the order
        values["eval_args"] = eval_args | {"order": "TO"}


def _check_sources(values: dict[str, Any]) -> None:
    known = (*SOURCES, *(values["additional_feat_suffix"] or ()))
    for key in ("load_col", "unload_col", "unused_col"):
        others = [source for source in values[key] or () if source not in known]
        for source in others[:100]:
            if real := near_miss(source, set(known) - values[key].keys()):
                raise UserError(
                    f"{key} names the file {quoted(source)}, which is no atomic file. Did you mean '{real}'?"
                )
        if others:
            log.warning(
                "%s names files that additional_feat_suffix lacks, so they are not read: %s.", key, listing(others)
            )


def _check_training(values: dict[str, Any], model: ModelEntry) -> None:
    if values["learner"] == "sparse_adam" and model.stock:
        raise UserError(f"{model.name} has dense gradients, which sparse_adam cannot use. Set learner=adam.")
    if model.stock and model.needs.softmax_only and values["loss_type"] != "CE":
        raise UserError(f"{model.name} has only a softmax loss. Set loss_type=CE.")
    for loop, most in LOOPS.items() if model.stock else ():
        if isinstance(values.get(loop), int | float) and values[loop] > most:
            raise UserError(f"{loop}={quoted(values[loop])} is not valid: it should be at most {most:,}.")
    sampling = values["train_neg_sample_args"] or {}
    if sampling.get("dynamic") and not sampling.get("candidate_num"):
        raise UserError("train_neg_sample_args with dynamic: True needs a candidate_num of at least 1.")
    if (key := TRANSFORM_KEYS.get(values["transform"])) and values.get(key) is None:
        raise UserError(f"transform={values['transform']} needs {key}, as in --{key}=0.2.")
    if values["log_wandb"] and not find_spec("wandb"):
        raise UserError("log_wandb=True needs wandb. Install it with `pip install wandb`.")


def _check_network(values: dict[str, Any], name: str) -> None:
    if values["hidden_size"] != "auto" and values["hidden_size"] % values["n_heads"]:
        raise UserError(f"hidden_size={values['hidden_size']} should be a multiple of n_heads={values['n_heads']}.")
    if values["loss_type"] == "BPR" and (values["train_neg_sample_args"] or {}).get("dynamic"):
        raise UserError(f"{name} has no dynamic negative sampling. Set dynamic to False, or use loss_type=CE.")
    if values["transform"]:
        raise UserError(f"{name} packs its own batches, so it takes no transform. Set transform=None.")
    if values["learner"] == "sparse_adam":
        raise UserError(f"{name} has dense weights too. Use learner=adamw with sparse_table=True.")
    if values["sparse_table"] is True and values["learner"] != "adamw":
        raise UserError("sparse_table=True needs learner=adamw.")
