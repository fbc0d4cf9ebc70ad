"""The folder into which a run writes everything. Nothing here imports torch."""

from __future__ import annotations

import json
import secrets
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout

from recbole_ext.errors import UserError
from recbole_ext.files import safe_name, write_json, write_text
from recbole_ext.logs import logging_to_file
from recbole_ext.settings.resolve import Settings
from recbole_ext.settings.values import read_yaml, to_yaml
from recbole_ext.storage.migrations import FORMAT_VERSION, current_settings

CONFIG, METRICS, FINGERPRINT, LOG = "config.yaml", "metrics.json", "fingerprint.json", "train.log"
USERS, LISTS, CURVES, ROUTING = "users.csv", "lists.csv", "curves.json", "routing.json"
_OUTPUTS = (CONFIG, USERS, LISTS, CURVES, ROUTING, "model.pt", "model-evaluated.pt", "histories.pt", "report.html")


@dataclass(frozen=True)
class Run:
    """A run's folder. It is finished once metrics.json is there, which is written last."""

    path: Path

    @classmethod
    def new(cls, settings: Settings) -> Run:
        """The folder that `output_dir` names, which must hold no other run; by default a fresh one under runs/."""
        name = safe_name(f"{settings.model.name}-{settings.values['dataset']}")
        default = Path("runs", f"{name}-{time.strftime('%Y%m%d-%H%M%S')}-{secrets.token_hex(2)}")
        run = cls(Path(settings.values["output_dir"] or default).expanduser())
        run.check_free()
        return run

    @classmethod
    def existing(cls, path: str | Path) -> Run:
        run = cls(Path(path).expanduser())
        if not (run.path / FINGERPRINT).is_file():
            raise UserError(f"{path} is not a run's folder: it has no {FINGERPRINT}.")
        return run

    @property
    def finished(self) -> bool:
        return (self.path / METRICS).exists()

    @property
    def checkpoints(self) -> list[Path]:
        return sorted(self.path.glob("checkpoint*.pt"))

    @property
    def metrics(self) -> dict[str, Any]:
        return self.read(METRICS)

    @property
    def settings(self) -> dict[str, Any]:
        return current_settings(read_yaml(self.path / CONFIG), self.read(FINGERPRINT).get("format_version", 1))

    def __repr__(self) -> str:
        """The results as the command prints them, so that a notebook shows them."""
        from recbole_ext.runs.wording import summarise

        return f"{summarise(self)}\n\n{self.path}" if self.finished else f"An unfinished run in {self.path}"

    def read(self, name: str) -> Any:
        try:
            return json.loads((self.path / name).read_text(encoding="utf-8"))
        except ValueError as error:
            raise UserError(f"{self.path / name} is damaged: {error}.") from None

    def check_free(self) -> None:
        """A run that failed before its first checkpoint has nothing to lose, and may be replaced."""
        if self.finished:
            raise UserError(
                f"{self.path} holds a finished run, which is never overwritten. Choose another --output_dir."
            )
        if self.checkpoints:
            raise UserError(
                f"{self.path} holds an unfinished run. Go on with `recbole-ext resume {self.path}`, "
                "or choose another --output_dir."
            )
        present = [name for name in _OUTPUTS if (self.path / name).exists()]
        if self.path.is_file() or (present and not (self.path / FINGERPRINT).exists()):
            lost = present[0] if present else "that file"
            raise UserError(f"A run in {self.path} would overwrite {lost}. Choose another --output_dir.")

    def start(self, settings: Settings, fingerprint: dict[str, str]) -> None:
        self.check_free()
        write_json(self.path / FINGERPRINT, fingerprint | {"format_version": FORMAT_VERSION})
        write_text(self.path / CONFIG, to_yaml(settings.saved_values))

    def check_data(self, fingerprint: dict[str, str]) -> None:
        recorded = self.read(FINGERPRINT)
        if any(recorded.get(name) != value for name, value in fingerprint.items()):
            raise UserError(
                f"The data or its split has changed since {self.path} was made. "
                "Set --data_path to the same files, or train again."
            )

    @contextmanager
    def held(self) -> Iterator[None]:
        """Keep other processes out of the folder, and copy the log into it."""
        self.path.mkdir(parents=True, exist_ok=True)
        with ExitStack() as stack:
            try:
                stack.enter_context(FileLock(self.path / ".lock", timeout=0))
            except Timeout:
                raise UserError(f"Another process is writing to {self.path}.") from None
            for leftover in self.path.glob(".*.part"):  # from a process that was killed while it wrote
                if leftover.name[1:].startswith((*_OUTPUTS, METRICS, FINGERPRINT, "checkpoint")):
                    leftover.unlink()
            stack.enter_context(logging_to_file(self.path / LOG))
            yield
