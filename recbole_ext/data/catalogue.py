"""Items' categories, titles and vectors. They are read apart from `load_col`, and never change the interactions."""

from __future__ import annotations

import hashlib
import re
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import scipy.sparse as sp
from recbole.utils import FeatureType

from recbole_ext.data.atomic import AtomicFile
from recbole_ext.data.inputs import Inputs
from recbole_ext.errors import UserError
from recbole_ext.nn.histories import count_within

_USUAL = {
    "category_column": ("categories", "category", "genres", "genre", "class"),
    "title_column": ("title", "movie_title", "name", "item_name"),
    "vector_column": ("vector", "embedding", "item_emb", "item_vector", "item_embedding"),
    "basket_column": ("basket_id", "order_id"),
}
_QUOTED = re.compile(r"""'((?:[^'\\]|\\.)*)'|"([^"]*)\"""")  # RecBole's Amazon files hold 'Beauty', 'Skin Care'


@dataclass
class Catalogue:
    """Indexed by internal item id; entry 0 is padding."""

    titles: list[str]
    item_categories: np.ndarray  # [N, M] each item's categories, numbered from 1 and filled up with 0
    category_names: list[str] = field(default_factory=list)
    category_column: str | None = None
    columns: list[str] = field(default_factory=list)  # of the item file
    vectors: np.ndarray | None = None  # [N, D], if the model declares them; zeros for an item without one

    @property
    def n_categories(self) -> int:
        return len(self.category_names)

    @cached_property
    def category_weights(self) -> sp.csr_array:
        """[N, categories]: each item's weight of 1, split evenly over its categories."""
        items, slots = np.nonzero(self.item_categories)
        weights = 1 / np.bincount(items)[items]
        shape = (len(self.item_categories), self.n_categories)
        return sp.csr_array((weights, (items, self.item_categories[items, slots] - 1)), shape=shape)

    def hash_categories(self, digest: hashlib._Hash) -> None:
        digest.update(self.item_categories.tobytes())

    def hash_content(self, digest: hashlib._Hash, config: Any) -> None:
        """The vectors and titles that the model reads."""
        if self.vectors is not None:
            digest.update(np.ascontiguousarray(self.vectors).data)
        digest.update("\n".join(self.titles * config.inputs.titles).encode())

    def require_categories(self, needed_by: str) -> None:
        self._require(self.n_categories > 0, "categories", "category_column", needed_by)

    def require(self, inputs: Inputs, model: str) -> None:
        self._require(self.n_categories > 0 or not inputs.categories, "categories", "category_column", model)
        self._require(not inputs.titles or any(self.titles), "titles", "title_column", model)
        self._require(self.vectors is not None or not inputs.vectors, "vectors", "vector_column", model)

    def _require(self, present: bool, what: str, setting: str, needed_by: str) -> None:
        if not present:
            found = (
                f"The item file's columns are: {', '.join(self.columns)}."
                if self.columns
                else "The dataset has no .item file, so no columns were found."
            )
            raise UserError(
                f"{needed_by} needs item {what}, and none are loaded. Name their column with {setting}. {found}"
            )


def read_catalogue(dataset: Any, config: Any, vectors: bool = False) -> Catalogue:
    """The catalogue of any RecBole dataset."""
    id_field, n_items = dataset.iid_field, dataset.item_num
    path = Path(dataset.dataset_path, f"{dataset.dataset_name}.item")
    catalogue = Catalogue([""] * n_items, np.zeros((n_items, 1), dtype=np.int64))
    if not path.is_file():
        if _is_named(config, "category_column"):
            catalogue.require_categories(f"category_column={config['category_column']}")
        return catalogue
    file = AtomicFile(path, config["field_separator"], config["encoding"])
    catalogue.columns = list(file.types)
    category, title = (choose_column(file, config, setting) for setting in ("category_column", "title_column"))
    vector = choose_column(file, config, "vector_column") if vectors else None
    if not (category or title or vector):
        return catalogue
    item_ids = dataset.field2token_id[id_field]
    file.require(id_field, "ITEM_ID_FIELD")
    frame = file.read(list(dict.fromkeys(filter(None, (id_field, category, title, vector))))).drop_duplicates(id_field)
    frame = frame[frame[id_field].isin(item_ids)].astype(object).fillna("")
    ids = [item_ids[token] for token in frame[id_field]]
    if title:
        for item, text in zip(ids, frame[title], strict=True):
            catalogue.titles[item] = str(text)
    if vector:
        catalogue.vectors = _vectors(frame[vector], ids, n_items, config["seq_separator"], path)
    if category:
        separator = config["seq_separator"] if file.types[category] == FeatureType.TOKEN_SEQ else None
        named = [_names(str(text), separator, config["category_level"]) for text in frame[category]]
        catalogue.category_column = category
        catalogue.category_names = sorted({name for names in named for name in names})
        number = {name: index for index, name in enumerate(catalogue.category_names, 1)}
        counts = np.array([len(names) for names in named], dtype=np.int64)
        catalogue.item_categories = np.zeros((n_items, counts.max(initial=1)), dtype=np.int64)
        rows = np.repeat(np.array(ids, dtype=np.int64), counts)
        catalogue.item_categories[rows, count_within(counts)] = [number[name] for names in named for name in names]
        if config["category_level"] and not number:
            raise UserError(f"No item has a category at category_level={config['category_level']} of '{category}'.")
    return catalogue


def _vectors(cells: Any, ids: list[int], n_items: int, separator: str, path: Path) -> np.ndarray | None:
    table = None
    for item, (line, text) in zip(ids, cells.items(), strict=True):
        try:
            if len(row := np.array([*filter(None, str(text).split(separator))], dtype=np.float32)):
                table = np.zeros((n_items, len(row)), dtype=np.float32) if table is None else table
                table[item] = np.asarray_chkfinite(row).reshape(table.shape[1])
        except ValueError:
            raise UserError(
                f"{path}, line {line}: '{cells.name}' should hold finite numbers, as many for each item."
            ) from None
    return table


def _is_named(config: Any, setting: str) -> bool:
    """Whether the user names a column. The one that a dataset's config names is only a hint."""
    hinted = config.settings.defaults.get(setting) if hasattr(config, "settings") else None
    return config[setting] not in ("auto", "none", None, hinted)


def choose_column(file: AtomicFile, config: Any, setting: str) -> str | None:
    """The column that the user names, which must exist; else the dataset config's, or one with a usual name."""
    column = config[setting] if setting in config else "auto"  # noqa: SIM401  (a Config has no get)
    if column in (None, "none"):
        return None
    if _is_named(config, setting):
        file.require(column, setting)
    by_lower_case = {name.lower(): name for name in file.types}
    return (
        column
        if column in file.types
        else next((by_lower_case[name] for name in _USUAL[setting] if name in by_lower_case), None)
    )


def _names(text: str, separator: str | None, level: int | None) -> list[str]:
    if text and not _QUOTED.sub("", text).strip("[], "):
        names = [single or double for single, double in _QUOTED.findall(text)]
    else:
        names = text.split(separator) if separator else [text]
    names = [name for name in names if name]
    return list(dict.fromkeys(names[level - 1 : level] if level else names))
