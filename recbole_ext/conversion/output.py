"""The files of a dataset, and how they take their place."""

import csv
import re
from contextlib import AbstractContextManager
from pathlib import Path
from typing import Any

import yaml

from recbole_ext.conversion.events import Events
from recbole_ext.conversion.items import Descriptions
from recbole_ext.conversion.orders import BASKET_ID, SECONDS_TEXT, has_orders
from recbole_ext.errors import UserError
from recbole_ext.files import scratch_folder


def dataset_files(data_path: Path, name: str) -> list[Path]:
    """A dataset's files, in the order of writing. The .inter file marks a dataset as present, so it is last."""
    if not re.fullmatch(r"[^\s./\\][^/\\\x00-\x1f]{0,99}", name):
        raise UserError(f"--name={name!r}: give a plain folder name, such as my-shop. Its place is --data_path.")
    return [data_path / name / f"{name}.{extension}" for extension in ("item", "yaml", "inter")]


def scratch_beside(data_path: Path) -> AbstractContextManager[Path]:
    """A temporary folder on the dataset's own disk, from which finished files move in one step."""
    return scratch_folder(data_path, ".convert-")


def write_dataset(
    files: list[Path], events: Events, descriptions: Descriptions | None, settings: dict[str, Any]
) -> None:
    """Write the files that `dataset_files` names, with further `settings` in the config. Events go oldest first."""
    item_file, config_file, inter_file = files
    inter_file.parent.mkdir()
    basket = f', {BASKET_ID} AS "basket_id:token"' if has_orders(events.rows) else ""
    events.rows.db.sql(
        f"""SELECT user_id AS "user_id:token", item_id AS "item_id:token", {SECONDS_TEXT} AS "timestamp:float"{basket}
            FROM {events.rows.table} ORDER BY {events.time_order}"""
    ).write_csv(str(inter_file), sep="\t", header=True)
    if descriptions:
        with item_file.open("w", encoding="utf-8", newline="") as out:
            writer = csv.writer(out, delimiter="\t", lineterminator="\n")
            writer.writerow(["item_id:token", "categories:token_seq", "title:token"])
            for item in descriptions.items:
                writer.writerow(
                    [item, " ".join(descriptions.categories.get(item, ())), descriptions.titles.get(item, "")]
                )
    config = {
        "category_column": "categories" if descriptions and descriptions.categories else None,
        "title_column": "title" if descriptions and descriptions.titles else None,
    }
    heading = "# Written by recbole-ext convert, and read by training. Converting again with --overwrite replaces it.\n"
    config_file.write_text(heading + yaml.safe_dump(config | settings, sort_keys=False), encoding="utf-8")


def publish(finished: list[Path], targets: list[Path]) -> None:
    """Move finished files into place. A target that has no new version is stale, and is removed."""
    targets[0].parent.mkdir(exist_ok=True)
    for source, target in zip(finished, targets, strict=True):
        if source.exists():
            source.replace(target)
        else:
            target.unlink(missing_ok=True)
