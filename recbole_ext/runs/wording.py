"""A run's results in words and tables, for the terminal and the report."""

import math
from typing import Any

from recbole_ext.metrics.registry import registry
from recbole_ext.report.text_table import TextTable, for_terminal
from recbole_ext.runs.folder import CURVES, ROUTING, Run

_RECBOLES = ("GAUC", "ItemCoverage", "AveragePopularity", "ShannonEntropy", "GiniIndex", "TailPercentage", "Loss")
_SPELLINGS = {name.lower(): name for name in (*_RECBOLES, *(each.name for each in registry().values()))}
_SPELLINGS["slow_rate"] = "Slow rate"
FITTED_ON_VALIDATION = (
    "The slow system was fitted on validation targets, so the results are not comparable with published ones. "
    "Validation figures are cross-fitted."
)
ITEM_GROUPS = (
    "Of the targets, new items have no training event, and head items are the most popular fifth of the others."
)
_SPLITS = {"LS": "leave-one-out", "RS": "split by ratio", "TS": "global time split"}


def metric_label(key: str) -> str:
    """ndcg@10 -> NDCG@10"""
    name, at, k = key.partition("@")
    return _SPELLINGS.get(name, name) + at + k


def describe_protocol(protocol: dict[str, Any]) -> str:
    """What every model on one split shares, as a sentence."""
    split = "the dataset's own split files"
    if protocol["split"] != "files":
        ((kind, given),) = protocol["split"].items()
        split = _SPLITS[kind] + ("" if given == "valid_and_test" else f" {given}")
    parts = [
        split + (" in random order" if protocol["order"] == "RO" else ""),
        "full ranking" if protocol["mode"] == "full" else f"sampled ranking ({protocol['mode']})",
        "seen items masked" if protocol["mask_seen"] else "seen items not masked",
        "whole orders predicted from earlier orders"
        if protocol.get("baskets")
        else "ties in time " + ("shuffled" if protocol["tie_order"] == "shuffle" else "in file order"),
    ]
    parts += ["trained on validation events too (retrain_with_valid)"] if protocol.get("retrain_with_valid") else []
    sentence = ", ".join(parts)
    return f"{sentence[0].upper()}{sentence[1:]}."


def protocol_notes(metrics: dict[str, Any]) -> list[str]:
    """What a reader of one run's figures should know beside `describe_protocol`."""
    protocol, data, notes = metrics["protocol"], metrics["data"], []
    if "inputs" in metrics:
        notes.append(f"The model read: {', '.join(metrics['inputs'])}.")
    if protocol.get("baskets"):
        notes.append(
            "Baskets are on: a case is one order, with all its items as targets. --baskets=False turns this off."
        )
    if protocol["tied_share"]:
        notes.append(f"{protocol['tied_share']:.1%} of the test targets have the same time as the event before.")
    notes += case_notes(protocol)
    if protocol["events_without_history"]:
        notes.append(f"{protocol['events_without_history']:,} held-out events have no history, and are not scored.")
    if protocol["valid_is_sample"]:
        notes.append(f"Validation used a fixed sample of {protocol['valid_cases']:,} cases.")
    if data["categories"]:
        notes.append(f"Categories: {data['categories']:,}, from the column '{data['category_column']}'.")
    if "routing" in protocol:
        limit = (
            f"threshold {protocol['route_threshold']}"
            if protocol["route_threshold"]
            else f"budget {protocol['budget']:g}"
        )
        notes.append(
            f"Routing: {protocol['routing']}, {limit}."
            + " The oracle reads the targets: it is a bound, not a result." * (protocol["routing"] == "oracle")
        )
    if protocol.get("fitted_on_validation"):
        notes.append(FITTED_ON_VALIDATION)
    if protocol["diversity"]:
        notes.append(f"Lists are selected with diversity={protocol['diversity']:g}.")
    if protocol.get("retrain_with_valid"):
        notes.append("Test figures describe the retrained model, and validation figures the one chosen before that.")
    if updates := metrics.get("updates"):
        times = "once" if len(updates) == 1 else f"{len(updates)} times"
        notes.append(
            f"The figures describe the model of {updates[0]['of']}. "
            f"It was then updated {times}, with {sum(each['events'] for each in updates):,} events."
        )
    elif protocol["refit"]:
        notes.append(
            "The figures describe model-evaluated.pt. model.pt was then refitted on every event, and is the one served."
        )
    return notes


