"""The two tables of a paper, over all of a comparison's datasets: the main results, and efficiency."""

from collections import defaultdict
from statistics import fmean

from recbole_ext.comparison.dataset_results import SIGNIFICANT, DatasetResults, gain_text, mean_text
from recbole_ext.report.text_table import TextTable
from recbole_ext.runs.wording import describe_protocol, metric_label

Line = tuple[bool, str]  # whether it holds gains, and its name
_MARKS = "The best figure is bold, and the second is underlined."
_GAINS = (
    "A gain is over the strongest baseline in its column, and * marks a Holm-corrected p below "
    f"{SIGNIFICANT} in a paired t-test over users, which does not cover seed noise."
)


def stacked_results(title: str, sections: list[DatasetResults], marks: str = _MARKS) -> TextTable:
    """The main table with one dataset below the other, and the deviations."""
    metrics = list(dict.fromkeys(metric for section in sections for metric in section.shown))
    rows = [
        [section.dataset, name, *(cells.get(metric, "") for metric in metrics)]
        for section in sections
        for (_, name), cells in _lines(section, deviations=True).items()
    ]
    notes = [
        f"Figures are means over seeds, with ± their deviation where there are several. {_GAINS}",
        *_notes(sections),
    ]
    return TextTable(title, marks, ["Dataset", "Model", *map(metric_label, metrics)], rows, 2, notes)


def wide_results(title: str, sections: list[DatasetResults]) -> TextTable:
    """The main table with the datasets side by side."""
    lines = [_lines(section, deviations=False) for section in sections]
    columns = [
        (each, section.dataset, metric)
        for each, section in zip(lines, sections, strict=True)
        for metric in section.shown
    ]
    rows = [
        [line[1], *(each.get(line, {}).get(metric, "") for each, _, metric in columns)]
        for line in dict.fromkeys(line for each in lines for line in each)
    ]
    return TextTable(
        title,
        f"Test results, as means over seeds. {_MARKS} {_GAINS}",
        ["Model", *(metric_label(metric) for _, _, metric in columns)],
        rows,
        notes=_notes(sections, about_cases=False),
        spans=[dataset for _, dataset, _ in columns],
        rules=(len(sections[0].runs),),
    )


def efficiency(sections: list[DatasetResults]) -> TextTable:
    rows = []
    for section in sections:
        for label, runs in section.runs.items():
            if every := [run.metrics for run in runs]:
                trained = [each["timing"] for each in every if each["timing"].get("epochs")]
                figures = [
                    ([each.get("parameters") for each in every], ",.0f"),
                    ([each["epochs"] for each in trained], ",.0f"),
                    ([each["train_seconds"] for each in trained], ",.1f"),
                    ([each["timing"].get("latency_ms") for each in every], ",.2f"),
                ]
                rows.append([section.dataset, label, *(_mean(*each) for each in figures)])
    caption = (
        "Means over seeds, as each run measured them, so runs that shared a machine look slower. Latency is the time "
        "from one history to its list. A model that only counts or solves has no parameters or epochs here."
    )
    header = ["Dataset", "Model", "Parameters", "Epochs", "Training (s)", "Latency (ms)"]
    return TextTable("Size and speed", caption, header, rows, 2)


def _mean(values: list[float | None], form: str) -> str:
    known = [value for value in values if value is not None]
    return format(fmean(known), form) if known else "-"


def _lines(section: DatasetResults, deviations: bool) -> dict[Line, dict[str, str]]:
    """Each line's cell for each metric."""
    lines = {
        (False, label): dict.fromkeys(section.shown, "failed" * (not runs)) for label, runs in section.runs.items()
    }
    for metric in section.shown:
        rows = section.select(section.masked, "all", metric)
        for label, mark in section.marks(rows).items():
            lines[False, label][metric] = mark(mean_text(rows[label], deviations))
    for row in section.gains_over_strongest:
        lines.setdefault((True, f"Gain of {row.model}"), {})[row.metric] = gain_text(row)
    return lines


def _notes(sections: list[DatasetResults], about_cases: bool = True) -> list[str]:
    """Each note once, with the datasets that it is about unless it is about all."""
    datasets = defaultdict(list)
    for section in sections:
        protocol = [describe_protocol(section.metrics["protocol"])] if section.rows else []
        for note in [*protocol, *section.entry_notes, *(section.case_notes if about_cases else ())]:
            datasets[note].append(section.dataset)
    return [
        note if len(names) == len(sections) else f"On {', '.join(names)}: {note}" for note, names in datasets.items()
    ]
