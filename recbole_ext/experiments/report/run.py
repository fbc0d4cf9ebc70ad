"""The report of one run."""

from __future__ import annotations

from typing import Any

from recbole_ext.experiments.folder import CONFIG, ROUTING, Run
from recbole_ext.experiments.report import figures
from recbole_ext.experiments.report.page import Part, data_facts, write_page
from recbole_ext.experiments.summary import describe_protocol, group_label, metric_label, protocol_notes
from recbole_ext.experiments.tables import Table


def write_run_report(run: Run) -> None:
    metrics = run.metrics
    protocol, timing, runs = metrics["protocol"], metrics["timing"], {metrics["model"]: run}
    headline = protocol["valid_metric"]
    groups = {
        group_label(f"{view}/{kind}", protocol): group
        for view, kinds in metrics["groups"].items()
        for kind, group in kinds.items()
        if group["cases"]
    }
    tables = [_results(metrics), *([_groups(metrics, groups)] if groups else [])]
    charts = [
        figures.learning(runs),
        figures.groups({metrics["model"]: {name: group[headline] for name, group in groups.items()}}, headline),
        figures.lengths(run),
        figures.budgets(runs),
        figures.diversity(runs),
    ]
    part = Part(
        "Data, protocol and results",
        data_facts(metrics),
        [describe_protocol(protocol), *protocol_notes(metrics)],
        tables + (_routing(run.read(ROUTING), protocol) if (run.path / ROUTING).exists() else []),
        charts,
        listings={"Settings": (run.path / CONFIG).read_text(encoding="utf-8")},
    )
    lead = f"Recipe {metrics['recipe']}, seed {metrics['seed']}."
    if timing["epochs"]:
        lead += (
            f" Epoch {timing['best_epoch']} of {timing['epochs']} was kept. Training took "
            f"{timing['train_seconds']:,.1f} s, at {timing['targets_per_second']:,.0f} targets a second."
        )
    write_page(run.path, f"{metrics['model']} on {metrics['dataset']}", lead, [part])


def _figure(value: float | None, form: str = ".4f") -> str:
    return "" if value is None else format(value, form)


def _results(metrics: dict[str, Any]) -> Table:
    masking = "masked" if metrics["protocol"]["mask_seen"] else "unmasked"
    columns = {
        f"Test, {masking}": metrics["test"],
        "Test, unmasked": metrics["test_unmasked"],
        f"Validation, {masking}": metrics["valid"],
    }
    rows = [
        [metric_label(key), *(_figure(column.get(key)) for column in columns.values())]
        for key in metrics["test"] or metrics["valid"]
    ]
    caption = "Masked: a user's earlier items are left out of the ranking. Unmasked is RecBole's own protocol."
    return Table("Results", caption, ["Metric", *columns], rows)


def _groups(metrics: dict[str, Any], groups: dict[str, dict[str, float]]) -> Table:
    k = metrics["protocol"]["valid_metric"].partition("@")[2]
    keys = [key for key in metrics["test"] if key.partition("@")[2] in (k, "")]
    rows = [["Users", *(f"{group['users']:,}" for group in groups.values())]]
    rows += [[metric_label(key), *(_figure(group.get(key)) for group in groups.values())] for key in keys]
    caption = "Short histories and mainstream tastes are DS-Frame's common users; the others are its challenging ones."
    return Table("Results by group", caption, ["Test", *groups], rows)


def _routing(routing: dict[str, Any], protocol: dict[str, Any]) -> list[Table]:
    metric, gain = routing["metric"], routing["learned_over_random"]
    forms = {metric: ".4f", "slow_rate": ".1%", "cost": ".2f", "latency_ms": ".3f"}
    policies = [
        [name, *(_figure(row.get(key), forms[key]) for key in forms)] for name, row in routing["policies"].items()
    ]
    caption = (
        f"Cost is 1 + slow rate × {routing['steps']}. Learned routing is {gain['mean']:+.4f} from random, "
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
        Table(f"Routing at a budget of {routing['budget']:g}", caption, header, policies),
        Table(
            "Routing by group",
            f"{metric_label(metric)} on each path.",
            ["Group", "Fast", "Slow", "Gap", "Slow rate"],
            groups,
        ),
    ]
