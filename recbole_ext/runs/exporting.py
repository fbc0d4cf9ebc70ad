"""`export`: a run's fast path, for use without this package."""

from pathlib import Path
from typing import Any

from recbole_ext.errors import UserError, quoted
from recbole_ext.files import atomic_path, write_json
from recbole_ext.runs.folder import ROUTING, Run
from recbole_ext.runs.wording import metric_label
from recbole_ext.settings.keys import keys_for
from recbole_ext.settings.resolve import refuse_other_keys
from recbole_ext.settings.roles import Role

FORMATS = ("onnx", "vectors")
OPTIONS = {"model", "threads", "mask_seen", "category_shrink"}


def export(run: str | Path, format: str, output: str | Path, k: int = 10, new_items: Any = None, **options: Any) -> str:
    """Write an ONNX file, or a folder of vectors. Returns what is known of the fast path's accuracy."""
    refuse_other_keys(options, OPTIONS | {"encoding", "format", "output", "k", "new_items"}, "export")
    if format not in FORMATS:
        raise UserError(f"There is no format {quoted(str(format))}. Give --format=onnx or --format=vectors.")
    source, target = Path(run).expanduser(), Path(output).expanduser()
    if target.exists() and target.is_dir() != (format == "vectors"):
        kind = "a folder" if format == "vectors" else "a file, such as model.onnx"
        raise UserError(f"--output={output} exists, and --format={format} needs {kind}.")
    if format == "onnx" and target.exists() and target.suffix.lower() != ".onnx":
        raise UserError(f"{target} would be overwritten, and is no .onnx file. Choose another --output.")
    from recbole_ext.serving.lists import Lister, checked_k
    from recbole_ext.serving.loading import load_run
    from recbole_ext.serving.vectors import require_dot_product, write_vectors

    encoding, k = options.pop("encoding", "utf-8"), checked_k(k)
    lister = Lister(load_run(source, options | {"use_gpu": False}, new_items, encoding))
    require_dot_product(lister)
    accuracy = fast_path_accuracy(Run(source if source.is_dir() else source.parent), options)
    about = {"model": lister.config["model"], "mask_seen": lister.options().policy.mask_seen, "accuracy": accuracy}
    if format == "vectors":
        write_vectors(lister, target)
        write_json(target / "about.json", about | {"similarity": "inner product"})
    else:
        from recbole_ext.serving.onnx_graph import fast_path_graph

        graph = fast_path_graph(lister, k, about)
        target.parent.mkdir(parents=True, exist_ok=True)
        with atomic_path(target) as scratch:
            scratch.write_bytes(graph)
    return accuracy


def fast_path_accuracy(run: Run, changes: dict[str, Any]) -> str:
    """From the run's own test, where that measured what is exported."""
    metrics = run.metrics if run.finished else {}
    routing = run.read(ROUTING) if (run.path / ROUTING).exists() else None
    tested = metrics.get("test", {})
    key = routing["metric"] if routing else next((key for key in ("ndcg@10", *tested) if key in tested), None)
    if not tested or key is None:
        return "The fast path's accuracy is not known, because no test results lie beside the model."
    protocol, served = metrics["protocol"], {key: changes[key] for key in changes.keys() & keys_for(Role.SERVING)}
    if protocol["diversity"] or served:
        given = {"routing": "fast"} if routing else {}
        flags = " ".join(f"--{name}={value}" for name, value in (given | {"diversity": 0} | served).items())
        return (
            f"The run was tested under other settings. `recbole-ext evaluate RUN {flags}` gives the export's accuracy."
        )
    how = ["masked" if protocol["mask_seen"] else "unmasked"] + [protocol["mode"]] * (protocol["mode"] != "full")
    fast = routing["policies"]["fast"][key] if routing else tested[key]
    said = f"The fast path alone has a test {metric_label(key)} of {fast:.4f} ({', '.join(how)})"
    if routing:
        own = routing["policies"][protocol["routing"]].get(key) if key not in tested else tested[key]
        said += f", where the run with its slow system has {own:.4f}"
    return f"{said}.{' That was before it trained on the held-out events.' * bool(protocol['refit'])}"
