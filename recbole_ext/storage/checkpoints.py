"""Files of tensors and plain data: written atomically, and loaded without running any code from them."""

import zipfile
from pathlib import Path
from typing import Any

import numpy as np
import scipy.sparse as sp
import torch
from recbole.utils import ModelType

from recbole_ext.errors import UserError
from recbole_ext.files import atomic_path
from recbole_ext.storage.migrations import FORMAT_VERSION, current_content

_UNDECLARED = ("Lt_history", "Lt_count")  # what DiffRec and LDiffRec learn beside their weights


def save(path: Path, kind: str, content: dict[str, Any]) -> None:
    try:
        with atomic_path(path) as scratch, scratch.open("wb") as file:
            torch.save({"format": f"recbole_ext {kind}", "format_version": FORMAT_VERSION} | content, file)
    except (OSError, RuntimeError) as error:  # torch reports a failed write as a RuntimeError
        cause = getattr(error, "strerror", None) or getattr(error.__context__, "strerror", "the disk may be full")
        raise UserError(
            f"{path} could not be written: {cause}. Earlier files are intact, so make room and resume the run."
        ) from error


def load(path: Path, kind: str, device: torch.device | str = "cpu") -> dict[str, Any]:
    if not path.is_file():
        raise UserError(f"{path} does not exist. Name the folder of a finished run, with all its files.")
    try:
        with zipfile.ZipFile(path) as archive:
            intact = archive.testzip() is None  # torch itself never checks the sums
        content: Any = torch.load(path, map_location=device, weights_only=True) if intact else None
    except Exception:  # a damaged archive fails in a dozen ways
        content = None
    ours = isinstance(content, dict) and content.get("format") == f"recbole_ext {kind}"
    if not (ours and isinstance(content.get("format_version"), int)):
        cure = "remove it to train this stage from its start" if kind == "checkpoint" else "train again"
        raise UserError(
            f"{path} is truncated, damaged, or not a recbole_ext {kind} file. Restore it from a copy, or {cure}."
        )
    if content["format_version"] > FORMAT_VERSION:
        raise UserError(f"{path} has format version {content['format_version']}. Upgrade recbole_ext to open it.")
    return current_content(content, kind)


def snapshot(model: Any) -> dict[str, Any]:
    """A copy of all that a model has learned: its weights, RecBole's "other parameters", and its counters."""
    recboles = all(getattr(model, name).__module__.startswith("recbole.") for name in ("__init__", "calculate_loss"))
    fitted_when_built = model.type == ModelType.TRADITIONAL and recboles
    other = {} if fitted_when_built else model.other_parameter()
    other = {name: value for name, value in other.items() if name not in model._modules}  # those are among the weights
    other |= {name: value for name, value in vars(model).items() if type(value) in (int, float) or name in _UNDECLARED}
    copies: dict[int, Any] = {}  # tied weights stay one tensor
    weights = {
        name: copies.setdefault(id(value), _portable(value)) for name, value in model.state_dict(keep_vars=True).items()
    }
    return {"weights": weights, "other": {name: _portable(value) for name, value in other.items()}}


def restore(model: Any, state: dict[str, Any], device: torch.device) -> None:
    try:
        model.load_state_dict(state["weights"])
    except RuntimeError:
        raise UserError(
            f"The saved weights do not fit {type(model).__name__}: {_misfit(state['weights'], model.state_dict())}. "
            "Use the model's code as it was in training, or train again."
        ) from None
    model.load_other_parameter({name: _revived(value, device) for name, value in state["other"].items()})


def _misfit(saved: dict[str, Any], present: dict[str, Any]) -> str:
    for name in saved | present:
        was, now = (list(getattr(each[name], "shape", ())) if name in each else "absent" for each in (saved, present))
        if was != now:
            return f"'{name}' was {was}, and is now {now}"
    return "it cannot load them"


def _portable(value: Any) -> Any:
    """`value` in the types that load safely."""
    if isinstance(value, torch.Tensor):
        return value.detach().to("cpu", copy=True)
    if isinstance(value, np.generic):
        return value.item()
    if isinstance(value, np.ndarray):
        return {"numpy array": torch.from_numpy(np.array(value))}
    if sp.issparse(value):
        matrix = value.tocoo()
        return {
            "scipy matrix": [
                _portable(matrix.data),
                _portable(np.stack([matrix.row, matrix.col])),
                list(map(int, matrix.shape)),
                value.format,
            ]
        }
    if isinstance(value, list | tuple):
        return (list if isinstance(value, list) else tuple)(map(_portable, value))
    if isinstance(value, dict):
        return {_portable(name): _portable(part) for name, part in value.items()}
    if isinstance(value, int | float | str | None):
        return value
    raise UserError(
        f"A model's other_parameter of type {type(value).__name__} cannot be saved safely. Make it a tensor."
    )


def _revived(value: Any, device: torch.device) -> Any:
    if isinstance(value, torch.Tensor):
        return value.to(device)
    if isinstance(value, list | tuple):
        return type(value)(_revived(part, device) for part in value)
    if not isinstance(value, dict):
        return value
    if "numpy array" in value:
        return value["numpy array"].cpu().numpy()
    if "scipy matrix" in value:
        data, places, shape, form = _revived(value["scipy matrix"], device)
        return sp.coo_matrix((data, tuple(places)), shape=shape).asformat(form)
    return {name: _revived(part, device) for name, part in value.items()}
