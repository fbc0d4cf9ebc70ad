"""The keys that nothing declares. A user's model shows that they are its own by reading them."""

import logging
from contextlib import suppress

import torch

from recbole_ext.data.dataset import EventDataset
from recbole_ext.data.events import TRAIN
from recbole_ext.errors import UserError, near_miss, quoted
from recbole_ext.models.building import build_model
from recbole_ext.settings.recbole_files import SUCCESSORS, with_successors
from recbole_ext.settings.resolve import keys_of_models

log = logging.getLogger(__name__)


def confirm_keys(dataset: EventDataset) -> None:
    """Rehearse a model that is then thrown away. A key that it never reads is refused if it looks misspelt."""
    config = dataset.config
    asked, settings = config.final_config_dict.asked, config.settings
    if not settings.unconfirmed:
        return
    with suppress(Exception):  # a misspelt key may be the cause; any other fault shows again when the model trains
        adapter = build_model(dataset)
        if config["epochs"] and not asked.issuperset(settings.unconfirmed):
            list(adapter.losses(next(iter(adapter.loader())), 1))
        with torch.no_grad():
            adapter.model.eval()
            adapter.score(dataset.events.histories(dataset.events.targets(TRAIN)[:2], config["device"]), None, {})
    unread = [key for key in settings.unconfirmed if key not in asked]
    for key in sorted(set(unread) - keys_of_models() - SUCCESSORS.keys()):
        if near := near_miss(key, (asked | settings.defaults.keys()) - settings.given):
            cure = f"give it a default in {settings.model.properties or 'its default_settings'}"
            raise UserError(
                f"There is no setting named {quoted(key)}. Did you mean '{near}'? If the model reads it, {cure}."
            )
    if unread:
        log.warning(
            "%s has not read these settings, so they may be unused: %s.", config["model"], with_successors(unread)
        )
