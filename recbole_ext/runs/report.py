"""The report of one run."""

from recbole_ext.report.page import Part, data_facts, write_page
from recbole_ext.runs import figures
from recbole_ext.runs.folder import CONFIG, Run
from recbole_ext.runs.wording import describe_protocol, example_tables, groups_of, protocol_notes, run_tables


def write_run_report(run: Run) -> None:
    metrics = run.metrics
    protocol, timing, runs = metrics["protocol"], metrics["timing"], {metrics["model"]: run}
    headline = protocol["valid_metric"]
    groups = {name: group[headline] for name, group in groups_of(metrics).items()}
    charts = [
        figures.learning(runs),
        *figures.groups({metrics["model"]: groups}, protocol, headline),
        figures.lengths(run),
        figures.budgets({metrics["model"]: [run]}),
        figures.diversity({metrics["model"]: [run]}),
    ]
    part = Part(
        "Data, protocol and results",
        data_facts(metrics),
        [describe_protocol(protocol), *protocol_notes(metrics)],
        [*run_tables(run), *example_tables(runs)],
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
