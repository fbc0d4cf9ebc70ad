"""The report of a comparison."""

from __future__ import annotations

from pathlib import Path

from recbole_ext.comparison.dataset_results import METHOD, DatasetResults
from recbole_ext.files import safe_name
from recbole_ext.report import figures
from recbole_ext.report.page import Part, data_facts, write_page


def write_comparison_report(folder: Path, title: str, sections: list[DatasetResults]) -> None:
    write_page(folder, title, METHOD, [_part(section) for section in sections])


def _part(section: DatasetResults) -> Part:
    if not section.rows:
        return Part(section.dataset, {}, section.notes, [], [])
    metrics, headline = section.metrics, section.columns[0]
    masked = metrics["protocol"]["mask_seen"]
    runs = {label: seeds[0] for label, seeds in section.runs.items() if seeds}
    groups = {name: section.select(masked, group, headline) for group, name in section.group_labels().items()}
    by_group = {label: {name: rows[label].mean for name, rows in groups.items() if label in rows} for label in runs}
    charts = [
        figures.gains(section.select(masked, "all", headline), list(runs)),
        figures.learning(runs),
        figures.groups(by_group, headline),
        figures.lengths(next(iter(runs.values()))),
        figures.budgets(runs),
        figures.diversity(runs),
    ]
    notes = [*section.notes, "The learning, budget and diversity curves are those of each entry's first seed."]
    folders = "\n".join(f"{label}: {run.path.name}" for label, seeds in section.runs.items() for run in seeds)
    prefix = f"{safe_name(section.dataset)}-"
    return Part(section.dataset, data_facts(metrics), notes, section.tables(), charts, prefix, {"Runs": folders})
