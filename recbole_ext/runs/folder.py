"""The folder into which a run writes everything. Nothing here imports torch."""

import json
import secrets
import shlex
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
from recbole_ext.runs.shapes import SHAPES, fault_in
from recbole_ext.settings.keys import keys_for
from recbole_ext.settings.resolve import Settings
from recbole_ext.settings.roles import Role
from recbole_ext.settings.values import read_yaml, to_yaml
from recbole_ext.storage.migrations import FORMAT_VERSION, current_settings

CONFIG, METRICS, FINGERPRINT, LOG = "config.yaml", "metrics.json", "fingerprint.json", "train.log"
USERS, LISTS, CURVES, ROUTING = "users.csv", "lists.csv", "curves.json", "routing.json"
_MODELS = ("model.pt", "model-evaluated.pt", "model-validated.pt")
_OUTPUTS = (CONFIG, USERS, LISTS, CURVES, ROUTING, *_MODELS, "histories.pt", "report.html")
_RESTORE = "Restore it from a copy, or move the folder away and train again."


def decisive(values: dict[str, Any]) -> dict[str, Any]:
    """The settings that are not the machine's to choose, as JSON keeps them."""
    free = keys_for(Role.MACHINE) - {"model"}
    return json.loads(json.dumps({key: value for key, value in values.items() if key not in free}, default=str))


@dataclass(frozen=True)
class Run:
    """A run's folder. It is finished once metrics.json is there, which is written last."""

    path: Path

    @classmethod
    def new(cls, settings: Settings, restartable: bool = False) -> Run:
        """The folder that `output_dir` names, by default a fresh one under runs/.

        It must hold no other run, but for an unfinished one if the command is `restartable`.
        """
        name = safe_name(f"{settings.model.name}-{settings.values['dataset']}")
        default = Path("runs", f"{name}-{time.strftime('%Y%m%d-%H%M%S')}-{secrets.token_hex(2)}")
        run = cls(Path(settings.values["output_dir"] or default).expanduser())
        if not (restartable and run.checkpoints and not run.finished):
            run.check_free()
        return run

    @classmethod
    def existing(cls, path: str | Path) -> Run:
        run = cls(Path(path).expanduser())
        if not run.started:
            cause = f"it has no {FINGERPRINT}" if run.path.exists() else "it does not exist"
            raise UserError(f"{path} is not a run's folder: {cause}. Name the folder that training printed.")
        return run

    @property
    def started(self) -> bool:
        return (self.path / FINGERPRINT).is_file()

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
        recorded = self.read(FINGERPRINT)
        version, path = recorded.get("format_version", 1), self.path / CONFIG
        if not isinstance(version, int) or not isinstance(recorded.get("settings", {}), dict):
            raise self.damaged(FINGERPRINT, "it holds something else")
        if version > FORMAT_VERSION:
            raise UserError(f"{self.path} has format version {version}. Upgrade recbole_ext to open it.")
        values = read_yaml(path) if path.exists() else {}
        if not {"model", "dataset", "metrics"} <= values.keys():
            raise self.damaged(CONFIG, "it lacks the run's settings")
        self.check_unedited(values, recorded.get("settings", values))
        return current_settings(values, version)

    def __repr__(self) -> str:
        """The results as the command prints them, so that a notebook shows them."""
        from recbole_ext.runs.wording import summarise

        return f"{summarise(self)}\n\n{self.path}" if self.finished else f"An unfinished run in {self.path}"

    def read(self, name: str) -> Any:
        try:
            content = json.loads((self.path / name).read_bytes())
        except FileNotFoundError:
            raise UserError(f"{self.path / name} is missing. {_RESTORE}") from None
        except ValueError, RecursionError:
            raise self.damaged(name, "it is cut short, or is not JSON") from None
        if fault := fault_in(content, SHAPES.get(name, dict)):
            raise self.damaged(name, fault)
        return content

    def damaged(self, name: str, cause: str) -> UserError:
        return UserError(f"{self.path / name} is damaged: {cause}. {_RESTORE}")

    def check_unedited(self, values: dict[str, Any], original: dict[str, Any]) -> None:
        """config.yaml describes the run, so an edit would label the model with settings that it never had."""
        if edit := _difference(values, original):
            config = shlex.quote(str(self.path / CONFIG))
            raise UserError(
                f"{self.path / CONFIG} was edited after the run began: {edit}. Undo the edit. For a new run with it, "
                f"give --config_files={config}; evaluate takes its own changes as --key=value."
            )

    def check_same_command(self, settings: Settings) -> None:
        if other := _difference(settings.saved_values, self.settings):
            raise UserError(
                f"{self.path} holds an unfinished run with other settings: {other}. "
                "Give the same ones, or choose another --output_dir."
            )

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
        record = {"format_version": FORMAT_VERSION, "settings": decisive(settings.saved_values)}
        write_json(self.path / FINGERPRINT, fingerprint | record)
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
                raise UserError(f"Another process is writing to {self.path}. Wait for it, or stop it.") from None
            for leftover in self.path.glob(".*.part"):  # from a process that was killed while it wrote
                if leftover.name[1:].startswith((*_OUTPUTS, METRICS, FINGERPRINT, "checkpoint")):
                    leftover.unlink()
            stack.enter_context(logging_to_file(self.path / LOG))
            yield


def _difference(values: dict[str, Any], original: dict[str, Any]) -> str | None:
    """A clause on the first setting that differs."""
    now, before = decisive(values), decisive(original)
    for key in before | now:
        if key not in now or key not in before or now[key] != before[key]:
            is_now, was = (str(each[key])[:60] if key in each else "absent" for each in (now, before))
            return f"{key[:60]} is {is_now}, but was {was}"
    return None
