"""A comparison's results on one dataset, and the tables that show them."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

from recbole_ext.comparison.gains import Row
from recbole_ext.report.text_table import TextTable
from recbole_ext.runs.folder import Run
from recbole_ext.runs.wording import case_notes, describe_protocol, group_label, metric_label

SIGNIFICANT = 0.05
METHOD = (
    "Figures are means over seeds ± their deviation. A gain is relative to the first entry. The test is a two-sided "
    "paired t-test over users, each averaged over seeds and cases; it and the 95% interval do not cover seed noise. "
    f"Holm's family is the entries on one dataset, group and metric, and * marks a corrected p below {SIGNIFICANT}."
)
_GAIN_HEADER = ["Gain", "95% interval", "p", "p (Holm)"]


@dataclass(frozen=True)
class DatasetResults:
    """The results on one dataset."""

    dataset: str
    runs: dict[str, list[Run]]  # each label's finished runs; the first label is the reference
    rows: list[Row]
    notes: list[str]
    columns: list[str]  # the metrics shown; the first is the headline

    @property
    def metrics(self) -> dict[str, Any]:
        """Those of any one run, for the data and protocol that all share."""
        return next(run for runs in self.runs.values() for run in runs).metrics

    @property
    def every_note(self) -> list[str]:
        """The notes on the entries, and what their runs found about the data."""
        found = (note for runs in self.runs.values() for run in runs for note in case_notes(run.metrics["protocol"]))
        return [*self.notes, *dict.fromkeys(found)]

    def select(self, masked: bool, group: str, metric: str) -> dict[str, Row]:
        return {row.model: row for row in self.rows if (row.masked, row.group, row.metric) == (masked, group, metric)}

    def group_labels(self) -> dict[str, str]:
        protocol = self.metrics["protocol"]
        return {row.group: group_label(row.group, protocol) for row in self.rows if row.group != "all"}

    def tables(self) -> list[TextTable]:
        """Means, gains and groups; masked, if the protocol masks, and then unmasked."""
        tables = []
        for masked in dict.fromkeys(row.masked for row in self.rows):
            suffix = f"{self.dataset}, {'masked' if masked else 'unmasked'}"
            caption = describe_protocol(self.metrics["protocol"] | {"mask_seen": masked})
            shown = {metric: rows for metric in self.columns if (rows := self.select(masked, "all", metric))}
            gains = [
                [metric_label(metric), label, *_gain(row)]
                for metric, rows in shown.items()
                for label, row in rows.items()
                if row.gain is not None
            ]
            groups = [
                [name, label, _mean(row), *_gain(row)]
                for group, name in self.group_labels().items()
                for label, row in self.select(masked, group, self.columns[0]).items()
            ]
            means = [self._means(label, [rows.get(label) for rows in shown.values()]) for label in self.runs]
            headline, reference = metric_label(self.columns[0]), next(iter(self.runs))
            tables += [
                TextTable(
                    f"Results: {suffix}", caption, ["Model", "Recipe", "Seeds", *map(metric_label, shown)], means, 2
                ),
                TextTable(f"Gain over {reference}: {suffix}", caption, ["Metric", "Model", *_GAIN_HEADER], gains, 2),
                TextTable(f"Groups: {suffix}", caption, ["Group", "Model", headline, *_GAIN_HEADER], groups, 2),
            ]
        return [table for table in tables if table.rows]

    def _means(self, label: str, rows: list[Row | None]) -> list[str]:
        if not (runs := self.runs[label]):
            return [label, "", "0", *["failed"] * len(rows)]
        return [label, runs[0].metrics["recipe"], str(len(runs)), *(_mean(row) if row else "" for row in rows)]


def _mean(row: Row) -> str:
    return f"{row.mean:.4f}" + ("" if row.std is None else f" ± {row.std:.4f}")


def _gain(row: Row) -> list[str]:
    star = "*" * (row.p_holm is not None and row.p_holm < SIGNIFICANT)
    return [
        "" if row.gain is None else f"{row.gain:+.1%}{star}",
        "" if row.gain_low is None else f"[{row.gain_low:+.1%}, {row.gain_high:+.1%}]",
        *("" if p is None else "<0.001" if p < 0.001 else f"{p:.3f}" for p in (row.p_value, row.p_holm)),
    ]