def case_notes(protocol: dict[str, Any]) -> list[str]:
    """What the test cases are like, for a run and a comparison alike."""
    notes, split, count = [], protocol["split"], protocol["test_cases"]
    if count > protocol.get("test_users", math.inf) or (count and split != "files" and "LS" not in split):
        case = "order" if protocol.get("baskets") else "event"
        notes.append(f"Metrics average over the {count:,} test cases, one for each held-out {case}, not over users.")
    users, items = (protocol.get(f"unseen_{kind}_share") for kind in ("user", "item"))
    if users or items:
        notes.append(
            f"Training never saw the user of {_share(users)} of the test cases, "
            f"nor the item of {_share(items)} of their targets."
        )
    return notes


def _share(share: Any) -> str:
    return "under 0.1%" if 0 < share < 0.001 else f"{share:.1%}"


def group_label(name: str, protocol: dict[str, Any]) -> str:
    """length/common -> Short histories (<= 9), and so on."""
    threshold = protocol.get("length_threshold")
    return {
        "length/common": f"Short histories (<= {threshold})",
        "length/challenging": f"Long histories (> {threshold})",
        "popularity/common": "Mainstream tastes",
        "popularity/challenging": "Niche tastes",
        "item/new": "New items",
        "item/tail": "Tail items",
        "item/head": "Head items",
        "purchase/repeat": "Repeat purchases",
        "purchase/first": "First purchases",
    }[name]


def summarise(run: Run) -> str:
    metrics = run.metrics
    data = metrics["data"]
    heading = (
        f"{metrics['model']} (recipe {metrics['recipe']}, seed {metrics['seed']}) on {metrics['dataset']}: "
        f"{data['users']:,} users, {data['items']:,} items, {data['interactions']:,} interactions"
    )
    about = "\n".join([heading, describe_protocol(metrics["protocol"]), *protocol_notes(metrics)])
    return "\n\n".join([about, *map(for_terminal, run_tables(run))])


def groups_of(metrics: dict[str, Any]) -> dict[str, dict[str, float]]:
    """The groups that have cases, under names such as "length/common"."""
    return {
        f"{view}/{kind}": group
        for view, kinds in metrics["groups"].items()
        for kind, group in kinds.items()
        if group["cases"]
    }


def run_tables(run: Run) -> list[TextTable]:
    metrics = run.metrics
    tables = [_results(metrics), *([_groups(metrics, groups)] if (groups := groups_of(metrics)) else [])]
    return tables + (_routing(run.read(ROUTING), metrics["protocol"]) if (run.path / ROUTING).exists() else [])


def example_tables(runs: dict[str, Run]) -> list[TextTable]:
    """The table of a few cases, with each label's list. Runs of earlier releases have none."""
    examples = {label: found for label, run in runs.items() if (found := run.read(CURVES).get("examples"))}
    rows = []
    for number, case in enumerate(next(iter(examples.values()), ())):
        lines = [(f"Latest of {case['length']:,} events", case["history"]), ("Target", case["targets"])]
        lines += [(label, cases[number]["list"]) for label, cases in examples.items()]
        rows += [[f"Case {case['case_id']}", name, "  ·  ".join(items)] for name, items in lines]
    caption = "Drawn at random, whatever the results. A history runs from old to new, and ✓ marks a target in a list."
    return [TextTable("A few test cases", caption, ["Case", "Part", "Items"], rows, 3)] if rows else []


