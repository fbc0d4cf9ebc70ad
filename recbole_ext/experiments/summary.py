"""A run's results in words and terminal tables."""

from __future__ import annotations

from typing import Any

from tabulate import tabulate

from recbole_ext.experiments.folder import ROUTING, Run
from recbole_ext.settings.checks import RANKING_METRICS

_SPELLINGS = {name.lower(): name for name in RANKING_METRICS} | {"slow_rate": "Slow rate", "loss": "Loss"}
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
        "ties in time " + ("shuffled" if protocol["tie_order"] == "shuffle" else "in file order"),
    ]
    sentence = ", ".join(parts)
    return f"{sentence[0].upper()}{sentence[1:]}."


def protocol_notes(metrics: dict[str, Any]) -> list[str]:
    """What a reader of one run's figures should know beside `describe_protocol`."""
    protocol, data, notes = metrics["protocol"], metrics["data"], []
    if protocol["tied_share"]:
        notes.append(f"{protocol['tied_share']:.1%} of the test targets have the same time as the event before.")
    if protocol["events_without_history"]:
        notes.append(f"{protocol['events_without_history']:,} held-out events are a user's first, and are not scored.")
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
    if protocol["diversity"]:
        notes.append(f"Lists are selected with diversity={protocol['diversity']:g}.")
    if protocol["refit"]:
        notes.append(
            "The figures describe model-evaluated.pt. model.pt was then refitted on every event, and is the one served."
        )
    return notes


def group_label(name: str, protocol: dict[str, Any]) -> str:
    """length/common -> Short histories (≤ 9), and so on."""
    threshold = protocol.get("length_threshold")
    return {
        "length/common": f"Short histories (<= {threshold})",
        "length/challenging": f"Long histories (> {threshold})",
        "popularity/common": "Mainstream tastes",
        "popularity/challenging": "Niche tastes",
    }[name]


def summarise(run: Run) -> str:
    metrics = run.metrics
    data, protocol = metrics["data"], metrics["protocol"]
    heading = (
        f"{metrics['model']} (recipe {metrics['recipe']}, seed {metrics['seed']}) on {metrics['dataset']}: "
        f"{data['users']:,} users, {data['items']:,} items, {data['interactions']:,} interactions"
    )
    masking = "masked" if protocol["mask_seen"] else "unmasked"
    columns = {
        f"Valid, {masking}": metrics["valid"],
        f"Test, {masking}": metrics["test"],
        "Test, unmasked": metrics["test_unmasked"],
    }
    names = list(metrics["test"] or metrics["valid"])
    blocks = [
        "\n".join([heading, describe_protocol(protocol), *protocol_notes(metrics)]),
        _table(
            ["", *columns], [[metric_label(name), *(column.get(name) for column in columns.values())] for name in names]
        ),
    ]
    if metrics["groups"]:
        k = protocol["valid_metric"].partition("@")[2] or "10"
        shown = [
            name
            for name in names
            if name in (protocol["valid_metric"], f"ndcg@{k}", f"hit@{k}", f"categoryentropy@{k}", "slow_rate")
        ]
        rows = [
            [group_label(f"{view}/{kind}", protocol), kind, group["users"], *(group.get(name) for name in shown)]
            for view, kinds in metrics["groups"].items()
            for kind, group in kinds.items()
        ]
        blocks.append(_table([f"Test, {masking}", "Group", "Users", *map(metric_label, shown)], rows))
    if (run.path / ROUTING).exists():
        routing = run.read(ROUTING)
        keys = [routing["metric"], "slow_rate", "cost", "latency_ms"]
        rows = [[name, *map(row.get, keys)] for name, row in routing["policies"].items()]
        blocks.append(
            _table(
                [f"Routing at {routing['budget']:g}", metric_label(keys[0]), "Slow rate", "Cost", "ms a request"], rows
            )
        )
    return "\n\n".join(blocks)


def _table(header: list[str], rows: list[list[Any]]) -> str:
    return tabulate(rows, header, floatfmt=".4f", intfmt=",", missingval="")
