"""DS-Frame and DDSRec for RecBole. The names here are imported when first used, so that the command starts quickly."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from recbole_ext.comparison.api import compare
    from recbole_ext.conversion.api import convert
    from recbole_ext.data.inputs import Inputs
    from recbole_ext.errors import UserError
    from recbole_ext.metrics.registry import metric
    from recbole_ext.runs.api import evaluate, resume, train
    from recbole_ext.runs.exporting import export
    from recbole_ext.runs.updating import update
    from recbole_ext.serving.recommender import Recommender
    from recbole_ext.training.trainer import ExtTrainer
    from recbole_ext.tuning.api import tune

__version__ = "0.1.0"
_MODULES = {
    "ExtTrainer": "training.trainer",
    "Inputs": "data.inputs",
    "Recommender": "serving.recommender",
    "UserError": "errors",
    "compare": "comparison.api",
    "convert": "conversion.api",
    "export": "runs.exporting",
    "metric": "metrics.registry",
    "tune": "tuning.api",
    "update": "runs.updating",
} | dict.fromkeys(("train", "resume", "evaluate"), "runs.api")
__all__ = ["ExtTrainer", "Inputs", "Recommender", "UserError", "compare", "convert", "evaluate", "metric", "resume"]
__all__ += ["export", "train", "tune", "update"]


def __getattr__(name: str) -> Any:
    if name not in _MODULES:
        raise AttributeError(f"module 'recbole_ext' has no attribute '{name}'")
    return getattr(import_module(f"recbole_ext.{_MODULES[name]}"), name)
