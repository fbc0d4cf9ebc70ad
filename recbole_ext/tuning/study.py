"""An Optuna study that several workers share, and that outlives any of them."""

import secrets
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import optuna
from filelock import FileLock, Timeout
from optuna.storages.journal import JournalFileBackend, JournalFileOpenLock, JournalStorage
from optuna.trial import FrozenTrial, Trial, TrialState

from recbole_ext.errors import UserError
from recbole_ext.runs.identity import identity
from recbole_ext.tuning.space import Space

JOURNAL = "study.log"
UNPRUNED_TRIALS, UNPRUNED_EPOCHS = 4, 4
RETRIES = 2


class SharedStudy:
    """The study is a journal in the folder, or is in the database at the URL `storage`.

    A worker holds a lock file in the folder while it runs a trial, so a free lock shows an interrupted trial.
    """

    def __init__(self, folder: Path, storage: str | None, space: Space, bigger: bool, pruning: bool) -> None:
        self.space, self.locks = space, folder / ".locks"
        self.locks.mkdir(parents=True, exist_ok=True)
        self.turn = FileLock(self.locks / "study")
        values, pruners = space.settings.values, optuna.pruners
        optuna.logging.set_verbosity(optuna.logging.WARNING)
        with self.turn:
            self.study = optuna.create_study(
                storage=_database(storage) if storage else _journal(folder / JOURNAL),
                study_name=f"{space.settings.model.name}-{values['dataset']}" if storage else "tune",
                direction="maximize" if bigger else "minimize",
                pruner=pruners.MedianPruner(UNPRUNED_TRIALS, UNPRUNED_EPOCHS) if pruning else pruners.NopPruner(),
                load_if_exists=True,
            )
            fixed = {key: value for key, value in identity(space.settings).items() if key not in space.declared}
            self._check(fixed | {"search space": space.declared}, "--storage" if storage else "--output_dir")

    @property
    def trials(self) -> list[FrozenTrial]:
        """Those that count: finished, or being run."""
        every = self.study.get_trials(deepcopy=False)
        return [each for each in every if each.state != TrialState.WAITING and not self._requeued(each)]

    def error_of(self, trial: FrozenTrial) -> str:
        stopped = f"stopped {trial.number}" in self.study.user_attrs
        return trial.user_attrs.get("error", "Its worker stopped while running it." * stopped)

    def _requeued(self, trial: FrozenTrial) -> bool:
        return trial.state == TrialState.FAIL and self.study.user_attrs.get(f"stopped {trial.number}") == "again"

    @contextmanager
    def next_trial(self, total: int) -> Iterator[Trial | None]:
        """A trial to run, unless the study has `total` of them or has covered its grid."""
        lock = FileLock(self.locks / secrets.token_hex(8))
        with lock:
            with self.turn:
                trial = self._ask(total)
                if trial:
                    trial.set_user_attr("lock", Path(lock.lock_file).name)
            try:
                yield trial
            except BaseException:
                if trial:
                    self._requeue(trial.number)
                raise
        Path(lock.lock_file).unlink(missing_ok=True)

    def running_here(self) -> list[FrozenTrial]:
        """The unfinished trials of the workers that use this folder."""
        running = self.study.get_trials(states=[TrialState.RUNNING])
        return [trial for trial in running if (self.locks / trial.user_attrs.get("lock", "")).is_file()]

    def _ask(self, total: int) -> Trial | None:
        for running in self.running_here():
            with suppress(Timeout), FileLock(self.locks / running.user_attrs["lock"], timeout=0):
                self._requeue(running.number)
        counted, grid = self.trials, self.space.grid(total)
        tried = [trial.params for trial in counted]
        untried = [point for point in grid if point not in tried]
        if len(counted) >= total or (grid and not untried):
            return None
        if not self.study.get_trials(states=[TrialState.WAITING]) and (grid or not counted):
            self.study.enqueue_trial(untried[0] if grid else self.space.start())
        seed = (self.space.settings.values["seed"] + len(counted)) % 2**32  # a resumed study goes on as it would have
        self.study.sampler = optuna.samplers.TPESampler(seed=seed, n_startup_trials=8)
        return self.study.ask(self.space.distributions)

    def _requeue(self, number: int) -> None:
        """Try an interrupted trial's settings again, unless it seems to be they that stop the worker."""
        every = self.study.get_trials()
        params = every[number].params
        again = sum(each.params == params and self._requeued(each) for each in every) < RETRIES
        with suppress(optuna.exceptions.UpdateFinishedTrialError):  # it ended just now
            self.study.tell(number, state=TrialState.FAIL)
            self.study.set_user_attr(f"stopped {number}", "again" if again else "for good")
            if again:
                self.study.enqueue_trial(params)

    def _check(self, basis: dict[str, Any], option: str) -> None:
        recorded = self.study.user_attrs.get("basis")
        if recorded is None:
            self.study.set_user_attr("basis", basis)
        elif changed := sorted(key for key in {*basis, *recorded} if basis.get(key) != recorded.get(key)):
            raise UserError(
                f"This study was made with other settings or data. These differ: {', '.join(changed[:6])}. "
                f"Give the same ones, or choose another {option}."
            )


def _journal(path: Path) -> JournalStorage:
    """Optuna's default lock is a symbolic link, which Windows lets few users make."""
    try:
        return JournalStorage(JournalFileBackend(str(path), JournalFileOpenLock(str(path))))
    except (ValueError, KeyError, TypeError) as error:
        raise UserError(f"{path} is damaged, or is not a study. Restore it, or choose another --output_dir.") from error


def _database(url: str) -> optuna.storages.RDBStorage:
    from sqlalchemy.exc import ArgumentError, SQLAlchemyError

    try:
        return optuna.storages.RDBStorage(url)
    except (SQLAlchemyError, ImportError, RuntimeError, ValueError) as error:
        if isinstance(error, ArgumentError | ValueError):
            cause = "it takes a database's URL, such as sqlite:///study.db"
        elif isinstance(error, ImportError):
            cause = f"its driver is missing. Install {getattr(error.__cause__, 'name', None) or 'it'}"
        elif isinstance(error, RuntimeError):
            cause = "another version of Optuna made it. Run `optuna storage upgrade` on it"
        else:
            cause = "the database does not answer, or refuses. Check its path or address, and the password"
        raise UserError(f"--storage cannot be opened: {cause}.") from error
