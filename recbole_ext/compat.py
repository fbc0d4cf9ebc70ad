"""The global repairs that RecBole needs on today's NumPy and SciPy. Importing this module applies them."""

import sys
from importlib import import_module, metadata
from importlib.util import find_spec
from types import SimpleNamespace
from typing import Any

import numpy as np
from scipy.sparse import dok_matrix

# RecBole's Config reads np.float_, np.complex_ and np.unicode_; its Interaction and metrics read np.float and np.bool.
for _name, _type in {
    "float_": np.float64,
    "complex_": np.complex128,
    "unicode_": np.str_,
    "float": np.float64,
    "bool": np.bool_,
}.items():
    if _name not in vars(np):
        setattr(np, _name, _type)

# RecBole's graph models (LightGCN, NGCF, GCMC, SpectralCF) fill a matrix through a method that SciPy removed.
if not hasattr(dok_matrix, "_update"):
    dok_matrix._update = lambda matrix, entries: matrix._dict.update(entries)


def _kmeans(*args: Any, **kwargs: Any) -> Any:
    return import_module("kmeans_pytorch").kmeans(*args, **kwargs)


# RecBole 1.2.0 imports kmeans_pytorch with all its general models, though only LDiffRec with n_cate > 1 calls it.
if metadata.version("recbole") == "1.2.0" and not find_spec("kmeans_pytorch"):
    sys.modules["kmeans_pytorch"] = SimpleNamespace(kmeans=_kmeans)  # type: ignore[assignment]
    try:
        import_module("recbole.model.general_recommender")
    finally:
        del sys.modules["kmeans_pytorch"]
