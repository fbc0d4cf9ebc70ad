"""The files of `benchmark_filename`, which may be only two, or hold the same rows."""

import logging
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from recbole_ext.data.events import CONTEXT, TEST, TRAIN, VALID, Events
from recbole_ext.errors import UserError

log = logging.getLogger(__name__)
VALID_SHARE = 0.1  # of the training cases, as in RecBole's session example
# A file repeats another from this share of its rows. Without times, a repeat purchase looks like a repeated row.
REPEATED, REPEATED_WITHOUT_TIMES = 0.9, 1.0
_LEARN_FROM_VALIDATION = {"retrain_with_valid": True, "fit_slow_on": "validation"}


class Parts:
    """Each row's phase, from the files' sizes. `identity` holds the columns that tell two rows apart."""

    def __init__(self, config: Any, sizes: list[int], identity: list[np.ndarray]) -> None:
        phases = [TRAIN, VALID, TEST] if len(sizes) == 3 else [TRAIN, TEST]
        self.phases = np.repeat(np.array(phases, dtype=np.int8), sizes)
        self.keys = pd.util.hash_pandas_object(pd.DataFrame(dict(enumerate(identity))), index=False).to_numpy()
        self.repeated = REPEATED if len(identity) > 2 else REPEATED_WITHOUT_TIMES
        if self._within(TEST, TRAIN):
            raise UserError(
                "The training file holds the test file's rows, so the figures would mean nothing. Take them out of it. "
                "To serve a model that is trained on every event, add --refit."
            )
        self.lacks_validation = len(sizes) == 2 or self._within(VALID, TRAIN)
        self.shared = not self.lacks_validation and (self._within(TEST, VALID) or self._within(VALID, TEST))
        self.kept = np.flatnonzero((self.phases != VALID) | (not self.lacks_validation))
        for key, value in _LEARN_FROM_VALIDATION.items():
            if self.shared and config[key] == value:
                raise UserError(
                    f"The validation file holds the test rows, so {key}={value} would train on them. "
                    "Leave out that setting, or that file."
                )
        if self.shared:
            log.warning(
                "The validation and test files hold the same rows, so the test figures have chosen the model, and "
                "flatter it. With benchmark_filename=[train, test], validation comes from the training file."
            )

    def _within(self, phase: int, other: int) -> bool:
        own = pd.Series(self.keys[self.phases == phase])
        return bool(len(own) and own.isin(self.keys[self.phases == other]).mean() >= self.repeated)

    def sequences(self, users: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """For files of events: the rows to take, and each one's sequence and phase.

        Where validation and test share rows, each has a sequence of its own, so that no target is in its history.
        """
        rows, phases = self.kept, self.phases[self.kept]
        if not self.shared:
            return rows, users[rows], phases
        tested = phases == TEST
        first = rows[~tested]
        before = (phases == TRAIN) | ((phases == VALID) & ~np.isin(self.keys, self.keys[tested]))
        second = rows[tested | (before & np.isin(users, users[tested]))]
        owners = np.concatenate([2 * users[first], 2 * users[second] + 1])
        phases = np.concatenate([phases[first], np.where(tested[second], TEST, CONTEXT).astype(np.int8)])
        return np.concatenate([first, second]), owners, phases


def with_validation(events: Events, seed: int) -> Events:
    """Validate on the last training case of as many users as make a tenth of the training cases."""
    cases = events.cases(TRAIN)
    if len(cases) < 2:
        return events
    latest = len(cases) - 1 - np.unique(events.users[cases.histories.ends][::-1], return_index=True)[1]
    held = cases[latest].sample(max(1, int(VALID_SHARE * len(cases))), seed)
    phases = events.phases.copy()
    phases[held.events] = VALID
    log.warning("There is no validation file of its own, so %s training cases are held out for that.", f"{len(held):,}")
    return replace(events, phases=phases)
