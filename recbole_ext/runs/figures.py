"""The reports' figures. Each function takes runs by their labels, and gives nothing where they have nothing to show."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import FuncFormatter, LogLocator, MaxNLocator, NullLocator, PercentFormatter

from recbole_ext.report.chart import COLOURS, GREY, Chart, Legend, colours
from recbole_ext.runs.folder import CURVES, ROUTING, Run
from recbole_ext.runs.wording import ITEM_GROUPS, group_label, metric_label

POLICY_LINES = {"learned": "-", "random": ":", "oracle": "--"}


def learning(runs: dict[str, Run]) -> Chart | None:
    curves = _distinct({label: run.read(CURVES)["learning"] for label, run in runs.items()})
    if not curves:
        return None
    key = "valid" if any("valid" in point for curve in curves.values() for point in curve) else "loss"

    def draw(axes: Axes) -> Legend:
        legend = []
        for label, curve in curves.items():
            points, colour = {point["epoch"]: point[key] for point in curve if key in point}, colours(runs)[label]
            legend.append((axes.plot(list(points), list(points.values()), ".-", color=colour)[0], label))
            if (best := runs[label].metrics["timing"]["best_epoch"]) in points:
                axes.plot(best, points[best], "o", color=colour, markersize=9, markerfacecolor="none")
        metric = metric_label(next(iter(runs.values())).metrics["protocol"]["valid_metric"])
        axes.set(xlabel="Epoch", ylabel=f"Validation {metric}" if key == "valid" else "Training loss")
        axes.xaxis.set_major_locator(MaxNLocator(integer=True, min_n_ticks=1))
        return legend if len(runs) > 1 else []

    caption = "Of each entry's first seed. " * (len(runs) > 1) + "The ring marks the epoch that was kept."
    return Chart("learning", "Learning curve", caption, draw)


def lengths(run: Run) -> Chart | None:
    if not (ccdf := run.read(CURVES).get("length_ccdf")):
        return None
    threshold = run.metrics["protocol"]["length_threshold"]
    name = "Threshold" if run.settings["length_threshold"] else "Elbow"

    def draw(axes: Axes) -> Legend:
        axes.plot(ccdf["lengths"], ccdf["shares"], color=COLOURS[0], drawstyle="steps-pre")
        axes.set(xlabel="Length of the training history", ylabel="Users with at least that length", yscale="log")
        if max(ccdf["lengths"]) > 100 * threshold:  # one guest id would squeeze all others into the axis
            axes.set_xscale("log")
            axes.xaxis.set_major_formatter("{x:,.0f}")
        axes.yaxis.set_major_formatter(FuncFormatter(lambda share, _: f"{100 * share:g}%"))
        axes.yaxis.set_major_locator(LogLocator(subs=(1, 2, 5) if min(ccdf["shares"]) > 0.01 else (1,)))
        axes.yaxis.set_minor_locator(NullLocator())
        return [(axes.axvline(threshold, color=COLOURS[1], linestyle="--"), f"{name} at {threshold}")]

    return Chart("lengths", "History lengths", "The log-CCDF. Histories beyond the dashed line count as long.", draw)


def groups(values: dict[str, dict[str, float]], protocol: dict[str, Any], metric: str) -> list[Chart | None]:
    """Of users and of targets. `values` holds, for each label, the metric under names such as "length/common"."""

    def bars(name: str, title: str, caption: str, views: tuple[str, ...]) -> Chart | None:
        if not (shown := [*dict.fromkeys(key for each in values.values() for key in each if key.startswith(views))]):
            return None

        def draw(axes: Axes) -> Legend:
            width, legend = 0.76 / len(values), []
            for index, (label, each) in enumerate(values.items()):
                places = np.arange(len(shown)) + (index - (len(values) - 1) / 2) * width
                heights = [each.get(key, np.nan) for key in shown]
                legend.append((axes.bar(places, heights, 0.9 * width, color=colours(values)[label]), label))
            axes.set_xticks(
                range(len(shown)),
                [group_label(key, protocol).replace(" ", "\n", 1).replace(" (", "\n(") for key in shown],
            )
            axes.set(ylabel=f"Test {metric_label(metric)}")
            axes.grid(axis="x", visible=False)
            return legend if len(values) > 1 else []

        return Chart(name, title, caption, draw)

    return [
        bars("groups", "User groups", "By a history's length, and its items' popularity.", ("length", "popularity")),
        bars("targets", "Kinds of target", ITEM_GROUPS, ("item", "purchase")),
    ]


def budgets(runs: dict[str, list[Run]]) -> Chart | None:
    routed = {label: seeds for label, seeds in runs.items() if (seeds[0].path / ROUTING).exists()}
    analyses = {label: [run.read(ROUTING) for run in seeds] for label, seeds in routed.items()}
    if not (curves := _distinct({label: [each["budgets"] for each in seeds] for label, seeds in analyses.items()})):
        return None
    metric = next(iter(analyses.values()))[0]["metric"]

    def draw(axes: Axes) -> Legend:
        legend = []
        for label, seeds in curves.items():
            for policy, line in POLICY_LINES.items():
                x, y = _means([[point[policy] for point in curve] for curve in seeds], ("slow_rate", metric))
                (drawn,) = axes.plot(x, y, line, color=colours(runs)[label])
                legend += [(drawn, label)] if policy == "learned" and len(runs) > 1 else []
        axes.set(xlabel="Requests sent to the slow system", ylabel=f"Test {metric_label(metric)}")
        axes.xaxis.set_major_formatter(PercentFormatter(1))
        return legend + [(axes.plot([], [], line, color=GREY)[0], policy) for policy, line in POLICY_LINES.items()]

    caption = _over_seeds(routed) + "The oracle reads the targets: it is a bound, not a result."
    return Chart("budget", "Accuracy against budget", caption, draw)


def diversity(runs: dict[str, list[Run]]) -> Chart | None:
    """A label has no line if one of its runs was made with `report=False`."""
    found = {label: [run.read(CURVES).get("diversity") for run in seeds] for label, seeds in runs.items()}
    if not (curves := _distinct({label: seeds for label, seeds in found.items() if all(seeds)})):
        return None
    first, protocol = next(iter(curves.values()))[0], next(iter(runs.values()))[0].metrics["protocol"]
    keys = f"categoryentropy@{first['k']}", f"ndcg@{first['k']}"
    tested = {label: [[run.metrics["test"]] for run in seeds] for label, seeds in runs.items()}
    rings = {label: _means(seeds, keys) for label, seeds in tested.items() if {*keys} <= seeds[0][0].keys()}

    def draw(axes: Axes) -> Legend:
        handles = {}
        for label, point in rings.items():
            (handles[label],) = axes.plot(*point, "o", color=colours(runs)[label], markersize=9, markerfacecolor="none")
        for label, seeds in curves.items():
            line = _means([curve["points"] for curve in seeds], keys)
            (handles[label],) = axes.plot(*line, "o-", color=colours(runs)[label], markersize=4)
        counting = ", as DDSRec's authors count it" * (protocol.get("category_counting") == "authors")
        axes.set(xlabel=metric_label(keys[0]) + counting, ylabel=f"Test {metric_label(keys[1])}")
        return [(handle, label) for label, handle in handles.items()] if len(runs) > 1 else []

    strengths = ", ".join(f"{point['diversity']:g}" for point in first["points"])
    caption = f"{_over_seeds(runs)}Along a line, diversity is {strengths}."
    if first["cases"] < protocol["test_cases"]:
        caption += f" Lines come from a sample of {first['cases']:,} test cases."
    return Chart(
        "diversity", "Accuracy against diversity", caption + " A ring is the table's result." * bool(rings), draw
    )


def _means(seeds: list[list[dict[str, float]]], keys: tuple[str, str]) -> np.ndarray:
    """[keys, points]: the mean over the seeds' curves."""
    return np.mean([[[point[key] for point in curve] for key in keys] for curve in seeds], 0)


def _over_seeds(runs: dict[str, list[Run]]) -> str:
    return "Means over seeds. " * any(len(seeds) > 1 for seeds in runs.values())


def _distinct(curves: dict[str, Any]) -> dict[str, Any]:
    """Without empty curves and repeated ones, as those of a run's evaluations are."""
    every = list(curves.values())
    return {label: curve for place, (label, curve) in enumerate(curves.items()) if curve and curve not in every[:place]}
