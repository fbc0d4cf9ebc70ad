"""Rendering a report: one HTML file with its figures inside, and the same figures as PDF beside it."""

import base64
import io
import warnings
from collections.abc import Iterable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import matplotlib
from jinja2 import Environment, PackageLoader, StrictUndefined
from matplotlib.figure import Figure

from recbole_ext.files import atomic_path, write_text
from recbole_ext.report.chart import GREY, Chart, short
from recbole_ext.report.text_table import Best, Second, TextTable

FIGURES = "figures"
STYLE: Any = {
    "text.parse_math": False,  # users' labels stay text
    "text.usetex": False,
    "font.size": 9,
    "pdf.fonttype": 42,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.edgecolor": GREY,
    "axes.grid": True,
    "axes.axisbelow": True,
    "axes.formatter.useoffset": False,
    "grid.color": "#e6e9ed",
    "xtick.major.size": 0,
    "ytick.major.size": 0,
    "legend.frameon": False,
}


@dataclass(frozen=True)
class Part:
    """What a page says about one dataset. `prefix` starts the names of its PDF files."""

    heading: str
    facts: dict[str, str]
    notes: list[str]
    tables: list[TextTable]
    charts: Iterable[Chart | None]
    prefix: str = ""
    listings: dict[str, str] = field(default_factory=dict)


def data_facts(metrics: dict[str, Any]) -> dict[str, str]:
    counts = {name.capitalize(): metrics["data"][name] for name in ("users", "items", "interactions", "categories")}
    counts["Test cases"] = metrics["protocol"]["test_cases"]
    return {name: f"{count:,}" for name, count in counts.items() if count}


def write_page(folder: Path, title: str, lead: str, parts: list[Part]) -> None:
    (folder / FIGURES).mkdir(exist_ok=True)
    with matplotlib.rc_context(STYLE), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")  # the page's tables show the label in full
        figures = [
            [
                (chart, _draw(chart, folder / FIGURES / f"{part.prefix}{chart.name}.pdf"))
                for chart in part.charts
                if chart
            ]
            for part in parts
        ]
    loader = PackageLoader("recbole_ext.report", ".")
    templates = Environment(loader=loader, autoescape=True, undefined=StrictUndefined, trim_blocks=True)
    templates.tests.update(best=Best.__instancecheck__, second=Second.__instancecheck__)
    page = templates.get_template("page.html.j2").render(title=title, lead=lead, parts=zip(parts, figures, strict=True))
    write_text(folder / "report.html", page)


def _draw(chart: Chart, pdf: Path) -> str:
    """Save the chart as PDF, and return it as the address of an SVG image."""
    figure = Figure((5.0, 3.2), layout="constrained")
    if legend := chart.draw(figure.subplots()):
        handles, labels = [handle for handle, _ in legend], [short(label) for _, label in legend]
        across = 3 if max(map(len, labels)) <= 18 else 2
        figure.set_figheight(3.0 + 0.2 * -(-len(labels) // across))
        drawn = figure.legend(handles, [" "] * len(handles), loc="outside lower center", ncols=across)
        for text, label in zip(drawn.get_texts(), labels, strict=True):
            text.set_text(label)  # given directly, one that starts with an underscore would be left out
    svg = io.BytesIO()
    figure.savefig(svg, format="svg", metadata=dict.fromkeys(("Date", "Creator", "Type", "Format")))
    figure.set_layout_engine(None)  # the layout is done
    with atomic_path(pdf) as scratch:
        figure.savefig(scratch, format="pdf")
    return f"data:image/svg+xml;base64,{base64.b64encode(svg.getvalue()).decode()}"