def _figure(value: float | None, form: str = ".4f") -> str:
    return "" if value is None else format(value, form)


def _results(metrics: dict[str, Any]) -> TextTable:
    masking = "masked" if metrics["protocol"]["mask_seen"] else "unmasked"
    columns = {
        f"Test, {masking}": metrics["test"],
        "Test, unmasked": metrics["test_unmasked"],
        f"Validation, {masking}": metrics["valid"],
    }
    verdict = ""
    if baseline := metrics.get("baseline"):
        columns[f"{baseline['model']}, test"], key = baseline["test"], metrics["protocol"]["valid_metric"]
        gain = (
            f", and the model's {metric_label(key)} is {metrics['test'][key] / baseline['test'][key] - 1:+.1%} from it"
            if baseline["test"][key]
            else ""
        )
        verdict = f"\n{baseline['model']} is the best of the cheap baselines{gain}."
    rows = [
        [metric_label(key), *(_figure(column.get(key)) for column in columns.values())]
        for key in metrics["test"] or metrics["valid"]
    ]
    caption = "Masked: a user's earlier items are left out of the ranking. Unmasked is RecBole's own protocol."
    return TextTable("Results", caption + verdict, ["Metric", *columns], rows)


def _groups(metrics: dict[str, Any], groups: dict[str, dict[str, float]]) -> TextTable:
    k = metrics["protocol"]["valid_metric"].partition("@")[2]
    shown = (
        metrics["protocol"]["valid_metric"],
        f"ndcg@{k}",
        f"{'recall' if metrics['protocol'].get('baskets') else 'hit'}@{k}",
        f"categoryentropy@{k}",
        "slow_rate",
    )
    keys = [key for key in metrics["test"] if key in shown]
    rows = [
        [group_label(name, metrics["protocol"]), f"{group['users']:,}", f"{group['cases']:,}"]
        + [_figure(group.get(key)) for key in keys]
        for name, group in groups.items()
    ]
    caption = "Short histories and mainstream tastes are DS-Frame's common users; long and niche, its challenging ones."
    caption += f"\n{ITEM_GROUPS}" * ("item" in metrics["groups"])
    masking = "masked" if metrics["protocol"]["mask_seen"] else "unmasked"
    return TextTable(
        f"Test results by group, {masking}", caption, ["Group", "Users", "Cases", *map(metric_label, keys)], rows
    )


def _routing(routing: dict[str, Any], protocol: dict[str, Any]) -> list[TextTable]:
    metric, gain = routing["metric"], routing["learned_over_random"]
    forms = {metric: ".4f", "slow_rate": ".1%", "cost": ".2f", "latency_ms": ".3f"}
    policies = [
        [name, *(_figure(row.get(key), forms[key]) for key in forms)] for name, row in routing["policies"].items()
    ]
    caption = (
        f"Cost is 1 + slow rate x {routing['steps']}. Learned routing is {gain['mean']:+.4f} from random, "
        f"with a standard error of {gain['standard_error']:.4f}."
    )
    if routing["selector_auc"] is not None:
        caption += f" The selector's AUC against the oracle is {routing['selector_auc']:.3f}."
    by_group = {"fast": ".4f", "slow": ".4f", "gap": "+.4f", "slow_rate": ".1%"}
    groups = [
        [group_label(name, protocol), *(_figure(row[key], by_group[key]) for key in by_group)]
        for name, row in routing["groups"].items()
    ]
    header = ["Policy", metric_label(metric), "Slow rate", "Cost", "ms a request"]
    return [
        TextTable(f"Routing at a budget of {routing['budget']:g}", caption, header, policies),
        TextTable(
            "Routing by group",
            f"{metric_label(metric)} on each path.",
            ["Group", "Fast", "Slow", "Gap", "Slow rate"],
            groups,
        ),
    ]
